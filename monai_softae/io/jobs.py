"""Decide, from headers alone, what there is to denoise under a path and where each result goes."""

import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Literal

from monai_softae.io.dicom import ALREADY_DENOISED, DENOISED, Series, examine, group_series
from monai_softae.io.dicom.scan import NOT_DICOM, Finding
from monai_softae.io.dicom.writer import series_name
from monai_softae.io.pictures import picture_note, picture_suffix
from monai_softae.io.stored import UnsupportedError
from monai_softae.io.summary import Outcome
from monai_softae.io.volumes import open_volume, volume_suffix
from monai_softae.io.walk import list_files

NIFTI_SUFFIXES = (".nii", ".nii.gz")


@dataclass(frozen=True, kw_only=True)
class Job:
    """One series, volume or picture to denoise.

    Attributes:
        kind: Which of them.
        sources: The files that it is read from.
        target: The file to write, or the folder of the derived series.
        slices: About how many slices it has.
        series: The DICOM series, if it is one.
    """

    kind: Literal["series", "volume", "picture"]
    sources: tuple[Path, ...]
    target: Path
    slices: int
    series: Series | None = None


@dataclass(frozen=True)
class Plan:
    """The jobs under ``source``, and the outcomes of the files that have none."""

    source: Path
    label: str
    jobs: list[Job] = field(default_factory=list)
    outcomes: list[Outcome] = field(default_factory=list)
    started: float = field(default_factory=time.monotonic)


@dataclass(frozen=True)
class _Other:
    """A file that is named as a volume or a picture."""

    path: Path
    kind: Literal["volume", "picture"]
    slices: int = 1
    note: str | None = None
    data_file: Path | None = None
    outcome: Outcome | None = None


Found = Finding | _Other


def make_note(label: str, digest: str) -> str:
    """Return the mark that a derived volume or picture carries."""
    return f"softae {label} {digest}"


def is_denoised_note(note: str | None) -> bool:
    """Say whether a file's note marks it as denoised by this product."""
    return (note or "").startswith(make_note(DENOISED, ""))


def identify(path: Path) -> Found:
    """Say what a file is: DICOM by its content, else a volume or a picture by its name."""
    finding = examine(path)
    # macOS leaves a ._NAME beside each file that it copies to a foreign disk.
    if finding.skip != NOT_DICOM or path.name.startswith("._"):
        return finding
    if not (volume_suffix(path) or picture_suffix(path)):
        return finding
    kind: Literal["volume", "picture"] = "volume" if volume_suffix(path) else "picture"
    try:
        if kind == "picture":
            return _Other(path, kind, note=picture_note(path))
        volume = open_volume(path)
        slices = math.prod(sorted(volume.shape)[:-2])
        return _Other(path, kind, min(slices, 10**6), volume.note, volume.data_file)
    except UnsupportedError as error:
        return _Other(
            path, kind, outcome=Outcome.skipped(path, str(error).removeprefix(f"{path}: "))
        )
    except (OSError, ValueError) as error:
        return _Other(path, kind, outcome=Outcome.failed(path, str(error), kind=kind))


def list_jobs(
    source: str | PathLike[str],
    target: str | PathLike[str],
    *,
    nifti: bool = False,
    label: str = DENOISED,
    identify_all: Callable[[list[Path]], Iterable[Found]] = lambda paths: map(identify, paths),
) -> Plan:
    """Return what ``softae denoise source target`` has to do. Nothing is written.

    Args:
        source: A file or a folder.
        target: A folder, or the file for a single result.
        nifti: Write each DICOM series as a NIfTI file in the folder.
        label: That of the derivation, which starts the name of each series' folder.
        identify_all: Applies :func:`identify` to the files, for callers that share that work.

    Raises:
        OSError: If ``source`` is missing, or ``target`` cannot be a folder.
        ValueError: If ``target`` names a file that cannot hold the result.
    """
    if not (str(source) and str(target)):
        raise ValueError("The input or the output is an empty string. Give a path for each.")
    plan, target = Plan(Path(source).expanduser(), label), Path(target).expanduser()
    errors: list[OSError] = []
    files = list_files(plan.source, exclude=target, errors=errors)
    to_file = not target.is_dir() and bool(_suffix(target))
    for path in [*target.parents] if to_file else [target, *target.parents]:
        if path.exists() and not path.is_dir():
            raise NotADirectoryError(f"{path}: is a file, not a folder. Choose another output.")
    for error in errors:
        path = Path(error.filename)
        outcome = Outcome.failed(path, f"{path}: cannot be listed ({error.strerror}).")
        plan.outcomes.append(outcome)

    found = list(identify_all(files))
    others = [one for one in found if isinstance(one, _Other)]
    data_files = {other.data_file for other in others}
    findings = [one for one in found if isinstance(one, Finding) and one.path not in data_files]
    _add_series(plan, findings, target, to_file=to_file, nifti=nifti)
    dicom = [finding.path for finding in findings if finding.skip != NOT_DICOM]
    _add_others(plan, others, dicom, target, to_file=to_file)
    if to_file:
        _check_single_result(plan, target)
    return plan


