"""PNG. Pixels go through libpng, because Pillow cuts 16-bit colour down to 8 bits."""

import struct
import zlib
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path

import imagecodecs
from PIL.PngImagePlugin import PngImageFile, putchunk

from monai_softae.io.pictures.base import Picture, refuse
from monai_softae.io.stored import NOTE_KEY

KIND = "PNG"
MAGIC = (b"\x89PNG",)

_SIGNATURE_BYTES = 8
_HEADER_END = 33  # The signature and the IHDR chunk, which comes first.
_NOTE_PREFIX = NOTE_KEY.encode() + b"\0"
_INCH = 0.0254
# Colour and text chunks, which stay true of changed pixels.
_KEPT = (b"cHRM", b"cICP", b"cLLI", b"gAMA", b"iTXt", b"mDCV", b"pHYs", b"sRGB", b"tEXt", b"zTXt")


def read_header(path: Path) -> tuple[tuple[int, int], str | None]:
    """Return the height and width, and the note."""
    with PngImageFile(path) as image:
        return (image.height, image.width), image.info.get(NOTE_KEY)


def read(path: Path) -> Picture:
    """Read a picture. A palette becomes RGB, and a transparent colour becomes alpha."""
    data = path.read_bytes()
    with PngImageFile(BytesIO(data)) as image:
        if image.n_frames > 1:
            raise refuse("it is animated")
        if image.mode == "1":
            raise refuse("it has one bit a pixel")
        profile, dpi = image.info.get("icc_profile"), image.info.get("dpi")
        image.verify()
    chunks = [chunk for chunk in _chunks(data) if not chunk[1].startswith(_NOTE_PREFIX)]
    pixels = imagecodecs.png_decode(data)
    return Picture(
        pixels=pixels.reshape(*pixels.shape[:2], -1),
        profile=profile,
        exif=dict(chunks).get(b"eXIf"),
        dpi=dpi,
        extras={KIND: [chunk for chunk in chunks if chunk[0] in _KEPT]},
    )


def check(picture: Picture) -> None:
    """Refuse a picture that this format cannot hold without loss of depth."""
    if picture.pixels.dtype.name not in ("uint8", "uint16"):
        raise refuse(f"PNG cannot hold its {picture.pixels.dtype} pixels", "Write a TIFF")


def write(target: Path, picture: Picture, note: str) -> None:
    """Write a picture."""
    chunks = [(b"tEXt", _NOTE_PREFIX + note.encode("ascii")), *picture.extras.get(KIND, [])]
    if picture.profile:
        chunks.append((b"iCCP", b"ICC profile\0\0" + zlib.compress(picture.profile)))
    if picture.exif:
        chunks.append((b"eXIf", picture.exif))
    if picture.dpi and KIND not in picture.extras:
        chunks.append((b"pHYs", struct.pack(">IIB", *(round(d / _INCH) for d in picture.dpi), 1)))
    data = memoryview(imagecodecs.png_encode(picture.pixels, level=3))
    with target.open("wb") as file:
        file.write(data[:_HEADER_END])
        for name, content in chunks:
            putchunk(file, name, content)
        file.write(data[_HEADER_END:])


def _chunks(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    start, name = _SIGNATURE_BYTES, b""
    while name != b"IEND":
        length, name = struct.unpack_from(">I4s", data, start)
        if name != b"IDAT":
            yield name, data[start + 8 : start + 8 + length]
        start += length + 12  # Length, name and checksum take four bytes each.
