"""The other features through each of their interfaces, beside denoising the same series."""

import argparse
import contextlib
import itertools
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch
from pydicom import dcmread

from monai_softae import bundle_path, denoise_datasets, denoise_files
from monai_softae.data.dose_files import simulate_files
from monai_softae.quality.evaluation import evaluate
from monai_softae.quality.report import write_report
from monai_softae.training.finetune import finetune
from monai_softae.training.finetune_report import WorseModelError
from monai_softae.transforms import RandLowDose
from scripts.benchmark.timing import header, python, row, save_volume, seconds, slices

_STEPS = 50


def _calls(
    volume: np.ndarray, work: Path, device: str
) -> Iterator[tuple[str, Callable[[], object]]]:
    noise = np.random.default_rng(0).normal(0, 15, volume.shape) * (volume > -3000)
    pairs, numbers = work / "pairs", itertools.count()
    scan = save_volume(volume + noise, pairs / "low")
    save_volume(volume, pairs / "full")
    datasets = [dcmread(path) for path in scan.iterdir()]
    image = torch.from_numpy(volume).movedim(0, -1)[None]
    config = bundle_path("ldct_softae") / "configs/evaluate.json"

    def new(suffix: str = "") -> Path:
        return work / f"{next(numbers)}{suffix}"

    def softae(*words: object) -> None:
        python("-m", "monai_softae", *words)

    def tune() -> None:
        with contextlib.suppress(WorseModelError):  # It has done all the work by then.
            finetune(scan, new(), steps=_STEPS, device=device)

    yield "`denoise_files`", lambda: denoise_files(scan, new(), device=device)
    yield "`denoise_datasets`", lambda: denoise_datasets(datasets, device=device)
    yield "`simulate_files`", lambda: simulate_files(scan, new(), dose=0.25)
    yield "`RandLowDose`", lambda: RandLowDose(dose=0.25)(image)
    yield "`softae simulate`", lambda: softae("simulate", scan, new(), "--dose", 0.25)
    yield "`evaluate`", lambda: evaluate(pairs, device=device)
    yield "`softae evaluate`", lambda: softae("evaluate", pairs, "--device", device)
    flags = ("--config_file", config, "--dataset_dir", pairs, "--device", device)
    yield "`evaluate.json`", lambda: python("-m", "monai.bundle", "run", *flags)
    yield "`write_report`", lambda: write_report(scan, new(".html"), device=device)
    yield "`softae report`", lambda: softae("report", scan, new(".html"), "--device", device)
    yield f"`finetune`, {_STEPS} steps", tune


def run(arguments: argparse.Namespace) -> None:
    """Print seconds, and their multiple of the time that ``denoise_files`` takes."""
    inputs = ((4, 251), (24, 1021))
    columns = []
    for count, side in inputs:
        with tempfile.TemporaryDirectory() as work:
            calls = _calls(slices(count, side), Path(work), str(arguments.device))
            columns.append({name: seconds(call, budget=2) for name, call in calls})
    header(["call", *(f"{count} of {side}²" for count, side in inputs)])
    for name in columns[0]:
        row(
            name,
            *(f"{one[name]:.3g} s, {one[name] / one['`denoise_files`']:.3g}×" for one in columns),
        )
