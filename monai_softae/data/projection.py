"""Parallel-beam projection and filtered back-projection, through the Fourier slice theorem."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import fft, sparse

MAX_SIZE = 2048
#: Width of a detector cell in pixels. Cells are narrower than pixels, as on a scanner, so the
#: noise of a sharp kernel aliases as real noise does.
PITCH = 2 / 3

_MAX_VIEWS = 1152
_TAPS = 4


@dataclass(frozen=True, kw_only=True)
class Kernel:
    r"""A reconstruction kernel: the window on the ramp filter.

    .. math:: K(f) = (1 + b\,(f / c)^2) \; 2^{-(f / c)^r}

    Body kernels have a cutoff near 0.4 and little boost. Lung and bone kernels have a cutoff of
    0.6 to 1 and a boost of up to 3.

    Args:
        cutoff: :math:`c`, in cycles per millimetre.
        boost: :math:`b`, the edge enhancement.
        rolloff: :math:`r`, how steeply the response falls at the cutoff.

    Example:
        >>> Kernel(cutoff=0.4)(np.array([0.0, 0.4])).tolist()
        [1.0, 0.5]
    """

    cutoff: float
    boost: float = 0.0
    rolloff: float = 3.0

    def __call__(self, frequency: np.ndarray) -> np.ndarray:
        """Return the response at frequencies given in cycles per millimetre."""
        ratio = frequency / self.cutoff
        return (1 + self.boost * ratio**2) * np.exp2(-(ratio**self.rolloff))


class Projector:
    """Project square images of one size, and reconstruct them.

    A sinogram has shape ``(views, cells)``. The views cover half a turn, and the detector is one
    and a half times as wide as the image. Both directions take :math:`O(n^2 \\log n)` time: the
    spectrum of a view is a line through the spectrum of the image. Get one from
    :func:`projector`, since building it costs more than using it.

    Attributes:
        angles: Direction of the detector in each view, in radians from the image's rows.
        offsets: Distance of each cell from the centre of the image, in pixels.
    """

    def __init__(self, size: int) -> None:
        if size > MAX_SIZE:
            raise ValueError(
                f"The slice is {size} pixels across, but the projector takes at most {MAX_SIZE}. "
                "Crop it first."
            )
        views = min(3 * size // 2, _MAX_VIEWS)
        cells = 2 * fft.next_fast_len(int(np.ceil(0.75 * size / PITCH)), real=True)
        self.angles = (np.arange(views) + 0.5) * np.pi / views
        self.offsets = (np.arange(cells) - (cells - 1) / 2) * PITCH
        self._grid = fft.next_fast_len(2 * size)

        radius = fft.rfftfreq(cells, PITCH)
        down, across = np.outer(np.sin(self.angles), radius), np.outer(np.cos(self.angles), radius)
        self._in_band = np.maximum(abs(down), abs(across)) < 0.5
        self._gridding = _gridding_matrix(down.ravel(), across.ravel(), self._grid)
        # The transforms count from pixel size // 2 and from cell 0, not from the true centre.
        shift = (down + across) * ((size - 1) / 2 - size // 2) + radius * self.offsets[0]
        self._phase = np.exp(2j * np.pi * shift).astype(np.complex64)

        position = np.arange(size) - size // 2
        self._pixels = np.ix_(position, position)
        taper = _window_transform(position / self._grid)
        self._taper = np.outer(taper, taper).astype(np.float32)

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of a sinogram."""
        return len(self.angles), len(self.offsets)

    def project(self, image: np.ndarray) -> np.ndarray:
        """Return the line integrals of ``image``, with lengths in pixels."""
        padded = np.zeros((self._grid, self._grid), np.float32)
        padded[self._pixels] = image / self._taper
        lines = _multiply(self._gridding, fft.fft2(padded)).reshape(self._phase.shape)
        return fft.irfft(lines * self._phase * self._in_band) / PITCH

    def reconstruct(
        self, sinogram: np.ndarray, window: Callable[[np.ndarray], np.ndarray] = np.ones_like
    ) -> np.ndarray:
        """Return the filtered back-projection of ``sinogram``: the inverse of :meth:`project`.

        Args:
            sinogram: Line integrals, with lengths in pixels.
            window: The kernel's response as a function of cycles per pixel.
        """
        views, cells = self.shape
        response = _ramp(2 * cells) * window(fft.rfftfreq(2 * cells, PITCH))
        spectrum = fft.rfft(sinogram.astype(np.float32, copy=False), 2 * cells)
        spectrum *= response.astype(np.float32)
        lines = fft.rfft(fft.irfft(spectrum)[:, :cells]) * self._phase.conj()
        lines[:, 1:-1] *= 2  # Each stands for its negative frequency too.
        grid = _multiply(self._gridding.T, lines).reshape(self._grid, self._grid)
        image = fft.ifft2(grid, norm="forward", overwrite_x=True).real[self._pixels]
        return image / self._taper * (np.pi / (views * cells))


@lru_cache(maxsize=3)
def projector(size: int) -> Projector:
    """Return the shared :class:`Projector` for images of ``size`` × ``size`` pixels."""
    return Projector(size)


def _ramp(length: int) -> np.ndarray:
    """Return the ramp filter, built in space: sampling ``|f|`` would shift the CT numbers."""
    distance = abs(fft.fftfreq(length, 1 / length).round())
    taps = np.where(distance % 2, -1 / (np.pi * np.maximum(distance, 1)) ** 2, 0)
    taps[0] = 1 / 4
    return fft.rfft(taps).real / PITCH


def _window(distance: np.ndarray) -> np.ndarray:
    """Return the interpolation window, an exponential of a semicircle, at grid distances."""
    return np.exp(2.3 * _TAPS * (np.sqrt(np.maximum(1 - (2 * distance / _TAPS) ** 2, 0)) - 1))


def _window_transform(frequency: np.ndarray) -> np.ndarray:
    """Return the Fourier transform of the window: how interpolation shades the image."""
    nodes, weights = np.polynomial.legendre.leggauss(32)
    distance = nodes * _TAPS / 2
    waves = np.cos(2 * np.pi * np.outer(frequency, distance))
    return waves @ (weights * _window(distance)) * _TAPS / 2


def _gridding_matrix(down: np.ndarray, across: np.ndarray, grid: int) -> sparse.csr_array:
    """Return the matrix that interpolates a ``grid`` × ``grid`` spectrum at these frequencies."""

    def neighbours(frequency: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        position = (frequency * grid).astype(np.float32)[:, None]
        nodes = np.ceil(position - _TAPS / 2) + np.arange(_TAPS, dtype=np.float32)
        return nodes.astype(np.int32) % grid, _window(nodes - position)

    (rows, row_weights), (columns, column_weights) = neighbours(down), neighbours(across)
    weights = row_weights[:, :, None] * column_weights[:, None, :]
    indices = rows[:, :, None] * grid + columns[:, None, :]
    starts = np.arange(0, weights.size + 1, _TAPS**2, dtype=np.int32)
    return sparse.csr_array((weights.ravel(), indices.ravel(), starts), shape=(len(down), grid**2))


def _multiply(matrix: sparse.sparray, values: np.ndarray) -> np.ndarray:
    """Multiply complex64 values by a real matrix, which SciPy would otherwise copy to complex."""
    return (matrix @ values.view(np.float32).reshape(-1, 2)).view(np.complex64)
