"""Turn the header of a CT image into that of an image derived from it."""

import hashlib
import re
import uuid
from dataclasses import dataclass

from pydicom import uid
from pydicom.charset import convert_encodings, decode_bytes, encode_string
from pydicom.valuerep import TEXT_VR_DELIMS

from monai_softae import __version__
from monai_softae.io.dicom.header import Header, element_start
from monai_softae.io.dicom.pixels import LOSSY_JPEG, PixelFormat
from monai_softae.io.dicom.reader import PIXEL_DATA

PRODUCT = "monai-softae"
DENOISED = "denoised"

# What describes the source's pixels, their encoding or the making of the source file.
_STALE = (
    "DigitalSignaturesSequence",
    "EncapsulatedPixelDataValueTotalLength",
    "ExtendedOffsetTable",
    "ExtendedOffsetTableLengths",
    "HistogramSequence",
    "IconImageSequence",
    "InstanceCreationDate",
    "InstanceCreationTime",
    "InstanceCreatorUID",
    "LargestImagePixelValue",
    "LargestPixelValueInSeries",
    "LengthToEnd",
    "MACParametersSequence",
    "SmallestImagePixelValue",
    "SmallestPixelValueInSeries",
)
_SCANNER = ("Manufacturer", "ManufacturerModelName", "SoftwareVersions")


def hashed_uid(*parts: str) -> str:
    """Return the UID, under the root for UUIDs, that these strings always give."""
    digest = hashlib.sha256("\0".join(parts).encode()).digest()
    return f"2.25.{uuid.UUID(bytes=digest[:16], version=5).int}"


@dataclass(frozen=True, kw_only=True)
class Derivation:
    """How a derived series was made.

    Attributes:
        label: One lower-case word that ends the SeriesDescription and starts the folder's name.
        description: The DerivationDescription. Characters outside ASCII become ``?``.
        key: All that the pixels depend on besides the source. The new UIDs are hashed from it.
        number_offset: Added to the source's SeriesNumber.
    """

    label: str
    description: str
    key: str
    number_offset: int

    def uid(self, source: str) -> str:
        """Return the derived twin of a source's UID."""
        return hashed_uid(source, self.label, self.key)


def last_derivation(header: Header) -> str | None:
    """Return the label of the last derivation that this product made of an image, if any."""
    for item in reversed(header.items("ContributingEquipmentSequence")):
        if item.text("Manufacturer") == PRODUCT and "ContributionDescription" in item:
            return item.text("ContributionDescription").partition(":")[0]
    return None


def series_number(header: Header) -> int:
    """Return the SeriesNumber, or 0 where there is none that leaves room for an offset."""
    number = int((header.numbers("SeriesNumber") or (0,))[0])
    return number if 0 <= number < 2 * 10**9 else 0


def derived_start(header: Header, pixels: PixelFormat, derivation: Derivation) -> bytes:
    """Change ``header`` to the derived image's, and return its file up to the first pixel."""
    description = re.sub(r"[^ -~]", "?", derivation.description)[:900]
    source = header.text("SOPInstanceUID")
    header.drop(*_STALE)
    if header.text("SOPClassUID") == uid.CTImageStorage:
        _mark_classic(header, derivation)
    else:
        _mark_enhanced(header, derivation, description, pixels.frames)
    if pixels.syntax in LOSSY_JPEG:
        header.set(LossyImageCompression="01")
    header.set(
        SOPInstanceUID=derivation.uid(source),
        SeriesInstanceUID=derivation.uid(header.text("SeriesInstanceUID")),
        SeriesNumber=str(series_number(header) + derivation.number_offset),
        SeriesDescription=_series_description(header, derivation.label),
        DerivationDescription=description,
        ContributingEquipmentSequence=_equipment(header, f"{derivation.label}: {description}"),
    )
    meta = Header(
        FileMetaInformationVersion=b"\0\1",
        MediaStorageSOPClassUID=header.text("SOPClassUID"),
        MediaStorageSOPInstanceUID=header.text("SOPInstanceUID"),
        TransferSyntaxUID=uid.ExplicitVRLittleEndian,
        ImplementationClassUID=hashed_uid(PRODUCT),
        ImplementationVersionName=f"SOFTAE_{__version__}"[:16],
    ).encode()
    vr = "OB" if pixels.dtype.itemsize == 1 else "OW"
    return b"".join(
        [
            bytes(128) + b"DICM",
            element_start(0x00020000, "UL", 4) + len(meta).to_bytes(4, "little") + meta,
            header.encode(signed=pixels.dtype.kind == "i"),
            element_start(PIXEL_DATA, vr, pixels.nbytes + pixels.nbytes % 2),
        ]
    )


