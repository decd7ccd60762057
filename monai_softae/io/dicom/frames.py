"""From stored values to Hounsfield units and a padding mask, and back."""

from dataclasses import dataclass

import numpy as np

from monai_softae.io.dicom.header import Header
from monai_softae.io.dicom.pixels import MAYBE_LOSSY, PixelFormat
from monai_softae.io.padding import FAR_BELOW_AIR, regions_on_rim, rim


def frame_attributes(header: Header, frame: int, group: str) -> Header:
    """Return where a frame's attributes are: in a functional group, else in the header itself."""
    own = header.items("PerFrameFunctionalGroupsSequence")[frame : frame + 1]
    for groups in (*own, *header.items("SharedFunctionalGroupsSequence")):
        if items := groups.items(group):
            return items[0]
    return header


@dataclass(frozen=True)
class Calibration:
    """What the stored values of one frame mean.

    Attributes:
        slope: Hounsfield units in a stored unit.
        intercept: The Hounsfield value of a stored zero.
        limits: The lowest and the highest value that can be stored.
        padding: The lowest and the highest stored value that mean padding, if any do.
        lossy: Whether the pixels may have been through lossy compression.
    """

    slope: float
    intercept: float
    limits: tuple[int, int]
    padding: tuple[int, int] | None
    lossy: bool = False

    def to_hu(self, stored: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return float32 Hounsfield units and the mask of the padding."""
        hu = stored.astype(np.result_type(stored, np.float32))
        if self.slope != 1:
            hu *= self.slope
        hu += self.intercept
        hu = hu.astype(np.float32, copy=False)
        padding = self._is_padding(stored) if self.padding else np.zeros(hu.shape, bool)
        return hu, _with_smeared_padding(hu, padding) if self.lossy else padding

    def to_stored(
        self, result: np.ndarray, *, stored: np.ndarray, hu: np.ndarray, padding: np.ndarray
    ) -> np.ndarray:
        """Return the stored values nearest to ``result``, a changed ``hu``.

        Only the change is converted, so an unchanged pixel is exact at any slope. Padding keeps
        its value, and no other pixel takes a value that means padding.
        """
        values = np.subtract(result, hu, dtype=np.result_type(stored, np.float32))
        if self.slope != 1:
            values /= self.slope
        np.rint(values, out=values)
        values += stored
        new = np.clip(values, *self.limits, out=values).astype(stored.dtype)
        if self.padding:
            low, high = self.padding
            strayed = self._is_padding(new) & ~padding
            if strayed.any():
                new[strayed] = np.where(stored[strayed] > high, high + 1, low - 1)
        if padding.any():
            np.copyto(new, stored, where=padding)
        return new

    def _is_padding(self, stored: np.ndarray) -> np.ndarray:
        assert self.padding
        low, high = self.padding
        return stored == low if low == high else (stored >= low) & (stored <= high)


def read_calibration(header: Header, pixels: PixelFormat, frame: int) -> Calibration:
    """Return the calibration of one frame."""
    rescale = frame_attributes(header, frame, "PixelValueTransformationSequence")
    slope = rescale.numbers("RescaleSlope") if rescale.text("RescaleSlope") else (1.0,)
    intercept = rescale.numbers("RescaleIntercept") if rescale.text("RescaleIntercept") else (0.0,)
    if not (slope and intercept and 1e-9 < abs(slope[0]) < 1e9 and abs(intercept[0]) < 1e12):
        raise ValueError("its RescaleSlope or RescaleIntercept is not a usable number")
    # The sign follows the pixels: some scanners code a negative padding value as unsigned.
    value, limit = (
        header.integer(keyword, signed=pixels.dtype.kind == "i")
        for keyword in ("PixelPaddingValue", "PixelPaddingRangeLimit")
    )
    padding = None
    if value is not None:
        ends = (value, value if limit is None else limit)
        padding = min(ends), max(ends)
    lossy = pixels.syntax in MAYBE_LOSSY or header.text("LossyImageCompression") == "01"
    return Calibration(slope[0], intercept[0], pixels.limits, padding, lossy)


def _with_smeared_padding(hu: np.ndarray, padding: np.ndarray) -> np.ndarray:
    """Add padding that lossy compression has left uneven: far below air, and at the border."""
    if not np.any((rim(hu) < FAR_BELOW_AIR) & ~rim(padding)):
        return padding
    return padding | regions_on_rim(hu < FAR_BELOW_AIR, contact=1)
