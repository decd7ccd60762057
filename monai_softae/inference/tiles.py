"""Run a network on an image of any size in bounded memory, with no seams."""

import itertools
import math
from collections.abc import Callable

import torch
from torch import Tensor

# Tiles start at multiples of this, so that pooled blocks fall where they do in the whole image.
_GRID = 16


def _spans(length: int, side: int, margin: int) -> list[tuple[slice, slice, slice]]:
    """Cut an axis evenly into what is read, what of that is kept, and where it is written."""
    if length <= side:
        return [(slice(None),) * 3]
    count = math.ceil(length / max(side - 2 * margin, 2 * margin))
    step = _GRID * math.ceil(length / count / _GRID)
    spans = []
    for start in range(0, length, step):
        first = max(start - margin, 0)
        spans.append(
            (
                slice(first, start + step + margin),
                slice(start - first, start - first + step),
                slice(start, start + step),
            )
        )
    return spans


def run_in_tiles(
    run: Callable[[Tensor, Tensor, Tensor | None], Tensor],
    images: Tensor,
    survey: Tensor,
    valid: Tensor | None,
    *,
    reach: int,
    side: int,
    output: Tensor | None = None,
) -> Tensor:
    """Return ``run(images, survey, valid)``, computed on overlapping tiles.

    Args:
        run: A network's forward pass.
        images: ``(batch, channels, height, width)``.
        survey: The network's survey of the whole images.
        valid: ``(batch, 1, height, width)``, false at padding.
        reach: How far the network looks.
        side: The longest side of a tile, overlap included, unless the reach needs more.
        output: Where to put the result, to save a copy of a large image.
    """
    height, width = images.shape[-2:]
    output = torch.empty_like(images) if output is None else output
    if height * width <= side * side:
        return output.copy_(run(images, survey, valid))
    margin = _GRID * math.ceil(reach / _GRID)
    for rows, columns in itertools.product(
        _spans(height, side, margin), _spans(width, side, margin)
    ):
        read, keep, write = ((..., *pair) for pair in zip(rows, columns, strict=True))
        output[write] = run(images[read], survey, None if valid is None else valid[read])[keep]
    return output
