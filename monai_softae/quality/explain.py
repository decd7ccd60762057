"""Look inside a denoiser: how it spreads one pixel, and what a Soft-AE does to its subbands."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.ndimage import gaussian_gradient_magnitude, maximum_filter, minimum_filter

from monai_softae.io.padding import FAR_BELOW_AIR, find_padding
from monai_softae.networks import SoftAE
from monai_softae.quality.denoisers import Denoiser, denoise_slices

Point = tuple[int, int]

_NUDGE = 0.5  # HU
_EDGE_SIGMA = 2.0  # pixels
_EDGE_CONTRAST = 5.0  # times the noise


@dataclass(frozen=True)
class Shrinkage:
    """What a Soft-AE did to one slice. Everything but the filters and multiples is in HU.

    Attributes:
        filters: The first layer's, ``(channels, 3, 3)``.
        multiples: Each threshold over the noise map, ``(layers, channels)``.
        noise: The noise map, NaN at padding. It is constant where the thresholds are fixed.
        before: The first layer's subbands, ``(channels, H, W)``.
        after: The same, after shrinkage.
    """

    filters: np.ndarray
    multiples: np.ndarray
    noise: np.ndarray
    before: np.ndarray
    after: np.ndarray

    def thresholds(self, point: Point) -> np.ndarray:
        """Return the ``(layers, channels)`` thresholds in HU at a row and column."""
        return self.multiples * self.noise[point]


def shrinkage(network: SoftAE, image: np.ndarray) -> Shrinkage:
    """Trace an ``(H, W)`` slice through a Soft-AE, as ``model.network()`` gives it."""
    padding = find_padding(image)
    with torch.no_grad():
        trace = network.trace(
            torch.tensor(image, dtype=torch.float32)[None, None],
            torch.from_numpy(~padding)[None, None],
        )
        thresholds = [torch.as_tensor(activation.threshold) for activation in network.activations]
        return Shrinkage(
            filters=network.first_filters().detach()[:, 0].numpy(),
            multiples=torch.stack(thresholds).numpy(),
            noise=np.where(padding, np.nan, trace.noise[0, 0].numpy()),
            before=trace.before[0][0].numpy(),
            after=trace.after[0][0].numpy(),
        )


def frequency_responses(filters: np.ndarray, *, size: int = 33) -> np.ndarray:
    """Return the gain of each of ``(n, h, w)`` filters, with zero frequency in the middle."""
    size = max(size, *filters.shape[1:]) | 1
    return np.fft.fftshift(np.abs(np.fft.fft2(filters, (size, size))), axes=(1, 2))


def around(image: np.ndarray, point: Point, radius: int, *, fill: float = 0.0) -> np.ndarray:
    """Return the square about a row and column, with ``fill`` beyond the image."""
    (row, column), side = point, 2 * radius + 1
    return np.pad(image, radius, constant_values=fill)[row : row + side, column : column + side]


def effective_filter(
    denoiser: Denoiser, image: np.ndarray, point: Point, *, radius: int = 8
) -> np.ndarray:
    """Return the linear filter that a denoiser amounts to at one point of an ``(H, W)`` slice.

    It is the change in the output around the point, for each HU of change at the point. A
    linear denoiser gives its own kernel everywhere.
    """
    nudged = np.stack([image, image]).astype(np.float32)
    nudged[:, *point] += (_NUDGE, -_NUDGE)
    up, down = denoise_slices(denoiser, nudged)
    return around((up - down) / (2 * _NUDGE), point, radius)


def find_edge(image: np.ndarray, *, noise: float) -> Point:
    """Return a point on the faintest edge of five times ``noise``, or else on the strongest."""
    # A step of height c, once smoothed, has a slope of c / (σ √(2π)).
    slope = gaussian_gradient_magnitude(image, _EDGE_SIGMA)
    contrast = slope * _EDGE_SIGMA * np.sqrt(2 * np.pi)
    peaks = (contrast == maximum_filter(contrast, 15)) & (minimum_filter(image, 21) > FAR_BELOW_AIR)
    clear = peaks & (contrast >= _EDGE_CONTRAST * noise)
    index = np.where(clear, contrast, np.inf).argmin() if clear.any() else contrast.argmax()
    row, column = np.unravel_index(index, image.shape)
    return int(row), int(column)
