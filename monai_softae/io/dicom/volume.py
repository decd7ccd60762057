"""Write what is derived from a DICOM series as NIfTI, where its slices form a regular grid."""

from pathlib import Path

import numpy as np

from monai_softae.io.dicom.reader import FileError
from monai_softae.io.dicom.series import Series
from monai_softae.io.dicom.stream import BatchSize, Frame, Function, read_frames, transform_frames
from monai_softae.io.limits import check_size

# Scanners round positions, some to a hundredth of a millimetre.
_ROUNDING_MM = 0.011


def series_affine(series: Series) -> np.ndarray:
    """Return the matrix from (column, row, slice) to RAS millimetres.

    Raises:
        ValueError: If no rectangular grid puts every slice where its file says that it is.
    """
    slices, first = series.slices, series.slices[0]

    def refuse(cause: str) -> FileError:
        return FileError(
            f"{first.path}: its series cannot be written as NIfTI, because {cause}. "
            "Write it as DICOM, which keeps each slice's own geometry."
        )

    if not all(one.position and one.orientation and one.spacing for one in slices):
        raise refuse("a slice lacks its position, orientation or pixel spacing")
    positions = np.array([one.position for one in slices])
    axes = np.array([one.orientation for one in slices]).reshape(-1, 2, 3)
    spacings = np.array([one.spacing for one in slices])
    if spacings.min() <= 0 or not np.allclose(axes[0] @ axes[0].T, np.eye(2), atol=1e-3):
        raise refuse("its orientation or pixel spacing is not valid")
    if len({one.shape for one in slices}) > 1 or not np.allclose(spacings, spacings[0], rtol=1e-4):
        raise refuse("its slices differ in size")
    if not np.allclose(axes, axes[0], rtol=0, atol=1e-4):
        raise refuse("its slices differ in orientation")

    normal = np.cross(*axes[0])
    normal /= np.linalg.norm(normal)
    offsets = positions - positions[0]
    along = offsets @ normal
    step = along[-1] / (len(slices) - 1) if len(slices) > 1 else first.thickness
    if len(slices) > 1 and np.diff(along).min() < 1e-3:
        raise refuse("several slices share a position")
    if not step or step < 0:
        raise refuse("its one slice has no thickness")
    if np.abs(along - step * np.arange(len(slices))).max() > _ROUNDING_MM + step / 100:
        raise refuse("its slices are unevenly spaced")
    if np.abs(offsets - np.outer(along, normal)).max() > _ROUNDING_MM + spacings.min() / 10:
        raise refuse("its slices are sheared, as by a tilted gantry")

    affine = np.eye(4)
    columns = axes[0, 0] * spacings[0, 1], axes[0, 1] * spacings[0, 0], normal * step, positions[0]
    affine[:3] = np.column_stack(columns) * [[-1], [-1], [1]]
    return affine


def derive_nifti(
    series: Series, target: Path, function: Function, *, batch_size: BatchSize, note: str
) -> None:
    """Write the Hounsfield units that the derived DICOM series would have, as one volume.

    They are 16-bit integers where all of them fit, and float32 otherwise.
    """
    from monai_softae.io.volumes.nifti import write_nifti

    affine = series_affine(series)
    shape = (len(series.slices), *series.slices[0].shape)
    check_size(series.slices[0].path, shape, itemsize=4)
    places = {(one.path, one.frame): place for place, one in enumerate(series.slices)}
    volume: np.ndarray = np.zeros(shape, np.int16)

    def store(frame: Frame, stored: np.ndarray) -> None:
        nonlocal volume
        hu = frame.calibration.to_hu(stored)[0]
        if volume.dtype == np.int16 and not np.array_equal(hu, np.rint(hu).clip(-32768, 32767)):
            volume = volume.astype(np.float32)
        volume[places[frame.slice.path, frame.slice.frame]] = hu

    transform_frames(read_frames(series.slices, None), function, store, batch_size=batch_size)
    write_nifti(target, volume.T, affine, note=note)
