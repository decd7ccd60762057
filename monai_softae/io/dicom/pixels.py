"""Decode the frames of a DICOM file to their stored values."""

import io
import re
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from pydicom import uid
from pydicom.encaps import encapsulate, generate_frames
from pydicom.pixels.decoders import RLELosslessDecoder

from monai_softae.io.dicom.reader import DicomFile, FileError
from monai_softae.io.limits import check_size

_NATIVE = (
    uid.ExplicitVRLittleEndian,
    uid.ImplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
    uid.DeflatedExplicitVRLittleEndian,
)
LOSSY_JPEG = (
    uid.JPEGBaseline8Bit,
    uid.JPEGExtended12Bit,
    uid.UID("1.2.840.10008.1.2.4.53"),  # Spectral selection
    uid.UID("1.2.840.10008.1.2.4.55"),  # Full progression
)
MAYBE_LOSSY = (*LOSSY_JPEG, uid.JPEGLSNearLossless, uid.JPEG2000, uid.HTJ2K)
_JPEG = (uid.JPEGLosslessSV1, uid.JPEGLossless, *LOSSY_JPEG)
_JPEG_LS = (uid.JPEGLSLossless, uid.JPEGLSNearLossless)
_JPEG_2000 = (
    uid.JPEG2000Lossless,
    uid.JPEG2000,
    uid.HTJ2KLossless,
    uid.HTJ2KLosslessRPCL,
    uid.HTJ2K,
)
TRANSFER_SYNTAXES = (*_NATIVE, uid.RLELossless, *_JPEG, *_JPEG_LS, *_JPEG_2000)
"""Every transfer syntax that is decoded."""

_UNDEFINED_LENGTH = 0xFFFFFFFF


