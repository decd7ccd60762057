"""Find the flat regions of a scan: squares that hold noise and no anatomy to speak of."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import maximum_filter, minimum_filter, uniform_filter

from monai_softae.quality.denoisers import Spacing, as_spacing

#: The mean CT numbers, in HU, of each tissue or material. The first is preferred for measuring.
TISSUES = {
    "soft tissue": (-30.0, 200.0),
    "fat": (-300.0, -30.0),
    "bone or iodine": (200.0, 4000.0),
    "lung or foam": (-950.0, -300.0),
    "air": (-1100.0, -950.0),
}
#: The fewest regions of a tissue for which the strictest test of flatness is kept.
PLENTY = 30

# Averaging over a few millimetres removes most of the noise and little of the anatomy. So the
# share of a square's standard deviation that outlasts it grades the square: about 0.2 for white
# noise, 0.3 for a smooth kernel's noise, 0.9 for an edge.
_AVERAGE_MM = 4.0
_AVERAGE_PIXELS = 5
_GRADES = (0.36, 0.43, 0.5)
_SMOOTH_NOISE = 0.24  # the lower quartile of the shares in a slice that these grades suit
# Noise reaches this many standard deviations to either side. Vessels and walls are lopsided.
_EXTREMES = (1.9, 4.3)
_CLIPPED = 0.01  # the largest share of a square that may lie at the slice's lowest value
_TEXTURE = 6.0  # times the scan's usual noise; more is fine structure, such as spongy bone
_LEAST_NOISE = 0.05  # HU
_LEAST_PIXELS = 16
_STRIDE = 2


@dataclass(frozen=True)
class Regions:
    """Squares of one size that do not overlap.

    Attributes:
        corners: ``(n, 3)``: the slice, first row and first column of each square.
        size: Their side in pixels.
    """

    corners: np.ndarray
    size: int

    def __len__(self) -> int:
        return len(self.corners)

    def cut(self, images: np.ndarray) -> np.ndarray:
        """Return the squares' pixels from ``(N, H, W)`` images, as ``(n, size, size)``."""
        windows = sliding_window_view(images, (self.size, self.size), axis=(1, 2))
        return windows[tuple(self.corners.T)].astype(np.float64)

    def in_own_slices(self) -> tuple[np.ndarray, "Regions"]:
        """Return the indices of the slices that have squares, and the squares within those."""
        used, index = np.unique(self.corners[:, 0], return_inverse=True)
        return used, Regions(np.column_stack([index, self.corners[:, 1:]]), self.size)

    def in_richest_slices(self, count: int) -> "Regions":
        """Keep the squares of the fewest slices that have ``count`` between them."""
        each = np.bincount(self.corners[:, 0])
        order = np.argsort(-each, kind="stable")
        chosen = order[: np.searchsorted(each[order].cumsum(), count) + 1]
        return Regions(self.corners[np.isin(self.corners[:, 0], chosen)], self.size)

    def apart(self, gap: int) -> "Regions":
        """Thin the squares out, until those of a slice are ``gap`` pixels from each other."""
        keep = np.ones(len(self), dtype=bool)
        for first, (index, *corner) in enumerate(self.corners):
            if keep[first]:
                later = self.corners[first + 1 :]
                distance = np.abs(later[:, 1:] - corner).max(axis=1)
                keep[first + 1 :] &= (later[:, 0] != index) | (distance >= gap)
        return Regions(self.corners[keep], self.size)


def find_flat_regions(
    images: np.ndarray, *, spacing: Spacing, side: float = 12.0
) -> dict[str, Regions]:
    """Return the flat squares of each tissue in ``TISSUES`` that has any.

    Squares with padding, clipped pixels or no noise are left out. Where a tissue has few very
    flat squares, less flat ones are admitted.

    Args:
        images: ``(N, H, W)``, in HU.
        spacing: Pixel spacing in mm.
        side: Side of a square in mm. It is never fewer than 16 pixels.
    """
    pixel = as_spacing(spacing).min()
    size = max(_LEAST_PIXELS, round(side / pixel))
    if size > min(images.shape[1:]):
        return {}
    average = min(max(_AVERAGE_PIXELS, round(_AVERAGE_MM / pixel)), size // 2)
    found = [
        (index, *square)
        for index, image in enumerate(images)
        for square in _pack(*_grade(image.astype(np.float64), size, average), size=size)
    ]
    if not found:
        return {}
    table = np.array(found)
    corners, (grades, means, spreads) = table[:, :3].astype(int), table[:, 3:].T
    regions = {}
    for tissue, (low, high) in TISSUES.items():
        inside = (low <= means) & (means < high) & (spreads < _TEXTURE * np.median(spreads))
        if inside.any():
            loosest = np.sort(grades[inside])[:PLENTY][-1]
            regions[tissue] = Regions(corners[inside & (grades <= loosest)], size)
    return regions


def main_tissue(regions: dict[str, Regions]) -> str:
    """Name the first tissue that has ``PLENTY`` of regions, failing that the one with most."""
    return max(regions, key=lambda tissue: min(len(regions[tissue]), PLENTY))


def _over_squares(function: Callable[..., np.ndarray], image: np.ndarray, size: int) -> np.ndarray:
    """Apply a window filter, and index its result by the first row and column of each square."""
    first = size // 2
    rows, columns = (length - size + 1 for length in image.shape)
    return function(image, size)[first : first + rows, first : first + columns]


def _moments(image: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    mean, power = (_over_squares(uniform_filter, each, size) for each in (image, image**2))
    return mean, np.sqrt(np.maximum(power - mean**2, 0))


def _grade(image: np.ndarray, size: int, average: int) -> tuple[np.ndarray, ...]:
    """Return each square's grade (past the last if it is not flat), mean and spread."""
    mean, spread = _moments(image, size)
    _, structure = _moments(uniform_filter(image, average), size)
    highest, lowest = (_over_squares(f, image, size) for f in (maximum_filter, minimum_filter))
    clipped = _over_squares(uniform_filter, (image == image.min()).astype(np.float32), size)
    usable = (
        (spread > _LEAST_NOISE)
        & (np.minimum(highest - mean, mean - lowest) > _EXTREMES[0] * spread)
        & (np.maximum(highest - mean, mean - lowest) < _EXTREMES[1] * spread)
        & (clipped <= _CLIPPED)
    )
    grade = np.full(mean.shape, len(_GRADES))
    share = structure[usable] / spread[usable]
    if (plausible := share[share < _GRADES[-1]]).size:
        # A sharp kernel's noise outlasts averaging far less, and could hide anatomy.
        scale = min(np.percentile(plausible, 25) / _SMOOTH_NOISE, 1)
        grade[usable] = np.searchsorted(scale * np.array(_GRADES), share)
    return grade, mean, spread


def _pack(
    grade: np.ndarray, mean: np.ndarray, spread: np.ndarray, *, size: int
) -> list[tuple[float, ...]]:
    """Take squares grade by grade, in reading order.

    Taking the very flattest first would pick out calm spots of the noise itself.
    """
    free = np.zeros(grade.shape, dtype=bool)
    free[::_STRIDE, ::_STRIDE] = True
    squares: list[tuple[float, ...]] = []
    for level in range(len(_GRADES)):
        for row, column in np.argwhere(free & (grade == level)).tolist():
            if free[row, column]:
                squares.append((row, column, level, mean[row, column], spread[row, column]))
                top, left = max(row - size + 1, 0), max(column - size + 1, 0)
                free[top : row + size, left : column + size] = False
    return squares
