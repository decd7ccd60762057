"""MetaImage: a header of ``Key = value`` lines, then raw or zlib-compressed values.

It is read here, not by ITK, which returns garbage from a damaged compressed file without an
error, drops the intensity scaling, and changes the name of the file that it writes.
"""

import math
import os
import zlib
from pathlib import Path

import numpy as np

from monai_softae.io.stored import NOTE_KEY, UnsupportedError
from monai_softae.io.volumes.base import CHUNK_BYTES, VolumeFile

_TYPES = {
    "MET_CHAR": "i1",
    "MET_UCHAR": "u1",
    "MET_SHORT": "i2",
    "MET_USHORT": "u2",
    "MET_INT": "i4",
    "MET_UINT": "u4",
    "MET_LONG": "i4",
    "MET_ULONG": "u4",
    "MET_LONG_LONG": "i8",
    "MET_ULONG_LONG": "u8",
    "MET_FLOAT": "f4",
    "MET_DOUBLE": "f8",
}
# Offsets into the source's data, and statistics of it.
_STALE_FIELDS = {"HeaderSize", "CompressedDataSize", "ElementMin", "ElementMax"}


class MetaImageFile(VolumeFile):
    """An ``.mha`` file, or an ``.mhd`` header and its one data file."""

    KIND = "MetaImage"

    def read_header(self) -> None:
        self._fields: dict[str, str] = {}
        with self.path.open("rb") as file:
            while "ElementDataFile" not in self._fields:
                line = os.fsdecode(file.readline(CHUNK_BYTES))
                key, equals, value = line.partition("=")
                if equals:
                    self._fields[key.strip()] = value.strip()
                elif not line.isspace():
                    raise ValueError("the header ends before ElementDataFile")
            self._offset = file.tell()
        name = self._fields.pop("ElementDataFile")
        if name.upper() != "LOCAL":
            self.data_file, self._offset = self.path.parent / name, 0
        if self._numbers("ElementNumberOfChannels") not in ([], [1]):
            raise UnsupportedError("it has several channels. Choose a grey volume.")
        if "BinaryData" in self._fields and not self._flag("BinaryData"):
            raise UnsupportedError("its values are text. Save it with BinaryData = True.")

        self.shape = tuple(map(int, self._fields["DimSize"].split()))
        count = int(self._fields["NDims"])
        if count != len(self.shape):
            raise ValueError("NDims and DimSize disagree")
        big_endian = self._flag("BinaryDataByteOrderMSB", "ElementByteOrderMSB")
        self.dtype = np.dtype((">" if big_endian else "<") + _TYPES[self._fields["ElementType"]])
        [self.slope] = self._numbers("ElementToIntensityFunctionSlope") or [1.0]
        [self.intercept] = self._numbers("ElementToIntensityFunctionOffset") or [0.0]
        self.note = self._fields.get(NOTE_KEY)
        spacing = self._numbers("ElementSpacing", "ElementSize") or np.ones(count)
        directions = self._numbers("TransformMatrix", "Rotation", "Orientation") or np.eye(count)
        self.affine = np.reshape(directions, (count, count)).T * spacing

    def read(self) -> np.ndarray:
        size = math.prod(self.shape) * self.dtype.itemsize
        skipped = int(self._fields.get("HeaderSize", 0))
        with self.values_path().open("rb") as file:
            if skipped == -1 and not self._flag("CompressedData"):
                file.seek(-size, os.SEEK_END)
            else:
                file.seek(skipped if skipped > 0 else self._offset)
            if not self._flag("CompressedData"):
                return self.read_values(file)
            inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)  # A zlib or a gzip stream.
            values = bytearray()
            while len(values) <= size and not inflater.eof and (chunk := file.read(CHUNK_BYTES)):
                values += inflater.decompress(chunk, size + 1 - len(values))
        if len(values) != size or not inflater.eof:
            raise ValueError("the compressed values do not fill the volume")
        return np.frombuffer(values, self.dtype).reshape(self.shape, order="F")

    def write(self, target: Path, stored: np.ndarray, note: str) -> None:
        fields = {key: value for key, value in self._fields.items() if key not in _STALE_FIELDS}
        fields[NOTE_KEY] = note
        values: bytes | memoryview = stored.ravel(order="F").view(np.uint8).data
        data_file = target.with_suffix(".raw")
        if self._flag("CompressedData"):
            values = zlib.compress(values, level=1)
            fields["CompressedDataSize"] = str(len(values))
            data_file = target.with_suffix(".zraw")
        attached = target.suffix.lower() == ".mha"
        fields["ElementDataFile"] = "LOCAL" if attached else data_file.name
        with target.open("wb") as file:
            file.writelines(os.fsencode(f"{key} = {value}\n") for key, value in fields.items())
            if attached:
                file.write(values)
            else:
                data_file.write_bytes(values)

    def _value(self, *synonyms: str) -> str:
        return next((self._fields[key] for key in synonyms if key in self._fields), "")

    def _numbers(self, *synonyms: str) -> list[float]:
        return [float(word) for word in self._value(*synonyms).split()]

    def _flag(self, *synonyms: str) -> bool:
        return self._value(*synonyms).startswith(("T", "t", "1"))
