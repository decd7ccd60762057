"""Spread images over the CPU's cores."""

import ctypes
import functools
import os
import platform
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
import torch

from monai_softae.inference.runner import Runner
from monai_softae.networks.base import Restorer

T = TypeVar("T")

# Each worker holds up to 200 MB. Beyond this many cores, each takes several.
_MOST_WORKERS = 4
_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3


@functools.cache
def keep_freed_memory() -> None:
    """Have glibc reuse freed blocks of up to 64 MB, in place of returning them at once.

    Otherwise each layer's output is new memory, and page faults cost as much as arithmetic.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)  # Older releases take no more than this.
        mallopt(_M_MMAP_THRESHOLD, 64 << 20)
        mallopt(_M_TOP_PAD, 64 << 20)
        mallopt(_M_TRIM_THRESHOLD, 256 << 20)


def _worker_count() -> int:
    """Return how many images to work on at once: the most that leave no core idle."""
    threads = torch.get_num_threads()
    return min(range(_MOST_WORKERS, 0, -1), key=lambda workers: threads % workers)


@functools.cache
def _pool(process: int, threads: int) -> ThreadPoolExecutor:
    """Start the workers of a process, which share torch's ``threads`` between them."""
    workers = _worker_count()
    started = threading.Barrier(workers)

    def take_share(_: int) -> None:
        torch.get_num_threads()  # A thread's first use of torch resets its count: get that over.
        torch.set_num_threads(threads // workers)
        started.wait()

    pool = ThreadPoolExecutor(workers, thread_name_prefix=f"softae-{process}")
    list(pool.map(take_share, range(workers)))
    torch.set_num_threads(threads)  # The workers also changed the default for new threads.
    return pool


def _run_side_by_side(work: Callable[[T], None], items: Sequence[T]) -> None:
    """Call ``work`` on each item, one item a core.

    Cores that have an image each never wait for one another between layers, so they lose
    little to a thread that reads or writes files. A lone item gets all the cores.
    """
    if len(items) == 1 or _worker_count() == 1:
        for item in items:
            work(item)
    else:
        list(_pool(os.getpid(), torch.get_num_threads()).map(work, items))


class CpuRunner(Runner):
    """Gives each core an image of its own."""

    def __init__(self, network: Restorer, device: torch.device) -> None:
        super().__init__(network, device)
        keep_freed_memory()
        # Half of 1024 with its overlap: its subbands fit in the blocks that the allocator reuses.
        # A network that needs little overlap gains more from tiles that stay in the cache.
        self.tile_side = 608 if network.reach > 16 else 256

    def batch_size(self, height: int, width: int) -> int:
        return _worker_count() * min(max(4 * 512 * 512 // (height * width), 1), 32)

    def __call__(
        self, images: np.ndarray, padding: np.ndarray | None, strength: float
    ) -> np.ndarray:
        output = np.empty(images.shape, np.float32)
        area = images.shape[-2] * images.shape[-1]
        # Alone, a slice gets the same bits whatever came with it. Only thumbnails share a call.
        step = 1 if area > 32 * 32 else 64

        def work(start: int) -> None:
            part = slice(start, start + step)
            declared = None if padding is None else padding[part]
            self._denoise(images[part], declared, strength, torch.from_numpy(output[part]))

        _run_side_by_side(work, range(0, len(images), step))
        return output
