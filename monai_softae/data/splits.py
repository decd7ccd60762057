"""Divide pairs by patient, so that no patient is both learned from and scored."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

from monai_softae.data.pairs import Pair

_logger = logging.getLogger(__name__)
_USUAL_TEST = "L506"


class Split(NamedTuple):
    """The pairs to train on, and those to validate on."""

    training: list[Pair]
    validation: list[Pair]


def _names(patients: str | Sequence[str]) -> set[str]:
    listed = patients.replace(",", " ").split() if isinstance(patients, str) else patients
    return {str(name).strip().upper() for name in listed}


def split_by_patient(
    pairs: Sequence[Pair],
    *,
    validation: str | Sequence[str] | None = None,
    test: str | Sequence[str] = _USUAL_TEST,
) -> Split:
    """Return the training and validation pairs.

    Args:
        pairs: All the pairs.
        validation: The patients to validate on. By default the last, if there are two or more.
        test: Patients that go in neither part. Each must be among the pairs, but for L506.
    """
    known = {pair.patient.upper() for pair in pairs}
    if pairs and (missing := sorted(_names(test) - known - {_USUAL_TEST})):
        raise ValueError(
            f"Cannot hold back {', '.join(missing)}: the patients are {', '.join(sorted(known))}."
        )
    usable = [pair for pair in pairs if pair.patient.upper() not in _names(test)]
    patients = sorted({pair.patient.upper() for pair in usable})
    held = set(patients[1:][-1:]) if validation is None else _names(validation)
    if missing := sorted(held.difference(patients)):
        raise ValueError(
            f"Cannot validate on {', '.join(missing)}: the patients are {', '.join(patients)}."
        )
    training = [pair for pair in usable if pair.patient.upper() not in held]
    if pairs and not training:
        raise ValueError(
            "Every patient is held back for validation or testing, so none is left to train on. "
            "Add patients, or change validation_patients or test_patients."
        )
    if pairs and not held:
        _logger.warning("No patient is held back for validation, so the run will not be scored.")
    return Split(training, [pair for pair in usable if pair.patient.upper() in held])