def _code(value: str, meaning: str) -> list[Header]:
    return [Header(CodeValue=value, CodingSchemeDesignator="DCM", CodeMeaning=meaning)]


def _derivation_code(derivation: Derivation) -> list[Header]:
    if derivation.label == DENOISED:
        return _code("113087", "Smoothing")
    return _code("113045", "Pixel by pixel addition")


def _reference(header: Header, **more: object) -> Header:
    return Header(
        ReferencedSOPClassUID=header.text("SOPClassUID"),
        ReferencedSOPInstanceUID=header.text("SOPInstanceUID"),
        **more,
    )


def _source_image(header: Header, **more: object) -> list[Header]:
    purpose = _code("121322", "Source image for image processing operation")
    return [
        _reference(
            header, PurposeOfReferenceCodeSequence=purpose, SpatialLocationsPreserved="YES", **more
        )
    ]


def _mark_classic(header: Header, derivation: Derivation) -> None:
    # Values past the third are the vendor's own, except that multi-energy images need a fourth.
    last = 4 if header.text("MultienergyCTAcquisition") == "YES" else 3
    flavour = [value for value in header.texts("ImageType")[2:last] if value] or ["AXIAL"]
    header.set(
        ImageType="\\".join(["DERIVED", "SECONDARY", *flavour]),
        SourceImageSequence=_source_image(header),
        DerivationCodeSequence=header.items("DerivationCodeSequence")
        + _derivation_code(derivation),
    )


def _mark_enhanced(header: Header, derivation: Derivation, description: str, frames: int) -> None:
    per_frame = header.items("PerFrameFunctionalGroupsSequence")
    if len(per_frame) != frames:
        raise ValueError(f"it has {frames} frames but describes {len(per_frame)}")
    header.set(ImageType="\\".join(["DERIVED", *header.texts("ImageType")[1:]]))
    for groups in (*header.items("SharedFunctionalGroupsSequence"), *per_frame):
        groups.drop("DerivationImageSequence")
        for item in groups.items("CTImageFrameTypeSequence"):
            item.set(FrameType="\\".join(["DERIVED", *item.texts("FrameType")[1:]]))
    for number, groups in enumerate(per_frame, start=1):
        item = Header(
            DerivationDescription=description,
            DerivationCodeSequence=_derivation_code(derivation),
            SourceImageSequence=_source_image(header, ReferencedFrameNumber=str(number)),
        )
        groups.set(DerivationImageSequence=[item])
    series = Header(
        SeriesInstanceUID=header.text("SeriesInstanceUID"),
        ReferencedSOPSequence=[_reference(header)],
    )
    study = Header(
        StudyInstanceUID=header.text("StudyInstanceUID"), ReferencedSeriesSequence=[series]
    )
    header.set(SourceImageEvidenceSequence=[study])
    for keyword in ("ConcatenationUID", "SOPInstanceUIDOfConcatenationSource"):
        if keyword in header:
            header.set(**{keyword: derivation.uid(header.text(keyword))})


def _series_description(header: Header, label: str) -> bytes:
    """Append the label, cutting the source's text between characters to fit 64 bytes."""
    room = 63 - len(label)
    start = header.raw("SeriesDescription").rstrip(b" \0")
    if len(start) > room:
        encodings = convert_encodings(header.texts("SpecificCharacterSet"))
        text = decode_bytes(start, encodings, TEXT_VR_DELIMS)[:room]
        while len(start := encode_string(text, encodings)) > room:
            text = text[:-1]
    return (start + b" " + label.encode()).lstrip(b" ")


def _equipment(header: Header, contribution: str) -> list[Header]:
    """List the scanner, unless it is there already, and then this product."""
    items = header.items("ContributingEquipmentSequence")
    purposes = {
        code.text("CodeValue")
        for item in items
        for code in item.items("PurposeOfReferenceCodeSequence")
    }
    if "109101" not in purposes and header.text("Manufacturer"):
        scanner = Header(
            PurposeOfReferenceCodeSequence=_code("109101", "Acquisition Equipment"),
            **{keyword: header.raw(keyword) for keyword in _SCANNER if keyword in header},
        )
        items = [*items, scanner]
    product = Header(
        PurposeOfReferenceCodeSequence=_code("109102", "Processing Equipment"),
        Manufacturer=PRODUCT,
        SoftwareVersions=__version__,
        ContributionDescription=contribution,
    )
    return [*items, product]
