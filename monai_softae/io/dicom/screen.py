"""Tell CT images in Hounsfield units from everything else that an export holds."""

import re

from pydicom import uid

from monai_softae.io.dicom.derivation import DENOISED, last_derivation
from monai_softae.io.dicom.frames import frame_attributes
from monai_softae.io.dicom.header import Header
from monai_softae.io.dicom.reader import DicomFile

SOP_CLASSES = (
    uid.CTImageStorage,
    uid.EnhancedCTImageStorage,
    uid.LegacyConvertedEnhancedCTImageStorage,
)
"""The SOP classes that are processed."""

ALREADY_DENOISED = "already denoised"
"""The reason for skipping this product's own output."""

_LOCALISER = re.compile(r"LOCALI[SZ]ER|SCOUT|TOPOGRAM|SURVIEW|CT_SOM\d TOP")
_SCREEN = re.compile(r"SCREEN ?SAVE|DOSE[ _]?(INFO|REPORT|SCREEN)|CT_SOM\d PROT")
_SCREEN_TITLES = ("dose info", "dose report", "patient protocol")
_MAP_TYPES = {"EFF_ATOMIC_NUM", "ELECTRON_DENSITY", "MAT_FRACTIONAL", "MAT_VALUE_BASED"}
_HOUNSFIELD = re.compile(r"$|H\.?U(?![A-Z])|HOUND?S|HNSF|\[HNSF", re.IGNORECASE)


def other_class(file: DicomFile) -> str | None:
    """Say what a file is, if it is surely not a CT image. The file may be damaged."""
    own, declared = file.header.text("SOPClassUID"), file.meta.text("MediaStorageSOPClassUID")
    classes = [name for name in (own, declared) if name]
    if not classes or classes[0] in SOP_CLASSES:
        return None
    if name := uid.UID_dictionary.get(classes[0], ("",))[0]:
        return f"not a CT image ({name.removesuffix(' Storage')})"
    return None if declared in SOP_CLASSES else "not a CT image (private SOP class)"


def reason_to_skip(header: Header) -> str | None:
    """Say why an object of a CT class is not a CT slice, if it is not."""
    image_type = header.text("ImageType").upper()
    if header.text("Modality") not in ("CT", ""):
        return "not a CT image (another modality)"
    if _LOCALISER.search(image_type):
        return "localiser"
    if _SCREEN.search(image_type) or header.text("SeriesDescription").lower() in _SCREEN_TITLES:
        return "dose or protocol screen"
    if header.text("PhotometricInterpretation").startswith(("RGB", "YBR", "PALETTE")):
        return "colour image"
    if not _in_hounsfield_units(header):
        return "not in Hounsfield units"
    return None


def is_denoised(header: Header) -> bool:
    """Whether denoising is the last thing that this product did to an image."""
    return last_derivation(header) == DENOISED


def _in_hounsfield_units(header: Header) -> bool:
    if "ModalityLUTSequence" in header or _MAP_TYPES.intersection(header.texts("ImageType")):
        return False
    for frame in range(max(len(header.items("PerFrameFunctionalGroupsSequence")), 1)):
        unit = frame_attributes(header, frame, "PixelValueTransformationSequence").text(
            "RescaleType"
        )
        for mapping in header.items("RealWorldValueMappingSequence")[:1]:
            for code in mapping.items("MeasurementUnitsCodeSequence"):
                unit = unit or code.text("CodeValue")
        if not _HOUNSFIELD.match(unit):
            return False
    return True
