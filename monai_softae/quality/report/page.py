"""Measure a denoiser on a sample, and write the page and its JSON."""

import json
from os import PathLike
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from monai_softae import __version__
from monai_softae.inference import Model, check_strength, load_model
from monai_softae.io.atomic import check_free, staged_file
from monai_softae.quality.denoisers import Denoiser
from monai_softae.quality.report.fit import check_fit
from monai_softae.quality.report.pictures import look_inside, measure_plots, viewer_data
from monai_softae.quality.report.sample import Sample, read_sample
from monai_softae.quality.report.summary import summarise
from monai_softae.quality.results import plain
from monai_softae.quality.study import Study

_STRENGTHS = (0.25, 0.5, 0.75, 1.0)


def write_report(
    source: str | PathLike[str] | Sample,
    target: str | PathLike[str],
    *,
    model: str | PathLike[str] | Denoiser = "ldct_softae",
    strength: float = 1.0,
    device: str | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write the report on a series as one offline page, with its figures beside it as JSON.

    Args:
        source: A DICOM file or folder, a volume file, or what :func:`.read_sample` gave.
        target: The page, ending in ``.html``. The JSON gets the same name with ``.json``.
        model: A bundle's name or folder, or any function of one ``(H, W)`` slice in HU.
        strength: From 0, the input, to 1, the denoiser's output.
        device: Where a bundle runs. By default a GPU where there is one.
        overwrite: Replace both files if they exist.

    Returns:
        What the JSON holds.
    """
    page = check_report_name(target, overwrite=overwrite)
    strength = check_strength(strength)
    denoiser = model if callable(model) else load_model(model, device).require("ct")
    sample = source if isinstance(source, Sample) else read_sample(source)

    study = Study(denoiser, sample.images, spacing=sample.facts.spacing)
    figures = study.figures(strength)
    covers = denoiser.metadata["softae"].get("covers") if isinstance(denoiser, Model) else None
    noise = figures.noise[figures.tissue].before if figures.tissue else None
    fit = check_fit(sample.facts, noise=noise, covers=covers or {})
    show_pixels = not sample.facts.annotated
    inside_plots, inside = look_inside(denoiser, study, show_pixels=show_pixels)
    content = {
        "format": 1,
        "software": f"monai-softae {__version__}",
        "model": _identify(denoiser),
        "series": sample.facts,
        "slices_measured": [index + 1 for index in sample.indices],
        "summary": summarise(figures, fit),
        "figures": figures,
        "strengths": [study.figures(other, compare=False) for other in _STRENGTHS],
        "inside": inside,
        "fit": fit,
    }
    data = plain(content)
    html = _render(
        **content,
        data=data,
        plots=measure_plots(figures) | inside_plots,
        viewer=viewer_data(study, sample.indices) if show_pixels else None,
    )
    with staged_file(page) as staged:
        staged.write_text(html, encoding="utf-8", errors="replace")
        staged.with_suffix(".json").write_text(json.dumps(data) + "\n", encoding="utf-8")
    return data


def check_report_name(target: str | PathLike[str], *, overwrite: bool) -> Path:
    """Return the page's path, if the page and its JSON can be written there."""
    page = Path(target).expanduser()
    if page.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"{page}: a report's name must end in .html.")
    for path in (page, page.with_suffix(".json")):
        check_free(path, overwrite=overwrite)
    return page


def _identify(denoiser: Denoiser) -> dict[str, str | None]:
    if isinstance(denoiser, Model):
        return {"name": denoiser.name, "fingerprint": denoiser.fingerprint}
    return {"name": getattr(denoiser, "__name__", type(denoiser).__name__), "fingerprint": None}


def _number(value: float | None, style: str) -> str:
    return "–" if value is None else format(value, style).replace("-", "−")


def _render(**context: Any) -> str:
    environment = Environment(
        loader=PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = _number
    return environment.get_template("page.html").render(context)
