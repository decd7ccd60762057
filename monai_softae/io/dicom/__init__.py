"""Find CT series, read them as Hounsfield units, and write series derived from them."""

from monai_softae.io.dicom.create import new_series, save_series
from monai_softae.io.dicom.datasets import derive_datasets
from monai_softae.io.dicom.derivation import DENOISED, Derivation
from monai_softae.io.dicom.pixels import TRANSFER_SYNTAXES
from monai_softae.io.dicom.scan import Scan, examine, find_series, group_series
from monai_softae.io.dicom.screen import ALREADY_DENOISED, SOP_CLASSES
from monai_softae.io.dicom.series import Series, Slice
from monai_softae.io.dicom.writer import derive_series

__all__ = [
    "ALREADY_DENOISED",
    "DENOISED",
    "SOP_CLASSES",
    "TRANSFER_SYNTAXES",
    "Derivation",
    "Scan",
    "Series",
    "Slice",
    "derive_datasets",
    "derive_series",
    "examine",
    "find_series",
    "group_series",
    "new_series",
    "save_series",
]
