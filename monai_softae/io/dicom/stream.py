"""Pass the frames of DICOM files through a function, batch by batch, in bounded memory.

One thread reads, a few decode, the caller's thread runs the function, and one more stores.
"""

import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from monai_softae.io.dicom.derivation import Derivation, derived_start
from monai_softae.io.dicom.frames import Calibration, read_calibration
from monai_softae.io.dicom.pixels import PixelFormat
from monai_softae.io.dicom.reader import DicomFile, FileError, blamed_on, open_dicom
from monai_softae.io.dicom.series import Slice
from monai_softae.io.overlap import map_ahead, read_ahead

Function = Callable[[np.ndarray, np.ndarray, list[Slice]], np.ndarray]
"""Takes ``(N, H, W)`` Hounsfield units, their padding masks and their slices; returns new units."""

BatchSize = Callable[[int, int], int]
"""Takes rows and columns; returns how many slices to give a :data:`Function` at once."""

_DECODERS = min(os.cpu_count() or 1, 8)
_FEWEST_FOR_THREADS = 5  # Fewer frames are one batch, so there is nothing to overlap.


@dataclass(frozen=True)
class Frame:
    """A frame as read, with the bytes that go before its pixels in the derived file."""

    slice: Slice
    pixels: PixelFormat
    calibration: Calibration
    data: bytes
    start: bytes


class _Decoded(NamedTuple):
    frame: Frame
    stored: np.ndarray
    hu: np.ndarray
    padding: np.ndarray


_Batch = tuple[list[_Decoded], np.ndarray, np.ndarray]

Store = Callable[[Frame, np.ndarray], None]
"""Takes a frame and its new stored values."""


def read_frames(slices: Sequence[Slice], derivation: Derivation | None) -> Iterator[Frame]:
    """Yield the frames of whole files, file by file, with derived headers if asked."""
    files: dict[Path, list[Slice]] = {}
    for one in slices:
        files.setdefault(one.path, []).append(one)
    for path, own in files.items():
        with open_dicom(path) as file:
            yield from frames_of(file, sorted(own, key=lambda one: one.frame), derivation)


def frames_of(
    file: DicomFile, slices: Sequence[Slice], derivation: Derivation | None
) -> Iterator[Frame]:
    """Yield the frames of an open file, whose ``slices`` are in the order of its frames."""
    pixels = PixelFormat.of(file)
    found = (file.header.text("SOPInstanceUID"), pixels.frames, pixels.shape)
    if found != (slices[0].uid, len(slices), slices[0].shape):
        raise FileError(f"{file.path}: changed while it was being read. Run again.")
    start = derived_start(file.header, pixels, derivation) if derivation else b""
    for one, data in zip(slices, pixels.split(file), strict=True):
        calibration = read_calibration(file.header, pixels, one.frame)
        yield Frame(one, pixels, calibration, data, b"" if one.frame else start)


def transform_frames(
    frames: Iterator[Frame],
    function: Function,
    store: Store,
    *,
    batch_size: BatchSize,
) -> None:
    """Decode the frames, apply ``function``, and hand each result to ``store``, in order."""

    def apply(batch: _Batch) -> tuple[list[_Decoded], np.ndarray]:
        decoded, hu, padding = batch
        return decoded, function(hu, padding, [one.frame.slice for one in decoded])

    def finish(work: tuple[list[_Decoded], np.ndarray]) -> None:
        for (frame, stored, hu, padding), result in zip(*work, strict=True):
            if not np.isfinite(result).all():
                raise FileError(f"{frame.slice.path}: the result is not finite. Check the model.")
            store(frame, frame.calibration.to_stored(result, stored=stored, hu=hu, padding=padding))

    first = list(itertools.islice(frames, _FEWEST_FOR_THREADS))
    if len(first) < _FEWEST_FOR_THREADS:
        for batch in _batches(map(_decode, first), batch_size):
            finish(apply(batch))
        return
    with (
        closing(map_ahead(_decode, itertools.chain(first, frames), threads=_DECODERS)) as decoded,
        closing(read_ahead(_batches(decoded, batch_size))) as batches,
        closing(map_ahead(finish, map(apply, batches))) as finished,
    ):
        for _ in finished:
            pass


def _decode(frame: Frame) -> _Decoded:
    with blamed_on(frame.slice.path):
        stored = frame.pixels.decode(frame.data)
    return _Decoded(frame, stored, *frame.calibration.to_hu(stored))


def _batches(decoded: Iterator[_Decoded], batch_size: BatchSize) -> Iterator[_Batch]:
    for shape, run in itertools.groupby(decoded, key=lambda one: one.frame.slice.shape):
        size = batch_size(*shape)
        while batch := list(itertools.islice(run, size)):
            hu = np.stack([one.hu for one in batch])
            yield batch, hu, np.stack([one.padding for one in batch])


def append_frame(path: Path, frame: Frame, stored: np.ndarray) -> None:
    """Add a frame to a derived file, which its first frame starts."""
    with path.open("ab") as file:
        file.writelines(frame_bytes(frame, stored))


def frame_bytes(frame: Frame, stored: np.ndarray) -> list[bytes | memoryview]:
    """Return what a frame adds to its derived file."""
    last = frame.slice.frame == frame.pixels.frames - 1
    return [frame.start, stored.data, b"\0" if last and frame.pixels.nbytes % 2 else b""]
