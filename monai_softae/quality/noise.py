"""Noise, CT numbers and the noise power spectrum, measured in a scan's own flat regions."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from scipy.signal.windows import tukey

from monai_softae.quality.denoisers import (
    Denoiser,
    Spacing,
    as_slices,
    as_spacing,
    denoise_slices,
    gaussian_blur,
)
from monai_softae.quality.regions import Regions, find_flat_regions

_BINS = 64  # from zero to the Nyquist frequency
_WIDEST_BLUR = 8.0  # pixels


@dataclass(frozen=True)
class NoiseChange:
    """What a denoiser did to the flat regions of one tissue.

    Attributes:
        regions: How many regions were measured.
        mean: Their mean CT number before, in HU.
        shift: Their mean CT number after, less that before.
        before: The standard deviation before, in HU: the median over the regions.
        after: The same, after.
        reduction: ``1 - after / before``.
    """

    regions: int
    mean: float
    shift: float
    before: float
    after: float
    reduction: float


@dataclass(frozen=True)
class Spectrum:
    """A noise power spectrum, averaged over directions.

    Attributes:
        frequency: From zero to the Nyquist frequency, in cycles/mm.
        power: In HU² mm².
        mean_frequency: The power-weighted mean of ``frequency``. Lower means blotchier noise.
    """

    frequency: np.ndarray
    power: np.ndarray
    mean_frequency: float


def detrend(patches: np.ndarray) -> np.ndarray:
    """Subtract the best-fitting plane from each of ``(n, rows, columns)`` patches."""
    residual = patches - patches.mean(axis=(1, 2), keepdims=True)
    for index in np.indices(patches.shape[1:], dtype=float):
        ramp = index - index.mean()
        slope = (residual * ramp).sum(axis=(1, 2), keepdims=True) / (ramp**2).sum()
        residual = residual - slope * ramp
    return residual


def noise_level(patches: np.ndarray) -> float:
    """Return the median standard deviation of flat patches, each less its own plane."""
    return float(np.median(detrend(patches).std(axis=(1, 2))))


def noise_change(images: np.ndarray, denoised: np.ndarray, regions: Regions) -> NoiseChange:
    """Compare ``(N, H, W)`` images before and after denoising, inside the given regions."""
    first, second = regions.cut(images), regions.cut(denoised)
    before, after = noise_level(first), noise_level(second)
    shift = float((second - first).mean())
    return NoiseChange(len(regions), float(first.mean()), shift, before, after, 1 - after / before)


def noise_by_tissue(
    denoiser: Denoiser, images: ArrayLike, *, spacing: Spacing
) -> dict[str, NoiseChange]:
    """Return the noise reduction and the mean shift in each tissue that has flat regions.

    Args:
        denoiser: A loaded model, or a function of one ``(H, W)`` slice in HU.
        images: One slice or a stack, in HU.
        spacing: Pixel spacing in mm.
    """
    slices = as_slices(images)
    denoised = denoise_slices(denoiser, slices)
    return {
        tissue: noise_change(slices, denoised, regions)
        for tissue, regions in find_flat_regions(slices, spacing=spacing).items()
    }


def radial_frequency(size: int, spacing: Spacing) -> np.ndarray:
    """Return the frequency, in cycles/mm, at each entry of a square Fourier transform."""
    rows, columns = (np.fft.fftfreq(size, step) for step in as_spacing(spacing))
    return np.hypot(rows[:, None], columns)


def noise_power_spectrum(patches: ArrayLike, *, spacing: Spacing) -> Spectrum:
    r"""Estimate the noise power spectrum from flat square patches.

    .. math:: \mathrm{NPS}(u, v) = \frac{\Delta x \Delta y}{\sum w^2}
        \left\langle |\mathcal{F}\{w \cdot (\text{patch} - \text{plane})\}|^2 \right\rangle

    The window :math:`w` tapers each patch's rim, so that a steep spectrum does not leak into
    higher frequencies. The integral over :math:`u` and :math:`v` is the variance. Removing
    the plane lowers the estimate under about one cycle a patch.
    """
    noise = detrend(as_slices(patches).astype(np.float64))
    steps = as_spacing(spacing)
    window = np.outer(*(tukey(length + 2)[1:-1] for length in noise.shape[1:]))
    size = max(2 * _BINS, *window.shape)
    power = sum(np.abs(np.fft.fft2(patch * window, (size, size))) ** 2 for patch in noise)
    power = power * steps.prod() / (len(noise) * (window**2).sum())
    frequency = np.linspace(0, 0.5 / steps.max(), _BINS + 1)
    ring = np.rint(radial_frequency(size, spacing) / frequency[1]).astype(int).ravel()
    profile = np.bincount(ring, power.ravel())[: _BINS + 1] / np.bincount(ring)[: _BINS + 1]
    total = np.trapezoid(profile)
    mean = np.trapezoid(frequency * profile) / total if total else 0.0
    return Spectrum(frequency, profile, float(mean))


def matching_blur(
    images: np.ndarray, regions: Regions, *, reduction: float, spacing: Spacing
) -> float | None:
    """Return the σ, in mm, of the Gaussian blur that lowers the regions' noise by ``reduction``.

    There is none for a reduction of 0 or less, or one that no blur of 8 pixels reaches.
    """
    used, regions = regions.in_own_slices()
    slices = images[used]
    wanted = (1 - reduction) * noise_level(regions.cut(slices))

    def excess(sigma: float) -> float:
        blurred = gaussian_blur(slices, sigma=sigma, spacing=spacing)
        return noise_level(regions.cut(blurred)) - wanted

    # Blurring also drags nearby edges into the regions, so take the first crossing.
    pixel = as_spacing(spacing).min()
    narrow, wide = 0.0, pixel
    while reduction > 0 and wide <= _WIDEST_BLUR * pixel:
        if excess(wide) < 0:
            return brentq(excess, narrow, wide, xtol=0.002 * pixel)
        narrow, wide = wide, 2**0.5 * wide
    return None
