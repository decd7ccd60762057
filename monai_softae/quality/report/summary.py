"""Say in plain words what the figures show, and what could not be measured."""

from collections.abc import Sequence

from monai_softae.quality.observers import FEWEST_SITES, Detectability
from monai_softae.quality.report.fit import Check
from monai_softae.quality.study import Figures, LesionResult

_SAME_TEXTURE = 0.05


def summarise(figures: Figures, fit: Sequence[Check]) -> dict[str, str]:
    """Return a finding under each heading that there is one for."""
    findings = {}
    if figures.tissue:
        findings["Noise"] = _noise(figures, figures.tissue)
        findings["CT numbers"] = _ct_numbers(figures)
    faint = [result for result in figures.lesions if result.lesion.faint]
    bright = [result for result in figures.lesions if not result.lesion.faint]
    findings["Faint lesions"] = _lesions(faint, figures.tissue)
    findings["High-contrast detail"] = _lesions(bright, figures.tissue)
    findings["Detectability"] = _detectability(faint)
    findings["Fit"] = _fit(fit)
    findings["Not measured"] = _unmeasured(figures)
    return {heading: text for heading, text in findings.items() if text}


def _noise(figures: Figures, tissue: str) -> str:
    noise = figures.noise[tissue]
    before, after = (figures.spectra[name].mean_frequency for name in ("before", "after"))
    if abs(after / before - 1) < _SAME_TEXTURE:
        texture = "keeps its texture"
    else:
        texture = "is coarser" if after < before else "is finer"
    return (
        f"In {tissue}, noise goes from {noise.before:.1f} to {noise.after:.1f} HU, "
        f"{abs(noise.reduction):.0%} {'more' if noise.reduction < 0 else 'less'}. What remains "
        f"{texture}: its mean frequency goes from {before:.2f} to {after:.2f} cycles/mm."
    )


def _ct_numbers(figures: Figures) -> str:
    tissue, noise = max(figures.noise.items(), key=lambda item: abs(item[1].shift))
    return f"No tissue's mean moves by more than {max(abs(noise.shift), 0.01):.2f} HU ({tissue})."


def _lesions(results: Sequence[LesionResult], tissue: str | None) -> str:
    measured = [result.denoiser for result in results if result.denoiser]
    if not measured:
        return ""
    kept = _range([one.contrast_kept for one in measured], ".0%")
    text = f"Discs inserted in {tissue} keep {kept} of their contrast"
    if blurred := [result.blur.contrast_kept for result in results if result.blur]:
        text += f" (a plain blur of equal noise: {_range(blurred, '.0%')})"
    if sharpness := [ratio for one in measured if (ratio := one.transfer.f50_kept)]:
        text += f", and {_range(sharpness, '.0%')} of their resolution (the 50% frequency)"
    return text + "."


def _detectability(results: Sequence[LesionResult]) -> str:
    ours = [result.denoiser for result in results if result.denoiser]
    human, ideal = [one.npwe for one in ours if one.npwe], [one.cho for one in ours if one.cho]
    if not human:
        return ""
    text = f"For the observer that stands in for a human reader, d′ changes by {_change(human)}"
    if blurred := [result.blur.npwe for result in results if result.blur and result.blur.npwe]:
        text += f" (a plain blur of equal noise: {_change(blurred)})"
    text += f". For the near-ideal observer it changes by {_change(ideal)}"
    if any(one.ratio.high < 1 for one in ideal):
        return text + ": for at least one disc, some information is measurably lost."
    return text + ": no loss of information is shown."


def _fit(fit: Sequence[Check]) -> str:
    outside = [check.name.lower() for check in fit if check.inside is False]
    unknown = [check.name.lower() for check in fit if check.inside is None]
    if len(unknown) == len(fit):
        return "No model card says what this denoiser covers."
    if outside:
        text = f"The series lies outside what the model card covers in: {', '.join(outside)}."
    else:
        text = "The series lies within what the model card covers."
    return text + (f" Not checked: {', '.join(unknown)}." if unknown else "")


def _unmeasured(figures: Figures) -> str:
    if figures.tissue is None:
        return (
            "Noise, CT numbers, lesions and detectability: the slices have too few flat, noisy "
            "regions. Use a longer series, or a uniform phantom."
        )
    lesions = figures.lesions
    missing = [str(result.lesion) for result in lesions if not result.denoiser]
    few = [
        str(result.lesion)
        for result in lesions
        if result.lesion.faint and result.denoiser and not result.denoiser.npwe
    ]
    parts = []
    if missing:
        parts.append(
            f"The discs of {', '.join(missing)}: too few flat regions of {figures.tissue} hold "
            "them, or the pixels are too coarse."
        )
    if few:
        parts.append(f"Detectability of {', '.join(few)}: it needs {FEWEST_SITES} sites.")
    if figures.matching_blur is None:
        parts.append("The comparison with a blur: none changes the noise as the denoiser does.")
    return " ".join(parts)


def _change(results: Sequence[Detectability]) -> str:
    return _range([result.ratio.value - 1 for result in results], "+z.0%")


def _range(values: Sequence[float], style: str) -> str:
    return " to ".join(dict.fromkeys(format(end, style) for end in (min(values), max(values))))
