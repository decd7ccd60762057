"""Find the pairs of low-dose and full-dose slices in a data set, from headers alone."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from monai_softae.data.layouts import Dose, dose_of, doses_by_name, holds_projections, mayo_code
from monai_softae.data.stacks import Stack, StoredSlice, dicom_stacks, to_hounsfield, volume_stack
from monai_softae.io.volumes import volume_suffix
from monai_softae.io.walk import list_files

_logger = logging.getLogger(__name__)
_SAME_PLACE = 0.05  # mm
_Partners = list[tuple[StoredSlice, StoredSlice]]


class NoPairsError(ValueError):
    """The files are sound, but none of them pair."""


@dataclass(frozen=True, kw_only=True)
class Pair:
    """A low-dose slice and the full-dose slice at the same place. It holds no pixels.

    Attributes:
        patient: A label to split by: the Mayo code, such as ``L067``, or else ``P001`` onwards.
        kernel: The reconstruction kernel; empty where the files do not say.
        thickness: In mm, where the files say.
        pixel_spacing: Millimetres between rows and between columns, where the files say.
        low: The low-dose slice, with its ``path``, ``frame`` and ``shape``.
        full: The full-dose slice.
    """

    patient: str
    kernel: str
    thickness: float | None
    pixel_spacing: tuple[float, ...] | None
    low: StoredSlice
    full: StoredSlice

    def load(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return both slices as float32 HU, and the mask of the padding that either declares."""
        (low, low_padding), (full, full_padding) = self.low.read(), self.full.read()
        if volume_suffix(self.low.path) == ".npy":
            low, full = to_hounsfield(self.low.path, low, full)
        return low, full, low_padding | full_padding


def find_pairs(
    root: str | PathLike[str] | None, full_dose: str | PathLike[str] | None = None
) -> list[Pair]:
    """Return every pair in a data set, in the order of its paths and then of position.

    DICOM slices pair when they share the patient, kernel, thickness, matrix, spacing, orientation
    and position. Arrays and volumes pair by name. Slices with no partner are counted in a warning.

    Args:
        root: A folder whose sub-folders, files or series descriptions name their dose; or, with
            ``full_dose``, the low-dose scans under any names. ``None`` gives no pairs, since
            MONAI builds a bundle's config before it has been given data.
        full_dose: The full-dose scans.

    Raises:
        NoPairsError: If nothing pairs.
        ValueError: If a slice could pair in two ways, or a file is damaged.
    """
    if root is None:
        return []
    root, other = Path(root).expanduser(), Path(full_dose or "").expanduser()
    if not full_dose:
        found = list(find_stacks(root))
    elif other.resolve() == root.resolve():
        raise ValueError(f"{root}: given as both doses. Name two different folders.")
    else:
        found = [*find_stacks(root, "low", other), *find_stacks(other, "full", root)]
    lows = [stack for dose, stack in found if dose == "low"]
    fulls: dict[str, list[Stack]] = defaultdict(list)
    twins: dict[tuple[str, str], list[Stack]] = defaultdict(list)
    for stack in (stack for dose, stack in found if dose == "full"):
        fulls[stack.patient].append(stack)
        twins[stack.patient, stack.place].append(stack)

    # Even a hash would give a short PatientID away, so other patients are only numbered.
    others = dict.fromkeys(low.patient for low in lows if not mayo_code([low.patient]))
    labels = {patient: f"P{number:03}" for number, patient in enumerate(others, start=1)}
    pairs = [
        Pair(
            patient=labels.get(low.patient, low.patient),
            kernel=low.kernel,
            thickness=one.thickness,
            pixel_spacing=one.spacing,
            low=one,
            full=partner,
        )
        for low in lows
        for one, partner in _match(low, twins[low.patient, low.place], fulls.get(low.patient, []))
    ]
    if not pairs:
        raise NoPairsError(f"{root}: no pairs were found. {_explain(lows, fulls)}")
    if unpaired := sum(len(low.slices) for low in lows) - len(pairs):
        _logger.warning("%d low-dose slices have no full-dose partner and are left out.", unpaired)
    return pairs


