"""Insert discs of known size and contrast into a scan, and see what a denoiser leaves of them."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chndtr

from monai_softae.quality.denoisers import (
    Denoiser,
    Spacing,
    as_slices,
    as_spacing,
    blend,
    denoise_slices,
)
from monai_softae.quality.noise import radial_frequency
from monai_softae.quality.regions import Regions

_MARGIN = 5.0  # mm of flat background on every side of a disc
_FAINT = 50.0  # HU
_POINTS = 101


@dataclass(frozen=True)
class Lesion:
    """A disc: its diameter in mm and its contrast in HU."""

    diameter: float
    contrast: float

    def __post_init__(self) -> None:
        if not (self.diameter > 0 and abs(self.contrast) > 0):
            raise ValueError(f"A lesion needs a positive diameter and some contrast, got {self}.")

    def __str__(self) -> str:
        return f"{self.diameter:g} mm / {self.contrast:g} HU"

    @property
    def faint(self) -> bool:
        """Whether the disc is faint enough, under 50 HU, for its detection to be in doubt."""
        return abs(self.contrast) < _FAINT

    @property
    def side(self) -> float:
        """The side, in mm, of the flat square that the disc needs."""
        return self.diameter + 2 * _MARGIN

    def draw(self, size: int, *, spacing: Spacing, blur: float) -> np.ndarray:
        """Return the disc in the middle of a square, blurred by a Gaussian of σ = ``blur`` mm."""
        # That is the chance that a normal point about each pixel falls inside the disc.
        distance = radial_distance(size, spacing)
        return self.contrast * chndtr((self.diameter / 2 / blur) ** 2, 2, (distance / blur) ** 2)


@dataclass(frozen=True)
class TaskTransfer:
    """How much of each spatial frequency of a lesion reaches the image.

    Attributes:
        frequency: From zero to the Nyquist frequency, in cycles/mm.
        before: The transfer function of the scanner's blur alone.
        after: That of scanner and denoiser together, scaled to 1 at zero frequency.
        f50_before: Where ``before`` falls to a half; None if it does not.
        f50_after: The same for ``after``.
    """

    frequency: np.ndarray
    before: np.ndarray
    after: np.ndarray
    f50_before: float | None
    f50_after: float | None

    @property
    def f50_kept(self) -> float | None:
        """The 50% frequency after, over that before."""
        return self.f50_after / self.f50_before if self.f50_after and self.f50_before else None


@dataclass(frozen=True, kw_only=True)
class Trial:
    """One lesion at many sites. The arrays of patches are ``(sites, size, size)``.

    Attributes:
        lesion: What was inserted.
        spacing: Pixel spacing in mm.
        blur: The σ, in mm, of the scanner's blur.
        signal: The lesion as drawn.
        background: The sites as they were.
        absent: The sites denoised without the lesion.
        present: The sites denoised with it.
    """

    lesion: Lesion
    spacing: Spacing
    blur: float
    signal: np.ndarray
    background: np.ndarray
    absent: np.ndarray
    present: np.ndarray

    def at_strength(self, strength: float) -> Self:
        """Return the trial of the same denoiser at a lower strength; 0 is no denoising."""
        return replace(
            self,
            absent=blend(self.background, self.absent, strength),
            present=blend(self.background + self.signal, self.present, strength),
        )

    def response(self) -> np.ndarray:
        """Return the lesion as it comes out of the denoiser, on average."""
        return (self.present - self.absent).mean(axis=0)

    def contrast_kept(self) -> float:
        """Return the mean of the response over that of the lesion, inside its half maximum."""
        inside = np.abs(self.signal) >= np.abs(self.signal).max() / 2
        return float(self.response()[inside].mean() / self.signal[inside].mean())

    def task_transfer(self) -> TaskTransfer:
        """Return the task transfer function, before and after denoising.

        The denoiser's own share is the response's spectrum over the lesion's. A disc's spectrum
        has rings of zeros, so the ratio is fitted by least squares over a band of frequencies.
        """
        size = 4 * len(self.signal)
        given, got = (np.fft.fft2(each, (size, size)) for each in (self.signal, self.response()))
        radius = radial_frequency(size, self.spacing).ravel()
        power, cross = (np.abs(given) ** 2).ravel(), (got * given.conj()).real.ravel()
        frequency = np.linspace(0, 0.5 / as_spacing(self.spacing).max(), _POINTS)
        width = 0.1 / self.lesion.diameter  # a tenth of the gap between zeros
        centres, ratios = [0.0], [cross[0] / power[0]]
        for target in frequency:
            band = np.exp(-0.5 * ((radius - target) / width) ** 2)
            centres.append((band * power) @ radius / (band @ power))
            ratios.append(band @ cross / (band @ power))
        before = np.exp(-2 * (math.pi * self.blur * frequency) ** 2)
        scale = 1 / ratios[0] if ratios[0] > 0 else 0.0
        after = before * np.interp(frequency, centres, ratios) * scale
        return TaskTransfer(
            frequency, before, after, _half(frequency, before), _half(frequency, after)
        )


def radial_distance(size: int, spacing: Spacing) -> np.ndarray:
    """Return each pixel's distance, in mm, from the middle of a square."""
    rows, columns = ((np.arange(size) - (size - 1) / 2) * step for step in as_spacing(spacing))
    return np.hypot(rows[:, None], columns)


def scanner_blur(mean_frequency: float, *, spacing: Spacing) -> float:
    r"""Return the σ, in mm, of the Gaussian blur of a scanner whose noise has this mean frequency.

    Filtered back-projection with such a blur gives the noise power spectrum
    :math:`f e^{-4 \pi^2 \sigma^2 f^2}`, whose mean frequency is
    :math:`1 / (4 \sqrt{\pi} \sigma)`. The result is never less than half a pixel.
    """
    return max(1 / (4 * math.sqrt(math.pi) * mean_frequency), as_spacing(spacing).max() / 2)


def insert_lesion(
    denoiser: Denoiser,
    images: ArrayLike,
    lesion: Lesion,
    *,
    sites: Regions,
    spacing: Spacing,
    blur: float,
    denoised: np.ndarray | None = None,
) -> Trial:
    """Add a lesion at every site at once, and denoise the whole slices with and without.

    Args:
        denoiser: A loaded model, or a function of one ``(H, W)`` slice in HU.
        images: One slice or a stack, in HU.
        lesion: The disc.
        sites: Flat squares of side ``lesion.side``, from :func:`.find_flat_regions`.
        spacing: Pixel spacing in mm.
        blur: The σ, in mm, of the scanner's blur: see :func:`scanner_blur`.
        denoised: The denoiser's output for ``images``, where it is at hand.
    """
    used, sites = sites.in_own_slices()
    slices = as_slices(images)[used]
    signal = lesion.draw(sites.size, spacing=spacing, blur=blur)
    changed = slices.copy()
    for index, row, column in sites.corners:
        changed[index, row : row + sites.size, column : column + sites.size] += signal
    absent = denoise_slices(denoiser, slices) if denoised is None else denoised[used]
    return Trial(
        lesion=lesion,
        spacing=spacing,
        blur=blur,
        signal=signal,
        background=sites.cut(slices),
        absent=sites.cut(absent),
        present=sites.cut(denoise_slices(denoiser, changed)),
    )


def _half(frequency: np.ndarray, transfer: np.ndarray) -> float | None:
    below = int(np.argmax(transfer < 0.5))
    if not below:
        return None
    return float(np.interp(0.5, transfer[[below, below - 1]], frequency[[below, below - 1]]))
