"""Every physics measure of one denoiser on one scan, at any strength."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq

from monai_softae.inference import check_strength
from monai_softae.quality.denoisers import (
    Denoiser,
    Spacing,
    as_slices,
    as_spacing,
    blend,
    denoise_slices,
    gaussian_blur,
)
from monai_softae.quality.lesions import Lesion, TaskTransfer, Trial, insert_lesion, scanner_blur
from monai_softae.quality.noise import (
    NoiseChange,
    Spectrum,
    matching_blur,
    noise_change,
    noise_level,
    noise_power_spectrum,
)
from monai_softae.quality.observers import (
    FEWEST_SITES,
    Detectability,
    channelised_hotelling,
    detectability,
    non_prewhitening,
)
from monai_softae.quality.regions import PLENTY, Regions, find_flat_regions, main_tissue

#: Four faint discs, and three that stand out from the noise.
LESIONS = tuple(
    Lesion(*each) for each in [(3, 14), (5, 7), (7, 5), (10, 3), (3, 100), (10, 100), (10, 500)]
)

_FEWEST_REGIONS = 4
_NOISIEST = 1.35  # times the tissue's noise
_SPECTRUM_SIDE = 20.0  # mm
# A crowd of bright discs would change the noise that an adaptive denoiser sees.
_BRIGHT_GAP = 48  # pixels
_BRIGHT_SITES = 40


@dataclass(frozen=True)
class LesionFigures:
    """What one denoiser does to one lesion. The observers need a faint one, at enough sites."""

    contrast_kept: float
    transfer: TaskTransfer
    npwe: Detectability | None
    cho: Detectability | None


@dataclass(frozen=True)
class LesionResult:
    """A lesion under the denoiser and under the matching blur, where they could be measured."""

    lesion: Lesion
    sites: int
    denoiser: LesionFigures | None
    blur: LesionFigures | None


@dataclass(frozen=True)
class Figures:
    """The measures at one strength. A scan with no flat regions has none.

    Attributes:
        strength: From 0 to 1.
        tissue: Where spectra and lesions were measured.
        noise: Noise and CT numbers, by tissue.
        spectra: The noise power spectrum ``"before"``, ``"after"``, and after the ``"blur"``.
        scanner_blur: The σ, in mm, with which the lesions were drawn.
        matching_blur: The σ, in mm, of the Gaussian blur that removes as much noise.
        lesions: One result for each lesion.
    """

    strength: float
    tissue: str | None
    noise: dict[str, NoiseChange]
    spectra: dict[str, Spectrum]
    scanner_blur: float | None
    matching_blur: float | None
    lesions: list[LesionResult]


class Study:
    """Denoise a scan with and without inserted lesions, once, to read off figures at any strength.

    Args:
        denoiser: A loaded model, or a function of one ``(H, W)`` slice in HU.
        images: One slice or a stack, in HU. Slices should not overlap.
        spacing: Pixel spacing in mm.
        lesions: The discs to insert.
        sites: Each faint lesion goes into more slices until it has this many sites.

    Attributes:
        images: The ``(N, H, W)`` slices.
        denoised: The denoiser's output for them.
        regions: Their flat regions, by tissue.
        tissue: The tissue that takes the lesions, if any is flat.
        trials: The trial of each lesion that found room.
    """

    def __init__(
        self,
        denoiser: Denoiser,
        images: ArrayLike,
        *,
        spacing: Spacing,
        lesions: Sequence[Lesion] = LESIONS,
        sites: int = 2000,
    ) -> None:
        self.images = as_slices(images)
        self.spacing = tuple(as_spacing(spacing).tolist())
        self.lesions = tuple(lesions)
        self.denoised = denoise_slices(denoiser, self.images)
        self.regions = {
            tissue: regions
            for tissue, regions in find_flat_regions(self.images, spacing=spacing).items()
            if len(regions) >= _FEWEST_REGIONS
        }
        self.tissue = main_tissue(self.regions) if self.regions else None
        self.trials: dict[Lesion, Trial] = {}
        self._sites: dict[Lesion, Regions] = {}
        if self.tissue is None:
            return

        flat = functools.cache(functools.partial(self._find_flat, self.tissue))
        wide = flat(_SPECTRUM_SIDE)
        self._spectrum_regions = wide if len(wide) >= PLENTY else self.regions[self.tissue]
        self._blur = scanner_blur(self._spectrum(self.images).mean_frequency, spacing=spacing)
        for lesion in self.lesions:
            found = flat(lesion.side)
            if lesion.faint:
                found = found.in_richest_slices(sites)
            else:
                found = found.apart(_BRIGHT_GAP).in_richest_slices(_BRIGHT_SITES)
            self._sites[lesion] = found
            if len(found) >= _FEWEST_REGIONS and lesion.diameter >= 2 * max(self.spacing):
                self.trials[lesion] = self._insert(denoiser, self.denoised, lesion)

    def noise(self, strength: float = 1.0) -> dict[str, NoiseChange]:
        """Return the noise reduction and the mean shift in each tissue."""
        denoised = blend(self.images, self.denoised, check_strength(strength))
        return {
            tissue: noise_change(self.images, denoised, regions)
            for tissue, regions in self.regions.items()
        }

    def strength_for(self, reduction: float) -> float | None:
        """Return the strength that lowers the main tissue's noise by this share, if any does."""
        tissue = self.tissue
        if tissue is None or not 0 <= reduction <= self.noise()[tissue].reduction:
            return None
        return brentq(lambda s: self.noise(s)[tissue].reduction - reduction, 0, 1, xtol=1e-3)

    def figures(self, strength: float = 1.0, *, compare: bool = True) -> Figures:
        """Return every measure at a strength.

        Args:
            strength: From 0, the input, to 1, the denoiser's output.
            compare: Whether to measure the Gaussian blur of equal noise reduction too.
        """
        noise = self.noise(strength)
        if self.tissue is None:
            unmeasured = [LesionResult(lesion, 0, None, None) for lesion in self.lesions]
            return Figures(strength, None, noise, {}, None, None, unmeasured)
        spectra = {
            "before": self._spectrum(self.images),
            "after": self._spectrum(blend(self.images, self.denoised, strength)),
        }
        sigma, blurred_trials = None, {}
        if compare:
            regions, reduction = self.regions[self.tissue], noise[self.tissue].reduction
            sigma = matching_blur(self.images, regions, reduction=reduction, spacing=self.spacing)
        if sigma is not None:
            blur = functools.partial(gaussian_blur, sigma=sigma, spacing=self.spacing)
            blurred = blur(self.images)
            spectra["blur"] = self._spectrum(blurred)
            blurred_trials = {lesion: self._insert(blur, blurred, lesion) for lesion in self.trials}
        trials = {lesion: trial.at_strength(strength) for lesion, trial in self.trials.items()}
        lesions = [
            LesionResult(
                lesion,
                len(self._sites[lesion]),
                _measure(trials.get(lesion)),
                _measure(blurred_trials.get(lesion)),
            )
            for lesion in self.lesions
        ]
        return Figures(strength, self.tissue, noise, spectra, self._blur, sigma, lesions)

    def _find_flat(self, tissue: str, side: float) -> Regions:
        """Find squares of another size, less those whose spread shows that they hold anatomy."""
        found = find_flat_regions(self.images, spacing=self.spacing, side=side).get(tissue)
        if found is None:
            return Regions(np.empty((0, 3), dtype=int), 0)
        limit = _NOISIEST * noise_level(self.regions[tissue].cut(self.images))
        return Regions(found.corners[found.cut(self.images).std(axis=(1, 2)) < limit], found.size)

    def _spectrum(self, images: np.ndarray) -> Spectrum:
        return noise_power_spectrum(self._spectrum_regions.cut(images), spacing=self.spacing)

    def _insert(self, denoiser: Denoiser, denoised: np.ndarray, lesion: Lesion) -> Trial:
        return insert_lesion(
            denoiser,
            self.images,
            lesion,
            sites=self._sites[lesion],
            spacing=self.spacing,
            blur=self._blur,
            denoised=denoised,
        )


def _measure(trial: Trial | None) -> LesionFigures | None:
    if trial is None:
        return None
    observed = trial.lesion.faint and len(trial.background) >= FEWEST_SITES
    npwe, cho = (
        detectability(trial, observer) if observed else None
        for observer in (non_prewhitening, channelised_hotelling)
    )
    return LesionFigures(trial.contrast_kept(), trial.task_transfer(), npwe, cho)
