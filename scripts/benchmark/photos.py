"""``image_softae``: its speed beside DnCNN's, and its memory and seams on a large picture."""

import argparse
import tempfile
from pathlib import Path

import torch

from monai_softae.inference import load_model
from monai_softae.io.pictures import read_picture
from scripts.benchmark.timing import dncnn_seconds, measure_command, picture, save_picture, seconds

_CHECKED_SIDE = 1200  # wide enough to hold the corners of several tiles


def _speed(device: torch.device) -> None:
    model, grey = load_model("image_softae", device), picture(1, 512, 512)
    batch = grey.repeat(model.batch_size(512, 512), axis=0)
    model(batch)
    ours, peer = seconds(lambda: model(batch)) / len(batch), dncnn_seconds(grey, device)
    print(f"\nGrey, 512²: {1000 * ours:.0f} ms, {peer / ours:.1f}× DnCNN's speed.")


def _large(device: torch.device) -> None:
    with tempfile.TemporaryDirectory() as folder:
        source = save_picture(picture(3, 4000, 6000), Path(folder, "noisy.png"))
        target = Path(folder, "denoised.png")
        time, megabytes = measure_command(source, target, device=device)
        print(f"24 megapixels: {time:.0f} s, {megabytes / 1000:.2f} GB")
        noisy, output = (torch.from_numpy(read_picture(path).values()) for path in (source, target))
    network = load_model("image_softae", "cpu").network(3).requires_grad_(False)
    whole = network(noisy[None, :, :_CHECKED_SIDE, :_CHECKED_SIDE], network.survey(noisy[None]))
    rows, columns = (side - network.reach for side in whole.shape[2:])
    steps = (
        255 * (whole[0, :, :rows, :columns].clamp(0, 1) - output[:, :rows, :columns]).abs().max()
    )
    print(f"Furthest from an untiled pass: {steps:.3f} of an 8-bit step; rounding allows 0.5.")


def run(arguments: argparse.Namespace) -> None:
    """Time grey pictures, then run the command on a large one and check a part against one pass."""
    _speed(arguments.device)
    _large(arguments.device)
