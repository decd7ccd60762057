"""Start a large Soft-AE from a small one that is already trained."""

from os import PathLike

import torch

from monai_softae.inference import load_model
from monai_softae.networks import SoftAE


@torch.no_grad()
def grow_from(network: SoftAE, model: str | PathLike[str] | None) -> None:
    """Copy a model's weights into the first layers and channels of ``network``.

    The other channels keep their random filters, but nothing listens to them yet, so the network
    starts out denoising as the model does.

    Args:
        network: An untrained noise-adaptive Soft-AE.
        model: A bundle's name or folder. None leaves ``network`` as it is.
    """
    if model is None:
        return
    small = load_model(model, "cpu").network(network.in_channels)
    large = dict(network.named_parameters())
    fits = isinstance(small, SoftAE) and small.noise_adaptive and network.noise_adaptive
    for name, weight in small.named_parameters():
        fits = fits and name in large and all(map(int.__le__, weight.shape, large[name].shape))
    if not fits:
        raise ValueError(
            f"{model} does not fit inside this network: both must be noise-adaptive Soft-AEs "
            "with the same activation, and this one no narrower or shallower."
        )
    for name, weight in small.named_parameters():
        if name.startswith("encoder"):
            large[name][: len(weight)] = 0
        elif name == "noise_map.mix":
            large[name].fill_(weight.min() - 4)
        large[name][tuple(slice(size) for size in weight.shape)] = weight
