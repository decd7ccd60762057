"""Choose the device to run on."""

import shutil
import sysconfig
from importlib.util import find_spec
from pathlib import Path

import torch


def choose_device(device: str | torch.device | None = None) -> torch.device:
    """Return ``device`` once it is known to exist. Left out, it is a GPU where there is one.

    In a DataLoader's worker the default is the CPU: a forked worker cannot start CUDA, and each
    spawned one would take its own share of the card.
    """
    if device is None:
        on_gpu = torch.utils.data.get_worker_info() is None and torch.cuda.is_available()
        device = "cuda" if on_gpu else "cpu"
    try:
        chosen = torch.device(device.lower() if isinstance(device, str) else device)
    except RuntimeError:
        chosen = None
    if chosen is None or chosen.type not in ("cpu", "cuda"):
        raise ValueError(f"device must be cpu, cuda or cuda:N, got {device!r}.")
    if chosen.type == "cpu":
        return torch.device("cpu")
    count = torch.cuda.device_count()
    if (chosen.index or 0) >= count:
        raise ValueError(f"There is no device {chosen}: torch sees {count} GPUs. Use cpu.")
    return chosen if chosen.index is not None else torch.device("cuda", torch.cuda.current_device())


def can_compile(device: torch.device) -> bool:
    """Say whether ``torch.compile`` works there. Triton needs a recent GPU and a C compiler."""
    return (
        device.type == "cuda"
        and torch.cuda.get_device_capability(device) >= (8, 0)
        and find_spec("triton") is not None
        and shutil.which("gcc") is not None
        and Path(sysconfig.get_path("include"), "Python.h").is_file()
    )
