"""Ways to run the default network on a CPU. Those that are not installed are left out."""

import argparse
import os
import tempfile
from collections.abc import Callable, Iterator
from importlib.util import find_spec

import numpy as np
import torch
from torch import Tensor

from monai_softae.inference import load_model
from monai_softae.inference.tiles import run_in_tiles
from scripts.benchmark.timing import header, row, seconds, slices

Forward = Callable[[Tensor], Tensor]


def _onnx_runtime(network: torch.nn.Module, image: Tensor) -> Forward:
    # Its official builds report usage over the network unless this is set before the import.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    with tempfile.TemporaryDirectory() as work:
        path = f"{work}/model.onnx"
        torch.onnx.export(network, (image,), path, external_data=False, verbose=False)
        session = onnxruntime.InferenceSession(path)
    return lambda x: torch.from_numpy(session.run(None, {"image": x.numpy()})[0])


def _candidates(image: Tensor) -> Iterator[tuple[str, Forward]]:
    plain = load_model(device="cpu").network().requires_grad_(False)
    yield "PyTorch, channels-last", plain
    yield (
        "in overlapping tiles of 256²",
        lambda x: run_in_tiles(
            plain.restore_part, x, plain.survey(x), None, reach=plain.reach, side=352
        ),
    )
    # Tracing is deprecated, but is the one way to oneDNN's layouts and fusions with no compiler.
    yield "frozen for oneDNN", torch.jit.optimize_for_inference(torch.jit.trace(plain, image))
    if find_spec("onnxruntime"):
        yield "under ONNX Runtime", _onnx_runtime(plain, image)
    yield "under torch.compile (needs a C compiler)", torch.compile(plain)


@torch.no_grad()
def run(arguments: argparse.Namespace) -> None:
    """Print each way's time for a slice, and its largest difference from plain float32."""
    batch = slices(8, arguments.sizes[0]).clip(-1024, None)
    batch += np.random.default_rng(0).random(batch.shape, np.float32)  # So that none is padding.
    image, model = torch.from_numpy(batch[:1, None]), load_model(device="cpu")
    expected = model.network()(image)
    header(["runtime", "ms a slice", "largest difference, HU"])
    for name, forward in _candidates(image):
        error = max((forward(image) - expected).abs().max().item() for _ in range(3))
        row(name, 1000 * seconds(lambda run=forward: run(image), budget=1), f"{error:.1g}")  # type: ignore[misc]
    error = np.abs(model(batch)[0] - expected[0, 0].numpy()).max()
    time = seconds(lambda: model(batch)) / len(batch)
    row("PyTorch, channels-last, one slice a core (shipped)", 1000 * time, f"{error:.1g}")
