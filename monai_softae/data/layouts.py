"""Tell a scan's dose and patient from the names that published data sets give it."""

import re
from collections.abc import Iterable
from pathlib import PurePath
from typing import Literal

Dose = Literal["low", "full"]

_WORD = r"(?<![a-z])(?:{})(?![a-z])"
_DOSE_WORDS: dict[Dose, re.Pattern[str]] = {
    "low": re.compile(
        _WORD.format(r"(?:quarter|low|reduced)[ _-]?dose|quarter|low|[ql]d(?:ct)?|inputs?|noisy")
    ),
    "full": re.compile(
        _WORD.format(
            r"(?:full|normal|routine|standard|high)[ _-]?dose|full|[fn]d(?:ct)?|targets?|clean"
        )
    ),
}
# L067 in the 2016 challenge; L, C or N (liver, chest, neuro) and three digits at TCIA.
_MAYO_CODE = re.compile(r"(?<![A-Z0-9])[LCN]\d{3}(?![A-Z0-9])", re.IGNORECASE)
_PROJECTIONS = re.compile(r"projection|dicom-ct-pd", re.IGNORECASE)


def dose_of(name: str) -> Dose | None:
    """Return the dose that a folder's name, a file's name or a series description states.

    Example:
        >>> dose_of("quarter_3mm"), dose_of("1.000000-Full Dose Images-29696"), dose_of("L067")
        ('low', 'full', None)
    """
    stated = [dose for dose, words in _DOSE_WORDS.items() if words.search(name.lower())]
    return stated[0] if len(stated) == 1 else None


def without_dose(path: PurePath) -> str:
    """Return what is the same in the paths of a low-dose scan and its full-dose twin.

    Example:
        >>> without_dose(PurePath("Quarter Dose/L506_18_input.npy"))
        '/l506_18_.npy'
    """
    text = path.as_posix().lower()
    for words in _DOSE_WORDS.values():
        text = words.sub("", text)
    return text


def doses_by_name(paths: Iterable[PurePath]) -> dict[PurePath, Dose | None]:
    """Return the dose of each relative path: that of the last of its parts to state one.

    A folder that holds both doses says nothing, though it be called ``Low Dose Challenge``.
    """
    named = {
        path: [(part, dose) for part in (path, *path.parents) if (dose := dose_of(part.name))]
        for path in paths
    }
    mixed = {part for parts in named.values() for part, dose in parts if dose != parts[0][1]}
    return {
        path: next((dose for part, dose in parts if part not in mixed), None)
        for path, parts in named.items()
    }


def mayo_code(names: Iterable[str]) -> str | None:
    """Return the first of the Mayo data's patient codes in the names.

    Example:
        >>> mayo_code(["quarter_1mm", "L067_QD_1", "L096"])
        'L067'
    """
    return next((found[0].upper() for name in names if (found := _MAYO_CODE.search(name))), None)


def holds_projections(folder: PurePath) -> bool:
    """Whether a folder's name says that its thousands of files are raw data, not images."""
    return bool(_PROJECTIONS.search(folder.name))
