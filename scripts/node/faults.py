"""Kill the DICOM node and cut off its destination while four senders use it.

Each sender repeats an image until it is acknowledged, and never after that. A kill resets the
node's memory, so a second run without kills shows whether that stays flat. The exit status is 1
if an image is lost, arrives under two UIDs or with other pixels, or memory grows by a tenth.
"""

import argparse
import hashlib
import random
import sys
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from pydicom import Dataset
from pynetdicom.events import Event

from monai_softae.io.dicom import new_series
from scripts.node.harness import (
    QUEUES,
    Archive,
    NodeProcess,
    is_drained,
    reserved_port,
    resident_megabytes,
    send,
    wait_until,
)

SENDERS, SERIES_LENGTH, IMAGES_A_CALL = 4, 25, 5


class Traffic:
    """The images that the senders send, and what became of them."""

    def __init__(self, images: int, size: int) -> None:
        self.images, self._size = images, size
        self.acknowledged: dict[str, str] = {}
        self.arrivals: dict[str, list[tuple[str, str, bytes]]] = defaultdict(list)
        self.allowed = images  # The senders pause here, so that images last until the last kill.
        self._stop = threading.Event()

    def arrive(self, event: Event) -> int:
        """Record a derived image under its source's UID."""
        image = event.dataset
        self.arrivals[image.SourceImageSequence[0].ReferencedSOPInstanceUID].append(
            (
                image.SOPInstanceUID,
                image.SeriesInstanceUID,
                hashlib.sha256(image.PixelData).digest(),
            )
        )
        return 0

    @contextmanager
    def flowing(self, port: int) -> Iterator[None]:
        """Run the senders during the block."""
        with ThreadPoolExecutor(SENDERS) as pool:
            senders = [pool.submit(self._send_share, port, index) for index in range(SENDERS)]
            try:
                yield
            finally:
                self._stop.set()
        for sender in senders:
            sender.result()

    def _send_share(self, port: int, sender: int) -> None:
        for start in range(0, self.images, SERIES_LENGTH)[sender::SENDERS]:
            shape = (min(SERIES_LENGTH, self.images - start), self._size, self._size)
            hu = np.random.default_rng(start).normal(40, 20, shape)
            left: list[Dataset] = new_series(
                hu, spacing=0.75, thickness=3.0, description="Faults", seed=start
            )
            while left and not self._stop.is_set():
                batch = left[:IMAGES_A_CALL] if len(self.acknowledged) < self.allowed else []
                statuses = send(port, batch) if batch else []
                for image, status in zip(batch, statuses, strict=True):
                    if status == 0:
                        self.acknowledged[image.SOPInstanceUID] = image.SeriesInstanceUID
                left = [image for image in left if image.SOPInstanceUID not in self.acknowledged]
                if 0 not in statuses:
                    time.sleep(0.2)

    def reach(self, count: int) -> None:
        """Wait until ``count`` images are acknowledged."""
        wait_until(lambda: len(self.acknowledged) >= count, seconds=900)

    def finish(self, spool: Path) -> None:
        """Wait until every image is acknowledged and the spool is empty."""
        self.allowed = self.images
        self.reach(self.images)
        wait_until(lambda: is_drained(spool), seconds=900)

    def report(self) -> bool:
        """Print what arrived, and return whether all is well."""
        series: dict[str, set[str]] = defaultdict(set)
        for source, arrivals in self.arrivals.items():
            series[self.acknowledged[source]].update(arrival[1] for arrival in arrivals)
        faults = {
            "lost": len(self.acknowledged.keys() - self.arrivals.keys()),
            "under two UIDs or with two sets of pixels": sum(
                len(set(arrivals)) > 1 for arrivals in self.arrivals.values()
            ),
            "series split in two": sum(len(uids) > 1 for uids in series.values()),
        }
        repeats = sum(map(len, self.arrivals.values())) - len(self.arrivals)
        print(f"  acknowledged: {len(self.acknowledged)}\n  repeat deliveries: {repeats}")
        for name, count in faults.items():
            print(f"  {name}: {count}")
        return not any(faults.values())


def run_with_kills(node: NodeProcess, archive: Archive, traffic: Traffic, kills: int) -> None:
    """Kill the node at random moments. The destination is down for two lives in every five."""
    rng = random.Random(0)
    busy = dict.fromkeys(QUEUES, 0)
    for life in range(kills):
        traffic.allowed = traffic.images * (life + 1) // (kills + 1)
        moment = traffic.allowed - rng.randrange(traffic.images // (kills + 1) // 2 + 1)
        if life % 5 not in (1, 2):
            archive.start()
        with node.running():
            traffic.reach(moment)
            time.sleep(rng.uniform(0, 0.3))
        archive.stop()
        for queue in QUEUES:
            busy[queue] += any((node.spool / queue).iterdir())
    print("  kills that found images in " + ", ".join(f"{q}: {n}" for q, n in busy.items()))
    archive.start()
    with node.running():
        traffic.finish(node.spool)


def run_for_memory(node: NodeProcess, archive: Archive, traffic: Traffic) -> bool:
    """Read one process's memory after each fifth of the images. The third meets an outage."""
    memory = []
    archive.start()
    with node.running() as process:
        for fifth in range(1, 6):
            if fifth == 3:
                archive.stop()
            traffic.reach(traffic.images * fifth // 5)
            if fifth == 3:
                archive.start()
            if fifth == 5:
                traffic.finish(node.spool)
            memory.append(resident_megabytes(process))
    print("  memory after each fifth: " + ", ".join(f"{one:.0f}" for one in memory) + " MB")
    return max(memory) < 1.1 * memory[0]


def main() -> int:
    """Run both parts, and return the exit status."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=2000)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--size", type=int, default=64, help="pixels along a side of an image")
    arguments = parser.parse_args()
    results = []
    for kills in (arguments.kills, 0):
        print(f"{SENDERS} senders, {arguments.images} images, {kills} kills", flush=True)
        traffic = Traffic(arguments.images, arguments.size)
        with (
            tempfile.TemporaryDirectory() as folder,
            reserved_port() as port,
            reserved_port() as destination,
            traffic.flowing(port),
        ):
            node = NodeProcess(Path(folder), port, destination, "--idle", "0.2")
            archive = Archive(destination, traffic.arrive)
            try:
                if kills:
                    run_with_kills(node, archive, traffic, kills)
                else:
                    results.append(run_for_memory(node, archive, traffic))
            finally:
                archive.stop()
        results.append(traffic.report())
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
