"""Clocks, test images and tables for the benchmark's parts."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence

import numpy as np
import torch

from monai_softae.data.phantom import FIELD_OF_VIEW, abdomen, scan
from monai_softae.inference.model import make_runner
from monai_softae.networks import REDCNN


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


def slices(count: int, size: int) -> np.ndarray:
    """Return a simulated low-dose slice ``count`` times, with a scanner's padded corners."""
    rng = np.random.default_rng(0)
    hu = scan(abdomen(size), spacing=FIELD_OF_VIEW / size, photons=1.2e5, rng=rng)
    outside = np.hypot(*np.mgrid[:size, :size] - size / 2) > size / 2
    return np.where(outside, -3024, hu.round()).astype(np.float32)[None].repeat(count, axis=0)


def redcnn_seconds(size: int, device: torch.device) -> float:
    """Return RED-CNN's time for a slice, in the same runner as ours and channels-last.

    On a GPU it is compiled too, and runs in half precision.
    """
    on_gpu = device.type == "cuda"
    runner = make_runner(REDCNN().eval(), device)
    count = runner.batch_size(size, size) if on_gpu else torch.get_num_threads()
    batch = slices(count, size)[:, None]
    if on_gpu:
        runner.forward = torch.autocast("cuda")(torch.compile(runner.network))
    runner(batch if on_gpu else batch[..., :64, :64], None, 1.0)
    return seconds(lambda: runner(batch, None, 1.0)) / count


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
