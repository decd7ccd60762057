"""How much of a small dot survives: the test for a denoiser that takes fine anatomy for noise."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import gaussian_filter

from monai_softae.quality.denoisers import Denoiser, as_slices, denoise_slices

_SIGMA = 0.8  # pixels
_GRID = 16


def dot_kept(
    denoiser: Denoiser, images: ArrayLike, *, peak: float, within: tuple[float, float]
) -> float | None:
    """Return the share of an inserted dot's peak that outlasts denoising.

    Gaussian dots with σ = 0.8 pixels are added on a 16-pixel grid. The figure is the mean, at
    their centres, of the denoised image with dots less the denoised image without, over ``peak``.

    Args:
        denoiser: A loaded model, or a function of one ``(H, W)`` slice in HU.
        images: One slice or a stack, in HU.
        peak: Height of a dot, in HU.
        within: Dots go only where the slice, blurred with σ = 3 pixels, lies in this range.

    Returns:
        The share, or None if no point of the grid lies in the range.
    """
    slices = as_slices(images)
    smooth = gaussian_filter(slices, 3.0, axes=(1, 2))
    centres = np.zeros(slices.shape, dtype=bool)
    centres[:, _GRID // 2 :: _GRID, _GRID // 2 :: _GRID] = True
    centres &= (within[0] <= smooth) & (smooth <= within[1])
    if not centres.any():
        return None
    dots = gaussian_filter(centres.astype(np.float32), _SIGMA, axes=(1, 2), mode="constant")
    dots *= peak / dots.max()
    response = denoise_slices(denoiser, slices + dots) - denoise_slices(denoiser, slices)
    return float(response[centres].mean() / peak)


def lung_dot(denoiser: Denoiser, images: ArrayLike) -> float | None:
    """Return :func:`dot_kept` for dots of 200 HU in lung, which lies from −930 to −600 HU."""
    return dot_kept(denoiser, images, peak=200.0, within=(-930.0, -600.0))
