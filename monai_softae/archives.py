"""Share the jobs under a folder between the ranks that ``torchrun`` started."""

import os
import zlib
from collections.abc import Iterable
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import TypeVar

import torch
import torch.distributed as dist

from monai_softae.io.jobs import Found, identify, list_jobs
from monai_softae.io.runs import summarise
from monai_softae.pipeline import Settings, Summary

Item = TypeVar("Item")

# A rank that is finished waits for the slowest. torchrun, not this limit, notices a lost rank.
_PATIENCE = timedelta(days=20)


def denoise_share(source: str, target: str, settings: Settings, *, nifti: bool) -> Summary | None:
    """Do this rank's part of :func:`~monai_softae.denoise_files`.

    Returns:
        On rank 0, the summary of all ranks, or its error; on the others, ``None``.
    """
    store, rank, ranks = next(dist.rendezvous("env://", timeout=_PATIENCE))
    # After a restart, torchrun's store still holds the addresses of the ranks before.
    store = dist.PrefixStore(f"attempt {os.environ['TORCHELASTIC_RESTART_COUNT']}", store)
    dist.init_process_group("gloo", store=store, rank=rank, world_size=ranks, timeout=_PATIENCE)

    def identify_all(paths: list[Path]) -> list[Found]:
        own = (path for path in paths if zlib.crc32(os.fsencode(path)) % ranks == rank)
        return sorted(_gather(map(identify, own)), key=lambda found: str(found.path))

    try:
        plan = list_jobs(source, target, nifti=nifti, identify_all=identify_all)
        share = sorted(plan.jobs, key=lambda job: -job.slices)[rank::ranks]
        if settings.device == "cuda" or (settings.device is None and torch.cuda.is_available()):
            index = int(os.environ["LOCAL_RANK"]) % max(torch.cuda.device_count(), 1)
            settings = replace(settings, device=f"cuda:{index}")
        outcomes = _gather(settings.run(share, progress=rank == 0))
    finally:
        dist.destroy_process_group()
    return summarise(plan, outcomes) if rank == 0 else None


def _gather(own: Iterable[Item]) -> list[Item]:
    shares: list[list[Item]] = [[] for _ in range(dist.get_world_size())]
    dist.all_gather_object(shares, list(own))
    return [item for share in shares for item in share]
