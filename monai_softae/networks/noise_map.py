"""Estimate the local noise level from an image's own detail coefficients."""

import functools

import torch
import torch.nn.functional as F
from torch import Tensor, nn

BLOCK = 4
# The least noise, as a share of the image's standard deviation: about 0.2 HU on a body slice.
_FLOOR = 1 / 2048
_UNKNOWN = 1000.0  # above the logarithm of any float32
_AVERAGE = {1: F.avg_pool1d, 2: F.avg_pool2d, 3: F.avg_pool3d}
_LINEAR = {1: "linear", 2: "bilinear", 3: "trilinear"}


def survey_image(image: Tensor, valid: Tensor | None = None) -> Tensor:
    """Return the standard deviation, minimum and maximum of each image's valid pixels.

    The result has shape ``(batch, 3)``. A constant image has a standard deviation of 0.
    """
    # A photograph is large, so this holds one copy of the image at a time.
    axes = list(range(1, image.ndim))
    low, high = image.amin(axes, keepdim=True), image.amax(axes, keepdim=True)
    if valid is not None:
        lowest = image.where(valid, high).amin(axes, keepdim=True)
        low, high = lowest, image.where(valid, low).amax(axes, keepdim=True).maximum(lowest)
    span = (high - low).clamp(min=1e-30)
    depth, share = high - image, torch.ones_like(span)
    if valid is not None:
        depth, share = depth.masked_fill_(~valid, 0), _mean(valid.to(image.dtype)).clamp(min=1e-12)
    mean = _mean(depth.div_(span)) / share  # From 0 to 1, it is safe to square in any units.
    variance = _mean(depth.square_()) / share - mean.square()
    return torch.cat([variance.clamp(min=0).sqrt() * span, low, high], dim=1).flatten(1)


def _mean(image: Tensor) -> Tensor:
    """Average row by row, which rounds alike however many threads there are."""
    return image.mean(-1, keepdim=True).mean(list(range(1, image.ndim)), keepdim=True)


def unpack_survey(survey: Tensor, like: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return a survey's standard deviation, minimum and maximum, shaped to broadcast.

    The standard deviation is safe to divide by.
    """
    spread, low, high = survey.view([-1, 3] + [1] * (like.ndim - 2)).split(1, dim=1)
    return spread.clamp(min=1e-30), low, high


def unusable_pixels(image: Tensor, survey: Tensor, valid: Tensor | None) -> Tensor:
    """Mark the pixels that say nothing of the noise: padding, and those at either extreme."""
    _, low, high = unpack_survey(survey, image)
    clipped = ((image <= low) | (image >= high)).to(image.dtype).mean(1, keepdim=True)
    return clipped if valid is None else torch.maximum(clipped, (~valid).to(image.dtype))


def dilate(x: Tensor, radius: int) -> Tensor:
    """Return the maximum within ``radius`` pixels along each spatial axis."""
    dims = x.ndim - 2
    x = F.pad(x, [radius] * 2 * dims, mode="replicate")
    for axis in range(2, x.ndim):
        length = x.shape[axis] - 2 * radius
        shifted = (x.narrow(axis, start, length) for start in range(2 * radius + 1))
        x = functools.reduce(torch.maximum, shifted)
    return x


def _window_mean(x: Tensor, radius: int) -> Tensor:
    dims = x.ndim - 2
    padded = F.pad(x, [radius] * 2 * dims, mode="replicate")
    return _AVERAGE[dims](padded, 2 * radius + 1, stride=1)


def _block_mean(x: Tensor) -> Tensor:
    dims = x.ndim - 2
    return _AVERAGE[dims](F.pad(x, [0, BLOCK - 1] * dims, mode="replicate"), BLOCK)


class NoiseMap(nn.Module):
    r"""The noise level :math:`\sigma` at each pixel.

    Each pixel's coefficients give an energy: their mean square, under learned weights that sum
    to 1. Its harmonic mean over blocks of 4 pixels a side heeds the quiet pixels most. Then come
    a geometric mean over 3 blocks, a minimum over ``window`` and a geometric mean over 5. The
    quiet pixels and the minimum are what tell noise, which is everywhere, from anatomy, which has
    gaps. Padding and clipped pixels are left out; with nothing else in reach, the noise is nil.

    Args:
        channels: Number of detail channels.
        window: Side of the minimum's window, in blocks. Odd.

    Attributes:
        reach: How far, in pixels, the map looks into the coefficients.
    """

    def __init__(self, *, channels: int, window: int = 7) -> None:
        super().__init__()
        if window < 1 or window % 2 == 0:
            raise ValueError(f"window must be a positive odd number, got {window}.")
        self.radius = window // 2
        self.reach = BLOCK * (self.radius + 5)
        self.mix = nn.Parameter(torch.zeros(channels))

    def forward(self, details: Tensor, unusable: Tensor) -> Tensor:
        r"""Return :math:`\sigma`, of shape ``(batch, 1, *spatial)``, in the units of ``details``.

        Args:
            details: High-pass coefficients of the image over its standard deviation.
            unusable: What :func:`unusable_pixels` gives.
        """
        weights = self.mix.softmax(0)
        usable = 1 - unusable
        energy = ((details * details).movedim(1, -1) @ weights).unsqueeze(1)
        share = _block_mean(usable)
        quietness = _block_mean(usable / (1 + energy / _FLOOR**2))
        # Logarithms of sigma over its floor, so that 0 means no noise.
        # ONNX's optimiser would drop a tiny number that is added, but it keeps a clamp.
        level = 0.5 * torch.log(share.clamp(min=1e-15) / quietness.clamp(min=1e-15))
        level, share = _window_mean(level * share, 1), _window_mean(share, 1)
        level = level / share.clamp(min=1e-3)
        # Next to a flat region, what is left of a window may hold nothing but its edge.
        flat = _window_mean(_block_mean(unusable * (energy < _FLOOR**2)), 1)
        level = -dilate(-(level + _UNKNOWN * ((share < 0.6) | (flat > 0.15))), self.radius)
        known = (level < _UNKNOWN / 2).to(level.dtype)
        level = _window_mean(level * known, 2) / _window_mean(known, 2).clamp(min=1e-3)
        level = F.interpolate(level, scale_factor=float(BLOCK), mode=_LINEAR[level.ndim - 2])
        for axis in range(2, level.ndim):
            level = level.narrow(axis, 0, details.shape[axis])
        return _FLOOR * level.exp()
