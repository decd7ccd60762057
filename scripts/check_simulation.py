"""Compare simulated quarter-dose noise with the real thing, in soft tissue.

The real added noise is the quarter-dose slice less the full-dose slice. The simulation sees only
the full-dose slice. Each figure is simulated over real: 1 is a match.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from monai_softae.data.dose import pixel_size, simulate_noise
from monai_softae.data.pairs import Pair, find_pairs
from monai_softae.quality.noise import noise_power_spectrum

SOFT_TISSUE = (-140, 200)
PATCH = 32


def compare(pair: Pair, rng: np.random.Generator) -> tuple[float, float]:
    """Return the ratios of the standard deviations and of the spectra's mean frequencies."""
    low, full, padding = pair.load()
    spacing = pixel_size(pair.pixel_spacing)
    simulated = simulate_noise(full, dose=0.25, spacing=spacing, rng=rng, padding=padding)
    smooth = ndimage.gaussian_filter(full, 2)
    tissue = (smooth > SOFT_TISSUE[0]) & (smooth < SOFT_TISSUE[1])

    def patches(image: np.ndarray) -> np.ndarray:
        return sliding_window_view(image, (PATCH, PATCH))[:: PATCH // 2, :: PATCH // 2]

    inside = patches(tissue).all(axis=(2, 3))
    ours, real = (
        noise_power_spectrum(patches(noise)[inside], spacing=spacing).mean_frequency
        for noise in (simulated, low - full)
    )
    return simulated[tissue].std() / (low - full)[tissue].std(), ours / real


def ratios(pairs: Iterable[Pair]) -> dict[tuple[str, str], np.ndarray]:
    """Return :func:`compare` of each slice, by patient and kernel."""
    rng, found = np.random.default_rng(0), defaultdict(list)
    for pair in pairs:
        found[pair.patient, pair.kernel].append(compare(pair, rng))
    return {key: np.array(values) for key, values in sorted(found.items())}


def main() -> None:
    """Print the mean and the range over slices, for each patient and kernel."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path, help="quarter-dose and full-dose pairs")
    print("patient  kernel  slices  standard deviation  mean frequency")
    for (patient, kernel), values in ratios(find_pairs(parser.parse_args().dataset)).items():
        level, frequency = (f"{x.mean():.2f} ({x.min():.2f}-{x.max():.2f})" for x in values.T)
        print(f"{patient:8} {kernel:7} {len(values):6}  {level:18}  {frequency}")


if __name__ == "__main__":
    main()
