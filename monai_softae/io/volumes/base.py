"""The interface of a volume format."""

import math
from abc import ABC, abstractmethod
from io import BufferedIOBase
from pathlib import Path
from typing import ClassVar

import numpy as np

from monai_softae.io.geometry import slice_axis_of

CHUNK_BYTES = 2**22


class VolumeFile(ABC):
    """A volume on disk. Constructing one reads only its header.

    Attributes:
        shape: The lengths of all axes, in the order of the array that :meth:`read` returns.
        dtype: The type of the stored values.
        spatial_axes: The first three axes that span space. A 2D image counts as one slice.
        affine: The steps of the spatial axes in its first three columns, where they are known.
        slope: Value = ``slope`` × stored value + ``intercept``.
        note: What :meth:`write` was given, if it wrote this file.
        data_file: Where the values lie, if not after the header.
    """

    KIND: ClassVar[str]
    shape: tuple[int, ...]
    dtype: np.dtype
    spatial_axes: tuple[int, ...] = (0, 1, 2)
    affine: np.ndarray | None = None
    slope: float = 1.0
    intercept: float = 0.0
    note: str | None = None
    data_file: Path | None = None

    def __init__(self, path: Path) -> None:
        self.path = path
        self.read_header()

    @abstractmethod
    def read_header(self) -> None:
        """Set the attributes."""

    @abstractmethod
    def read(self) -> np.ndarray:
        """Return the stored values, in a writable array."""

    @abstractmethod
    def write(self, target: Path, stored: np.ndarray, note: str) -> None:
        """Write other stored values under this file's header."""

    @property
    def spatial_shape(self) -> tuple[int, ...]:
        """The lengths of the three spatial axes."""
        return tuple((*self.shape, 1)[axis] for axis in self.spatial_axes)

    def find_slice_axis(self) -> int:
        """Return the axis of the array that runs across the slices."""
        return self.spatial_axes[slice_axis_of(self.affine, self.spatial_shape)]

    def values_path(self) -> Path:
        """Return the file that holds the values."""
        if self.data_file is not None and not self.data_file.is_file():
            raise FileNotFoundError(
                f"{self.path}: its header names the data file {self.data_file.name!r}, which is "
                "missing. Keep the two together. Lists and patterns of data files are not read."
            )
        return self.data_file or self.path

    def read_values(self, stream: BufferedIOBase) -> np.ndarray:
        """Read the stored values, first axis fastest, with no second copy in memory."""
        flat = np.empty(math.prod(self.shape), self.dtype)
        remaining = flat.view(np.uint8).data
        while remaining:
            count = stream.readinto(remaining[:CHUNK_BYTES])
            if not count:
                raise EOFError(f"{len(remaining)} bytes of the volume are missing")
            remaining = remaining[count:]
        return flat.reshape(self.shape, order="F")
