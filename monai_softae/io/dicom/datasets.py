"""Derive pydicom data sets in memory, by the path that files take."""

import copy
import io
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from pydicom import Dataset, dcmread, dcmwrite, uid

from monai_softae.io.dicom.derivation import Derivation
from monai_softae.io.dicom.reader import DicomFile, FileError, blamed_on
from monai_softae.io.dicom.scan import examine_open
from monai_softae.io.dicom.stream import (
    BatchSize,
    Frame,
    Function,
    frame_bytes,
    frames_of,
    transform_frames,
)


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
                yield from frames_of(file, finding.slices, derivation)

    def store(frame: Frame, stored: np.ndarray) -> None:
        if frame.start:
            outputs.append(io.BytesIO())
        outputs[-1].writelines(frame_bytes(frame, stored))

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
