"""Export a model to ONNX, with the handling of padding inside the graph."""

from importlib.util import find_spec
from os import PathLike
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from monai_softae.inference.model import Model, load_model
from monai_softae.io.atomic import check_free, staged_file
from monai_softae.io.padding import SHORTEST_CONTACT
from monai_softae.networks.base import Restorer
from monai_softae.networks.noise_map import dilate


class _SparingPadding(nn.Module):
    """A network that finds padding by straight runs from the border: ONNX cannot label regions."""

    def __init__(self, network: Restorer) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: Tensor) -> Tensor:
        above = (image > image.amin((1, 2, 3), keepdim=True)).float().amax(1, keepdim=True)
        padding = torch.zeros_like(above, dtype=torch.bool)
        for axis in (2, 3):
            before = above.cumsum(axis)
            after = above.sum(axis, keepdim=True) - before + above
            for end, passed in ((0, before), (-1, after)):
                touching = _long_runs(above.select(axis, end)).unsqueeze(axis)
                padding = padding | (touching & (passed == 0))
        return self.network(image, None, ~padding).where(~padding, image)


def _long_runs(side: Tensor) -> Tensor:
    """Mark where one side of an image is 0 for long enough to be padding."""
    return dilate(1 - dilate(side, SHORTEST_CONTACT // 2), SHORTEST_CONTACT // 2) > 0


def export_onnx(
    model: str | PathLike[str] | Model,
    target: str | PathLike[str],
    *,
    channels: int = 1,
    overwrite: bool = False,
) -> Path:
    """Write a model as one ONNX file, and return its path. It needs the ``onnx`` extra.

    The graph maps ``image``, float32 ``(batch, channels, H, W)`` of any batch and size, to
    ``denoised``. Padding is ignored and kept. The graph is checked against the model first.

    Args:
        model: A bundle's name or folder, or a loaded model.
        target: The file to write.
        channels: 1, or 3 for the colour network of a picture model.
        overwrite: Replace the file if it exists.
    """
    path, loaded = Path(target).expanduser(), load_model(model, "cpu")
    check_free(path, overwrite=overwrite)
    network = loaded.network(channels).requires_grad_(False)
    if network.in_channels != channels:
        raise ValueError(f"{loaded.name} has no network for {channels} channels. Export it with 1.")
    if not find_spec("onnxscript"):
        raise ValueError("Exporting needs the onnx extra: pip install onnx onnxscript")
    free = torch.export.Dim.DYNAMIC
    with staged_file(path) as staged:
        torch.onnx.export(
            _SparingPadding(network).eval(),
            (torch.zeros(2, channels, 72, 88),),
            staged,
            dynamo=True,
            input_names=["image"],
            output_names=["denoised"],
            dynamic_shapes=[{0: free, 2: free, 3: free}],
            external_data=False,
            verbose=False,
        )
        _check_graph(staged, loaded, channels)
    return path


def _check_graph(path: Path, model: Model, channels: int) -> None:
    """Run the graph on awkward images. Exporters have been known to go wrong in silence."""
    from onnx.reference import ReferenceEvaluator

    images = np.random.default_rng(0).normal(0.5, 0.1, (2, channels, 29, 42)).astype(np.float32)
    images[0, :, :12, :14], images[0, :, 16:, 20:], images[1] = -1, 0.5, 0.5
    with np.errstate(all="ignore"):
        (output,) = ReferenceEvaluator(str(path)).run(None, {"image": images})
    if not np.allclose(output, model(images), atol=1e-3):
        raise ValueError(
            f"The exported graph does not agree with {model.name}, so it was not written. "
            "Upgrade torch, onnx and onnxscript."
        )
