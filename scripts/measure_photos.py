"""Measure image_softae: its speed beside DnCNN's, and its memory and seams on a large picture."""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from skimage import data

from monai_softae.inference import load_model
from monai_softae.inference.model import make_runner
from monai_softae.io.pictures import read_picture
from monai_softae.networks import DnCNN

_CHECKED_SIDE = 1200  # wide enough to hold the corners of several tiles


def speed() -> None:
    """Time one grey 512 × 512 picture through each network, by the same route."""
    image = np.random.default_rng(0).random((1, 1, 512, 512), np.float32)
    networks = {"image_softae": load_model("image_softae").network(), "DnCNN": DnCNN(layers=17)}
    seconds = []
    for name, network in networks.items():
        network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        run = make_runner(network.eval(), torch.device("cpu"))
        seconds.append(min(timeit.repeat(lambda: run(image, None, 1.0), number=1, repeat=4)))  # noqa: B023
        print(f"{name}: {1000 * seconds[-1]:.0f} ms")
    print(f"Ratio: {seconds[1] / seconds[0]:.1f}")


def large(megapixels: float) -> None:
    """Run ``softae denoise`` on a colour picture, and compare a part with one untiled pass."""
    height = round((megapixels * 1e6 / 1.5) ** 0.5)
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "noisy.png"), Path(folder, "denoised.png")
        pixels = np.array(Image.fromarray(data.astronaut()).resize((height * 3 // 2, height)))
        rng = np.random.default_rng(0)
        for row in pixels:
            row[...] = np.clip(rng.normal(row, 15), 0, 255)
        Image.fromarray(pixels).save(source, compress_level=0)
        began = time.perf_counter()
        command = [sys.executable, "-m", "monai_softae", "denoise", str(source), str(target)]
        subprocess.run([*command, "--device", "cpu"], check=True)
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9
        print(f"{megapixels:g} megapixels: {time.perf_counter() - began:.0f} s, {peak:.2f} GB")
        noisy, output = (torch.from_numpy(read_picture(path).values()) for path in (source, target))
    network = load_model("image_softae", "cpu").network(3).requires_grad_(False)
    whole = network(noisy[None, :, :_CHECKED_SIDE, :_CHECKED_SIDE], network.survey(noisy[None]))
    rows, columns = (side - network.reach for side in whole.shape[2:])
    steps = (
        255 * (whole[0, :, :rows, :columns].clamp(0, 1) - output[:, :rows, :columns]).abs().max()
    )
    print(f"Furthest from an untiled pass: {steps:.3f} of an 8-bit step; rounding allows 0.5.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["speed", "large"])
    parser.add_argument("--megapixels", type=float, default=24)
    arguments = parser.parse_args()
    if arguments.measure == "speed":
        speed()
    else:
        large(arguments.megapixels)
