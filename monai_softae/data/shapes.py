"""Random fine structure for training patches, so that a network learns to tell it from noise."""

import math

import torch
from torch import Tensor

_MOST_DOTS = 128
_MOST_OTHERS = 6


def uniform(low: float, high: float, shape: tuple[int, ...], generator: torch.Generator) -> Tensor:
    """Draw from ``low`` to ``high``, on the generator's device."""
    return low + (high - low) * torch.rand(shape, generator=generator, device=generator.device)


def log_uniform(
    low: float, high: float, shape: tuple[int, ...], generator: torch.Generator
) -> Tensor:
    """Draw from ``low`` to ``high``, each octave alike."""
    return uniform(math.log(low), math.log(high), shape, generator).exp()


def chance(
    probability: float | Tensor, shape: tuple[int, ...], generator: torch.Generator
) -> Tensor:
    """Draw 1 with ``probability``, and otherwise 0."""
    return (uniform(0, 1, shape, generator) < probability).float()


def _heights(count: int, most: int, lowest: float, generator: torch.Generator) -> Tensor:
    """Draw up to ``most`` heights a patch, alike in size, and zeros for the rest."""
    each = (count, most)
    present = uniform(0, 1, each, generator) < log_uniform(0.1, 1, (count, 1), generator)
    size = lowest * (50 / lowest) ** uniform(0, 1, (count, 1), generator).square()
    # Vessels and calcifications, most of the finest anatomy, are bright.
    sign = 2 * chance(0.8, (count, 1), generator) - 1
    return present * sign * size * uniform(0.7, 1.4, each, generator)


def _dots(count: int, size: int, generator: torch.Generator) -> Tensor:
    most = max(_MOST_DOTS * size * size // 64**2, 1)
    grid = torch.arange(size, device=generator.device)
    width = log_uniform(0.6, 1.5, (count, 1, 1), generator)
    offsets = (grid - uniform(0, size, (2, count, most, 1), generator)) / width
    # The clamp keeps the tails clear of denormal numbers, which are slow.
    rows, columns = torch.exp(-0.5 * offsets.square().clamp(max=50))
    return (rows * _heights(count, most, 3, generator)[..., None]).mT @ columns


def _lines_and_ellipses(count: int, size: int, generator: torch.Generator) -> Tensor:
    each = (count, _MOST_OTHERS, 1, 1)
    grid = torch.arange(size, device=generator.device)
    y, x = (
        grid[:, None] - uniform(0, size, each, generator),
        grid - uniform(0, size, each, generator),
    )
    angle = uniform(0, math.pi, each, generator)
    width = log_uniform(0.5, 9, each, generator)
    length = log_uniform(3, size, each, generator).maximum(width)
    across, along = y * angle.cos() + x * angle.sin(), x * angle.cos() - y * angle.sin()
    depth = width - torch.hypot(across, along * (width / length))
    shapes = torch.sigmoid((depth * uniform(2, 5, each, generator)).clamp(min=-20))
    return (shapes * _heights(count, _MOST_OTHERS, 2, generator)[..., None, None]).sum(1)


def random_shapes(count: int, size: int, generator: torch.Generator) -> Tensor:
    """Return ``(count, size, size)`` patches of dots, or of lines and ellipses.

    Their heights are 2 to 50, to be multiplied by the noise level.
    """
    dotted = chance(0.6, (count, 1, 1), generator)
    return torch.lerp(
        _lines_and_ellipses(count, size, generator), _dots(count, size, generator), dotted
    )
