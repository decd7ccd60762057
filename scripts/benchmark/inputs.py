"""Awkward files, and every bundle through every interface."""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

import imagecodecs
import nibabel
import numpy as np
import torch
from PIL import Image
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate

from monai_softae import denoise, denoise_files
from monai_softae.inference.bundles import bundle_names
from monai_softae.io.dicom import new_series, save_series
from scripts.benchmark.interfaces import interface_seconds
from scripts.benchmark.timing import header, row, seconds, slices


def _series(volume: np.ndarray, seed: int = 0) -> list[Dataset]:
    return new_series(volume, spacing=0.7, thickness=3, description="", seed=seed)


def _plain(volume: np.ndarray, folder: Path) -> None:
    save_series(_series(volume), folder / "series")


def _jpeg_2000(volume: np.ndarray, folder: Path) -> None:
    images = _series(volume)
    for image in images:
        encoded = imagecodecs.jpeg2k_encode(image.pixel_array, codecformat="j2k")
        image.add_new("PixelData", "OB", encapsulate([bytes(encoded)]))
        image.file_meta.TransferSyntaxUID = uid.JPEG2000Lossless
    save_series(images, folder / "series")


def _gzipped_nifti(volume: np.ndarray, folder: Path) -> None:
    image = nibabel.Nifti1Image(volume.T.astype(np.int16), np.diag([0.7, 0.7, 3, 1]))
    nibabel.save(image, folder / "volume.nii.gz")


def _one_series_each(volume: np.ndarray, folder: Path) -> None:
    for index, one in enumerate(volume):
        save_series(_series(one[None], index), folder / str(index))


def _files(
    name: str, volume: np.ndarray, write: Callable[[np.ndarray, Path], None], device: torch.device
) -> None:
    def from_files(source: str) -> None:
        with tempfile.TemporaryDirectory() as output:
            denoise_files(source, output, device=device)

    denoise(volume[:2], device=device)
    with tempfile.TemporaryDirectory() as source:
        write(volume, Path(source))
        files = seconds(lambda: from_files(source))
    array = seconds(lambda: denoise(volume, device=device))
    row(name, files, array, files / array)


def _bundles(count: int, side: int, device: torch.device) -> None:
    header(["bundle, seconds", "function", "transform", "command", "bundle"])
    volume = slices(count, side)
    # Three equal channels would be denoised as one.
    tints = np.array([160, 170, 180], np.float32)[:, None, None]
    picture = ((slices(3, 2 * side)[..., 1:] + tints) / 400).clip(0, 1)
    with tempfile.TemporaryDirectory() as work:
        _plain(volume, Path(work))
        Image.fromarray((255 * picture).astype(np.uint8).transpose(1, 2, 0)).save(f"{work}/a.png")
        for name in bundle_names():
            array, source = (volume, "series") if name.startswith("ldct") else (picture, "a.png")
            row(name, *interface_seconds(array, Path(work, source), model=name, device=device))


def run(arguments: argparse.Namespace) -> None:
    """Print the time from files to files beside that of the same pixels in memory."""
    size, count, device = arguments.sizes[0], arguments.counts[0], arguments.device
    odd = size - 3
    header(["input", "files, s", "array, s", "ratio"])
    _files(f"{count} slices of {odd}²", slices(count, odd), _plain, device)
    _files(f"{count} slices of {size}², JPEG 2000", slices(count, size), _jpeg_2000, device)
    _files(f"{count} slices of {size}², .nii.gz", slices(count, size), _gzipped_nifti, device)
    many = 25 * count
    _files(f"{many:,} series of one 64² slice", slices(many, 64), _one_series_each, device)
    _bundles(max(count // 4, 1), odd, device)