@dataclass(frozen=True)
class PixelFormat:
    """How a file stores its frames."""

    syntax: str
    frames: int
    shape: tuple[int, int]
    dtype: np.dtype
    bits: int

    @classmethod
    def of(cls, file: DicomFile) -> Self:
        """Read the format from a file's header, and refuse what cannot be decoded."""
        header = file.header
        if file.pixel_bytes is None:
            raise ValueError("it ends before its pixels")
        if file.syntax not in TRANSFER_SYNTAXES:
            raise FileError(
                f"{file.path}: transfer syntax {file.syntax[:64]!r} is not decoded. "
                "Export the series uncompressed."
            )
        rows, columns, allocated, bits = (
            header.integer(keyword) or 0
            for keyword in ("Rows", "Columns", "BitsAllocated", "BitsStored")
        )
        if allocated not in (8, 16, 32) or not 0 < bits <= allocated:
            raise ValueError(f"it stores {bits} bits in {allocated}")
        if header.integer("HighBit") not in (bits - 1, None):
            raise ValueError("its HighBit is not one less than its BitsStored")
        sign = header.integer("PixelRepresentation")
        if sign not in (0, 1):
            raise ValueError("it does not say whether its pixels are signed")
        frames = int((header.numbers("NumberOfFrames") or (1,))[0])
        check_size(file.path, (frames, rows, columns), itemsize=allocated // 8)
        dtype = np.dtype(f"<{'i' if sign else 'u'}{allocated // 8}")
        self = cls(file.syntax, frames, (rows, columns), dtype, bits)
        if self.nbytes >= _UNDEFINED_LENGTH:
            raise FileError(f"{file.path}: decodes to more than DICOM's limit of 4 GiB. Split it.")
        if (file.syntax in _NATIVE) == (file.pixel_bytes == _UNDEFINED_LENGTH):
            raise ValueError("its pixels are not in the transfer syntax that it declares")
        if file.syntax in _NATIVE:
            self._check_length(file)
        return self

    def _check_length(self, file: DicomFile) -> None:
        start = file.stream.tell()
        present = min(file.stream.seek(0, io.SEEK_END) - start, file.pixel_bytes or 0)
        file.stream.seek(start)
        # A few spare bytes are common. A spare column means that the header is wrong.
        if not 0 <= present - self.nbytes < max(min(self.shape) * self.dtype.itemsize, 2):
            raise ValueError(f"it holds {present} bytes of pixels where {self.nbytes} belong")

    @property
    def nbytes(self) -> int:
        """The size of all frames once decoded."""
        return self.frames * self.shape[0] * self.shape[1] * self.dtype.itemsize

    @property
    def limits(self) -> tuple[int, int]:
        """The lowest and the highest value that can be stored."""
        low = -(1 << self.bits - 1) if self.dtype.kind == "i" else 0
        return low, low + (1 << self.bits) - 1

    def split(self, file: DicomFile) -> Iterator[bytes]:
        """Read the frames one at a time, still encoded."""
        if self.syntax in _NATIVE:
            yield from (file.stream.read(self.nbytes // self.frames) for _ in range(self.frames))
            return
        frames = generate_frames(file.stream, number_of_frames=self.frames)
        for _ in range(self.frames):
            if not (frame := next(frames, None)):
                raise ValueError(f"it holds fewer frames than the {self.frames} that it claims")
            yield frame
        if next(frames, None):
            raise ValueError(f"it holds more frames than the {self.frames} that it claims")

    def decode(self, frame: bytes) -> np.ndarray:
        """Return the stored values of one frame from :meth:`split`."""
        if self.syntax in _NATIVE:
            values = np.frombuffer(frame, self.dtype).reshape(self.shape)
            if self.syntax == uid.ExplicitVRBigEndian:
                values = values.byteswap()
        elif self.syntax == uid.RLELossless:
            values = self._decode_rle(frame)
        else:
            values = self._codec(frame)(frame)
        if values.itemsize > self.dtype.itemsize:
            raise ValueError("its compressed image has more bits than its header gives")
        values = values.astype(self.dtype, copy=False)
        # Clear the unused high bits or fill them with the sign, which most codecs know nothing of.
        unused = 8 * self.dtype.itemsize - self.bits
        return values << unused >> unused if unused else values

    def _decode_rle(self, frame: bytes) -> np.ndarray:
        options: dict[str, Any] = {
            "rows": self.shape[0],
            "columns": self.shape[1],
            "number_of_frames": 1,
            "samples_per_pixel": 1,
            "bits_allocated": 8 * self.dtype.itemsize,
            "bits_stored": self.bits,
            "pixel_representation": int(self.dtype.kind == "i"),
            "photometric_interpretation": "MONOCHROME2",
        }
        data = encapsulate([frame])
        return RLELosslessDecoder.as_array(data, decoding_plugin="pydicom", **options)[0]

    def _codec(self, frame: bytes) -> Callable[[bytes], np.ndarray]:
        """Choose the decoder, having checked what the decoders would take on trust."""
        import imagecodecs

        # libjpeg makes up the rest of an image whose data ends early.
        if b"\xff\xd9" not in frame.rstrip(b"\0")[-16:]:
            raise ValueError("its compressed pixels end early")
        is_2000 = self.syntax in _JPEG_2000
        if (_jpeg_2000_shape if is_2000 else _jpeg_shape)(frame) != (*self.shape, 1):
            raise ValueError("its compressed image is not of the size that its header gives")
        if is_2000:
            return imagecodecs.jpeg2k_decode
        return imagecodecs.jpegls_decode if self.syntax in _JPEG_LS else imagecodecs.jpeg8_decode


def _jpeg_shape(frame: bytes) -> tuple[int, ...]:
    """Return rows, columns and components from the frame header of JPEG or JPEG-LS."""
    segment, position = re.compile(rb"\xff+(.)(..)", re.DOTALL), 2
    while match := segment.match(frame, position):
        if match[1] in b"\xc0\xc1\xc2\xc3\xc9\xca\xcb\xf7":
            return struct.unpack_from(">xHHB", frame, match.end())
        position = match.end(1) + int.from_bytes(match[2])
    return ()


def _jpeg_2000_shape(frame: bytes) -> tuple[int, ...]:
    """Return rows, columns and components from the SIZ segment of JPEG 2000."""
    start = frame.find(b"\xff\x4f\xff\x51")
    if start < 0:
        return ()
    right, bottom, left, top, components = struct.unpack_from(">8x4L16xH", frame, start)
    return bottom - top, right - left, components
