"""The default model through each interface, from one slice to many."""

import argparse
import itertools
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch

from monai_softae import bundle_path, denoise
from monai_softae.io.dicom import find_series
from monai_softae.transforms import Denoise
from scripts.benchmark.timing import (
    header,
    python,
    redcnn_seconds,
    row,
    save_volume,
    seconds,
    slices,
)


def interface_seconds(
    volume: np.ndarray, source: Path, *, model: str, device: torch.device
) -> list[float]:
    """Time the function and the transform on an array, then the command and bundle on its files.

    The last two include starting Python. A picture is a volume whose slices are its channels.
    """
    is_ct = model.startswith("ldct")
    transform = Denoise(model=model, device=device)
    image = torch.from_numpy(volume).movedim(0, -1)[None] if is_ct else torch.from_numpy(volume)
    denoise(volume[:2] if is_ct else volume[:, :64], model=model, device=device)

    def in_process(*command: object) -> None:
        with tempfile.TemporaryDirectory() as output:
            python(*command, output, "--device", device)

    config = bundle_path(model) / "configs/inference.json"
    bundle = ("-m", "monai.bundle", "run", "--config_file", config, "--input", source, "--output")
    return [
        seconds(lambda: denoise(volume, model=model, device=device), budget=1),
        seconds(lambda: transform(image), budget=1),
        seconds(lambda: in_process("-m", "monai_softae", "denoise", "--model", model, source)),
        seconds(lambda: in_process(*bundle)),
    ]


def _real_series(folder: Path, device: torch.device) -> None:
    """Print a series' time from files to files, over start-up plus the network's own time."""
    series = find_series(folder)[0]
    volume, _ = series.read()
    denoise(volume[:2], device=device)

    def command(source: Path) -> None:
        with tempfile.TemporaryDirectory() as output:
            python("-m", "monai_softae", "denoise", source, output, "--device", device)

    with tempfile.TemporaryDirectory() as tiny:
        save_volume(slices(1, 32), Path(tiny, "a"))
        start = seconds(lambda: command(Path(tiny)), budget=6)
    network = seconds(lambda: denoise(volume, device=device), budget=12)
    whole = seconds(lambda: command(folder), budget=18)
    print(
        f"\n{len(volume)} slices from files to files: {whole:.2f} s, "
        f"{whole / (start + network):.2f}× start-up ({start:.2f} s) "
        f"plus the network ({network:.2f} s). "
        f"softae --help: {seconds(lambda: python('-m', 'monai_softae', '--help'), budget=1):.2f} s."
    )


def run(arguments: argparse.Namespace) -> None:
    """Print seconds for each size and count, and the multiple of RED-CNN's network alone."""
    if arguments.series:
        _real_series(arguments.series, arguments.device)
        return
    peers = {size: redcnn_seconds(size, arguments.device) for size in arguments.sizes}
    header(["slices", "function", "transform", "command", "bundle"])
    for size, count in itertools.product(arguments.sizes, arguments.counts):
        volume = slices(count, size)
        with tempfile.TemporaryDirectory() as work:
            source = save_volume(volume, Path(work, "series"))
            times = interface_seconds(volume, source, model="ldct_softae", device=arguments.device)
        cells = (f"{time:.3g} s, {count * peers[size] / time:.3g}×" for time in times)
        row(f"{count:,} of {size}²", *cells)
    torch_alone, monai_alone = (
        seconds(partial(python, "-c", f"import {name}"), budget=6) for name in ("torch", "monai")
    )
    print(f"\nPython with torch alone: {torch_alone:.2f} s. With MONAI: {monai_alone:.2f} s.")
