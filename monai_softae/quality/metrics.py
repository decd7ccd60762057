"""PSNR, SSIM and RMSE of a CT slice against its reference, under named protocols.

The window and the peak alone move a PSNR by many decibels, so a figure means nothing without
its protocol.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from skimage.metrics import structural_similarity

#: The window, in HU, to which each protocol clips both images. Its width is the peak.
PROTOCOLS = {
    "default": (-160.0, 240.0),
    "paper": (-300.0, 300.0),
    "full-range": (-1024.0, 3072.0),
}


@dataclass(frozen=True)
class Scores:
    """How close a slice is to its reference: PSNR in dB, SSIM, and RMSE in HU."""

    psnr: float
    ssim: float
    rmse: float


def window_of(protocol: str) -> tuple[float, float]:
    """Return the lowest and highest CT number that a protocol keeps."""
    if protocol not in PROTOCOLS:
        raise ValueError(f"There is no protocol {protocol!r}. Choose from {', '.join(PROTOCOLS)}.")
    return PROTOCOLS[protocol]


def rmse(image: ArrayLike, reference: ArrayLike, *, protocol: str = "default") -> float:
    """Return the root mean square error in HU, inside the protocol's window."""
    clipped, clipped_reference, _ = _clip(image, reference, protocol)
    return math.sqrt(np.mean((clipped - clipped_reference) ** 2))


def psnr(image: ArrayLike, reference: ArrayLike, *, protocol: str = "default") -> float:
    """Return the peak signal-to-noise ratio in dB; it is infinite where the images agree.

    Example:
        >>> psnr(np.full((8, 8), 44.0), np.full((8, 8), 40.0))
        40.0
    """
    low, high = window_of(protocol)
    error = rmse(image, reference, protocol=protocol)
    return 20 * math.log10((high - low) / error) if error else math.inf


def ssim(image: ArrayLike, reference: ArrayLike, *, protocol: str = "default") -> float:
    """Return the structural similarity, with scikit-image's default 7 × 7 uniform window."""
    clipped, clipped_reference, peak = _clip(image, reference, protocol)
    return float(structural_similarity(clipped, clipped_reference, data_range=peak))


def score(image: ArrayLike, reference: ArrayLike, *, protocol: str = "default") -> Scores:
    """Return all three measures of one slice. Both images are ``(H, W)``, in HU."""
    return Scores(*(measure(image, reference, protocol=protocol) for measure in (psnr, ssim, rmse)))


def _clip(
    image: ArrayLike, reference: ArrayLike, protocol: str
) -> tuple[np.ndarray, np.ndarray, float]:
    low, high = window_of(protocol)
    first, second = (np.asarray(each, dtype=np.float64) for each in (image, reference))
    if first.ndim != 2 or first.shape != second.shape:
        raise ValueError(
            f"Scoring needs two slices of one shape (H, W), got {first.shape} and {second.shape}."
        )
    return first.clip(low, high), second.clip(low, high), high - low
