"""Clocks, test images and tables for the benchmark's parts."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from skimage import data

from monai_softae.data.phantom import FIELD_OF_VIEW, abdomen, scan
from monai_softae.inference.model import make_runner
from monai_softae.io.dicom import new_series, save_series
from monai_softae.networks import REDCNN, DnCNN, Restorer


def seconds(work: Callable[[], object], *, budget: float = 3.0) -> float:
    """Return the median time of ``work``, repeated for about ``budget`` seconds."""
    times: list[float] = []
    while sum(times) < budget and len(times) < 50:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def python(*arguments: object) -> None:
    """Run a new Python process, quietly."""
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def measure_command(
    source: Path, output: Path, *launcher: str, device: torch.device | str = "cpu"
) -> tuple[float, float]:
    """Run ``softae denoise`` in a new process; return its seconds and its peak megabytes."""
    command = [sys.executable, *launcher, "-m", "monai_softae", "denoise", str(source), str(output)]
    # A child's peak counts its parent's memory too, so a small process stands between.
    watcher = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    started = time.monotonic()
    printed = subprocess.check_output(
        [sys.executable, "-c", watcher, *command, f"--device={device}"]
    )
    return time.monotonic() - started, int(printed.split()[-1]) * 1024 / 1e6


def slices(count: int, size: int) -> np.ndarray:
    """Return a simulated low-dose slice ``count`` times, with a scanner's padded corners."""
    rng = np.random.default_rng(0)
    hu = scan(abdomen(size), spacing=FIELD_OF_VIEW / size, photons=1.2e5, rng=rng)
    outside = np.hypot(*np.mgrid[:size, :size] - size / 2) > size / 2
    return np.where(outside, -3024, hu.round()).astype(np.float32)[None].repeat(count, axis=0)


def picture(channels: int, height: int, width: int) -> np.ndarray:
    """Return a noisy photograph as ``(C, H, W)``, from 0 to 1."""
    clean = np.asarray(Image.fromarray(data.astronaut()).resize((width, height))) / np.float32(255)
    noise = np.random.default_rng(0).standard_normal((channels, height, width), np.float32)
    return (clean.transpose(2, 0, 1)[:channels] + 0.06 * noise).clip(0, 1)


def save_picture(values: np.ndarray, path: Path) -> Path:
    """Write a colour picture in 8 bits."""
    Image.fromarray((255 * values).astype(np.uint8).transpose(1, 2, 0)).save(path, compress_level=1)
    return path


def save_volume(volume: np.ndarray, folder: Path, seed: int = 0) -> Path:
    """Write slices as a DICOM series."""
    spacing = FIELD_OF_VIEW / volume.shape[-1]
    series = new_series(volume, spacing=spacing, thickness=3, description=folder.name, seed=seed)
    save_series(series, folder)
    return folder


def peer_seconds(peer: Restorer, image: np.ndarray, device: torch.device) -> float:
    """Return a peer's time for an ``(H, W)`` image, in the same runner as ours and channels-last.

    On a CPU it gets the better of all cores on one image and an image a core. On a GPU it is
    compiled too, and runs in half precision.
    """
    on_gpu = device.type == "cuda"
    runner = make_runner(peer.eval(), device)
    counts = {runner.batch_size(*image.shape)} if on_gpu else {1, torch.get_num_threads()}
    batch = np.tile(image, (max(counts), 1, 1, 1))
    if on_gpu:
        runner.forward = torch.autocast("cuda")(torch.compile(runner.network))
    runner(batch if on_gpu else batch[..., :64, :64], None, 1.0)
    return min(seconds(partial(runner, batch[:count], None, 1.0)) / count for count in counts)


def redcnn_seconds(size: int, device: torch.device) -> float:
    """Return RED-CNN's time for a slice."""
    return peer_seconds(REDCNN(), slices(1, size)[0], device)


def dncnn_seconds(picture: np.ndarray, device: torch.device) -> float:
    """Return the time of the 17-layer DnCNN for a ``(C, H, W)`` picture.

    That is its time for one channel: its colour form costs about the same.
    """
    return peer_seconds(DnCNN(layers=17), picture[0], device)


def row(*cells: object) -> None:
    """Print a row of a Markdown table, with floats to three figures."""
    texts = [
        f"{float(f'{cell:.3g}'):,g}" if isinstance(cell, float) else str(cell) for cell in cells
    ]
    print("|", " | ".join(texts), "|", flush=True)


def header(names: Sequence[str]) -> None:
    """Begin a Markdown table."""
    print()
    row(*names)
    row(*["---"] * len(names))
