"""Read the slices that stand for a series, and the few facts about it that identify nobody."""

from collections import Counter
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from monai_softae.data.spread import evenly_spread
from monai_softae.data.stacks import read_texts
from monai_softae.io.dicom import Series, find_series
from monai_softae.io.jobs import is_denoised_note
from monai_softae.io.volumes import VolumeSlices, volume_suffix
from monai_softae.quality.denoisers import Spacing, as_spacing, level_padding

#: The longest side, in pixels, of a slice that a report takes.
MAX_SIDE = 2048

_PIXELS = 32 * 512 * 512
_FEWEST_SLICES, _MOST_SLICES = 4, 64
_LONGEST_TEXT = 64
_ATTRIBUTES = (
    "Manufacturer",
    "ManufacturerModelName",
    "ConvolutionKernel",
    "BodyPartExamined",
    "BurnedInAnnotation",
)


@dataclass(frozen=True, kw_only=True)
class Facts:
    """All that a report says of a series. Text that the files lack is empty.

    Attributes:
        number: The SeriesNumber.
        others: How many more CT series the input holds.
        slices: How many slices the series has.
        matrix: Rows and columns.
        spacing: Millimetres between rows and between columns.
        thickness: Each slice thickness that occurs, in mm.
        annotated: Whether the files declare text burned into the pixels.
    """

    number: int | None = None
    others: int = 0
    slices: int
    matrix: tuple[int, ...]
    spacing: tuple[float, ...]
    thickness: tuple[float, ...]
    manufacturer: str = ""
    scanner: str = ""
    kernel: str = ""
    body_part: str = ""
    annotated: bool = False


@dataclass(frozen=True)
class Sample:
    """Slices spread evenly over a series.

    Attributes:
        images: ``(N, H, W)``, in HU.
        indices: Where each lies in the series, from 0.
        facts: About the series.
    """

    images: np.ndarray
    indices: list[int]
    facts: Facts


def read_sample(
    source: str | PathLike[str],
    *,
    series: int | None = None,
    slices: int | None = None,
    spacing: Spacing | None = None,
    slice_axis: int | None = None,
) -> Sample:
    """Read a sample of a DICOM series or of a volume file.

    Args:
        source: A DICOM file or folder, or a volume file in HU.
        series: The SeriesNumber to take. By default the series with most slices.
        slices: How many to read at most. By default 32 of 512 × 512, or as many pixels.
        spacing: Pixel spacing in mm, in place of the files' own.
        slice_axis: A volume's axis across the slices, if its geometry should not decide.
    """
    path = Path(source).expanduser()
    if slices is not None and slices < 1:
        raise ValueError(f"slices must be 1 or more, got {slices}.")
    if not (volume_suffix(path) and path.is_file()):
        return _read_series(path, series, slices, spacing)
    volume = VolumeSlices(path, slice_axis=slice_axis)
    if is_denoised_note(volume.volume.note):
        raise _already_denoised(path)
    facts = Facts(
        slices=volume.count,
        matrix=volume.shape,
        spacing=_known_spacing(path, volume.spacing if spacing is None else spacing),
        thickness=(volume.thickness,) if volume.thickness else (),
    )
    indices = _spread(path, list(range(volume.count)), volume.shape, slices)
    return Sample(volume.read(indices), indices, facts)


def _read_series(
    path: Path, number: int | None, slices: int | None, spacing: Spacing | None
) -> Sample:
    found = find_series(path, skip_denoised=True)
    if not found and find_series(path):
        raise _already_denoised(path)
    series = _choose(path, found, number)
    # A series may mix matrices or fields of view; the measures need one.
    grids = [(one.shape, one.spacing) for one in series.slices]
    ((shape, own), _), *_ = Counter(grids).most_common()
    texts = (text[:_LONGEST_TEXT] for text in read_texts(series, *_ATTRIBUTES))
    manufacturer, scanner, kernel, body_part, annotated = texts
    facts = Facts(
        number=series.number,
        others=len(found) - 1,
        slices=len(grids),
        matrix=shape,
        spacing=_known_spacing(path, own if spacing is None else spacing),
        thickness=tuple(sorted({one.thickness for one in series.slices if one.thickness})),
        manufacturer=manufacturer,
        scanner=scanner,
        kernel=kernel,
        body_part=body_part,
        annotated=annotated.upper() == "YES",
    )
    alike = [index for index, grid in enumerate(grids) if grid == (shape, own)]
    indices = _spread(path, alike, shape, slices)
    return Sample(level_padding(*series.read(indices)), indices, facts)


def _already_denoised(path: Path) -> ValueError:
    return ValueError(f"{path}: is already denoised. Give the original: the report denoises it.")


def _choose(path: Path, found: list[Series], number: int | None) -> Series:
    if not found:
        raise ValueError(f"{path}: holds no CT series. Give DICOM CT images or one volume file.")
    matches = [series for series in found if number in (None, series.number)]
    if not matches:
        numbers = ", ".join(map(str, sorted({series.number for series in found})))
        raise ValueError(f"{path}: has no CT series number {number}. Choose from {numbers}.")
    return max(matches, key=lambda series: len(series.slices))


def _known_spacing(path: Path, spacing: Spacing | None) -> tuple[float, ...]:
    if spacing is None:
        raise ValueError(f"{path}: does not state its pixel spacing. Give it with --spacing.")
    return tuple(as_spacing(spacing).tolist())


def _spread(path: Path, indices: list[int], shape: tuple[int, int], count: int | None) -> list[int]:
    if max(shape) > MAX_SIDE:
        raise ValueError(f"{path}: a report takes slices of up to {MAX_SIDE} pixels a side.")
    count = count or int(np.clip(_PIXELS // np.prod(shape), _FEWEST_SLICES, _MOST_SLICES))
    return evenly_spread(indices, count)
