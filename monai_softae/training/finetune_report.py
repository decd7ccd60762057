"""Judge a fine-tuned model on held-back slices, and tell the user."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from monai_softae.inference.model import make_runner
from monai_softae.networks.base import Restorer
from monai_softae.quality.detail import dot_kept
from monai_softae.quality.metrics import psnr
from monai_softae.training.finetune_data import Sample

_DOT_TISSUES = {"soft tissue": (-200.0, 300.0), "lung": (-930.0, -600.0)}
_DOT_PEAK = 5  # Times the noise: plain to the eye, so any fall is the model's doing.
_LEAST_TISSUE = 0.08  # Of a slice. The couch and the skin's rim have lung's CT numbers too.
_DOT_SLICES = 4
_DOT_TOLERANCE = 0.1
_SAME_LOSS = 0.01

_DATA = {
    "pairs": "real pairs",
    "routine": "routine-dose scans, with a lower dose simulated",
    "low": "low-dose scans alone, self-supervised",
}
_REFERENCES = {
    "pairs": "The reference is the real full-dose slice.",
    "routine": "There is no real reference: these figures are for simulated noise.",
    "low": "There is no real reference: the loss is the self-supervised one, and has no PSNR.",
}


@dataclass(frozen=True, kw_only=True)
class Figures:
    """How a model does on the held-back slices.

    Attributes:
        loss: Mean squared error in the body, over that of doing nothing.
        gain: Output's PSNR less the input's, in dB; None where the target is no cleaner.
        dots: The share of an inserted dot that is kept, in each tissue that the slices have.
    """

    loss: float
    gain: float | None
    dots: dict[str, float]


def measure(
    network: Restorer, samples: Sequence[Sample], *, mode: str, device: torch.device
) -> Figures:
    """Return a network's figures on the samples."""
    runner = make_runner(network, device)
    losses, gains = [], []
    dots: dict[str, list[float]] = {}
    for index, sample in enumerate(samples):
        noisy, target, padding = sample.load()

        def denoise(image: np.ndarray, padding: np.ndarray = padding) -> np.ndarray:
            return runner(image[None, None], padding[None], 1.0)[0, 0]

        output, changed = denoise(noisy), (noisy != target) & ~padding
        body = changed & (noisy + target > -1800)
        where = body if body.any() else changed
        error = np.square(noisy - target)[where].mean()
        losses.append(np.square(output - target)[where].mean() / error)
        gains.append(psnr(output, target) - psnr(noisy, target))
        if index % -(-len(samples) // _DOT_SLICES) == 0:
            for tissue, within in _DOT_TISSUES.items():
                if ((within[0] < noisy) & (noisy < within[1])).mean() < _LEAST_TISSUE:
                    continue
                kept = dot_kept(denoise, noisy, peak=_DOT_PEAK * error**0.5, within=within)
                if kept is not None:
                    dots.setdefault(tissue, []).append(kept)
    finite = [gain for gain in gains if np.isfinite(gain)]  # Air alone lies outside the window.
    return Figures(
        loss=float(np.mean(losses)),
        gain=float(np.mean(finite)) if finite and mode != "low" else None,
        dots={tissue: float(np.mean(kept)) for tissue, kept in dots.items()},
    )


@dataclass(frozen=True, kw_only=True)
class Report:
    """What fine-tuning did. ``str(report)`` is what the command prints.

    Attributes:
        bundle: The new bundle's folder.
        start: Name of the model that it started from.
        mode: ``"pairs"``, ``"routine"`` or ``"low"``.
        steps: Training steps.
        trained_on: How many slices it trained on.
        held_back: How many it was judged on.
        before: The starting model's figures.
        after: The fine-tuned model's.
    """

    bundle: Path
    start: str
    mode: str
    steps: int
    trained_on: int
    held_back: int
    before: Figures
    after: Figures

    def faults(self) -> list[str]:
        """Return the ways in which the model got worse."""
        faults = [] if self.after.loss <= self.before.loss else ["its loss is higher"]
        return faults + [
            f"it keeps clearly less of a dot in {tissue}"
            for tissue, kept in self.before.dots.items()
            if not self.after.dots[tissue] >= kept - _DOT_TOLERANCE
        ]

    def __str__(self) -> str:
        before, after = self.before, self.after
        rows = [("held-back slices", "before", "after"), ("-" * 24, "-" * 8, "-" * 8)]
        rows.append(("loss (input: 1)", f"{before.loss:.4f}", f"{after.loss:.4f}"))
        if before.gain is not None and after.gain is not None:
            rows.append(("PSNR gain", f"{before.gain:+.2f} dB", f"{after.gain:+.2f} dB"))
        for tissue, kept in before.dots.items():
            rows.append((f"dot kept in {tissue}", f"{kept:.0%}", f"{after.dots[tissue]:.0%}"))
        table = "\n".join(f"| {name:24} | {first:>8} | {last:>8} |" for name, first, last in rows)
        return (
            f"Fine-tuned {self.start} for {self.steps} steps in mode {self.mode} "
            f"({_DATA[self.mode]}).\n"
            f"Slices: {self.trained_on} trained on, {self.held_back} held back.\n\n"
            f"{table}\n\n{_REFERENCES[self.mode]}"
        )


class WorseModelError(ValueError):
    """Fine-tuning made the model worse, so no bundle was written.

    Attributes:
        report: The figures before and after.
    """

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report

    def __str__(self) -> str:
        report = self.report
        if abs(report.after.loss / report.before.loss - 1) < _SAME_LOSS:
            remedy = f"{report.start} already fits these scans, to within 1% of the loss: keep it"
        else:
            remedy = f"Keep {report.start}, or try more scans or a lower --learning-rate"
        return (
            f"{report.bundle}: not written, because the model got worse: "
            f"{' and '.join(report.faults())}. {remedy}.\n\n{report}"
        )
