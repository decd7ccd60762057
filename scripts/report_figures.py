"""Print the tables of docs/report.md: what each CT model does to noise and to lesions."""

import argparse
from collections.abc import Iterable, Iterator

from monai_softae.inference import load_model
from monai_softae.quality.lesions import Lesion
from monai_softae.quality.report import read_sample
from monai_softae.quality.study import LESIONS, Figures, LesionFigures, Study

MODELS = ("ldct_softae", "ldct_softae_large", "ldct_genlu", "ldct_cnld")
DISCS = (*(lesion for lesion in LESIONS if lesion.faint), Lesion(10, 100))
TABLES = (
    (
        "Noise removed, %",
        "Mean frequency, cycles/mm",
        "Contrast kept, %",
        "f50 kept at 14 HU, %",
        "f50 kept at 100 HU, %",
    ),
    ("NPWE d′ change, %", "CHO d′ change, %", "CHO 95% interval, ± at most"),
)


def percents(shares: Iterable[float | None], style: str = ".0f") -> str:
    """Return shares as percentages in one cell."""
    return " / ".join("–" if share is None else format(100 * share, style) for share in shares)


def cells(reduction: float, frequency: float, discs: list[LesionFigures]) -> dict[str, str]:
    """Return the cells of both tables for one denoiser."""
    *faint, bright = discs
    npwe, cho = ([getattr(one, name).ratio for one in faint] for name in ("npwe", "cho"))
    values = (
        percents([reduction]),
        f"{frequency:.2f}",
        percents(one.contrast_kept for one in faint),
        percents([faint[0].transfer.f50_kept]),
        percents([bright.transfer.f50_kept]),
        percents((ratio.value - 1 for ratio in npwe), "+z.0f"),
        percents((ratio.value - 1 for ratio in cho), "+z.1f"),
        percents([max(ratio.high - ratio.value for ratio in cho)], ".1f"),
    )
    return dict(zip(TABLES[0] + TABLES[1], values, strict=True))


def rows(name: str, figures: Figures) -> Iterator[dict[str, str]]:
    """Yield the model's row, and the matching blur's if it was measured."""
    discs = [result.denoiser for result in figures.lesions if result.denoiser]
    if not figures.tissue or len(discs) < len(DISCS) or not all(one.cho for one in discs[:-1]):
        raise SystemExit("Too little flat tissue for every disc. Take more slices, or a liver.")
    reduction = figures.noise[figures.tissue].reduction
    frequency = {key: spectrum.mean_frequency for key, spectrum in figures.spectra.items()}
    start = {"Model": f"`{name}`", "Strength": f"{figures.strength:.2g}"}
    yield start | cells(reduction, frequency["after"], discs)
    if blurred := [result.blur for result in figures.lesions if result.blur]:
        start = {"Model": f"Gaussian blur, σ = {figures.matching_blur:.2f} mm", "Strength": ""}
        yield start | cells(reduction, frequency["blur"], blurred)


def main() -> None:
    """Measure each model, and print two Markdown tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("series", help="a CT series with room for every disc, such as a liver")
    parser.add_argument("--model", nargs="+", default=MODELS)
    parser.add_argument(
        "--slices",
        type=int,
        default=12,
        help="for each model after the first, which gets as many as softae report (default: 12)",
    )
    arguments = parser.parse_args()

    table: list[dict[str, str]] = []
    for name in arguments.model:
        first = not table
        sample = read_sample(arguments.series, slices=None if first else arguments.slices)
        model = load_model(name).require("ct")
        study = Study(model, sample.images, spacing=sample.facts.spacing, lesions=DISCS)
        # The first model is also shown with the noise halved, and beside the matching blurs.
        halved = study.strength_for(0.5) if first else None
        for strength in sorted({0.5, halved or 1.0, 1.0}):
            table += rows(name, study.figures(strength, compare=first and strength != 0.5))

    for columns in TABLES:
        header = ("Model", "Strength", *columns)
        body = ([row[column] for column in header] for row in table)
        for line in (header, ["---"] * len(header), *body):
            print(f"| {' | '.join(line)} |")
        print()


if __name__ == "__main__":
    main()
