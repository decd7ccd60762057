"""Read, transform and write volume files: NIfTI, NRRD, MetaImage and ``.npy``.

A derived file has its source's header, type and scaling. Only the values differ.
"""

from collections.abc import Callable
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
        ValueError: It is damaged.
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
    return volume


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
        slice_axis: The axis that runs across the slices, counted as nibabel does, if the
            geometry should not decide.
        note: Up to 79 ASCII characters, which become the ``note`` of the written file.
    """
    volume = open_volume(source)
    if _format_of(target) is not type(volume):
        raise ValueError(
            f"{source}: a {volume.KIND} file is written as {volume.KIND}, to keep its header. "
            f"End the output's name in {volume_suffix(source)}."
        )
    try:
        axis = _choose_axis(volume, slice_axis)
    except ValueError as error:
        raise ValueError(f"{source}: {error}") from error
    plane = [other for other in volume.spatial_axes if other != axis]
    shape = (*volume.shape, 1) if len(volume.shape) == 2 else volume.shape
    order = [other for other in range(len(shape)) if other not in (axis, *plane)] + [axis, *plane]
    check_size(source, [shape[other] for other in order], itemsize=volume.dtype.itemsize)

    with reading(source, volume.KIND):
        stored = volume.read()
    stacks = stored.reshape(shape, order="A", copy=False).transpose(order)
    count = batch_size(*stacks.shape[-2:])
    for index in np.ndindex(stacks.shape[:-3]):
        for start in range(0, stacks.shape[-3], count):
            batch = stacks[index][start : start + count]
            with np.errstate(over="ignore", invalid="ignore"):
                values = batch.astype(np.float64, order="C") * volume.slope + volume.intercept
                values = values.astype(np.float32)
            if not np.isfinite(values).all():
                raise ValueError(
                    f"{source}: it holds NaN or infinite values. Replace them, with -1024 for air."
                )
            add_change(batch, np.subtract(function(values), values, dtype=float) / volume.slope)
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
