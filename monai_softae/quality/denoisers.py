"""What the measures ask of a denoiser, and the plain blur that they compare it with."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import gaussian_filter

from monai_softae.inference import Model

#: A loaded model, or any function from one ``(H, W)`` slice in HU to another.
Denoiser = Model | Callable[[np.ndarray], ArrayLike]
#: Pixel spacing in mm: one number, or that between rows and that between columns.
Spacing = float | Sequence[float]


def as_slices(images: ArrayLike) -> np.ndarray:
    """Return one ``(H, W)`` slice or a stack of them as a float32 ``(N, H, W)`` array."""
    slices = np.asarray(images, dtype=np.float32)
    if slices.ndim not in (2, 3) or not slices.size:
        raise ValueError(f"Expected slices of shape (H, W) or (N, H, W), got {slices.shape}.")
    if not np.isfinite(slices).all():
        raise ValueError("The slices hold NaN or infinite values. Replace them first.")
    return slices.reshape(-1, *slices.shape[-2:])


def as_spacing(spacing: Spacing) -> np.ndarray:
    """Return the spacing between rows and between columns."""
    values = np.asarray(spacing, dtype=float)
    if values.shape not in ((), (2,)) or not (np.isfinite(values) & (values > 0)).all():
        raise ValueError(f"spacing must be one or two positive lengths in mm, got {spacing}.")
    return np.broadcast_to(values, 2)


def level_padding(images: np.ndarray, padding: np.ndarray) -> np.ndarray:
    """Set declared padding to its slice's lowest value, by which any denoiser can know it."""
    return np.where(padding, images.min(axis=(-2, -1), keepdims=True), images)


def denoise_slices(denoiser: Denoiser, images: ArrayLike) -> np.ndarray:
    """Run a denoiser on each slice in turn, and return float32 ``(N, H, W)``.

    The denoiser gets a copy, so one that works in place does no harm.
    """
    slices = as_slices(images)
    results = np.empty_like(slices)
    for image, result in zip(slices, results, strict=True):
        if isinstance(denoiser, Model):
            output = denoiser(image[None])[0]
        else:
            output = np.asarray(denoiser(image.copy()))
        if output.shape != image.shape:
            raise ValueError(f"The denoiser turned shape {image.shape} into {output.shape}.")
        if not np.isfinite(output).all():
            raise ValueError("The denoiser returned NaN or infinite values.")
        result[...] = output
    return results


def blend(before: np.ndarray, after: np.ndarray, strength: float) -> np.ndarray:
    """Return what a denoiser that turns ``before`` into ``after`` gives at a lower strength."""
    return before + strength * (after - before)


def gaussian_blur(images: np.ndarray, *, sigma: float, spacing: Spacing) -> np.ndarray:
    """Blur the last two axes with a Gaussian whose standard deviation is ``sigma`` mm."""
    return gaussian_filter(images, sigma / as_spacing(spacing), axes=(-2, -1))
