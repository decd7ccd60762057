"""Read, transform and write pictures: PNG, TIFF and JPEG.

A derived picture keeps its source's depth, orientation, colour profile and alpha.
"""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from types import ModuleType

import numpy as np

from monai_softae.io.limits import MAX_PICTURE_PIXELS
from monai_softae.io.pictures.base import Picture
from monai_softae.io.stored import add_change, reading, suffix_among

# Named, not imported: a DICOM job should not wait for these libraries.
_FORMATS = {".png": "png", ".tif": "tiff", ".tiff": "tiff", ".jpg": "jpeg", ".jpeg": "jpeg"}
_ROWS_AT_ONCE = 256


def picture_suffix(path: Path) -> str | None:
    """Return the lower-case suffix that marks ``path`` as a picture, if it has one."""
    return suffix_among(path, _FORMATS)


def picture_note(path: Path) -> str | None:
    """Return the note that :func:`derive_picture` left in a file, reading only its header."""
    return _read_header(path)[1]


def read_picture(path: Path) -> Picture:
    """Read a picture, in whichever of the formats its content is.

    Raises:
        UnsupportedError: The file is sound, but is not one grey or RGB picture.
        ValueError: It is damaged, not finite, or larger than the size limit.
    """
    codec, _ = _read_header(path)
    with reading(path, codec.KIND):
        picture = codec.read(path)
    if not np.isfinite([picture.colours.min(), picture.colours.max()]).all():
        raise ValueError(f"{path}: it holds NaN or infinite values. Replace them.")
    return picture


def derive_picture(
    source: Path, target: Path, function: Callable[[np.ndarray], np.ndarray], *, note: str = ""
) -> None:
    """Apply ``function`` to a picture's colours, and write the result.

    Args:
        source: The file to read.
        target: The file to write. Its suffix chooses the format.
        function: Maps float32 ``(1, C, H, W)``, with white at 1, to the same. A grey picture
            has one channel, even where the file stores it as three equal ones.
        note: Up to 79 ASCII characters for :func:`picture_note` to return.
    """
    codec = _format_of_name(target)
    picture = read_picture(source)
    with reading(source, codec.KIND):
        codec.check(picture)
    values = picture.values()
    if all(np.array_equal(values[0], other) for other in values[1:]):
        values = values[:1]
    result = function(values[None])[0]
    for start in range(0, values.shape[1], _ROWS_AT_ONCE):
        rows = np.s_[:, start : start + _ROWS_AT_ONCE]
        add_change(picture.colours[rows], (result[rows] - values[rows]) * picture.white)
    del values, result  # Encoding needs room of its own.
    codec.write(target, picture, note)


def _read_header(path: Path) -> tuple[ModuleType, str | None]:
    """Return a picture's format and its note, having checked its size."""
    codec = _format_of_content(path)
    with reading(path, codec.KIND):
        (height, width), note = codec.read_header(path)
        if min(height, width) < 1:
            raise ValueError("it has no pixels")
    if height * width > MAX_PICTURE_PIXELS:
        raise ValueError(
            f"{path}: its header claims {height} × {width} pixels, over the limit of "
            f"{MAX_PICTURE_PIXELS // 10**6} megapixels. If the file is sound, split it."
        )
    return codec, note


def _format_of_name(path: Path) -> ModuleType:
    suffix = picture_suffix(path)
    if suffix is None:
        raise ValueError(f"{path.name}: a picture's name must end in one of {', '.join(_FORMATS)}.")
    return import_module(f"{__name__}.{_FORMATS[suffix]}")


def _format_of_content(path: Path) -> ModuleType:
    with path.open("rb") as file:
        start = file.read(4)
    for name in dict.fromkeys(_FORMATS.values()):
        codec = import_module(f"{__name__}.{name}")
        if start.startswith(codec.MAGIC):
            return codec
    raise ValueError(f"{path}: damaged, or not a PNG, TIFF or JPEG file. Copy or export it again.")
