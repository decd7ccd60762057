"""Write the result of a job: whole or not at all, once, and over nothing unasked."""

import filecmp
import functools
import hashlib
from collections.abc import Callable
from pathlib import Path

import numpy as np

from monai_softae.io.atomic import staged_file
from monai_softae.io.dicom import Derivation, Slice, derive_series, examine
from monai_softae.io.dicom.stream import BatchSize, append_frame, read_frames, transform_frames
from monai_softae.io.dicom.volume import derive_nifti
from monai_softae.io.jobs import Job, identify, make_note
from monai_softae.io.pictures import derive_picture
from monai_softae.io.volumes import derive_volume, volume_suffix


def write_result(
    job: Job,
    function: Callable[[np.ndarray, np.ndarray | None, list[Slice]], np.ndarray],
    derivation: Derivation,
    *,
    batch_size: BatchSize,
    slice_axis: int | None,
    overwrite: bool,
) -> bool:
    """Write a job's target, unless it is there already; return whether it was written.

    Args:
        job: What to read, and where to write.
        function: Takes ``(N, H, W)`` slices or a ``(1, C, H, W)`` picture and, for DICOM, their
            padding and the slices that they came from. Returns new values.
        derivation: Says what the function does.
        batch_size: Says how many slices it takes at once.
        slice_axis: The axis across a volume's slices, if its geometry should not decide.
        overwrite: Replace what was made from other input or with other settings.
    """
    series, target = job.series, job.target
    if series and not target.suffix:
        return derive_series(
            series, target.parent, function, derivation, batch_size=batch_size, overwrite=overwrite
        )[1]

    as_dicom = bool(series) and not volume_suffix(target)
    note = _note(job, derivation, slice_axis)
    if target.is_file() and series and as_dicom:
        if [one.uid for one in examine(target, skip_denoised=False).slices[:1]] == [
            derivation.uid(series.slices[0].uid)
        ]:
            return False
    elif target.is_file() and getattr(identify(target), "note", None) == note:
        return False
    _check_free(target, job, overwrite=overwrite)

    with staged_file(target) as path:
        if series and as_dicom:
            frames = read_frames(series.slices, derivation)
            store = functools.partial(append_frame, path)
            transform_frames(frames, function, store, batch_size=batch_size)
        elif series:
            derive_nifti(series, path, function, batch_size=batch_size, note=note)
        elif job.kind == "volume":
            derive_volume(
                job.sources[0],
                path,
                lambda values: function(values, None, []),
                batch_size=batch_size,
                slice_axis=slice_axis,
                note=note,
            )
        else:
            derive_picture(
                job.sources[0], path, lambda values: function(values, None, []), note=note
            )
        for written in path.parent.iterdir():  # A detached header has a data file too.
            place = target.with_name(written.name)
            if not (place.is_file() and filecmp.cmp(written, place, shallow=False)):
                _check_free(place, job, overwrite=overwrite)
    return True


def _note(job: Job, derivation: Derivation, slice_axis: int | None) -> str:
    """Return the mark by which a file is known to be the result of this very job."""
    digest = hashlib.sha256(derivation.key.encode())
    if job.series:
        digest.update(" ".join(job.series.files.values()).encode())
    else:
        digest.update(str(slice_axis if job.kind == "volume" else None).encode())
        for path in filter(Path.is_file, job.sources):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return make_note(derivation.label, digest.hexdigest()[:32])


def _check_free(path: Path, job: Job, *, overwrite: bool) -> None:
    if not (path.exists() or path.is_symlink()):
        return
    if path.is_dir() or path.resolve() in {source.resolve() for source in job.sources}:
        raise FileExistsError(f"{path}: is an input or a folder. Choose another output.")
    if not overwrite:
        raise FileExistsError(
            f"{path}: exists, and was not made from this input with these settings. "
            "Choose another output, or replace it with --overwrite."
        )
