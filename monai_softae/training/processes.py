"""Train in several processes under torchrun."""

import os

import torch

from monai_softae.inference import choose_device


def join_processes() -> torch.device:
    """Open torchrun's process group, and return this process's device: its own GPU, or the CPU."""
    if "LOCAL_RANK" not in os.environ:
        raise ValueError("multi_gpu_train.json needs torchrun: torchrun -m monai.bundle run ...")
    on_gpu = torch.cuda.is_available()
    device = choose_device(f"cuda:{os.environ['LOCAL_RANK']}" if on_gpu else "cpu")
    if on_gpu:
        torch.cuda.set_device(device)
    if not torch.distributed.is_initialized():
        torch.distributed.init_process_group("nccl" if on_gpu else "gloo")
    return device
