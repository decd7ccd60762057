"""Measure the level and the kernel of the noise in one slice, in spite of its anatomy."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, optimize

from monai_softae.data.projection import PITCH, Kernel

_PATCH_MM = 11.0  # Larger than a grain of noise, and small enough to fit between organs.
_SMALLEST_PATCH, _LARGEST_PATCH = 16, 48
_MOST_CLIPPED = 0.1  # The share of a patch that may lie at the slice's lowest value.
_LOUDEST = 10  # With this many times the power of the quietest patches, a patch holds structure.
_FLATTEST_SHARE = 0.25
_FEWEST_PATCHES = 8
_STEPS = 96
_FREQUENCIES = (np.arange(_STEPS) + 0.5) / (2 * PITCH * _STEPS)  # In cycles per pixel


def measure_noise(
    hu: np.ndarray,
    *,
    padding: np.ndarray,
    spacing: float,
    ray_variance: Callable[[np.ndarray, np.ndarray], np.ndarray],
) -> tuple[float, Kernel]:
    """Fit the spectrum of filtered back-projection to the flattest patches of tissue.

    Anatomy has most of its power at the lowest frequencies, where CT noise has least. So the
    lowest ring of a patch's spectrum tells how flat it is, and the other rings give the fit.

    Args:
        hu: The slice, in HU.
        padding: True at pixels that hold no measurement.
        spacing: Pixel size in millimetres.
        ray_variance: Gives, for rows and columns, the mean variance of the rays that cross there,
            up to a factor.

    Returns:
        That factor, which is 0 for a slice without noise, and the kernel.
    """
    if min(hu.shape) < _SMALLEST_PATCH:
        raise ValueError(
            f"A slice of {hu.shape[0]} × {hu.shape[1]} pixels is too small to measure its noise. "
            f"It needs at least {_SMALLEST_PATCH} each way."
        )
    side = min(max(round(_PATCH_MM / spacing), _SMALLEST_PATCH), _LARGEST_PATCH, *hu.shape)
    stride = side // 2
    patches, padded = (
        sliding_window_view(image, (side, side))[::stride, ::stride] for image in (hu, padding)
    )
    usable = ~padded.any(axis=(2, 3))
    tissue = usable & (patches.mean(axis=(2, 3)) > -500)
    # A constant row or column marks a region that was drawn, blanked or clipped.
    varied = usable & np.ptp(patches, axis=2).all(axis=2) & np.ptp(patches, axis=3).all(axis=2)
    judges = _prefer(tissue, np.asarray(usable))
    if (varied & judges).sum() <= judges.sum() / 2:
        return 0.0, Kernel(cutoff=0.5 / spacing)
    clipped = (patches == hu[~padding].min()).mean(axis=(2, 3)) > _MOST_CLIPPED
    usable = _prefer(~clipped, varied)

    rows, columns = (index * stride + (side - 1) / 2 for index in np.nonzero(usable))
    power = _ring_power(patches[usable].astype(np.float64)) / ray_variance(rows, columns)[:, None]
    fine = power[:, 1:].sum(axis=1)
    # Where tissue is all edges, as in a hollow phantom, the air has to speak for it.
    quiet = fine <= _LOUDEST * np.quantile(fine, 0.05)
    chosen = _prefer(tissue[usable] & (power[:, 0] < fine), quiet)
    # Dividing by nothing would favour patches with less noise than the rays predict, and dividing
    # by the whole of their power those with fine anatomy.
    anatomy = (power[:, 0] / np.sqrt(fine))[chosen]
    flattest = np.argsort(anatomy)[: max(round(_FLATTEST_SHARE * len(anatomy)), _FEWEST_PATCHES)]
    return _fit(power[chosen][flattest, 1:].mean(axis=0), side, spacing)


def _prefer(better: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """Return the better of the allowed patches if there are enough, else all that are allowed."""
    return better & allowed if (better & allowed).sum() >= _FEWEST_PATCHES else allowed


def _fit(power: np.ndarray, side: int, spacing: float) -> tuple[float, Kernel]:
    """Return the level and the kernel that explain the power in all rings but the lowest.

    The power in a thin ring grows as ``f**2`` for noise, and falls as ``f**-2`` for the anatomy
    that is left in the patches. The kernel filters both.
    """
    response = _ring_response(side)[:, 1:]
    share = power / power.sum()

    def explain(cutoff: float, boost: float, rolloff: float) -> tuple[np.ndarray, np.ndarray]:
        gain = Kernel(cutoff=cutoff, boost=boost, rolloff=rolloff)(_FREQUENCIES) ** 2
        return _FREQUENCIES**2 * gain @ response, gain / _FREQUENCIES**2 @ response

    def misfit(guess: np.ndarray) -> np.ndarray:
        cutoff, boost, rolloff, left = guess
        noise, anatomy = explain(cutoff, boost, rolloff)
        expected = (1 - left) * noise / noise.sum() + left * anatomy / anatomy.sum()
        # Roots, so that the rounding noise in empty rings has no say. Where several kernels fit
        # about equally well, the last terms choose the most ordinary.
        unusual = [0.003 * boost, 0.1 * np.log(rolloff / 3), 0.02 * left]
        return np.append(np.sqrt(expected) - np.sqrt(share), unusual)

    start = min(share @ np.arange(2, len(share) + 2) / side * 1.2, 0.7)
    cutoff, boost, rolloff, left = optimize.least_squares(
        misfit, [start, 0.3, 3, 0.05], bounds=([0.02, 0, 1.5, 0], [2, 8, 8, 1]), ftol=1e-4
    ).x.tolist()
    level = (1 - left) * power.sum() / explain(cutoff, boost, rolloff)[0].sum()
    return float(level), Kernel(cutoff=cutoff / spacing, boost=boost, rolloff=rolloff)


def _ring_power(patches: np.ndarray) -> np.ndarray:
    """Split the variance of each patch over rings of frequency, one cycle per patch apart."""
    side = patches.shape[-1]
    hann = np.sin(np.pi * (np.arange(side) + 0.5) / side) ** 2
    window = np.outer(hann, hann)
    mean = (patches * window).sum(axis=(1, 2), keepdims=True) / window.sum()
    power = abs(fft.fft2((patches - mean) * window, norm="ortho")) ** 2 / (window**2).sum()
    cycles = fft.fftfreq(side, 1 / side)
    ring = np.hypot(cycles[:, None], cycles).round().reshape(-1, 1)
    return power.reshape(len(patches), -1) @ (ring == np.arange(1, ring.max() + 1))


@lru_cache
def _ring_response(side: int) -> np.ndarray:
    """Return what each step of frequency adds to each ring, through leakage and aliasing."""
    down, across = np.mgrid[:side, :side]
    angles = ((np.arange(6) + 0.5) * np.pi / 24)[:, None, None]  # The rest follows by symmetry.
    distance = across * np.cos(angles) + down * np.sin(angles)
    rings = [_ring_power(np.exp(2j * np.pi * f * distance)).mean(axis=0) for f in _FREQUENCIES]
    return np.array(rings) * (_FREQUENCIES[1] - _FREQUENCIES[0])
