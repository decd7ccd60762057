"""Make a pair of CT patches look as if scanned at another dose, kernel and pixel size."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from monai_softae.data.shapes import chance, log_uniform, uniform

LARGEST_PIXEL = 1.4
_SMALLEST_PIXEL = 0.6


def change_dose(clean: Tensor, noise: Tensor, gain: Tensor) -> tuple[Tensor, Tensor]:
    """Multiply the noise of a pair by ``gain``: both the added noise and the target's own.

    The target's own is what a local Wiener filter removes, taking its variance to be a quarter
    of the added noise's. The patches have shape ``(count, size, size)``.
    """

    def local_mean(x: Tensor) -> Tensor:
        return F.avg_pool2d(F.pad(x, [2] * 4, mode="replicate"), 5, stride=1)

    detail = clean - local_mean(clean)
    share = noise.var((1, 2), keepdim=True) / 4 / (local_mean(detail * detail) + 1e-6)
    return clean + (gain - 1) * detail * share.clamp(max=1), gain * noise


def _cosines(positions: Tensor, length: int) -> Tensor:
    """Return the orthonormal DCT-II basis of ``length`` samples at any positions."""
    order = torch.arange(length, device=positions.device)
    norm = torch.where(order == 0, 1.0, 2.0).div(length).sqrt()
    return norm * torch.cos(math.pi / length * (positions[..., None] + 0.5) * order)


def refilter(patches: Tensor, response: Tensor, pixel: Tensor, size: int) -> Tensor:
    """Filter patches, and sample their middles again on a grid of another pitch.

    Args:
        patches: ``(..., count, side, side)``.
        response: ``(count, side, side)``, the gain of each cosine.
        pixel: ``(count, 1)``, the new pixels' size in old ones.
        size: Side of the result.
    """
    side = patches.shape[-1]
    analysis = _cosines(torch.arange(side, device=patches.device), side)
    steps = torch.arange(size, device=patches.device) - size // 2
    synthesis = _cosines(side // 2 + pixel * steps, side)
    return synthesis @ (analysis.T @ patches @ analysis * response) @ synthesis.mT


def _frequency(patches: Tensor) -> Tensor:
    """Return the frequency of each of the patches' cosines, in cycles a pixel."""
    side = patches.shape[-1]
    axis = torch.arange(side, device=patches.device) / (2 * side)
    return torch.hypot(axis[:, None], axis)


def blur(patches: Tensor, sigma: float) -> Tensor:
    """Return ``(count, side, side)`` patches under a Gaussian of ``sigma`` pixels."""
    response = torch.exp(-2 * (math.pi * sigma * _frequency(patches)).square().clamp(max=15))
    return refilter(patches, response, patches.new_ones(1, 1), patches.shape[-1])


def restyle(
    clean: Tensor, noise: Tensor, *, size: int, share: float, generator: torch.Generator
) -> tuple[Tensor, Tensor]:
    """Return the ``size``-pixel middles of a pair, a ``share`` of them changed at random.

    The dose goes from 10% to 100% where it was 25%; the kernel from smooth to lung and bone.
    """
    count = len(clean)
    each = (count, 1, 1)
    changed = chance(share, each, generator)
    clean, noise = change_dose(clean, noise, log_uniform(0.5, 1.6, each, generator) ** changed)
    frequency = _frequency(clean)
    smooth = 0.5 ** ((frequency / uniform(0.25, 0.6, each, generator)) ** 3)
    boost = uniform(0, 3, each, generator) * (frequency / 0.25) ** 2 / (1 + (frequency / 0.4) ** 4)
    response = torch.lerp(smooth, 1 + boost, chance(0.5, each, generator)) ** changed
    pixel = log_uniform(_SMALLEST_PIXEL, LARGEST_PIXEL, (count, 1), generator) ** changed[..., 0]
    clean, noise = refilter(torch.stack([clean, noise]), response, pixel, size)
    return clean, noise
