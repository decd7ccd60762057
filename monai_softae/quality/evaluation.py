"""Score denoisers on a data set of pairs, beside their input."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from os import PathLike
from typing import Any

import numpy as np
from tqdm import tqdm

from monai_softae.data.pairs import Pair, find_pairs
from monai_softae.inference import check_strength, load_model
from monai_softae.io.overlap import map_ahead
from monai_softae.quality.denoisers import (
    Denoiser,
    blend,
    denoise_slices,
    level_padding,
)
from monai_softae.quality.metrics import Scores, score, window_of
from monai_softae.quality.results import Results, plain

#: Bundles, by name or folder; or a mapping from names to any denoisers.
Models = str | PathLike[str] | Sequence[str | PathLike[str]] | Mapping[str, Denoiser]


@dataclass(frozen=True)
class Row:
    """The scores of one slice, or their means: the input's, and each denoiser's by name."""

    name: str
    input: Scores
    models: dict[str, Scores]

    def gain(self, model: str) -> float:
        """Return the denoiser's PSNR less the input's, in dB."""
        return self.models[model].psnr - self.input.psnr


@dataclass(frozen=True)
class Evaluation(Results):
    """What :func:`evaluate` measured."""

    protocol: str
    strength: float
    slices: list[Row]

    @property
    def counted(self) -> list[Row]:
        """The slices in the mean.

        One whose input equals its reference in the window, as pure air does, has an infinite
        PSNR. It is left out unless all are so.
        """
        return [row for row in self.slices if math.isfinite(row.input.psnr)] or self.slices

    @property
    def mean(self) -> Row:
        """The mean of each score over the slices."""
        rows = self.counted
        models = {name: _mean([row.models[name] for row in rows]) for name in rows[0].models}
        return Row("mean", _mean([row.input for row in rows]), models)

    def as_dict(self) -> dict[str, Any]:
        """Return everything as JSON's types, in which an infinite PSNR is ``None``."""

        def entry(row: Row) -> dict[str, Any]:
            models = {key: asdict(one) | {"gain": row.gain(key)} for key, one in row.models.items()}
            return {"name": row.name, "input": row.input, "models": models}

        return plain(
            {
                "format": 1,
                "protocol": self.protocol,
                "window_hu": window_of(self.protocol),
                "strength": self.strength,
                "mean": entry(self.mean) | {"slices": len(self.counted)},
                "slices": [entry(row) for row in self.slices],
            }
        )

    def __str__(self) -> str:
        return self.table()

    def table(self) -> str:
        """Return a table of every slice's scores, with their means last."""
        lines = [("slice", "image", "PSNR dB", "gain dB", "SSIM", "RMSE HU")]
        for row in (*self.slices, self.mean):
            lines.append((row.name, "input", *_cells(row.input, "")))
            for name, scores in row.models.items():
                lines.append(("", name, *_cells(scores, f"{row.gain(name):+.2f}")))
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        text = ["  ".join(map("{:{}{}}".format, line, "<<>>>>", widths)).rstrip() for line in lines]
        text.insert(-1 - len(self.slices[0].models), "-" * len(text[0]))
        low, high = window_of(self.protocol)
        text.append(
            f"Protocol {self.protocol}: clipped to {low:g}..{high:g} HU, peak {high - low:g}. "
            f"Strength {self.strength:g}. Slices in the mean: {len(self.counted)}."
        )
        if left_out := len(self.slices) - len(self.counted):
            text.append(f"Left out, since their input equals their reference: {left_out}.")
        return "\n".join(text)


class Scorer:
    """Scores one pair at a time. Its arguments are those of :func:`evaluate`."""

    def __init__(
        self,
        models: Models,
        *,
        protocol: str = "default",
        strength: float = 1.0,
        device: str | None = None,
    ) -> None:
        window_of(protocol)
        self.protocol, self.strength = protocol, check_strength(strength)
        if not isinstance(models, Mapping):
            names = [models] if isinstance(models, str | PathLike) else models
            models = {os.fspath(name): load_model(name, device).require("ct") for name in names}
        self.models = models

    def accumulate(self, pairs: Iterable[Pair]) -> Iterator[Evaluation]:
        """Score the pairs in turn, and after each yield the scores so far."""
        evaluation = Evaluation(self.protocol, self.strength, [])
        # One pair is scored while the next is denoised.
        for row in map_ahead(lambda work: self._score(*work), map(self._denoise, pairs)):
            evaluation.slices.append(row)
            yield evaluation

    def _denoise(self, pair: Pair) -> tuple[Pair, np.ndarray, np.ndarray, dict[str, np.ndarray]]:
        low, full, padding = pair.load()
        levelled = level_padding(low, padding)
        outputs = {
            name: np.where(padding, low, denoise_slices(denoiser, levelled)[0])
            for name, denoiser in self.models.items()
        }
        return pair, low, full, outputs

    def _score(
        self, pair: Pair, low: np.ndarray, full: np.ndarray, outputs: dict[str, np.ndarray]
    ) -> Row:
        scores = {
            name: score(blend(low, output, self.strength), full, protocol=self.protocol)
            for name, output in outputs.items()
        }
        label = f"{pair.patient}/{pair.low.path.name}"
        label += f"[{pair.low.frame}]" if pair.low.frame else ""
        return Row(label, score(low, full, protocol=self.protocol), scores)


def evaluate(
    dataset: str | PathLike[str] | Sequence[Pair],
    models: Models = "ldct_softae",
    *,
    full_dose: str | PathLike[str] | None = None,
    protocol: str = "default",
    strength: float = 1.0,
    device: str | None = None,
    progress: bool = False,
) -> Evaluation:
    """Denoise each low-dose slice, and score input and output against the full-dose slice.

    Args:
        dataset: A folder for :func:`.find_pairs`, or the pairs that it gave.
        models: Bundles, by name or folder; or a mapping from names to any denoisers.
        full_dose: The full-dose scans, if they lie apart from that folder.
        protocol: A key of :data:`.PROTOCOLS`.
        strength: From 0, the input, to 1, the denoiser's output.
        device: Where bundles run. By default a GPU where there is one.
        progress: Show a progress bar on a terminal.
    """
    scorer = Scorer(models, protocol=protocol, strength=strength, device=device)
    pairs = find_pairs(dataset, full_dose) if isinstance(dataset, str | PathLike) else dataset
    if not pairs:
        raise ValueError("There are no pairs to score.")
    bar = tqdm(pairs, unit="slice", leave=False, disable=None if progress else True)
    *_, evaluation = scorer.accumulate(bar)
    return evaluation


def _mean(scores: list[Scores]) -> Scores:
    return Scores(*np.mean([(one.psnr, one.ssim, one.rmse) for one in scores], axis=0).tolist())


def _cells(scores: Scores, gain: str) -> tuple[str, str, str, str]:
    return f"{scores.psnr:.2f}", gain, f"{scores.ssim:.4f}", f"{scores.rmse:.2f}"
