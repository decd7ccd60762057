"""NIfTI-1 and NIfTI-2, through nibabel."""

import gzip
from io import BufferedIOBase
from pathlib import Path

import nibabel as nib
import numpy as np

from monai_softae.io.stored import UnsupportedError
from monai_softae.io.volumes.base import CHUNK_BYTES, VolumeFile

_GZIP_MAGIC = b"\x1f\x8b"
_IMAGE_INTENTS = ("none", "estimate", "time series", "dimensionless")


class NiftiFile(VolumeFile):
    """A single-file NIfTI image. Its header is written back whole, but for ``descrip``."""

    KIND = "NIfTI"

    def read_header(self) -> None:
        with self._open() as stream:
            start = stream.read(nib.Nifti2Header.sizeof_hdr)
            classes = (nib.Nifti1Image, nib.Nifti2Image)
            matches = [c for c in classes if c.header_class.may_contain_header(start)]
            if not matches:
                raise ValueError("no NIfTI header")
            stream.seek(0)
            self._image_class = matches[0]
            self._header = header = self._image_class.header_class.from_fileobj(stream)
        if header.get_data_offset() < header.single_vox_offset:
            raise ValueError("the values overlap the header")
        intent = header.get_intent()[0]
        if intent not in _IMAGE_INTENTS:
            raise UnsupportedError(
                f"its NIfTI intent is {intent!r}, not an image. Choose the scan."
            )
        self.shape = header.get_data_shape()
        self.dtype = header.get_data_dtype()
        self.affine = header.get_best_affine()
        slope, intercept = header.get_slope_inter()
        self.slope, self.intercept = slope or 1.0, intercept or 0.0
        self.note = header["descrip"].item().decode("latin-1")

    def read(self) -> np.ndarray:
        with self._open() as stream:
            stream.seek(self._header.get_data_offset())
            stored = self.read_values(stream)
            stream.read(CHUNK_BYTES)  # gzip verifies its checksum only on reaching the end.
        return stored

    def write(self, target: Path, stored: np.ndarray, note: str) -> None:
        # With no affine, nibabel leaves both forms and their codes as they are.
        image = self._image_class(stored, None, self._header)
        image.header.set_slope_inter(self.slope, self.intercept)
        _save(image, target, note)

    def _open(self) -> BufferedIOBase:
        # Browsers and archives add or remove the compression without renaming the file.
        with self.path.open("rb") as file:
            compressed = file.read(2) == _GZIP_MAGIC
        return gzip.open(self.path) if compressed else self.path.open("rb")


def write_nifti(target: Path, array: np.ndarray, affine: np.ndarray, *, note: str = "") -> None:
    """Write a volume in scanner coordinates, in the array's own type and unscaled.

    Args:
        target: A ``.nii`` or ``.nii.gz`` file.
        array: The values, with the axes that ``affine`` maps.
        affine: Maps voxel indices to RAS millimetres. It becomes the sform, and the qform
            too unless it is sheared, which a qform cannot express.
        note: Up to 79 ASCII characters for the ``descrip`` field.
    """
    image = nib.Nifti1Image(array, affine, dtype=array.dtype)
    image.header.set_xyzt_units("mm")
    image.set_sform(affine, code="scanner")
    if np.allclose(image.get_qform(), affine, atol=1e-3):
        image.set_qform(affine, code="scanner")
    _save(image, target, note)


def _save(image: nib.Nifti1Image, target: Path, note: str) -> None:
    image.header["descrip"] = note
    with target.open("wb") as file:
        if target.suffix.lower() == ".gz":
            with gzip.GzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0) as stream:
                image.to_stream(stream)
        else:
            image.to_stream(file)
