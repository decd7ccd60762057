"""Pass the frames of DICOM files through a function, batch by batch, in bounded memory.

One thread reads, a few decode, the caller's thread runs the function, and one more stores.
"""

import copy
import io
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydicom import Dataset, dcmread, dcmwrite, uid

from monai_softae.io.dicom.derivation import Derivation, derived_start
from monai_softae.io.dicom.frames import Calibration, read_calibration
from monai_softae.io.dicom.pixels import PixelFormat
from monai_softae.io.dicom.reader import DicomFile, FileError, blamed_on, open_dicom
from monai_softae.io.dicom.scan import examine_open
from monai_softae.io.dicom.series import Slice
from monai_softae.io.overlap import map_ahead, read_ahead

Function = Callable[[np.ndarray, np.ndarray, list[Slice]], np.ndarray]
"""Takes ``(N, H, W)`` Hounsfield units, their padding masks and their slices; returns new units."""

BatchSize = Callable[[int, int], int]
"""Takes rows and columns; returns how many slices to give a :data:`Function` at once."""

_DECODERS = min(os.cpu_count() or 1, 8)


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


Store = Callable[[Frame, np.ndarray], None]
"""Takes a frame and its new stored values."""


def read_frames(slices: Sequence[Slice], derivation: Derivation | None) -> Iterator[Frame]:
    """Yield the frames of whole files, file by file, with derived headers if asked."""
    files: dict[Path, list[Slice]] = {}
    for one in slices:
        files.setdefault(one.path, []).append(one)
    for path, own in files.items():
        with open_dicom(path) as file:
            yield from _frames_of(file, sorted(own, key=lambda one: one.frame), derivation)


def _frames_of(
    file: DicomFile, slices: Sequence[Slice], derivation: Derivation | None
) -> Iterator[Frame]:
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
    progress: Callable[[int], object] | None = None,
) -> None:
    """Decode the frames, apply ``function``, and hand each result to ``store``, in order."""

    def finish(work: tuple[list[_Decoded], np.ndarray]) -> int:
        for (frame, stored, hu, padding), result in zip(*work, strict=True):
            if not np.isfinite(result).all():
                raise FileError(f"{frame.slice.path}: the result is not finite. Check the model.")
            store(frame, frame.calibration.to_stored(result, stored=stored, hu=hu, padding=padding))
        return len(work[0])

    with (
        closing(map_ahead(_decode, frames, threads=_DECODERS)) as decoded,
        closing(read_ahead(_batches(decoded, batch_size))) as batches,
    ):
        results = (
            (batch, function(hu, padding, [one.frame.slice for one in batch]))
            for batch, hu, padding in batches
        )
        with closing(map_ahead(finish, results)) as counts:
            for count in counts:
                if progress:
                    progress(count)


def _decode(frame: Frame) -> _Decoded:
    with blamed_on(frame.slice.path):
        stored = frame.pixels.decode(frame.data)
    return _Decoded(frame, stored, *frame.calibration.to_hu(stored))


def _batches(
    decoded: Iterator[_Decoded], batch_size: BatchSize
) -> Iterator[tuple[list[_Decoded], np.ndarray, np.ndarray]]:
    for shape, run in itertools.groupby(decoded, key=lambda one: one.frame.slice.shape):
        size = batch_size(*shape)
        while batch := list(itertools.islice(run, size)):
            hu = np.stack([one.hu for one in batch])
            yield batch, hu, np.stack([one.padding for one in batch])


def append_frame(path: Path, frame: Frame, stored: np.ndarray) -> None:
    """Add a frame to a derived file, which its first frame starts."""
    with path.open("ab") as file:
        file.writelines(_frame_bytes(frame, stored))


def _frame_bytes(frame: Frame, stored: np.ndarray) -> list[bytes | memoryview]:
    last = frame.slice.frame == frame.pixels.frames - 1
    return [frame.start, stored.data, b"\0" if last and frame.pixels.nbytes % 2 else b""]


def derive_datasets(
    datasets: Iterable[Dataset],
    function: Function,
    derivation: Derivation,
    *,
    batch_size: BatchSize,
) -> list[Dataset]:
    """Return a derived data set for each of ``datasets``, which are left as they are.

    Raises:
        ValueError: If one is damaged, or is something that would be skipped as a file.
    """
    outputs: list[io.BytesIO] = []

    def frames() -> Iterator[Frame]:
        for index, dataset in enumerate(datasets):
            if not isinstance(dataset, Dataset):
                raise TypeError(f"expected pydicom data sets, got {type(dataset).__name__}.")
            name = Path(f"data set {index}")
            with blamed_on(name):
                file = DicomFile(name, _encode(dataset))
                finding = examine_open(file, skip_denoised=True)
                if not finding.slices:
                    raise FileError(finding.damage or f"{name}: {finding.skip}. Leave it out.")
                yield from _frames_of(file, finding.slices, derivation)

    def store(frame: Frame, stored: np.ndarray) -> None:
        if frame.start:
            outputs.append(io.BytesIO())
        outputs[-1].writelines(_frame_bytes(frame, stored))

    transform_frames(frames(), function, store, batch_size=batch_size)
    derived: list[Dataset] = []
    for output in outputs:
        with output:
            output.seek(0)
            derived.append(dcmread(output))
            derived[-1].buffer = None  # pydicom would keep it, and warn when copying.
    return derived


def _encode(dataset: Dataset) -> io.BytesIO:
    stream = io.BytesIO()
    dataset = copy.deepcopy(dataset)  # Writing changes it. The copy shares the pixels' bytes.
    dataset.ensure_file_meta()
    if "TransferSyntaxUID" not in dataset.file_meta:
        big = dataset.original_encoding[1] is False
        dataset.file_meta.TransferSyntaxUID = (
            uid.ExplicitVRBigEndian if big else uid.ExplicitVRLittleEndian
        )
    dcmwrite(stream, dataset, enforce_file_format=True)
    stream.seek(0)
    return stream
