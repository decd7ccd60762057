"""Series and their slices: where they lie, and how to read them."""

import itertools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydicom import Dataset, dcmread

from monai_softae.io.dicom.frames import frame_attributes, read_calibration
from monai_softae.io.dicom.pixels import PixelFormat
from monai_softae.io.dicom.reader import DicomFile, blamed_on, open_dicom


@dataclass(frozen=True, slots=True, kw_only=True)
class Slice:
    """One frame of a CT file. Geometry that the file lacks is ``None``.

    Attributes:
        path: The file.
        frame: The frame's index in the file.
        uid: The file's SOP Instance UID.
        number: The file's InstanceNumber.
        shape: Rows and columns.
        position: The centre of the first pixel, in the patient's LPS millimetres.
        orientation: The unit vectors along a row and down a column.
        spacing: Millimetres between rows and between columns.
        thickness: In millimetres.
    """

    path: Path
    frame: int
    uid: str
    number: int | None
    shape: tuple[int, int]
    position: tuple[float, ...] | None
    orientation: tuple[float, ...] | None
    spacing: tuple[float, ...] | None
    thickness: float | None

    @property
    def location(self) -> float | None:
        """Millimetres along the slice's normal."""
        if self.position is None or self.orientation is None:
            return None
        (a, b, c, d, e, f), (x, y, z) = self.orientation, self.position
        return (b * f - c * e) * x + (c * d - a * f) * y + (a * e - b * d) * z

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the slice as float32 Hounsfield units, and the mask of its padding."""
        ((_, hu, padding),) = read_hu(self.path, {self.frame})
        return hu, padding


@dataclass(frozen=True, kw_only=True)
class Series:
    """The CT images that share a Series Instance UID.

    Attributes:
        uid: The Series Instance UID.
        number: The SeriesNumber, or 0.
        slices: In order along their normal.
        problem: Why the series cannot be processed, naming the file; ``None`` if it can.
    """

    uid: str
    number: int
    slices: tuple[Slice, ...]
    problem: str | None = None

    @property
    def files(self) -> dict[Path, str]:
        """Each file's SOP Instance UID, in the order of the slices."""
        return {one.path: one.uid for one in self.slices}

    def header(self) -> Dataset:
        """Return the first file's attributes, without its pixels."""
        with blamed_on(self.slices[0].path):
            return dcmread(self.slices[0].path, stop_before_pixels=True, force=True)

    def read(self, indices: Sequence[int] | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Return slices, all by default, as ``(N, H, W)`` Hounsfield units and padding masks."""
        chosen = self.slices if indices is None else [self.slices[index] for index in indices]
        if len({one.shape for one in chosen}) > 1:
            raise ValueError(f"{chosen[0].path}: the slices of its series differ in size.")
        places: dict[Path, dict[int, list[int]]] = {}
        for place, one in enumerate(chosen):
            places.setdefault(one.path, {}).setdefault(one.frame, []).append(place)
        hu = np.empty((len(chosen), *chosen[0].shape), np.float32)
        padding = np.empty(hu.shape, bool)
        for path, frames in places.items():
            for frame, values, mask in read_hu(path, frames):
                hu[frames[frame]], padding[frames[frame]] = values, mask
        return hu, padding


def describe_slices(file: DicomFile, pixels: PixelFormat) -> list[Slice]:
    """Return the slices of an open file, in the order of its frames."""
    header = file.header

    def numbers(frame: int, group: str, keyword: str, count: int) -> tuple[float, ...] | None:
        values = frame_attributes(header, frame, group).numbers(keyword)
        return values if len(values) == count else None

    number = header.numbers("InstanceNumber")
    return [
        Slice(
            path=file.path,
            frame=frame,
            uid=header.text("SOPInstanceUID"),
            number=int(number[0]) if number else None,
            shape=pixels.shape,
            position=numbers(frame, "PlanePositionSequence", "ImagePositionPatient", 3),
            orientation=numbers(frame, "PlaneOrientationSequence", "ImageOrientationPatient", 6),
            spacing=numbers(frame, "PixelMeasuresSequence", "PixelSpacing", 2),
            thickness=(numbers(frame, "PixelMeasuresSequence", "SliceThickness", 1) or [None])[0],
        )
        for frame in range(pixels.frames)
    ]


def read_hu(path: Path, wanted: Collection[int]) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Yield the index, Hounsfield units and padding of the ``wanted`` frames of a file."""
    with open_dicom(path) as file:
        pixels = PixelFormat.of(file)
        for frame, data in enumerate(itertools.islice(pixels.split(file), max(wanted) + 1)):
            if frame in wanted:
                calibration = read_calibration(file.header, pixels, frame)
                yield frame, *calibration.to_hu(pixels.decode(data))
