"""Extend an image past its edges and into its padding, without adding an edge."""

import torch
import torch.nn.functional as F
from torch import Tensor

_BLOCK = 4
_WINDOW = 7


def mirror(image: Tensor, margin: int) -> Tensor:
    """Extend the last two axes by reflection. The margin may be wider than the image."""
    for axis in (-2, -1):
        # Repeating the edge would give details of exactly zero, which read as no noise.
        index = torch.arange(-margin, image.shape[axis] + margin, device=image.device)
        period = (2 * (index[-1:] - margin)).clamp(min=1)  # A tensor, so that it can be exported.
        index = index.abs() % period
        image = image.index_select(axis, torch.minimum(index, period - index))
    return image


def fill_gaps(image: Tensor, valid: Tensor) -> Tensor:
    """Replace each pixel that is not valid by the mean of the valid ones near it, or else 0.

    Both have shape ``(batch, 1, h, w)``.
    """
    both = torch.cat([image.where(valid, 0), valid.to(image)], dim=1)
    blocks = F.pad(F.avg_pool2d(F.pad(both, [0, _BLOCK - 1] * 2), _BLOCK), [_WINDOW // 2] * 4)
    total, share = F.avg_pool2d(blocks, _WINDOW, stride=1).split(1, dim=1)
    near = F.interpolate(total / share.clamp(min=1e-3), scale_factor=_BLOCK, mode="bilinear")
    return image.where(valid, near[..., : image.shape[2], : image.shape[3]])
