"""Print the shipped CT models' figures on real scans, as Markdown tables."""

import argparse
from pathlib import Path

import numpy as np

from monai_softae.inference import load_model
from monai_softae.inference.bundles import bundle_names
from monai_softae.io.dicom import find_series
from monai_softae.quality.detail import lung_dot
from monai_softae.quality.evaluation import evaluate
from monai_softae.quality.noise import noise_by_tissue
from scripts.benchmark.timing import header, row


def models(pairs: list[Path], chest: Path) -> None:
    """Print each model's size, its scores on each data set, and the lung dot."""
    names = [name for name in bundle_names() if name.startswith("ldct")]
    means = [evaluate(folder, names).mean for folder in pairs]
    slices = find_series(chest)[0].slices
    middle, _ = slices[len(slices) // 2].read()
    header(["model", "parameters", *(f"{path.name}: gain, SSIM" for path in pairs), "lung dot"])
    row("input", "", *(f"{mean.input.psnr:.2f} dB, {mean.input.ssim:.3f}" for mean in means), "")
    for name in names:
        model = load_model(name)
        size = sum(weight.numel() for weight in model.network().parameters())
        scores = (f"{mean.gain(name):+.2f} dB, {mean.models[name].ssim:.3f}" for mean in means)
        row(f"`{name}`", f"{size:,}", *scores, f"{lung_dot(model, middle):.0%}")


def scanners(folders: list[Path]) -> None:
    """Print the default model's effect on the flat regions of three or four slices a series."""
    header(["series", "kernel", "noise, HU", "removed", "largest shift, HU"])
    for folder in folders:
        for series in find_series(folder):
            chosen = series.slices[:: max(len(series.slices) // 3, 1)]
            hu = np.stack([one.read()[0] for one in chosen])
            changes = noise_by_tissue(load_model(), hu, spacing=chosen[0].spacing or 1).values()
            noise, removed = zip(*((one.before, one.reduction) for one in changes), strict=True)
            row(
                folder.name,
                f"{series.header().ConvolutionKernel}, {chosen[0].thickness:g} mm",
                f"{min(noise):.0f}–{max(noise):.0f}",
                f"{min(removed):.0%}–{max(removed):.0%}",
                f"{max(abs(one.shift) for one in changes):.2f}",
            )


def main() -> None:
    """Print both tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=Path, nargs="+", required=True, help="test data sets")
    parser.add_argument("--chest", type=Path, required=True, help="a series with lungs")
    parser.add_argument("--others", type=Path, nargs="*", default=[], help="more DICOM folders")
    arguments = parser.parse_args()
    models(arguments.pairs, arguments.chest)
    scanners([arguments.chest, *arguments.others])


if __name__ == "__main__":
    main()