def _suffix(path: Path) -> str | None:
    dicom = ".dcm" if path.suffix.lower() == ".dcm" else None
    return volume_suffix(path) or picture_suffix(path) or dicom


def _add_series(
    plan: Plan, findings: list[Finding], target: Path, *, to_file: bool, nifti: bool
) -> None:
    scan = group_series(findings)
    plan.outcomes.extend(Outcome.skipped(path, reason) for path, reason in scan.skipped.items())
    plan.outcomes.extend(Outcome.failed(path, message) for path, message in scan.damaged.items())
    folders = {finding.path.parent for finding in findings}
    for series in scan.series:
        sources = tuple(series.files)
        if series.problem:
            named = [folder for folder in folders if str(folder) in series.problem]
            failure = Outcome.failed(sources[0], series.problem, kind="series", folders=named)
            plan.outcomes.append(failure)
            continue
        name = series_name(series, plan.label) + (".nii.gz" if nifti else "")
        plan.jobs.append(
            Job(
                kind="series",
                sources=sources,
                target=target if to_file else target / name,
                slices=len(series.slices),
                series=series,
            )
        )


def _add_others(
    plan: Plan, others: list[_Other], dicom: list[Path], target: Path, *, to_file: bool
) -> None:
    in_folder = plan.source.is_dir()
    root = plan.source if in_folder else plan.source.parent
    # An export's previews and logos are no job, and its folders' names must not be copied.
    export_folders = {path.relative_to(root).parts[0] for path in dicom}
    inputs = {other.path.resolve() for other in others}
    for other in others:
        path, relative = other.path, other.path.relative_to(root)
        result = target if to_file else target / relative
        if in_folder and is_denoised_note(other.note):
            plan.outcomes.append(Outcome.skipped(path, ALREADY_DENOISED))
        elif dicom and (other.kind == "picture" or relative.parts[0] in export_folders):
            reason = f"{other.kind} among DICOM files (name it as the input to denoise it)"
            plan.outcomes.append(Outcome.skipped(path, reason))
        elif other.outcome:
            plan.outcomes.append(other.outcome)
        elif result.resolve() in inputs:
            message = f"{path}: its result would replace an input. Choose another output."
            plan.outcomes.append(Outcome.failed(path, message, kind=other.kind))
        else:
            sources = (path, other.data_file) if other.data_file else (path,)
            plan.jobs.append(
                Job(kind=other.kind, sources=sources, target=result, slices=other.slices)
            )


def _check_single_result(plan: Plan, target: Path) -> None:
    if len(plan.jobs) > 1:
        raise ValueError(
            f"{target}: is one file, but the input holds {len(plan.jobs)} series, volumes or "
            "pictures. Give a folder as the output, with --nifti for a NIfTI file of each series."
        )
    for job in plan.jobs:
        if job.kind == "series":
            single = len(job.sources) == 1 and _suffix(target) == ".dcm"
            fits, choice = single or _suffix(target) in NIFTI_SUFFIXES, "a .nii or .nii.gz file"
        else:
            fits = bool((volume_suffix if job.kind == "volume" else picture_suffix)(target))
            choice = f"a {_suffix(job.sources[0])} file"
        if not fits:
            raise ValueError(f"{target}: cannot hold a {job.kind}. Give a folder or {choice}.")
