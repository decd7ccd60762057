"""The noise of a lower dose, for a slice that is already reconstructed."""

import numpy as np
from PIL import Image

from monai_softae.data.projection import Kernel, projector

WATER = 0.019  # Attenuation per millimetre
_COARSE = 128  # Attenuation paths are smooth, so they are computed on a grid of this size.


def _resize(image: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    picture = Image.fromarray(image.astype(np.float32, copy=False))
    return np.asarray(picture.resize(shape[::-1], Image.Resampling.BILINEAR))


def streak_noise(
    hu: np.ndarray, *, kernel: Kernel, spacing: float, rng: np.random.Generator
) -> np.ndarray:
    """Return CT noise for a slice, with a standard deviation of 1 over the body."""
    size = max(hu.shape)
    top, left = ((size - side) // 2 for side in hu.shape)
    inside = np.s_[top : top + hu.shape[0], left : left + hu.shape[1]]
    density = np.zeros((size, size), np.float32)
    density[inside] = np.clip(1 + hu / 1000, 0, 4)
    paths = projector(_COARSE).project(_resize(density, (_COARSE, _COARSE)))
    paths *= WATER * spacing * size / _COARSE
    offsets = projector(_COARSE).offsets * spacing * size / _COARSE
    exponent = 0.9 * np.minimum(paths, 11)
    exponent += 2.4 * -np.expm1(-((offsets / 145) ** 2))
    scanner = projector(size)
    sinogram = rng.standard_normal(scanner.shape, np.float32)
    sinogram *= _resize(np.exp((exponent - exponent.max()) / 2), scanner.shape)
    noise = scanner.reconstruct(sinogram, lambda f: kernel(f / spacing))[inside]
    body = hu > -500
    return noise / (noise[body] if body.sum() > 1 else noise).std()
