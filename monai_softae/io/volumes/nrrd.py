"""NRRD, through pynrrd, which keeps the header as it is. ITK gives every file an orientation."""

import bz2
import gzip
import os
from collections.abc import Callable
from io import BytesIO
from pathlib import Path
from typing import Any

import nrrd
import numpy as np

from monai_softae.io.stored import NOTE_KEY, UnsupportedError
from monai_softae.io.volumes.base import VolumeFile

_OPENERS: dict[str, Callable[[Any], Any]] = {
    "gzip": gzip.open,
    "gz": gzip.open,
    "bzip2": bz2.open,
    "bz2": bz2.open,
}
_SPATIAL_KINDS = {"domain", "space", "???", "none"}
_SERIES_KINDS = {"time", "list", "stub", "scalar"}
# Offsets into the source's data, and statistics of it.
_STALE_FIELDS = {"lineskip", "line skip", "byteskip", "byte skip", "min", "max"}


class NrrdFile(VolumeFile):
    """A ``.nrrd`` file, or a ``.nhdr`` header and its one data file."""

    KIND = "NRRD"

    def read_header(self) -> None:
        with self.path.open("rb") as file:
            self._header = header = nrrd.read_header(file)
            self._offset = file.tell()
        if "Segment0_ID" in header:
            raise UnsupportedError("it is a segmentation, not an image. Choose the scan.")
        self.shape = tuple(header["sizes"].tolist())
        # pynrrd has no public table of types, so it is given a volume of one value to read.
        single = {"dimension": 1, "sizes": np.ones(1, int), "encoding": "raw"}
        single |= {"type": header["type"], "endian": header.get("endian", "little")}
        self.dtype = nrrd.read_data(single, BytesIO(bytes(8))).dtype
        self.note = header.get(NOTE_KEY)
        if name := header.get("data file", header.get("datafile")):
            self.data_file = self.path.parent / name
        if len(self.shape) > 2:
            self._read_geometry()

    def _read_geometry(self) -> None:
        count = len(self.shape)
        kinds = [kind.lower() for kind in self._header.get("kinds", ["domain"] * count)]
        axes = [axis for axis in range(count) if kinds[axis] in _SPATIAL_KINDS]
        steps = self._header.get("space directions")
        if steps is not None:
            axes = [axis for axis in axes if not np.isnan(steps[axis]).all()]
        if len(axes) < 3 or not set(kinds) <= _SPATIAL_KINDS | _SERIES_KINDS:
            raise UnsupportedError(
                f"its axes ({', '.join(kinds)}) are not those of a grey volume. Choose a scan."
            )
        axes = axes[:3]
        self.spatial_axes = tuple(axes)
        spacings = self._header.get("spacings", np.full(count, np.nan))[axes]
        if steps is not None:
            self.affine = steps[axes, :3].T
        elif not np.isnan(spacings).any():
            self.affine = np.diag(spacings)

    def read(self) -> np.ndarray:
        header, path = self._header, self.values_path()
        lines = header.get("line skip", header.get("lineskip", 0))
        if lines > path.stat().st_size:
            raise ValueError("it skips more lines than there are")
        if header["encoding"] not in _OPENERS:
            with self.path.open("rb") as file:
                file.seek(self._offset)
                return nrrd.read_data(header, file, str(self.path))
        if (skipped := header.get("byte skip", header.get("byteskip", 0))) < 0:
            raise ValueError("only raw values can be counted from the end")
        # pynrrd would inflate whatever is there, however small the header says that it is.
        with path.open("rb") as file:
            file.seek(0 if self.data_file else self._offset)
            for _ in range(lines):
                file.readline()
            with _OPENERS[header["encoding"]](file) as stream:
                stream.seek(skipped, os.SEEK_CUR)
                stored = self.read_values(stream)
                if stream.read(1):
                    raise ValueError("it holds more values than its header says")
        return stored

    def write(self, target: Path, stored: np.ndarray, note: str) -> None:
        header = {key: value for key, value in self._header.items() if key not in _STALE_FIELDS}
        header[NOTE_KEY] = note
        # pynrrd detaches the data only under a lower-case suffix.
        name = target.with_suffix(target.suffix.lower())
        nrrd.write(str(name), stored, header, compression_level=1)
        name.replace(target)
