"""How noisy each ray through a slice is, and the image noise that follows from that."""

import numpy as np
from PIL import Image

from monai_softae.data.projection import PITCH, Kernel, projector

#: Attenuation of water per millimetre, at the mean energy of a 120 kV beam.
WATER = 0.019

# Fitted to the direction and place of the noise in quarter-dose minus full-dose slices of
# patients L096 and L143 of the 2016 Low Dose CT Grand Challenge.
_HARDENING = 0.9  # A long path hardens the beam, which is then attenuated less.
_BOWTIE_DEPTH = 2.4
_BOWTIE_WIDTH_MM = 145.0

_LONGEST_PATH = 11.0  # Scanners smooth rays that are starved further, as behind metal.
_COARSE = 128  # Paths change slowly from ray to ray, so an image of this size gives them.


def log_transmission(paths: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return the log of the share of photons that pass the bowtie filter and the patient.

    Args:
        paths: Line integrals of attenuation, ``(views, cells)``.
        offsets: Distance of each cell from the centre, in millimetres.
    """
    bowtie = -_BOWTIE_DEPTH * np.expm1(-((offsets / _BOWTIE_WIDTH_MM) ** 2))
    return -_HARDENING * np.minimum(paths, _LONGEST_PATH) - bowtie


class Beam:
    """The rays through one slice, on a coarse grid of views and cells.

    Args:
        hu: The slice, ``(height, width)``, in HU.
        spacing: Pixel size in millimetres.

    Attributes:
        photon_variance: Variance of each ray's line integral that photon counting causes,
            relative to that of the central ray through air.
    """

    def __init__(self, hu: np.ndarray, *, spacing: float) -> None:
        if not 0 < spacing < np.inf:
            raise ValueError(f"The pixel spacing must be above 0 mm, got {spacing}.")
        size = max(hu.shape)
        self.spacing = spacing
        self._fine, self._coarse = projector(size), projector(_COARSE)
        self._zoom = size / _COARSE
        self._shape = hu.shape
        self._slice = tuple(slice((size - side) // 2, (size + side) // 2) for side in hu.shape)
        density = np.zeros((size, size), np.float32)
        density[self._slice] = np.clip(1 + hu / 1000, 0, 4)
        step = spacing * self._zoom
        paths = self._coarse.project(_resize(density, (_COARSE, _COARSE))) * WATER * step
        self.photon_variance = np.exp(-log_transmission(paths, self._coarse.offsets * step))

    def mean_through(self, rays: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return, for each point of the slice, the mean of ``rays`` over those that cross it."""
        down = (rows - (self._shape[0] - 1) / 2) / self._zoom
        across = (columns - (self._shape[1] - 1) / 2) / self._zoom
        total = np.zeros(len(rows))
        for angle, view in zip(self._coarse.angles, rays, strict=True):
            offset = across * np.cos(angle) + down * np.sin(angle)
            total += np.interp(offset, self._coarse.offsets, view)
        return total / len(rays)

    def draw(self, variance: np.ndarray, kernel: Kernel, rng: np.random.Generator) -> np.ndarray:
        r"""Draw independent noise on every ray and reconstruct it.

        A pixel gets the variance :math:`\bar v \int f^2 K(f)^2 df`, where :math:`\bar v` is
        :meth:`mean_through` of ``variance`` and :math:`f` is in cycles per pixel.
        """
        shape = self._fine.shape
        sinogram = rng.standard_normal(shape, np.float32)
        sinogram *= _resize(np.sqrt(variance * shape[0] / (2 * np.pi**2 * PITCH)), shape)
        return self._fine.reconstruct(sinogram, lambda f: kernel(f / self.spacing))[self._slice]


def _resize(image: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    picture = Image.fromarray(image.astype(np.float32, copy=False))
    return np.asarray(picture.resize(shape[::-1], Image.Resampling.BILINEAR))
