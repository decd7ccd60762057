"""Read, transform and write volume files: NIfTI, NRRD, MetaImage and ``.npy``.

A derived file has its source's header, type and scaling. Only the values differ.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from importlib import import_module
from pathlib import Path

import numpy as np

from monai_softae.io.limits import check_size
from monai_softae.io.stored import UnsupportedError, add_change, reading, suffix_among
from monai_softae.io.volumes.base import VolumeFile

# Named, not imported: a DICOM job should not wait for these libraries.
_FORMATS = {
    ".nii": ("nifti", "NiftiFile"),
    ".nii.gz": ("nifti", "NiftiFile"),
    ".nrrd": ("nrrd", "NrrdFile"),
    ".nhdr": ("nrrd", "NrrdFile"),
    ".mha": ("metaimage", "MetaImageFile"),
    ".mhd": ("metaimage", "MetaImageFile"),
    ".npy": ("npy", "NpyFile"),
}


def volume_suffix(path: Path) -> str | None:
    """Return the lower-case suffix that marks ``path`` as a volume file, if it has one.

    Example:
        >>> volume_suffix(Path("chest.v2.NII.GZ")), volume_suffix(Path("chest.tar.gz"))
        ('.nii.gz', None)
    """
    return suffix_among(path, _FORMATS)


def open_volume(path: Path) -> VolumeFile:
    """Read and check a volume's header.

    Raises:
        UnsupportedError: The file is sound, but is not a grey image or volume.
        ValueError: It is damaged, or larger than the size limit.
    """
    format_class = _format_of(path)
    with reading(path, format_class.KIND):
        volume = format_class(path)
        if volume.dtype.kind not in "iuf" or volume.dtype.itemsize > 8:
            raise UnsupportedError(f"it holds {volume.dtype} values. Choose a grey volume.")
        if len(volume.shape) < 2:
            raise UnsupportedError(f"its shape is {volume.shape}. Choose an image or a volume.")
        if min(volume.shape) < 1:
            raise ValueError(f"its shape is {volume.shape}")
        if not (volume.slope and np.isfinite([volume.slope, volume.intercept]).all()):
            raise ValueError(f"its slope is {volume.slope} and its intercept {volume.intercept}")
    # Whichever way it is sliced, a slice is at least as large as the two shortest axes.
    lengths = sorted((length for length in volume.shape if length > 1), reverse=True)
    check_size(path, lengths or [1], itemsize=volume.dtype.itemsize)
    return volume


class VolumeSlices:
    """A volume file as a run of slices. Constructing one reads only the header.

    Args:
        path: The file.
        slice_axis: The axis that runs across the slices, counted as nibabel does, if the
            geometry should not decide.

    Attributes:
        volume: The file's header.
        count: The number of slices, over all time points.
        shape: The height and width of a slice.
        spacing: The distance between its rows and between its columns, where it is known.
        thickness: The distance between slices, where it is known.
    """

    def __init__(self, path: Path, *, slice_axis: int | None = None) -> None:
        self.volume = volume = open_volume(path)
        try:
            axis = _choose_axis(volume, slice_axis)
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from error
        axes = [axis, *(other for other in volume.spatial_axes if other != axis)]
        self._order = [other for other in range(len(volume.shape)) if other not in axes] + axes
        shape = [(*volume.shape, 1)[other] for other in self._order]
        check_size(path, shape, itemsize=volume.dtype.itemsize)
        self.count, self.shape = math.prod(shape[:-2]), (shape[-2], shape[-1])
        self.spacing: tuple[float, float] | None = None
        self.thickness: float | None = None
        if volume.affine is not None and len(volume.shape) > 2:
            steps = np.linalg.norm(volume.affine[:3, :3], axis=0).tolist()
            self.thickness, row, column = (steps[volume.spatial_axes.index(one)] for one in axes)
            self.spacing = row, column

    def load(self) -> tuple[np.ndarray, list[np.ndarray]]:
        """Return the stored values, and a view of them for each slice."""
        with reading(self.volume.path, self.volume.KIND):
            stored = self.volume.read()
        ordered = np.atleast_3d(stored).transpose(self._order)
        return stored, [ordered[index] for index in np.ndindex(ordered.shape[:-2])]

    def rescale(self, planes: Sequence[np.ndarray]) -> np.ndarray:
        """Return the values of slices from :meth:`load`, as float32 ``(N, H, W)``."""
        values = np.empty((len(planes), *self.shape), np.float32)
        with np.errstate(over="ignore", invalid="ignore"):
            for index, plane in enumerate(planes):
                values[index] = plane.astype(np.float64) * self.volume.slope + self.volume.intercept
        if not np.isfinite(values).all():
            raise ValueError(
                f"{self.volume.path}: it holds NaN or infinite values. "
                "Replace them, with -1024 for air."
            )
        return values

    def read(self, indices: Iterable[int]) -> np.ndarray:
        """Read the whole file, and return the values of these slices as float32 ``(N, H, W)``."""
        _, planes = self.load()
        return self.rescale([planes[index] for index in indices])


def derive_volume(
    source: Path,
    target: Path,
    function: Callable[[np.ndarray], np.ndarray],
    *,
    batch_size: Callable[[int, int], int],
    slice_axis: int | None = None,
    note: str = "",
) -> None:
    """Apply ``function`` to every slice of a volume file, and write the result.

    Memory holds the volume in its stored type, and one batch as float32.

    Args:
        source: The file to read.
        target: The file to write, of the same format. Its suffix chooses between ``.nii`` and
            ``.nii.gz``, and whether a data file is written beside the header.
        function: Maps rescaled float32 slices ``(N, H, W)`` to new ones.
        batch_size: The number of slices for one call, given their height and width.
        slice_axis: See :class:`VolumeSlices`.
        note: Up to 79 ASCII characters, which become the ``note`` of the written file.
    """
    slices = VolumeSlices(source, slice_axis=slice_axis)
    volume = slices.volume
    if _format_of(target) is not type(volume):
        raise ValueError(
            f"{source}: a {volume.KIND} file is written as {volume.KIND}, to keep its header. "
            f"End the output's name in {volume_suffix(source)}."
        )
    stored, planes = slices.load()
    count = batch_size(*slices.shape)
    for start in range(0, slices.count, count):
        batch = planes[start : start + count]
        values = slices.rescale(batch)
        for plane, before, after in zip(batch, values, function(values), strict=True):
            add_change(plane, np.subtract(after, before, dtype=np.float64) / volume.slope)
    volume.write(target, stored, note)


def _format_of(path: Path) -> type[VolumeFile]:
    suffix = volume_suffix(path)
    if suffix is None:
        raise ValueError(f"{path.name}: a volume's name must end in one of {', '.join(_FORMATS)}.")
    module, name = _FORMATS[suffix]
    return getattr(import_module(f"{__name__}.{module}"), name)


def _choose_axis(volume: VolumeFile, slice_axis: int | None) -> int:
    if len(volume.shape) == 2:
        return 2
    if slice_axis is None:
        return volume.find_slice_axis()
    axis = slice_axis + len(volume.shape) if slice_axis < 0 else slice_axis
    if axis not in volume.spatial_axes:
        raise ValueError(
            f"the slice axis cannot be {slice_axis} in a volume of shape {volume.shape}. "
            f"Choose one of {volume.spatial_axes}."
        )
    return axis
