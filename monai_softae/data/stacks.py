"""One view of the scans in a data set, be they DICOM series, volumes or arrays."""

import functools
import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePath

import numpy as np
from pydicom.multival import MultiValue

from monai_softae.data.layouts import mayo_code, without_dose
from monai_softae.io.dicom import Series, Slice, examine, group_series
from monai_softae.io.dicom.reader import blamed_on
from monai_softae.io.volumes import VolumeSlices, volume_suffix

_NO_ID = re.compile(r"anon[a-z]*|unknown|none|0*", re.IGNORECASE)
_NOT_A_PATIENT = re.compile(r"\d *mm|kernel|^[\W_]*$")
# RED-CNN's and CTformer's scripts save (HU + 1024) / 4096.
_SCALED_OFFSET, _SCALED_RANGE, _SCALED_LIMIT = -1024, 4096, 4


@dataclass(frozen=True, kw_only=True)
class VolumeSlice:
    """One slice of a volume or array file. It is read as a DICOM slice is."""

    path: Path
    frame: int
    shape: tuple[int, int]
    spacing: tuple[float, ...] | None
    thickness: float | None
    position: None = None
    orientation: None = None

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the slice as float32, and an empty mask: these files declare no padding."""
        values = _whole_volume(self.path, self.path.stat().st_mtime_ns)[self.frame].copy()
        return values, np.zeros(values.shape, dtype=bool)


StoredSlice = Slice | VolumeSlice


@dataclass(frozen=True, kw_only=True)
class Stack:
    """A series or a volume.

    Attributes:
        slices: In order of position.
        patient: The Mayo code, or a hash of whatever else tells the patient.
        place: Its path in the data set, less the words that name the dose.
        kernel: The reconstruction kernel, where known.
        description: The series description, where known.
        affine: A volume's geometry, where known.
    """

    slices: Sequence[StoredSlice]
    patient: str
    place: str
    kernel: str = ""
    description: str = ""
    affine: np.ndarray = field(default_factory=lambda: np.zeros((4, 4)))

    def describe(self) -> str:
        """Say how the first slice was reconstructed, and where it lies."""
        one = self.slices[0]
        return (
            f"kernel {self.kernel or 'unknown'}, {one.thickness} mm, matrix {one.shape}, "
            f"spacing {one.spacing}, first position {one.position} ({one.path})"
        )


def read_texts(series: Series, *keywords: str) -> list[str]:
    """Return attributes of a series' first slice as text, which is empty where they are absent.

    Those of the reconstruction are found in an Enhanced CT object too.
    """
    header = series.header()
    with blamed_on(series.slices[0].path):
        groups = [
            *header.get("PerFrameFunctionalGroupsSequence", [])[:1],
            *header.get("SharedFunctionalGroupsSequence", []),
        ]
        places = [item for group in groups for item in group.get("CTReconstructionSequence", [])]
        values = [
            next((place.get(keyword) for place in (*places, header) if place.get(keyword)), "")
            for keyword in keywords
        ]
        return ["\\".join(map(str, v)) if isinstance(v, MultiValue) else str(v) for v in values]


def dicom_stacks(files: list[Path], base: Path, *, skip_denoised: bool) -> Iterator[Stack]:
    """Yield the CT series among the files of one folder under ``base``."""
    folder = files[0].parent.relative_to(base)
    scan = group_series(examine(file, skip_denoised=skip_denoised) for file in files)
    for series in scan.sound_series():
        identifier, name, kernel, description = read_texts(
            series, "PatientID", "PatientName", "ConvolutionKernel", "SeriesDescription"
        )
        known = _folder_patient(folder) if _NO_ID.fullmatch(identifier) else identifier
        yield Stack(
            slices=series.slices,
            patient=mayo_code([*folder.parts[::-1], identifier, name]) or _label(known),
            place=without_dose(folder),
            kernel=kernel,
            description=description,
        )


def volume_stack(path: Path, base: Path, *, alone: bool) -> Stack:
    """Describe a volume or array under ``base``. If it was named ``alone``, its name is moot."""
    volume = VolumeSlices(path)
    affine = volume.volume.affine
    named = PurePath(
        "" if alone else str(path.relative_to(base))[: -len(volume_suffix(path) or "")]
    )
    name = without_dose(PurePath(named.name))
    if volume.count == 1:
        name = re.sub(r"\d+\D*$", "", name)  # the slice's number
    slices = [
        VolumeSlice(
            path=path,
            frame=frame,
            shape=volume.shape,
            spacing=volume.spacing,
            thickness=volume.thickness,
        )
        for frame in range(volume.count)
    ]
    return Stack(
        slices=slices,
        patient=mayo_code(named.parts[::-1]) or _label(_folder_patient(named.parent) + name),
        place=without_dose(named),
        affine=np.zeros((4, 4)) if affine is None else affine,
    )


def to_hounsfield(path: Path, low: np.ndarray, full: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a pair of arrays in HU, whether they were saved so or as (HU + 1024) / 4096."""
    scaled = [np.abs(array).max() < _SCALED_LIMIT for array in (low, full)]
    if all(scaled):
        return low * _SCALED_RANGE + _SCALED_OFFSET, full * _SCALED_RANGE + _SCALED_OFFSET
    if any(scaled) or min(low.min(), full.min()) >= 0:
        raise ValueError(
            f"{path}: the values of its pair are in neither HU, where air is -1000, nor "
            "(HU + 1024) / 4096. Save both arrays in one of these."
        )
    return low, full


@functools.lru_cache(maxsize=2)  # A pair's two files.
def _whole_volume(path: Path, modified: int) -> np.ndarray:
    volume = VolumeSlices(path)
    return volume.read(range(volume.count))


def _folder_patient(folder: PurePath) -> str:
    parts = without_dose(folder).split("/")
    return next((part for part in parts if not _NOT_A_PATIENT.search(part)), "")


def _label(text: str) -> str:
    return "P" + hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]
