"""Recognise padding that no header declares."""

import numpy as np

FAR_BELOW_AIR = -1250.0
"""In HU. Only padding lies below this."""

SHORTEST_CONTACT = 8
"""Padding has this many pixels on the border, which specks of clipped air do not."""


def rim(image: np.ndarray) -> np.ndarray:
    """Return the pixels along the four sides of an image."""
    return np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])


def regions_on_rim(mask: np.ndarray, *, contact: int) -> np.ndarray:
    """Keep the connected regions of a mask that have ``contact`` pixels or more on its rim."""
    if rim(mask).sum() < contact:
        return np.zeros_like(mask)
    from scipy import ndimage  # A tenth of the start-up, which images without padding are spared.

    labels, count = ndimage.label(mask)
    kept = np.bincount(rim(labels), minlength=count + 1) >= contact
    kept[0] = False
    return kept.take(labels)


def find_padding(image: np.ndarray) -> np.ndarray:
    """Mark each constant region at an image's minimum value that touches its border.

    A region needs 8 pixels on the border.

    Args:
        image: ``(height, width)`` or ``(channels, height, width)``.

    Returns:
        A boolean array of shape ``(height, width)``.

    Example:
        >>> image = np.ones((4, 6))
        >>> image[:, :2] = -5
        >>> find_padding(image)[0].tolist()
        [True, True, False, False, False, False]
    """
    lowest = (image == image.min()).reshape(-1, *image.shape[-2:]).all(axis=0)
    return regions_on_rim(lowest, contact=SHORTEST_CONTACT)
