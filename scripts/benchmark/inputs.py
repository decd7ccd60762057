"""Awkward files, beside the same pixels in memory."""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

import imagecodecs
import nibabel
import numpy as np
import torch
from pydicom import uid
from pydicom.encaps import encapsulate

from monai_softae import denoise, denoise_files
from monai_softae.io.dicom import new_series, save_series
from scripts.benchmark.timing import header, row, save_volume, seconds, slices


def _jpeg_2000(volume: np.ndarray, folder: Path) -> None:
    images = new_series(volume, spacing=0.7, thickness=3, description="")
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
        save_volume(one[None], folder / str(index), index)


def _files(
    name: str, volume: np.ndarray, write: Callable[[np.ndarray, Path], object], device: torch.device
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


def run(arguments: argparse.Namespace) -> None:
    """Print the time from files to files beside that of the same pixels in memory."""
    size, count, device = arguments.sizes[0], arguments.counts[0], arguments.device
    odd = size - 3
    header(["input", "files, s", "array, s", "ratio"])
    _files(f"{count} slices of {odd}²", slices(count, odd), save_volume, device)
    _files(f"{count} slices of {size}², JPEG 2000", slices(count, size), _jpeg_2000, device)
    _files(f"{count} slices of {size}², .nii.gz", slices(count, size), _gzipped_nifti, device)
    many = 25 * count
    _files(f"{many:,} series of one 64² slice", slices(many, 64), _one_series_each, device)
