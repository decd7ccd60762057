"""Training pairs from scans that have no low-dose twin."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike

import numpy as np

from monai_softae.data.dose import simulate_noise
from monai_softae.io.dicom import Slice, find_series

_PER_SERIES = 48


@dataclass(frozen=True)
class SimulatedPair:
    """A real slice, and the same at a simulated fraction of its dose."""

    source: Slice
    dose: float
    seed: tuple[int, ...]

    def load(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the simulated slice, the real one and the padding."""
        hu, padding = self.source.read()
        if not self.source.spacing:
            raise ValueError(f"{self.source.path}: has no pixel spacing, which simulation needs.")
        rng = np.random.default_rng(self.seed)
        spacing = float(np.mean(self.source.spacing))
        noise = simulate_noise(hu, dose=self.dose, spacing=spacing, rng=rng, padding=padding)
        return hu + noise, hu, padding


def simulate_pairs(
    folders: str | PathLike[str] | Sequence[str | PathLike[str]],
    *,
    dose: float = 0.25,
    seed: int = 0,
) -> list[SimulatedPair]:
    """Return a pair for up to 48 evenly spread slices of each CT series under some folders.

    Args:
        folders: One DICOM folder or several.
        dose: The fraction of each slice's own dose.
        seed: Seed of the noise.
    """
    pairs: list[SimulatedPair] = []
    for folder in [folders] if isinstance(folders, str | PathLike) else folders:
        found = find_series(folder)
        if not found:
            raise ValueError(f"{folder}: holds no CT series to simulate from.")
        for series in found:
            places = np.linspace(0, len(series.slices) - 1, min(_PER_SERIES, len(series.slices)))
            for place in places.round().astype(int):
                pairs.append(SimulatedPair(series.slices[place], dose, (seed, len(pairs))))
    return pairs
