"""Recognise padding that no header declares."""

import numpy as np
from scipy import ndimage

_SHORTEST_CONTACT = 8


def _rim(image: np.ndarray) -> np.ndarray:
    return np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])


def find_padding(image: np.ndarray) -> np.ndarray:
    """Mark each constant region at an image's minimum value that touches its border.

    A region has at least 8 pixels on the border, which the specks of clipped air do not.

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
    if _rim(lowest).sum() < _SHORTEST_CONTACT:
        return np.zeros_like(lowest)
    labels, count = ndimage.label(lowest)
    is_padding = np.bincount(_rim(labels), minlength=count + 1) >= _SHORTEST_CONTACT
    is_padding[0] = False
    return is_padding.take(labels)
