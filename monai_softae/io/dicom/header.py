"""DICOM attributes that stay as bytes from the file that is read to the file that is written.

pydicom splits a file into elements. Turning each into a ``DataElement`` and back would cost
several times all the other file work on a slice, and would re-encode text. Here an attribute that
is not touched is copied byte for byte, whatever its character set.
"""

import functools
import math
import struct
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from pydicom.datadict import DicomDictionary, dictionary_VR, keyword_dict
from pydicom.dataelem import DataElement, RawDataElement
from pydicom.valuerep import EXPLICIT_VR_LENGTH_32, STANDARD_VR
from pydicom.values import convert_SQ

_WORD_BYTES = {
    vr: size
    for size, vrs in {2: "AT OW SS US", 4: "FL OF OL SL UL", 8: "FD OD OV SV UV"}.items()
    for vr in vrs.split()
}
_ITEM = struct.pack("<HH", 0xFFFE, 0xE000)
_LONG_VRS = {vr.value for vr in EXPLICIT_VR_LENGTH_32}
_KNOWN_VRS = {vr.value for vr in STANDARD_VR} - {"UN"}


class Header:
    """The public attributes of a data set or of a sequence's item, by keyword.

    Args:
        values: Attributes to set: see :meth:`set`.

    Example:
        >>> header = Header(Rows=512, PixelSpacing="0.5\\\\0.5")
        >>> header.integer("Rows"), header.numbers("PixelSpacing")
        (512, (0.5, 0.5))
    """

    def __init__(self, **values: Any) -> None:
        # Tag -> (VR or None where the file gives none, little-endian bytes or items).
        self._elements: dict[int, tuple[str | None, Any]] = {}
        self.set(**values)

    def add(self, elements: Iterable[RawDataElement | DataElement]) -> Self:
        """Take the public elements, group lengths apart, of those that pydicom is reading."""
        for element in elements:
            tag = int(element.tag)
            if not tag and not element.value:
                raise ValueError("it holds zeros in place of attributes")
            if tag & 0x10000 or not tag & 0xFFFF or tag < 0x20000:
                continue
            if isinstance(element, DataElement):  # A sequence of undefined length.
                self._elements[tag] = ("SQ", [Header().add(i.values()) for i in element.value])
                continue
            vr, value = element.VR, element.value or b""
            if len(value) != element.length:
                raise ValueError(f"attribute {element.tag} is cut short")
            self._elements[tag] = (vr if vr in _KNOWN_VRS else None, value)
            if not element.is_little_endian and vr in _WORD_BYTES:
                words = np.frombuffer(value, f"u{_WORD_BYTES[vr]}")
                self._elements[tag] = (vr, words.byteswap().tobytes())
            elif not element.is_little_endian and vr == "SQ":
                self._elements[tag] = (vr, _parse_items(value, implicit=False, little=False))
        return self

    def __contains__(self, keyword: str) -> bool:
        return keyword_dict[keyword] in self._elements

    def raw(self, keyword: str) -> bytes:
        """Return the bytes of a value; none if it is absent."""
        return self._elements.get(keyword_dict[keyword], (None, b""))[1]

    def text(self, keyword: str) -> str:
        """Return a value that is ASCII by its definition, without its padding."""
        return self.raw(keyword).decode("latin-1").strip(" \0")

    def texts(self, keyword: str) -> list[str]:
        """Return each value of a multi-valued :meth:`text`."""
        text = self.text(keyword)
        return [value.strip() for value in text.split("\\")] if text else []

    def numbers(self, keyword: str) -> tuple[float, ...]:
        """Return decimal or integer strings as numbers; none unless all are finite numbers."""
        try:
            numbers = tuple(float(text) for text in self.texts(keyword))
        except ValueError:
            return ()
        return numbers if all(map(math.isfinite, numbers)) else ()

    def integer(self, keyword: str, *, signed: bool = False) -> int | None:
        """Return a 16-bit value, read as ``signed`` says whatever its VR; ``None`` if absent."""
        value = self.raw(keyword)[:2]
        return int.from_bytes(value, "little", signed=signed) if value else None

    def items(self, keyword: str) -> list["Header"]:
        """Return the items of a sequence. Changing them changes this header."""
        tag = keyword_dict[keyword]
        vr, value = self._elements.get(tag, ("SQ", []))
        if isinstance(value, bytes):
            value = _parse_items(value, implicit=vr is None, little=True)
            self._elements[tag] = ("SQ", value)
        return value

    def set(self, **values: Any) -> None:
        """Set attributes by keyword to bytes, ASCII text, a 16-bit integer or a list of items."""
        for keyword, value in values.items():
            tag = keyword_dict[keyword]
            if isinstance(value, str):
                value = value.encode("latin-1")
            elif isinstance(value, int):
                value = value.to_bytes(2, "little")
            self._elements[tag] = (DicomDictionary[tag][0][:2], value)

    def drop(self, *keywords: str) -> None:
        """Remove these attributes, where they are present."""
        for keyword in keywords:
            self._elements.pop(keyword_dict[keyword], None)

    def encode(self, *, signed: bool = False) -> bytes:
        """Return the attributes in Explicit VR Little Endian.

        Args:
            signed: Whether pixels are signed, which decides between the VRs US and SS.
        """
        parts = []
        for tag, (vr, value) in sorted(self._elements.items()):
            implicit = vr is None
            vr = vr or _implied_vr(tag, signed)
            if isinstance(value, list):
                vr, value = "SQ", _encode_items(value, signed)
            elif vr == "SQ":
                value = _recode_items(value, implicit, signed)
            elif len(value) % 2:
                value += b"\0" if vr in ("UI", "OB", "UN") else b" "
            parts += [element_start(tag, vr, len(value)), value]
        return b"".join(parts)


def element_start(tag: int, vr: str, length: int) -> bytes:
    """Return what comes before a value in Explicit VR Little Endian."""
    if vr in _LONG_VRS:
        return struct.pack("<HH2s2xL", tag >> 16, tag & 0xFFFF, vr.encode(), length)
    if length > 0xFFFF:
        return element_start(tag, "UN", length)
    return struct.pack("<HH2sH", tag >> 16, tag & 0xFFFF, vr.encode(), length)


def _parse_items(value: bytes, *, implicit: bool, little: bool) -> list[Header]:
    return [Header().add(item.values()) for item in convert_SQ(value, implicit, little)]


def _encode_items(items: list[Header], signed: bool) -> bytes:
    encoded = (item.encode(signed=signed) for item in items)
    return b"".join(_ITEM + len(item).to_bytes(4, "little") + item for item in encoded)


@functools.lru_cache(maxsize=16)  # Most sequences are the same in every slice of a series.
def _recode_items(value: bytes, implicit: bool, signed: bool) -> bytes:
    return _encode_items(_parse_items(value, implicit=implicit, little=True), signed)


@functools.lru_cache(maxsize=1024)
def _implied_vr(tag: int, signed: bool) -> str:
    try:
        vr = dictionary_VR(tag)
    except KeyError:
        return "UN"
    if vr == "US or SS":
        return "SS" if signed else "US"
    if "OW" in vr:
        return "OW"
    return vr if vr in _KNOWN_VRS else "UN"
