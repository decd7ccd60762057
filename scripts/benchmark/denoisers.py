"""Each CT denoiser's time for a slice and its gain, beside RED-CNN and scikit-image's."""

import argparse
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from skimage.restoration import denoise_nl_means, denoise_wavelet

from monai_softae.data.pairs import find_pairs
from monai_softae.inference import Model, load_model
from monai_softae.inference.bundles import bundle_names
from monai_softae.quality.evaluation import evaluate
from scripts.benchmark.timing import header, redcnn_seconds, row, seconds, slices

# Multiples of the noise that scored best, of four or five, on the training patient L192.
_WAVELET, _MEANS = 0.7, 1.3


def _noise(hu: np.ndarray) -> float:
    """Return the typical standard deviation of the quieter 8×8 blocks of soft tissue.

    scikit-image's own estimate assumes white noise, and finds a fraction of CT's.
    """
    rows, columns = (length // 8 for length in hu.shape)
    blocks = hu[: 8 * rows, : 8 * columns].reshape(rows, 8, columns, 8)
    return float(np.percentile(blocks.std((1, 3))[np.abs(blocks.mean((1, 3))) < 200], 35))


def wavelet(hu: np.ndarray) -> np.ndarray:
    """BayesShrink."""
    return denoise_wavelet(hu, sigma=_WAVELET * _noise(hu), wavelet="sym4", wavelet_levels=3)


def non_local_means(hu: np.ndarray) -> np.ndarray:
    """Fast non-local means."""
    return denoise_nl_means(hu, patch_size=5, patch_distance=3, h=_MEANS * _noise(hu))


def _slice_seconds(denoiser: Callable[[np.ndarray], np.ndarray], size: int) -> float:
    if isinstance(denoiser, Model):
        batch = slices(denoiser.batch_size(size, size), size)
        denoiser(batch)
        return seconds(lambda: denoiser(batch)) / len(batch)
    batch = slices(torch.get_num_threads(), size)
    with ThreadPoolExecutor(len(batch)) as pool:
        return seconds(lambda: list(pool.map(denoiser, batch))) / len(batch)


def _plot(points: dict[str, tuple[float, float | None]], title: str, path: Path) -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for name, (milliseconds, gain) in points.items():
        if gain is None:
            axes.axvline(milliseconds, color="grey", linestyle="--", label=f"{name} (not scored)")
        else:
            axes.plot(milliseconds, gain, "o" if name.startswith("ldct") else "s", label=name)
    axes.set(xscale="log", xlabel="milliseconds a slice", ylabel="gain in PSNR, dB", title=title)
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(path, dpi=110)


def run(arguments: argparse.Namespace) -> None:
    """Print the table, and draw the first size against the first data set."""
    sizes, device = arguments.sizes, arguments.device
    names = [name for name in bundle_names() if name.startswith("ldct")]
    denoisers: dict[str, Callable[[np.ndarray], np.ndarray]] = {
        **{name: load_model(name, device) for name in names},
        "wavelet": wavelet,
        "non-local means": non_local_means,
    }
    times = {"RED-CNN": [redcnn_seconds(size, device) for size in sizes]}
    times |= {key: [_slice_seconds(one, size) for size in sizes] for key, one in denoisers.items()}
    if arguments.redcnn:
        denoisers["RED-CNN"] = load_model(arguments.redcnn, device)
    scores = [evaluate(find_pairs(folder), denoisers).mean for folder in arguments.pairs]
    columns = [f"{what} at {size}²" for size in sizes for what in ("ms", "× RED-CNN")]
    header(["denoiser", *columns, *(f"dB on {folder.name}" for folder in arguments.pairs)])
    points = {}
    for name, own in times.items():
        pairs = zip(own, times["RED-CNN"], strict=True)
        gains = [mean.gain(name) if name in denoisers else None for mean in scores]
        cells = [cell for ours, peer in pairs for cell in (1000 * ours, peer / ours)]
        row(name, *cells, *("not scored" if gain is None else f"{gain:+.2f}" for gain in gains))
        points[name] = (1000 * own[0], gains[0] if gains else None)
    if arguments.plot:
        _plot(
            points, f"{sizes[0]} × {sizes[0]} pixels on the {device.type.upper()}", arguments.plot
        )
