"""A drawn upper abdomen, and a simulated scan of it."""

import numpy as np
from scipy import ndimage

from monai_softae.data.dose_beam import WATER, log_transmission
from monai_softae.data.projection import Kernel, projector

#: Width of the phantom's image in millimetres.
FIELD_OF_VIEW = 360.0
#: The CT number of its liver.
LIVER = 105

_AIR, _FAT, _MUSCLE, _BLOOD, _MARROW, _BONE = -1000, -100, 55, 190, 160, 850
_BODY_KERNEL = Kernel(cutoff=0.42)


class _Canvas:
    """An image to paint ellipses on, in millimetres from its centre, bent to look organic."""

    def __init__(self, size: int, level: float) -> None:
        axis = (np.arange(size, dtype=np.float32) - (size - 1) / 2) * FIELD_OF_VIEW / size
        x, y = np.meshgrid(axis, axis)
        self.x = x + 1.6 * np.sin(y / 17 + level / 20) + 0.8 * np.sin((x + y) / 9)
        self.y = y + 1.4 * np.cos(x / 19 - level / 25) + 0.7 * np.sin((x - y) / 11)
        self.hu = np.full((size, size), _AIR, np.float32)

    def ellipse(self, x: float, y: float, a: float, b: float, degrees: float = 0) -> np.ndarray:
        """Return the mask of an ellipse with centre (x, y) and half-axes a and b."""
        cos, sin = float(np.cos(np.radians(degrees))), float(np.sin(np.radians(degrees)))
        across, down = self.x - x, self.y - y
        return ((across * cos + down * sin) / a) ** 2 + ((down * cos - across * sin) / b) ** 2 < 1


def abdomen(size: int = 512, *, level: float = 0.0) -> np.ndarray:
    """Return a noise-free slice of a contrast-enhanced upper abdomen, in HU.

    The liver holds vessels and three faint lesions.

    Args:
        size: Pixels across :data:`FIELD_OF_VIEW`.
        level: Position along the body in millimetres. Organs shift a little from level to level.
    """
    canvas = _Canvas(size, level)
    hu, ellipse = canvas.hu, canvas.ellipse
    hu[ellipse(0, 0, 166, 122)] = 20
    hu[ellipse(0, 0, 164, 120)] = _FAT
    hu[ellipse(0, -1, 150, 106)] = _MUSCLE
    cavity = ellipse(0, -4, 136, 93)
    hu[cavity] = _FAT
    _paint_organs(canvas, cavity & ellipse(0, -4, 134, 91))
    _paint_skeleton(canvas)
    return ndimage.gaussian_filter(hu, 0.7)


def _paint_organs(canvas: _Canvas, cavity: np.ndarray) -> None:
    hu, ellipse = canvas.hu, canvas.ellipse
    liver = ellipse(-86, -8, 62, 84, 12) | ellipse(-28, -64, 68, 32, -8)
    liver &= cavity & ~ellipse(-58, 48, 32, 38, 30)
    hu[liver] = LIVER
    for vessel in [
        (-52, -26, 19, 4.5, 20),
        (-80, -36, 15, 2.4, 15),
        (-78, -20, 17, 2.2, -35),
        (-40, -50, 16, 2.2, -70),
        (-12, -72, 12, 1.4, 10),
        (-104, 4, 3, 2.5, 0),
        (-112, 28, 2, 2, 0),
        (-96, -54, 1.6, 1.6, 0),
        (-122, -8, 1.3, 1.3, 0),
        (-52, -78, 1.2, 1.2, 0),
    ]:
        hu[liver & ellipse(*vessel)] = _BLOOD
    for x, y, radius, value in [(-108, -28, 8, 65), (-68, -60, 5, 60), (-88, 4, 3.5, 50)]:
        hu[ellipse(x, y, radius, radius)] = value

    hu[cavity & ellipse(108, 22, 27, 54, 25) & ~ellipse(68, 22, 27, 34, 10)] = 120  # Spleen
    hu[ellipse(28, -8, 40, 9, 14) | ellipse(-10, -14, 14, 12)] = 95  # Pancreas
    hu[ellipse(64, -48, 35, 25, 25)] = 80  # Stomach: wall, contents and gas
    contents = ellipse(64, -48, 30, 20, 25)
    hu[contents] = 15
    hu[contents & (canvas.y < -58)] = _AIR
    for x, y, radius in [(110, -36, 9), (88, -12, 8), (20, -27, 6)]:  # Bowel
        hu[ellipse(x, y, radius, radius)] = 90
        hu[ellipse(x, y, radius - 2.5, radius - 2.5)] = 20
    for side in (-1, 1):  # Kidneys: cortex, medulla and sinus
        x = 60 * side
        hu[ellipse(x, 46, 22, 28, -30 * side)] = 185
        for angle in np.radians(np.arange(-60, 180, 55)):
            hu[ellipse(x + 12 * side * np.cos(angle), 46 + 15 * np.sin(angle), 4.5, 5)] = 110
        hu[ellipse(x - 8 * side, 39, 15, 6, 42 * side)] = _FAT
        hu[ellipse(x - 24 * side, 27, 19, 2, 32 * side)] = _BLOOD
    hu[ellipse(9, 14, 11, 11)] = _BLOOD + 20  # Aorta
    hu[ellipse(-22, 12, 12, 8, -20)] = 140  # Vena cava


def _paint_skeleton(canvas: _Canvas) -> None:
    hu, ellipse = canvas.hu, canvas.ellipse
    for side in (-1, 1):
        hu[ellipse(28 * side, 86, 27, 18, -8 * side) | ellipse(26 * side, 54, 8, 13)] = _MUSCLE
    bones: list[tuple[float, ...]] = [(0, 45, 20, 17), (0, 70, 14, 13), (0, 91, 3.5, 12)]
    bones += [(19 * side, 74, 13, 3.5, 18 * side) for side in (-1, 1)]
    for degrees in (-32, -6, 22, 52, 128, 158, 186, 212):  # Ribs
        cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
        bones.append((142 * cos, 98 * sin - 3, 10, 4, np.degrees(np.arctan2(98 * cos, -142 * sin))))
    for bone in bones:
        hu[ellipse(*bone)] = _BONE
    for x, y, a, b, *turn in bones:
        hu[ellipse(x, y, a - 1.8, b - 1.8, *turn)] = _MARROW
    hu[ellipse(0, 69, 10.5, 9.5)] = _BONE
    hu[ellipse(0, 69, 9, 8)] = 25  # Spinal canal


def scan(
    hu: np.ndarray,
    *,
    spacing: float,
    photons: float,
    rng: np.random.Generator,
    kernel: Kernel = _BODY_KERNEL,
) -> np.ndarray:
    """Project a square slice, count photons along each ray, and reconstruct it in HU.

    Args:
        hu: The object, in HU.
        spacing: Pixel size in millimetres.
        photons: Mean count on the central ray through air.
        rng: Source of the noise.
        kernel: The reconstruction kernel.
    """
    scanner = projector(len(hu))
    paths = scanner.project(1 + hu / 1000) * WATER * spacing
    expected = photons * np.exp(log_transmission(paths, scanner.offsets * spacing))
    measured = paths - np.log(np.maximum(rng.poisson(expected), 1) / expected)
    density = scanner.reconstruct(measured / (WATER * spacing), lambda f: kernel(f / spacing))
    return 1000 * (density - 1)
