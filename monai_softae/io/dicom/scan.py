"""Sort any files into CT series, files to skip and damaged files, by their headers."""

import filecmp
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path

import numpy as np

from monai_softae.io.dicom.derivation import series_number
from monai_softae.io.dicom.pixels import PixelFormat
from monai_softae.io.dicom.reader import DicomFile, FileError, blamed_on
from monai_softae.io.dicom.screen import (
    ALREADY_DENOISED,
    SOP_CLASSES,
    is_denoised,
    other_class,
    reason_to_skip,
)
from monai_softae.io.dicom.series import Series, Slice, describe_slices, read_hu
from monai_softae.io.walk import list_files

NOT_DICOM = "not a format that is read"


@dataclass(frozen=True, slots=True)
class Finding:
    """What one file is: CT slices, something to skip, or damaged.

    A file that cannot even be opened is both damaged and not known to be DICOM.
    """

    path: Path
    series: str = ""
    number: int = 0
    slices: tuple[Slice, ...] = ()
    skip: str | None = None
    damage: str | None = None


@dataclass
class Scan:
    """What a set of files holds.

    Attributes:
        series: The CT series, those with a problem included.
        skipped: The reason for each file that is left alone.
        damaged: The message for each damaged file that belongs to no known series.
    """

    series: list[Series] = field(default_factory=list)
    skipped: dict[Path, str] = field(default_factory=dict)
    damaged: dict[Path, str] = field(default_factory=dict)

    def sound_series(self) -> list[Series]:
        """Return the series, or raise a ``ValueError`` if any file is damaged."""
        for problem in (*(series.problem for series in self.series), *self.damaged.values()):
            if problem:
                raise FileError(problem)
        return self.series


def find_series(path: str | PathLike[str], *, skip_denoised: bool = False) -> list[Series]:
    """Return the CT series in a file or under a folder, by default denoised ones too.

    Raises:
        ValueError: If a file is damaged.
        OSError: If the path is missing or a folder cannot be listed.
    """
    files = list_files(Path(path).expanduser())
    return group_series(examine(file, skip_denoised=skip_denoised) for file in files).sound_series()


def examine(path: Path, *, skip_denoised: bool = True) -> Finding:
    """Say what a file is, from its header."""
    try:
        with blamed_on(path), path.open("rb") as stream:
            return examine_open(DicomFile(path, stream), skip_denoised=skip_denoised)
    except FileError as error:
        return Finding(path, skip=NOT_DICOM, damage=str(error))


def examine_open(file: DicomFile, *, skip_denoised: bool) -> Finding:
    """Parse an open file and say what it is."""
    header, path = file.header, file.path
    try:
        with blamed_on(path):
            file.parse_class()
            if reason := other_class(file):
                return Finding(path, skip=reason)
            file.parse_rest()
            reason = reason_to_skip(header)
            if reason or (skip_denoised and is_denoised(header)):
                return Finding(path, skip=reason or ALREADY_DENOISED)
            pixels = PixelFormat.of(file)
            if header.text("SOPClassUID") not in SOP_CLASSES:
                raise ValueError("its SOPClassUID is missing or garbled")
            for keyword in ("SOPInstanceUID", "SeriesInstanceUID"):
                if not header.text(keyword):
                    raise ValueError(f"it has no {keyword}")
            if pixels.frames > max(len(header.items("PerFrameFunctionalGroupsSequence")), 1):
                raise ValueError(f"it claims {pixels.frames} frames but does not describe them")
            slices = tuple(describe_slices(file, pixels))
        return Finding(path, header.text("SeriesInstanceUID"), series_number(header), slices)
    except FileError as error:
        with blamed_on(path):
            if reason := other_class(file):
                return Finding(path, skip=reason)
            if not (file.start or "TransferSyntaxUID" in file.meta or "SOPClassUID" in header):
                return Finding(path, skip=NOT_DICOM)
            return Finding(path, header.text("SeriesInstanceUID"), damage=str(error))


def group_series(findings: Iterable[Finding]) -> Scan:
    """Gather files into series, and charge each damaged file to the series that it spoils."""
    scan = Scan()
    members: dict[str, list[Finding]] = defaultdict(list)
    others: list[Finding] = []
    for finding in findings:
        (members[finding.series] if finding.slices else others).append(finding)
    series = {uid: _assemble(files, scan.skipped) for uid, files in members.items()}

    by_folder: dict[Path, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for uid, files in members.items():
        for finding in files:
            by_folder[finding.path.parent][_pattern(finding.path)].add(uid)
    for finding in others:
        path, damage = finding.path, finding.damage
        neighbours = by_folder[path.parent]
        namesakes = neighbours.get(_pattern(path), set())
        if finding.skip == NOT_DICOM and namesakes and not damage:
            damage = f"{path}: is named like the slices beside it, but is not DICOM. Restore it."
        if not damage:
            scan.skipped[path] = finding.skip or ""
            continue
        suspects = {finding.series} & series.keys()
        if finding.skip:
            suspects = namesakes
        elif not finding.series:
            suspects = namesakes or set().union(*neighbours.values())
        if len(suspects) > 1:
            suspects = {uid for uid in suspects if _has_gap(series[uid])}
        for uid in suspects:
            series[uid] = replace(series[uid], problem=series[uid].problem or damage)
        if not any(series[uid].problem == damage for uid in suspects):
            scan.damaged[path] = damage
    scan.series = list(series.values())
    return scan


def _pattern(path: Path) -> str:
    return re.sub(r"\d+", "0", path.name)


def _has_gap(series: Series) -> bool:
    numbers = {one.number for one in series.slices if one.number is not None}
    return not numbers or min(numbers) == 2 or max(numbers) - min(numbers) >= len(numbers)


def _assemble(files: list[Finding], skipped: dict[Path, str]) -> Series:
    unique: dict[str, Finding] = {}
    problem = None
    for finding in files:
        first = unique.setdefault(finding.slices[0].uid, finding)
        if first is not finding:
            try:
                _check_same_image(first, finding)
                skipped[finding.path] = "duplicate"
            except (OSError, ValueError) as error:
                problem = problem or str(error)
    slices = sorted(
        (one for finding in unique.values() for one in finding.slices),
        key=lambda one: (one.location or 0.0, one.number or 0, one.uid, one.frame),
    )
    number = min(finding.number for finding in files)
    return Series(uid=files[0].series, number=number, slices=tuple(slices), problem=problem)


def _check_same_image(first: Finding, second: Finding) -> None:
    if filecmp.cmp(first.path, second.path, shallow=False):
        return
    places = [[one.position for one in finding.slices] for finding in (first, second)]
    frames = [read_hu(one.path, range(len(one.slices))) for one in (first, second)]
    pairs = zip(*frames, strict=True)
    if places[0] != places[1] or not all(np.array_equal(a[1], b[1]) for a, b in pairs):
        raise FileError(
            f"{second.path}: has the SOP Instance UID of {first.path}, but another image. "
            "Remove one of them, or give each image its own UID."
        )