def find_stacks(
    root: Path, dose: Dose | None = None, exclude: Path | None = None
) -> Iterator[tuple[Dose | None, Stack]]:
    """Yield each series or volume under ``root``, with the dose that its names state.

    Volumes and arrays of no stated dose are passed over.

    Args:
        root: A folder or a file.
        dose: The dose of all of them, whatever their names.
        exclude: A folder under ``root`` to leave out.
    """
    base = root if root.is_dir() else root.parent
    volumes, folders = [], defaultdict(list)
    for path in (file.relative_to(base) for file in list_files(root, exclude=exclude)):
        if any(part.startswith(".") for part in path.parts) or holds_projections(path.parent):
            continue
        if volume_suffix(path):
            volumes.append(path)
        else:
            folders[path.parent].append(base / path)
    named = doses_by_name([*folders, *volumes])
    # Folder by folder, since scripts that add noise often keep their source's UIDs.
    for folder, files in folders.items():
        for stack in dicom_stacks(files, base, skip_denoised=dose is None):
            yield dose or named[folder] or dose_of(stack.description), stack
    for path in volumes:
        if dose or named[path]:
            yield dose or named[path], volume_stack(base / path, base, alone=base != root)


def _match(low: Stack, twins: list[Stack], fulls: list[Stack]) -> _Partners:
    if volume_suffix(low.slices[0].path):
        return _by_name(low, [full for full in twins if volume_suffix(full.slices[0].path)])
    # A series in the matching folder comes first; TCIA's folders never match.
    return _by_position(low, twins) or _by_position(low, fulls)


def _by_name(low: Stack, twins: list[Stack]) -> _Partners:
    if not twins:
        return []
    if len(twins) > 1:
        raise _ambiguity(low.slices[0], twins[0].slices[0], twins[1].slices[0])
    first, second = low.slices[0], twins[0].slices[0]
    alike = len(low.slices) == len(twins[0].slices) and _recipe(first) == _recipe(second)
    if not alike or not np.allclose(low.affine, twins[0].affine, atol=_SAME_PLACE / 10):
        raise ValueError(
            f"{first.path}: differs from {second.path} in shape or geometry, so they are no pair. "
            "Remove them, or resample one onto the other."
        )
    return list(zip(low.slices, twins[0].slices, strict=True))


def _by_position(low: Stack, fulls: list[Stack]) -> _Partners:
    candidates: dict[tuple, list[StoredSlice]] = defaultdict(list)
    for one in (one for full in fulls if full.kernel == low.kernel for one in full.slices):
        if one.position:
            candidates[_recipe(one)].append(one)
    positions = {key: np.array([one.position for one in candidates[key]]) for key in candidates}
    partners: dict[StoredSlice, StoredSlice] = {}
    for one in low.slices:
        key = _recipe(one)
        if not one.position or key not in positions:
            continue
        near = np.flatnonzero(np.abs(positions[key] - one.position).max(axis=1) < _SAME_PLACE)
        matches = [candidates[key][index] for index in near]
        if len(matches) > 1:
            raise _ambiguity(one, *matches[:2])
        for match in matches:
            if partners.setdefault(match, one) is not one:
                raise _ambiguity(match, partners[match], one)
    return [(one, match) for match, one in partners.items()]


def _recipe(one: StoredSlice) -> tuple:
    """What two slices must share, besides kernel and position, to be a pair."""
    lengths = (one.thickness or 0.0, *(one.spacing or ()), *(one.orientation or ()))
    return (*one.shape, *(round(length, 3) for length in lengths))


def _ambiguity(one: StoredSlice, first: StoredSlice, second: StoredSlice) -> ValueError:
    return ValueError(
        f"{one.path}: could pair with both {first.path} and {second.path}. "
        "Remove one, or keep each scan in a folder named like its partner's."
    )


def _explain(lows: list[Stack], fulls: dict[str, list[Stack]]) -> str:
    if not lows or not fulls:
        return (
            f"Its names mark no {'full' if lows else 'low'}-dose CT slices. Name folders by dose "
            "(such as L067/quarter_3mm and L067/full_3mm) or the arrays *_input.npy and "
            "*_target.npy, or give the full-dose folder separately."
        )
    low = next((low for low in lows if low.patient in fulls), None)
    if low is None:
        return "No patient has both doses. Check the PatientIDs, or the names of folders and files."
    if volume_suffix(low.slices[0].path):
        return f"No full-dose file is named like {low.slices[0].path}."
    return (
        "A pair shares its kernel, thickness, matrix, spacing and position, but the low dose has "
        f"{low.describe()} and the full dose {fulls[low.patient][0].describe()}."
    )
