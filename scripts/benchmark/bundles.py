"""Every bundle through every interface, on a small and a large input of odd size."""

import argparse
import tempfile
from pathlib import Path

from monai_softae.inference.bundles import bundle_names
from scripts.benchmark.interfaces import interface_seconds
from scripts.benchmark.timing import (
    dncnn_seconds,
    header,
    picture,
    redcnn_seconds,
    row,
    save_picture,
    save_volume,
    slices,
)


def run(arguments: argparse.Namespace) -> None:
    """Print seconds, and the function's speed as a multiple of RED-CNN's or DnCNN's."""
    device = arguments.device
    header(["bundle", "input", "function", "transform", "command", "bundle", "× peer"])
    for count, side in ((1, 251), (6, 1021)):
        volume, colours = slices(count, side), picture(3, side, side * 3 // 2)
        with tempfile.TemporaryDirectory() as work:
            inputs = {
                "ldct": (
                    f"{count} of {side}²",
                    volume,
                    save_volume(volume, Path(work, "series")),
                    count * redcnn_seconds(side, device),
                ),
                "image": (
                    f"{side} × {side * 3 // 2}",
                    colours,
                    save_picture(colours, Path(work, "a.png")),
                    dncnn_seconds(colours, device),
                ),
            }
            for name in bundle_names():
                label, array, source, peer = inputs[name.partition("_")[0]]
                times = interface_seconds(array, source, model=name, device=device)
                row(f"`{name}`", label, *times, peer / times[0])
