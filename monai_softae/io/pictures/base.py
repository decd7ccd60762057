"""A picture in memory, with what its file said about it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from monai_softae.io.stored import UnsupportedError


@dataclass(kw_only=True)
class Picture:
    """Pixels as the file stores them, never rotated or converted to another colour space.

    Attributes:
        pixels: ``(H, W, C)``: grey or RGB, then alpha if there is one.
        profile: The ICC colour profile.
        exif: The EXIF block, which holds the orientation.
        dpi: Horizontal and vertical resolution.
        extras: By format, the metadata that only a file of that format can take back.
    """

    pixels: np.ndarray
    profile: bytes | None = None
    exif: bytes | None = None
    dpi: tuple[float, float] | None = None
    extras: dict[str, Any] = field(default_factory=dict)

    @property
    def colours(self) -> np.ndarray:
        """A view of the pixels without alpha, ``(C, H, W)``."""
        return self.pixels[..., : 3 if self.pixels.shape[2] > 2 else 1].transpose(2, 0, 1)

    @property
    def has_alpha(self) -> bool:
        """Whether the last channel is alpha."""
        return self.pixels.shape[2] in (2, 4)

    @property
    def white(self) -> float:
        """The stored value of full intensity."""
        return 1.0 if self.pixels.dtype.kind == "f" else float(np.iinfo(self.pixels.dtype).max)

    def values(self) -> np.ndarray:
        """Return the colours as float32 ``(C, H, W)``, with white at 1."""
        values = self.colours.astype(np.float32, order="C")
        values /= self.white
        return values


def refuse(what: str, remedy: str = "Save it as one grey or RGB picture") -> UnsupportedError:
    """Return the error for a picture of a kind that is not read."""
    return UnsupportedError(f"{what}. {remedy}.")
