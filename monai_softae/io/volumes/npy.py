"""NumPy's ``.npy``, which has no geometry: the shape must say where the slices are."""

import math
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from monai_softae.io.geometry import odd_one_out
from monai_softae.io.volumes.base import VolumeFile


class NpyFile(VolumeFile):
    """An array of numbers. Pickled objects are never loaded.

    The format has no field for a note, so it follows the values, where NumPy does not look.
    """

    KIND = "NumPy"

    def read_header(self) -> None:
        with self.path.open("rb") as file:
            old = npy.read_magic(file) == (1, 0)
            read = npy.read_array_header_1_0 if old else npy.read_array_header_2_0
            self.shape, _, self.dtype = read(file)
            end = file.tell() + math.prod(self.shape) * self.dtype.itemsize
            if end < self.path.stat().st_size:
                file.seek(end)
                self.note = file.read(80).decode("latin-1")
        # Time and channel axes come first or last by habit, and are the shortest.
        longest = np.argsort(self.shape, kind="stable")[-3:]
        if len(longest) == 3:
            self.spatial_axes = tuple(sorted(longest.tolist()))

    def find_slice_axis(self) -> int:
        first, *others = shape = self.spatial_shape
        if 1 not in shape and (odd := odd_one_out(shape)) is not None:
            return self.spatial_axes[odd]
        if 2 * first < min(others):
            return self.spatial_axes[0]
        return super().find_slice_axis()

    def read(self) -> np.ndarray:
        return np.load(self.path, allow_pickle=False)

    def write(self, target: Path, stored: np.ndarray, note: str) -> None:
        with target.open("wb") as file:
            np.save(file, stored, allow_pickle=False)
            file.write(note.encode("ascii"))
