"""Measure ``softae denoise`` on synthetic DICOM series.

``length`` compares a series with one ten times as long, in time and peak memory.
``ranks`` compares one rank with two under torchrun, on one core each.
``overhead`` gives the processor time of the file work alone, with no network.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np

from monai_softae.io.dicom import Derivation, derive_series, find_series, new_series
from scripts.benchmark.timing import measure_command


def write_series(folder: Path, slices: int, size: int, seed: int = 0) -> Path:
    """Write a series of a noisy disc, a slice at a time."""
    y, x = np.ogrid[-1 : 1 : size * 1j, -1 : 1 : size * 1j]
    noise = np.random.default_rng(seed).normal(0, 20, (1, size, size))
    hu = np.where(np.hypot(y, x) < 0.8, 40, -1000) + noise
    (image,) = new_series(hu, spacing=0.75, thickness=1, description="Disc", seed=seed)
    folder.mkdir(parents=True)
    for index in range(slices):
        image.SOPInstanceUID = f"{image.SeriesInstanceUID}.{index}"
        image.InstanceNumber, image.ImagePositionPatient = index + 1, [0, 0, index]
        image.save_as(folder / f"{index}.dcm", enforce_file_format=True)
    return folder


def length(work: Path, slices: int, size: int) -> None:
    """Print time and memory for one slice, which is the start-up, a tenth of them, and all."""
    counts = (1, slices // 10, slices)
    runs = [
        measure_command(write_series(work / f"in{n}", n, size), work / f"out{n}") for n in counts
    ]
    for count, (seconds, megabytes) in zip(counts, runs, strict=True):
        print(f"{count:6} slices: {seconds:6.1f} s, {megabytes:4.0f} MB")
    (start, _), short, long = runs
    print(
        f"Ten times the slices: {long[1] / short[1]:.2f}× the memory, {long[0] / short[0]:.1f}× "
        f"the time ({(long[0] - start) / (short[0] - start):.1f}× without start-up)."
    )


def ranks(work: Path, slices: int, size: int) -> None:
    """Print the time that one rank and two take over eight series, start-up included."""
    for seed in range(8):
        write_series(work / "in" / str(seed), slices // 8, size, seed)
    os.environ["OMP_NUM_THREADS"] = "1"
    cores, seconds = sorted(os.sched_getaffinity(0)), []
    for count in (1, 2):
        os.sched_setaffinity(0, cores[:count])
        torchrun = ("-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1")
        launcher = (*torchrun, f"--nproc-per-node={count}")
        seconds.append(measure_command(work / "in", work / str(count), *launcher)[0])
    one, two = (sorted((work / name).rglob("*.dcm")) for name in "12")
    same = all(a.read_bytes() == b.read_bytes() for a, b in zip(one, two, strict=True))
    print(
        f"One rank {seconds[0]:.1f} s, two {seconds[1]:.1f} s: {seconds[0] / seconds[1]:.2f}× the "
        f"speed. Their {len(one)} files are {'identical' if same else 'NOT identical'}."
    )


def overhead(work: Path, slices: int, size: int) -> None:
    """Print the processor time to find, read, convert and write a slice."""
    write_series(work / "in", slices, size)
    copying = Derivation(label="copied", description="A copy", key="", number_offset=1)
    clock, processor = time.monotonic(), time.process_time()
    (series,) = find_series(work / "in")
    derive_series(series, work / "out", lambda hu, *_: hu, copying, batch_size=lambda *_: 8)
    print(
        f"{1000 * (time.process_time() - processor) / slices:.2f} ms of processor time a slice; "
        f"{slices / (time.monotonic() - clock):.0f} slices a second."
    )


def main() -> None:
    """Run one measurement."""
    measurements = {"length": (length, 2000), "ranks": (ranks, 800), "overhead": (overhead, 1000)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measurement", choices=measurements)
    parser.add_argument("--slices", type=int, help="default: 2000, 800 and 1000 in that order")
    parser.add_argument("--size", type=int, default=512, help="pixels a side (default: 512)")
    arguments = parser.parse_args()
    function, slices = measurements[arguments.measurement]
    with tempfile.TemporaryDirectory() as work:
        function(Path(work), arguments.slices or slices, arguments.size)


if __name__ == "__main__":
    main()
