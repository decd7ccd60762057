"""Write a derived series to its own folder: all of it or nothing, and only once."""

import hashlib
import re
import shutil
from pathlib import Path

import numpy as np

from monai_softae.io.atomic import STAGING_SUFFIX, staging
from monai_softae.io.dicom.derivation import Derivation
from monai_softae.io.dicom.reader import FileError
from monai_softae.io.dicom.scan import examine
from monai_softae.io.dicom.series import Series
from monai_softae.io.dicom.stream import (
    BatchSize,
    Frame,
    Function,
    append_frame,
    read_frames,
    transform_frames,
)

_IMAGE_NAME = re.compile(r"\d{5,}\.dcm")


def series_name(series: Series, label: str) -> str:
    """Return a name for what is derived from a series, made of nothing that names a patient."""
    number = series.number if series.number < 10_000 else 0
    return f"{label}-{number}-{hashlib.sha256(series.uid.encode()).hexdigest()[:16]}"


def derive_series(
    series: Series,
    output: Path,
    function: Function,
    derivation: Derivation,
    *,
    batch_size: BatchSize,
    overwrite: bool = False,
) -> tuple[Path, bool]:
    """Write a derived series, one file for each source file, to a folder under ``output``.

    Args:
        series: The source.
        output: The folder that gets the series' folder.
        function: Makes the new pixels.
        derivation: Says what it does.
        batch_size: Says how many slices it takes at once.
        overwrite: Replace images in the series' folder that came from another derivation.

    Returns:
        The series' folder, and whether it was written now rather than found complete.
    """
    if series.problem:
        raise FileError(series.problem)
    folder = output / series_name(series, derivation.label)
    _clear_replaced(folder)
    if _is_complete(folder, series, derivation, overwrite=overwrite):
        return folder, False
    names = {path: f"{index:05}" for index, path in enumerate(series.files, start=1)}
    with staging(folder) as stage:

        def store(frame: Frame, stored: np.ndarray) -> None:
            append_frame(stage / names[frame.slice.path], frame, stored)

        frames = read_frames(series.slices, derivation)
        transform_frames(frames, function, store, batch_size=batch_size)
        # Only now do the files get the suffix that other programs search for.
        for name in names.values():
            (stage / name).rename(stage / f"{name}.dcm")
        if folder.exists():
            folder.rename(_replaced(folder))
        stage.rename(folder)
    _clear_replaced(folder)
    return folder, True


def _is_complete(folder: Path, series: Series, derivation: Derivation, *, overwrite: bool) -> bool:
    """Say whether the folder holds the derived series; refuse if something else is in the way."""
    if folder.is_symlink() or (folder.exists() and not folder.is_dir()):
        raise FileExistsError(f"{folder}: is in the way of a series' folder. Move it.")
    if not folder.exists():
        return False
    place = folder.resolve()
    if any(place in path.resolve().parents for path in series.files):
        raise FileExistsError(f"{folder}: holds the input itself. Choose another output folder.")
    wanted = {derivation.uid(uid) for uid in series.files.values()}
    found, foreign, damaged = set(), False, False
    for path in _images(folder):
        finding = examine(path, skip_denoised=False)
        if finding.slices and finding.slices[0].uid in wanted:
            found.add(finding.slices[0].uid)
        elif finding.damage and finding.series == derivation.uid(series.uid):
            damaged = True
        else:
            foreign = True
    if foreign and not overwrite:
        raise FileExistsError(
            f"{folder}: holds images made from other input or with other settings. "
            "Choose another output folder, or replace them with --overwrite."
        )
    return found == wanted and not foreign and not damaged


def _images(folder: Path) -> list[Path]:
    return [p for p in folder.iterdir() if _IMAGE_NAME.fullmatch(p.name) and p.is_file()]


def _replaced(folder: Path) -> Path:
    return folder.with_name(f".{folder.name}.old{STAGING_SUFFIX}")


def _clear_replaced(folder: Path) -> None:
    """Finish a replacement: delete the old images, and keep whatever else lay among them."""
    old = _replaced(folder)
    if old.exists() and not folder.exists():
        old.rename(folder)
    elif old.exists():
        for path in _images(old):
            path.unlink()
        for path in old.iterdir():
            shutil.move(path, folder)
        old.rmdir()
