"""The largest inputs that are accepted. Headers are held against these before pixels are read."""

import math
from collections.abc import Sequence
from pathlib import Path

MAX_SLICE_SIDE = 8192
"""Pixels along either side of a CT slice."""

MAX_VOLUME_BYTES = 8 * 2**30
"""Decoded bytes in one file."""

MAX_PICTURE_PIXELS = 200_000_000
"""Pixels in a picture."""


def check_size(path: Path, shape: Sequence[int], *, itemsize: int) -> None:
    """Refuse a file whose header claims no pixels, or too many.

    Args:
        path: The file, for the message.
        shape: What the header claims, as ``(..., rows, columns)``.
        itemsize: Bytes in a pixel.
    """
    claim = f"{path}: its header claims {' × '.join(map(str, shape))} pixels"
    if min(shape) < 1:
        raise ValueError(f"{claim}. The file is damaged; export it again.")
    if max(shape[-2:]) > MAX_SLICE_SIDE or math.prod(shape) * itemsize > MAX_VOLUME_BYTES:
        raise ValueError(
            f"{claim}, over the limit of {MAX_SLICE_SIDE} a side and "
            f"{MAX_VOLUME_BYTES // 2**30} GiB a file. If the file is sound, split it."
        )
