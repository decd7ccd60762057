"""Estimate the level of white noise in a picture."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

_BLOCK = 8
_MOST_BLOCKS = 128  # along a side: more would cost time and add no precision
_ROUNDS = 6


def _cosines(like: Tensor) -> Tensor:
    """Return the orthonormal two-dimensional DCT of a block, as filters."""
    index = torch.arange(_BLOCK, dtype=like.dtype, device=like.device)
    basis = F.normalize(torch.cos(math.pi / _BLOCK * index[:, None] * (index + 0.5)), dim=1)
    return (basis[:, None, :, None] * basis[:, None, :]).reshape(-1, 1, _BLOCK, _BLOCK)


def _blocks(image: Tensor) -> Tensor:
    """Lay blocks from all over an image side by side. A stride that varies cannot be exported."""
    for axis in (2, 3):
        side = image.shape[axis]
        step = max(_BLOCK // 2, side // _MOST_BLOCKS)
        index = torch.arange(((side - _BLOCK) // step + 1) * _BLOCK, device=image.device)
        image = image.index_select(axis, index // _BLOCK * step + index % _BLOCK)
    return image


def white_noise_level(image: Tensor, unusable: Tensor) -> Tensor:
    """Return the standard deviation of the noise in each image, as ``(batch, 1)``.

    In a block's DCT, white noise is independent from one frequency to the next. So the blocks
    whose low frequencies hold no more than noise are chosen, and their high frequencies are
    measured, without bias from the choice. Flat blocks, such as a drawn frame or a burnt-out
    sky, are left out. The result is 0 with no block to go by, and for a drawing: a picture with
    many flat blocks, whose other blocks hold edges rather than noise.

    Args:
        image: ``(batch, 1, h, w)``, with a standard deviation of about 1.
        unusable: Of the same shape, 1 at pixels that say nothing of the noise and 0 elsewhere.
    """
    short = [0, max(_BLOCK - image.shape[3], 0), 0, max(_BLOCK - image.shape[2], 0)]
    image, unusable = F.pad(image, short, mode="replicate"), F.pad(unusable, short, value=1.0)
    energy = F.conv2d(_blocks(image), _cosines(image), stride=_BLOCK).flatten(2).square()
    index = torch.arange(_BLOCK, device=image.device)
    frequency = (index[:, None] + index).flatten()
    bands = torch.stack([(frequency > 0) & (frequency < _BLOCK), frequency >= _BLOCK]).to(image)
    low, high = (F.normalize(bands, p=1, dim=1) @ energy).unbind(1)
    flat = high < 1e-10
    usable = (F.avg_pool2d(_blocks(unusable), _BLOCK).flatten(1) < 0.05) & ~flat

    def average(values: Tensor, weights: Tensor) -> Tensor:
        return (F.normalize(weights, p=1, dim=1, eps=1e-30) * values).sum(1, keepdim=True)

    weights = usable.to(image)
    for _ in range(_ROUNDS):
        excess = (low / average(high, weights).clamp(min=1e-10)).clamp(max=1e4)
        weights = usable / (1 + excess**4)
    variance = average(high, weights)
    mostly_flat = flat.to(image).mean(1, keepdim=True) > 0.25
    is_drawing = mostly_flat & (average(low, weights) > 3 * variance)
    return variance.sqrt() * ~is_drawing
