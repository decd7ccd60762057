"""Hold a series against what a model's card says that it covers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from monai_softae.quality.report.sample import Facts


@dataclass(frozen=True)
class Check:
    """One property of the series. ``inside`` is None where the series or the card is silent."""

    name: str
    series: str
    covered: str
    inside: bool | None


def check_fit(facts: Facts, *, noise: float | None, covers: Mapping[str, Any]) -> list[Check]:
    """Compare a series with the ``softae.covers`` of a bundle's metadata.

    Args:
        facts: About the series.
        noise: Its noise in HU, where that could be measured.
        covers: Lists of names, and ranges as their two ends.
    """
    makers = covers.get("manufacturers")
    # One maker goes by several names: SIEMENS, Siemens Healthineers.
    same_maker = _first_word(facts.manufacturer) in map(_first_word, makers or ())
    return [
        _named("Manufacturer", facts.manufacturer, makers, alias=same_maker),
        _named("Kernel", facts.kernel, covers.get("kernels")),
        _named("Body part", facts.body_part, covers.get("body_parts")),
        _ranged("Slice thickness", facts.thickness, covers.get("slice_thickness_mm"), "mm"),
        _ranged("Pixel spacing", facts.spacing, covers.get("pixel_spacing_mm"), "mm"),
        _ranged("Noise", [] if noise is None else [noise], covers.get("noise_hu"), "HU"),
    ]


def _first_word(text: str) -> list[str]:
    return text.casefold().split()[:1]


def _named(name: str, value: str, names: Sequence[str] | None, *, alias: bool = False) -> Check:
    names = names or ()
    inside = alias or value.casefold() in map(str.casefold, names)
    return Check(name, value, ", ".join(names), inside if value and names else None)


def _ranged(name: str, values: Sequence[float], ends: Sequence[float] | None, unit: str) -> Check:
    inside = min(ends) <= min(values) and max(values) <= max(ends) if values and ends else None
    return Check(name, _span(values, unit), _span(ends or (), unit), inside)


def _span(values: Sequence[float], unit: str) -> str:
    if not values:
        return ""
    ends = dict.fromkeys(f"{float(f'{end:.3g}'):g}" for end in (min(values), max(values)))
    return f"{' to '.join(ends)} {unit}"
