"""JPEG, through Pillow."""

from pathlib import Path

import numpy as np
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

from monai_softae.io.pictures.base import Picture, refuse

KIND = "JPEG"
MAGIC = (b"\xff\xd8",)

_EXIF_PREFIX = b"Exif\0\0"


def read_header(path: Path) -> tuple[tuple[int, int], str | None]:
    """Return the height and width, and the note."""
    with _open(path) as image:
        return (image.height, image.width), image.info.get("comment", b"").decode("latin-1")


def read(path: Path) -> Picture:
    """Read the main picture, without the previews or depth maps that phones append."""
    with _open(path) as image:
        if image.mode == "CMYK":
            raise refuse("it is CMYK")
        return Picture(
            pixels=np.array(image).reshape(image.height, image.width, -1),
            profile=image.info.get("icc_profile"),
            exif=image.info.get("exif", b"").removeprefix(_EXIF_PREFIX),
            # Pillow makes up 72 dpi for any file with EXIF.
            dpi=image.info["dpi"] if image.info.get("jfif_unit") in (1, 2) else None,
            extras={KIND: image.info.get("xmp")},
        )


def check(picture: Picture) -> None:
    """Refuse a picture that this format cannot hold without loss of depth or alpha."""
    if picture.has_alpha:
        raise refuse("JPEG cannot hold its alpha channel", "Write a PNG or a TIFF")
    if picture.pixels.dtype != np.uint8:
        raise refuse(f"JPEG cannot hold its {picture.pixels.dtype} pixels", "Write a TIFF")


def write(target: Path, picture: Picture, note: str) -> None:
    """Write a picture at quality 95, with colour at full resolution."""
    pixels = picture.pixels
    Image.fromarray(pixels if pixels.shape[2] == 3 else pixels[..., 0]).save(
        target,
        KIND,
        quality=95,
        subsampling="4:4:4",
        icc_profile=picture.profile,
        exif=_EXIF_PREFIX + picture.exif if picture.exif else b"",
        dpi=picture.dpi or (0, 0),
        xmp=picture.extras.get(KIND),
        comment=note,
    )


def _open(path: Path) -> JpegImageFile:
    try:
        return JpegImageFile(path)
    except SyntaxError as error:
        if "-bit layers" in str(error):
            raise refuse("it is not an 8-bit JPEG", "Save it as a 16-bit PNG or TIFF") from error
        raise
