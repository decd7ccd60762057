"""The noise of a lower dose, for a slice that is already reconstructed.

Only the noise is reconstructed, so its streaks follow the anatomy and the anatomy is untouched.
"""

from collections.abc import Sequence

import numpy as np

from monai_softae.data.dose_beam import Beam
from monai_softae.data.dose_spectrum import measure_noise

LOWEST_DOSE = 0.01

# Electronic noise over photon noise at routine dose. It grows with a ray's attenuation, and levels
# off beyond the onset, because thick patients get more tube current. Fitted to patients L096 and
# L143 of the 2016 Low Dose CT Grand Challenge.
_ELECTRONIC_SHARE = 0.17
_ELECTRONIC_ONSET = 150.0


def check_dose(dose: float) -> float:
    """Return ``dose`` if it is a fraction of the input's dose that can be simulated."""
    if not LOWEST_DOSE <= dose <= 1:
        raise ValueError(
            f"The dose is a fraction of the input's, from {LOWEST_DOSE} to 1, got {dose}. "
            "For a quarter of the dose, give 0.25."
        )
    return float(dose)


def pixel_size(spacing: Sequence[float] | None) -> float:
    """Return one size in millimetres for a file's pixel spacing; a usual one if it has none.

    The size shapes the streaks. The level and the texture of the noise hardly depend on it.
    """
    return float(np.mean(spacing)) if spacing and min(spacing) > 0 else 0.7


class SliceNoise:
    r"""The noise of one slice, calibrated from the slice itself.

    With :math:`q` the inverse of a ray's photon count and :math:`e` its electronic noise, the ray
    has the variance :math:`q / D + e / D^2` at a fraction :math:`D` of the dose.

    Args:
        hu: The slice, ``(height, width)``, in HU.
        spacing: Pixel size in millimetres.
        padding: True at pixels that hold no measurement. They get no noise.

    Attributes:
        kernel: The reconstruction kernel that explains the texture of the slice's noise.
        found: Whether the slice has any noise. If not, all draws are zero.
    """

    def __init__(
        self,
        hu: np.ndarray,
        *,
        spacing: float,
        padding: np.ndarray | None = None,
    ) -> None:
        if not np.isfinite(hu).all():
            raise ValueError("The slice has NaN or infinite pixels. Replace them first.")
        self._padding = np.zeros(hu.shape, bool) if padding is None else padding
        self._beam = Beam(np.where(self._padding, -1000.0, hu), spacing=spacing)
        photon = self._beam.photon_variance
        electronic = _ELECTRONIC_SHARE * photon**2 / (photon + _ELECTRONIC_ONSET)
        level, self.kernel = measure_noise(
            hu,
            padding=self._padding,
            spacing=spacing,
            ray_variance=lambda *point: self._beam.mean_through(photon + electronic, *point),
        )
        self.found = level > 0
        self._photon, self._electronic = level * photon, level * electronic

    def added(self, dose: float, rng: np.random.Generator) -> np.ndarray:
        """Draw the noise that takes the slice to the fraction ``dose`` of its dose."""
        ratio = 1 / check_dose(dose)
        return self._draw((ratio - 1) * self._photon + (ratio**2 - 1) * self._electronic, rng)

    def twin(self, rng: np.random.Generator) -> np.ndarray:
        """Draw noise like the slice's own, and independent of it."""
        return self._draw(self._photon + self._electronic, rng)

    def _draw(self, variance: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return np.where(self._padding, 0, self._beam.draw(variance, self.kernel, rng))


def simulate_noise(
    hu: np.ndarray,
    *,
    dose: float,
    spacing: float,
    rng: np.random.Generator,
    padding: np.ndarray | None = None,
) -> np.ndarray:
    """Return the noise to add to a slice to take it to a fraction of its dose.

    See :class:`SliceNoise` for the arguments.
    """
    return SliceNoise(hu, spacing=spacing, padding=padding).added(dose, rng)
