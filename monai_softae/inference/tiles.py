"""Run a network on an image of any size in bounded memory, with no seams."""

import itertools
import math
from collections.abc import Callable

import torch
from torch import Tensor

from monai_softae.networks.base import Part

# Tiles start at multiples of this, so that pooled blocks fall where they do in the whole image.
_GRID = 16


def _spans(length: int, side: int, margin: int) -> list[tuple[slice, slice, slice]]:
    """Cut an axis into what is read, what of that is kept, and where it is written.

    All tiles are about equally long: those at the ends need only one margin, and keep more.
    """
    if length <= max(side, 4 * margin):
        return [(slice(0, length),) * 3]
    inner = length - 2 * margin
    count = math.ceil(inner / max(_GRID * (side // _GRID) - 2 * margin, 2 * margin))
    cuts = (margin + _GRID * math.ceil(inner * index / count / _GRID) for index in range(1, count))
    spans = []
    for start, stop in itertools.pairwise([0, *cuts, length]):
        first = max(start - margin, 0)
        spans.append(
            (slice(first, stop + margin), slice(start - first, stop - first), slice(start, stop))
        )
    return spans


def run_in_tiles(
    run: Callable[[Tensor, Tensor, Tensor | None, Part], Tensor],
    images: Tensor,
    survey: Tensor,
    valid: Tensor | None,
    *,
    reach: int,
    side: int,
    output: Tensor | None = None,
) -> Tensor:
    """Restore images of any size, an overlapping tile at a time.

    Args:
        run: A network's :meth:`~.Restorer.restore_part`.
        images: ``(batch, channels, height, width)``.
        survey: The network's survey of the whole images.
        valid: ``(batch, 1, height, width)``, false at padding.
        reach: How far the network looks.
        side: The longest side of a tile, overlap included, unless the reach needs more.
        output: Where to put the result, to save a copy of a large image.
    """
    height, width = images.shape[-2:]
    output = torch.empty_like(images) if output is None else output
    margin = _GRID * math.ceil(reach / _GRID)
    for rows, columns in itertools.product(
        _spans(height, side, margin), _spans(width, side, margin)
    ):
        read, keep, write = zip(rows, columns, strict=True)
        mask = None if valid is None else valid[..., *read]
        output[..., *write] = run(images[..., *read], survey, mask, keep)
    return output
