"""Read a DICOM file up to its pixels, with or without a preamble, and say when it is damaged."""

import io
import struct
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from pydicom import uid
from pydicom.errors import BytesLengthException
from pydicom.filereader import data_element_generator

from monai_softae.io.dicom.header import Header

PIXEL_DATA = 0x7FE00010
MAX_DEFLATED_BYTES = 2**29
_SOP_CLASS = 0x00080016
_DIRECTORY = 0x0004  # The group of a DICOMDIR's records.

# What pydicom, zlib and the codecs raise on bytes that are not what they should be.
_DAMAGE = (
    ArithmeticError,
    AttributeError,
    BytesLengthException,
    EOFError,
    LookupError,
    MemoryError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
    struct.error,
    zlib.error,
)


class FileError(ValueError):
    """A file that cannot be processed. The message starts with its path."""


@contextmanager
def blamed_on(path: Path) -> Iterator[None]:
    """Turn whatever goes wrong while interpreting a file into an error that names it."""
    try:
        yield
    except _DAMAGE as error:
        if isinstance(error, OSError) and error.errno:
            raise FileError(f"{path}: cannot be read ({error.strerror}).") from error
        if str(error).startswith(f"{path}: "):
            raise FileError(str(error)) from error
        cause = str(error).partition("\n")[0].rstrip(".") or type(error).__name__
        raise FileError(f"{path}: is damaged ({cause}). Export or copy it again.") from error


def _find_start(head: bytes) -> int | None:
    """Return where the attributes start, given a file's first 132 bytes; ``None`` if not DICOM."""
    if head[128:132] == b"DICM":
        return 132
    if head.startswith(b"DICM\2\0"):
        return 4
    # With no preamble, a file starts with an early attribute of group 2 or 8.
    if head[:2] in (b"\2\0", b"\x08\0") and head[3:4] == b"\0" and len(head) > 8:
        return 0
    return 0 if head.startswith(b"\0\x08\0") and head[4:6].isupper() else None


class DicomFile:
    """An open DICOM file.

    Attributes:
        path: The file's name in messages.
        header: The attributes before the pixels. After an error, those that were read.
        meta: The file meta information, if any.
        start: The length of the preamble and prefix; ``None`` if the file is not DICOM.
        syntax: The transfer syntax.
        stream: Positioned at the pixels once :meth:`parse_rest` has returned.
        pixel_bytes: The length that Pixel Data claims; ``None`` if the file ends without it.
    """

    def __init__(self, path: Path, stream: BinaryIO) -> None:
        self.path, self.stream = path, stream
        self.header, self.meta = Header(), Header()
        self.start: int | None = None
        self.syntax = ""
        self.pixel_bytes: int | None = None

    def parse_class(self) -> None:
        """Read as far as the SOP class, which is enough to pass over most other objects."""
        self.start = _find_start(self.stream.read(132))
        if self.start is None:
            raise ValueError("it does not start as DICOM does")
        self.stream.seek(self.start)
        self._look_for_vr()
        self._read(self.meta, lambda tag, *_: tag >> 16 != 2)
        self.syntax = self.meta.text("TransferSyntaxUID")
        if self.syntax == uid.DeflatedExplicitVRLittleEndian:
            self.stream = self._inflate()
        first = self._look_for_vr()
        if not self.syntax:
            big = first.startswith(b"\0\x08")
            self.syntax = uid.ExplicitVRBigEndian if big else uid.ExplicitVRLittleEndian
        self._read(self.header, lambda tag, *_: int(tag) > _SOP_CLASS or tag >> 16 == _DIRECTORY)

    def parse_rest(self) -> None:
        """Read on, as far as the pixels."""
        offset = 0

        def at_pixels(tag: int, vr: str | None, length: int) -> bool:
            nonlocal offset
            if int(tag) == PIXEL_DATA:
                self.pixel_bytes, offset = length, self.stream.tell()
            return offset > 0

        self._read(self.header, at_pixels)
        self.stream.seek(offset)

    def _look_for_vr(self) -> bytes:
        """See whether the next attribute has a VR: files do not always keep to their syntax."""
        head = self.stream.read(6)
        self.stream.seek(-len(head), io.SEEK_CUR)
        self._implicit = not (head[4:].isalpha() and head[4:].isupper())
        return head

    def _read(self, header: Header, stop_when: Callable[..., bool]) -> None:
        little = self.syntax != uid.ExplicitVRBigEndian
        header.add(data_element_generator(self.stream, self._implicit, little, stop_when))

    def _inflate(self) -> BinaryIO:
        inflater = zlib.decompressobj(-zlib.MAX_WBITS)
        inflated = io.BytesIO()
        while chunk := self.stream.read(2**15):
            inflated.write(inflater.decompress(chunk))
            if inflated.tell() > MAX_DEFLATED_BYTES:
                raise FileError(
                    f"{self.path}: inflates to more than the limit of "
                    f"{MAX_DEFLATED_BYTES // 2**20} MiB. Convert it to another transfer syntax."
                )
        inflated.seek(0)
        return inflated


@contextmanager
def open_dicom(path: Path) -> Iterator[DicomFile]:
    """Open and parse a file. Errors inside the block are blamed on it."""
    with blamed_on(path), path.open("rb") as stream:
        file = DicomFile(path, stream)
        file.parse_class()
        file.parse_rest()
        yield file
