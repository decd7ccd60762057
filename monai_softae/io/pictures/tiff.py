"""TIFF, through tifffile."""

import math
from pathlib import Path

import numpy as np
import tifffile
from PIL import ExifTags, Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, RESUNIT

from monai_softae.io.pictures.base import Picture, refuse
from monai_softae.io.stored import add_change

KIND = "TIFF"
MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

_TYPES = ("uint8", "uint16", "int16", "float32")
_UNITS_PER_INCH = {RESUNIT.INCH: 1.0, RESUNIT.CENTIMETER: 2.54}
_KEPT = ("Artist", "Copyright", "DateTime", "Make", "Model", "XMP")


def read_header(path: Path) -> tuple[tuple[int, int], str | None]:
    """Return the height and width, and the note."""
    with tifffile.TiffFile(path) as file:
        page = _only_page(file)
        return (page.imagelength, page.imagewidth), page.software


def read(path: Path) -> Picture:
    """Read a picture. A palette becomes RGB, and white-is-zero becomes black-is-zero."""
    with tifffile.TiffFile(path) as file:
        page = _only_page(file)
        exif = Image.Exif()
        if (orientation := page.tags.valueof("Orientation")) is not None:
            exif[ExifTags.Base.Orientation] = int(orientation)
        has_resolution = "XResolution" in page.tags and "YResolution" in page.tags
        per_inch = _UNITS_PER_INCH.get(RESUNIT(page.resolutionunit)) if has_resolution else None
        x, y = page.resolution
        # These two kinds of description tell readers how the source's own bytes are laid out.
        names = _KEPT if page.is_shaped or page.is_ome else (*_KEPT, "ImageDescription")
        tags = [page.tags[name].astuple() for name in names if name in page.tags]
        options: dict[str, object] = {"extratags": tags}
        if has_resolution:
            options |= {"resolution": (x, y), "resolutionunit": page.resolutionunit}
        return Picture(
            pixels=_read_pixels(page),
            profile=page.iccprofile,
            exif=exif.tobytes().removeprefix(b"Exif\0\0") if exif else None,
            dpi=(x * per_inch, y * per_inch) if per_inch else None,
            extras={KIND: options},
        )


def check(picture: Picture) -> None:
    """Accept any picture: TIFF holds them all."""


def write(target: Path, picture: Picture, note: str) -> None:
    """Write a picture with lossless Deflate compression."""
    options = {"extratags": [], "resolution": picture.dpi, **picture.extras.get(KIND, {})}
    exif = Image.Exif()
    exif.load(picture.exif or b"")
    if orientation := exif.get(ExifTags.Base.Orientation):
        tag = (ExifTags.Base.Orientation, "H", 1, orientation, True)
        options["extratags"] = [*options["extratags"], tag]
    pixels = picture.pixels
    tifffile.imwrite(
        target,
        pixels if pixels.shape[2] > 1 else pixels[..., 0],
        photometric="rgb" if pixels.shape[2] > 2 else "minisblack",
        planarconfig="contig" if pixels.shape[2] > 1 else None,
        extrasamples=["unassalpha"] if picture.has_alpha else None,
        compression="adobe_deflate",
        predictor=pixels.dtype.kind != "f",
        iccprofile=picture.profile,
        software=note,
        metadata=None,
        ome=False,
        **options,
    )


def _only_page(file: tifffile.TiffFile) -> tifffile.TiffPage:
    page = file.pages.first
    # ImageJ stores a large stack under one page. Pages of reduced size are previews.
    stacked = (file.imagej_metadata or {}).get("images", 1) > 1 or page.imagedepth > 1
    if stacked or page.is_reduced or any(not one.aspage().is_reduced for one in file.pages[1:]):
        raise refuse("it has several pages", "Save a picture for each, or a NIfTI volume")
    return page


def _read_pixels(page: tifffile.TiffPage) -> np.ndarray:
    # The JPEG decoder turns YCbCr into RGB.
    in_jpeg = page.photometric == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.JPEG
    model = PHOTOMETRIC.RGB if in_jpeg else PHOTOMETRIC(page.photometric)
    if model > PHOTOMETRIC.PALETTE:
        raise refuse(f"it is {'CMYK' if model == PHOTOMETRIC.SEPARATED else model.name}")
    extra = page.samplesperpixel - (3 if model == PHOTOMETRIC.RGB else 1)
    if not 0 <= extra <= (model != PHOTOMETRIC.PALETTE):
        raise refuse(f"it has {page.samplesperpixel} channels")
    dtype = page.dtype
    if dtype is None or dtype.name not in _TYPES or page.bitspersample != 8 * dtype.itemsize:
        raise refuse(f"it has {page.bitspersample}-bit samples", "Save it with 8 or 16 bits")
    # tifffile fills in strips that are missing, and so does libjpeg with one that ends early.
    strips = list(zip(page.dataoffsets, page.databytecounts, strict=True))
    size = page.parent.filehandle.size
    if len(strips) != math.prod(page.chunked) or not all(0 < n <= size - at for at, n in strips):
        raise ValueError("some of its pixels are missing")

    separate, _, height, width, contiguous = page.shaped
    planes = page.asarray(maxworkers=1).reshape(separate, height, width, contiguous)
    pixels = np.ascontiguousarray(np.moveaxis(planes, 0, -1)).reshape(height, width, -1)
    if model == PHOTOMETRIC.PALETTE:
        return (np.asarray(page.colormap).T >> 8).astype(np.uint8)[pixels[..., 0]]
    if model == PHOTOMETRIC.MINISWHITE:
        pixels[..., 0] = 1 - pixels[..., 0] if dtype.kind == "f" else ~pixels[..., 0]
    if EXTRASAMPLE.ASSOCALPHA in page.extrasamples:
        _divide_by_alpha(Picture(pixels=pixels))
    return pixels


def _divide_by_alpha(picture: Picture) -> None:
    alpha = picture.pixels[..., -1] / np.float32(picture.white)
    for colour in picture.colours:
        straight = np.divide(colour, alpha, out=colour.astype(np.float32), where=alpha > 0)
        add_change(colour, straight - colour)
