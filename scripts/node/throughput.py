"""Compare the DICOM node's slices a second with those of ``softae denoise``, on the same series.

The node's time runs from the first image sent to the last one delivered, a quiet period included.
The sender and the destination run in this process, on the same cores. The command's time is the
whole command's; it is also given without the start-up, which a one-slice job measures.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from monai_softae.io.dicom import new_series, save_series
from scripts.node.harness import Archive, NodeProcess, is_drained, reserved_port, send, wait_until


def make_series(folder: Path, *, count: int, slices: int, size: int) -> list[list[Path]]:
    """Write noisy series under ``folder``, and return the files of each."""
    for seed in range(count):
        hu = np.random.default_rng(seed).normal(40, 20, (slices, size, size))
        series = new_series(hu, spacing=0.75, thickness=3.0, description="Timing", seed=seed)
        save_series(series, folder / str(seed))
    return [sorted(series.iterdir()) for series in sorted(folder.iterdir())]


def time_command(source: Path) -> float:
    """Return the seconds that the command takes."""
    with tempfile.TemporaryDirectory() as output:
        command = [sys.executable, "-m", "monai_softae", "denoise", str(source), output]
        start = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        return time.perf_counter() - start


def time_node(series: list[list[Path]], *, idle: float) -> float:
    """Return the seconds that a running node takes."""
    arrivals: list[float] = []

    def arrive(_: object) -> int:
        arrivals.append(time.perf_counter())
        return 0

    with (
        tempfile.TemporaryDirectory() as folder,
        reserved_port() as port,
        reserved_port() as destination,
    ):
        node = NodeProcess(Path(folder), port, destination, "--idle", str(idle))
        archive = Archive(destination, arrive)
        archive.start()
        try:
            with node.running():
                start = time.perf_counter()
                for files in series:
                    send(port, files)
                wait_until(lambda: is_drained(node.spool), seconds=3600)
        finally:
            archive.stop()
    if len(arrivals) != sum(map(len, series)):
        raise RuntimeError(f"{len(arrivals)} of {sum(map(len, series))} images arrived")
    return arrivals[-1] - start


def main() -> None:
    """Time both in turn, and print the medians."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", type=int, default=4)
    parser.add_argument("--slices", type=int, default=64, help="in each series")
    parser.add_argument("--size", type=int, default=512, help="pixels along a side of a slice")
    parser.add_argument("--idle", type=float, default=0.5, help="the node's quiet period")
    parser.add_argument("--repeats", type=int, default=1)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        series = make_series(
            folder, count=arguments.series, slices=arguments.slices, size=arguments.size
        )
        runs = [
            (
                time_command(series[0][0]),
                time_command(folder),
                time_node(series, idle=arguments.idle),
            )
            for _ in range(arguments.repeats)
        ]
    start_up, command, node = map(statistics.median, zip(*runs, strict=True))
    slices = arguments.series * arguments.slices
    for label, seconds in {
        "softae denoise": command,
        "  without its start-up": command - start_up,
        "softae serve": node,
    }.items():
        print(f"{label:24}{seconds:7.1f} s {slices / seconds:7.1f} slices/s")
    print(
        f"The node reaches {command / node:.0%} of the command's throughput, "
        f"and {(command - start_up) / node:.0%} of that without its start-up."
    )


if __name__ == "__main__":
    main()
