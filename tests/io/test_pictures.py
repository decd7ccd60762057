import struct
import tracemalloc
import zlib

import imagecodecs
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from PIL import ExifTags, Image, ImageCms, PngImagePlugin

from monai_softae.io.pictures import derive_picture, picture_note, read_picture
from monai_softae.io.stored import UnsupportedError
from tests.damage import survives_header_damage

SUFFIXES = [".png", ".tif", ".jpg"]
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def derive(source, target, function=lambda x: x, **options):
    derive_picture(source, target, function, **options)
    return target


def pixels(channels=3, dtype="u1"):
    return np.random.default_rng(0).integers(0, np.iinfo(dtype).max, (20, 24, channels), dtype)


def save(path, array):
    """Save with libraries that the product does not use for pictures, where they can."""
    channels = array.shape[2]
    if path.suffix == ".png":
        sitk.WriteImage(sitk.GetImageFromArray(array.squeeze(), isVector=channels > 1), path)
    elif path.suffix == ".tif":
        tifffile.imwrite(
            path,
            array.squeeze(),
            photometric="rgb" if channels > 2 else "minisblack",
            extrasamples=["unassalpha"] if channels in (2, 4) else None,
            compression="lzw",
        )
    else:
        Image.fromarray(array.squeeze()).save(path)
    return path


def load(path):
    if path.suffix == ".tif":
        return np.atleast_3d(tifffile.imread(path))
    return np.atleast_3d(imagecodecs.png_decode(path.read_bytes()))


@pytest.mark.parametrize("suffixes", [(".png", ".png"), (".png", ".tif"), (".tif", ".png")])
@pytest.mark.parametrize("dtype", ["u1", "u2"])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_colours_are_rounded_and_clipped_and_alpha_is_untouched(
    tmp_path, suffixes, dtype, channels
):
    array, white = pixels(channels, dtype), np.iinfo(dtype).max
    source = save(tmp_path / f"in{suffixes[0]}", array)
    result = load(derive(source, tmp_path / f"out{suffixes[1]}", lambda x: x + 99.7 / white))
    expected = np.minimum(array.astype(int) + 100, white).astype(dtype)
    if channels in (2, 4):
        expected[..., -1] = array[..., -1]
    np.testing.assert_array_equal(result, expected, strict=True)


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_the_function_sees_channels_first_with_white_at_one(tmp_path, dtype):
    array, seen = pixels(4, dtype), []
    derive(save(tmp_path / "in.png", array), tmp_path / "out.png", lambda x: seen.append(x) or x)
    expected = array[None, ..., :3].transpose(0, 3, 1, 2) / np.iinfo(dtype).max
    np.testing.assert_allclose(seen[0], expected.astype(np.float32), atol=1e-7, strict=True)


def test_grey_stored_as_rgb_is_denoised_as_grey(tmp_path):
    array = pixels(1).repeat(3, axis=2)
    source = save(tmp_path / "in.png", array)
    result = load(derive(source, tmp_path / "out.png", lambda x: x + x.shape[1] / 255))
    np.testing.assert_array_equal(result, array + 1)


@pytest.mark.parametrize("source_suffix", SUFFIXES)
@pytest.mark.parametrize("target_suffix", SUFFIXES)
def test_orientation_profile_and_resolution_survive(tmp_path, source_suffix, target_suffix):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    source = tmp_path / f"in{source_suffix}"
    Image.fromarray(pixels()).save(source, exif=exif, icc_profile=PROFILE, dpi=(300, 150))
    target = derive(source, tmp_path / f"out{target_suffix}", note="softae 12ab")
    with Image.open(target) as image:
        assert image.getexif()[ExifTags.Base.Orientation] == 6
        assert image.info["icc_profile"] == PROFILE
        assert image.info["dpi"] == pytest.approx((300, 150), abs=0.02)
    before, after = read_picture(source).values(), read_picture(target).values()
    assert after.shape == (3, 20, 24)
    assert np.abs(after - before).mean() <= (0.02 if target_suffix == ".jpg" else 0)
    assert picture_note(target) == "softae 12ab"
    assert not picture_note(source)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_second_pass_replaces_the_note(tmp_path, suffix):
    first = derive(save(tmp_path / f"in{suffix}", pixels()), tmp_path / f"a{suffix}", note="one")
    assert picture_note(derive(first, tmp_path / f"b{suffix}", note="two")) == "two"


def test_png_keeps_gamma_and_text(tmp_path):
    info = PngImagePlugin.PngInfo()
    info.add(b"gAMA", struct.pack(">I", 100_000))
    info.add_itxt("Author", "Zoë")
    Image.fromarray(pixels()).save(tmp_path / "in.png", pnginfo=info)
    with Image.open(derive(tmp_path / "in.png", tmp_path / "out.png")) as image:
        assert (image.info["gamma"], image.info["Author"]) == (1.0, "Zoë")
        np.testing.assert_array_equal(image, pixels())


def test_tiff_keeps_its_scale_and_text(tmp_path):
    metadata = {"unit": "um"}
    tifffile.imwrite(
        tmp_path / "in.tif", pixels(1)[..., 0], imagej=True, resolution=(4, 4), metadata=metadata
    )
    with tifffile.TiffFile(derive(tmp_path / "in.tif", tmp_path / "out.tif")) as file:
        assert file.imagej_metadata["unit"] == "um"
        assert file.pages.first.resolution == (4, 4)
        assert file.pages.first.resolutionunit == tifffile.RESUNIT.NONE


def test_tiff_text_outside_ascii_is_kept(tmp_path):
    Image.fromarray(pixels()).save(tmp_path / "in.tif", copyright="© Zoë".encode())
    with tifffile.TiffFile(derive(tmp_path / "in.tif", tmp_path / "out.tif")) as file:
        assert file.pages.first.tags.valueof("Copyright") == "© Zoë"


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_a_palette_becomes_rgb(tmp_path, suffix):
    image = Image.fromarray(pixels()).quantize(200)
    image.save(tmp_path / f"in{suffix}")
    result = load(derive(tmp_path / f"in{suffix}", tmp_path / f"out{suffix}"))
    np.testing.assert_array_equal(result, image.convert("RGB"))


def test_a_transparent_colour_becomes_alpha(tmp_path):
    grey = pixels(1)[..., 0]
    Image.fromarray(grey).save(tmp_path / "in.png", transparency=int(grey[0, 0]))
    with Image.open(derive(tmp_path / "in.png", tmp_path / "out.png")) as image:
        np.testing.assert_array_equal(image.getchannel("A"), np.where(grey == grey[0, 0], 0, 255))


@pytest.mark.parametrize(
    "options", [{"planarconfig": "separate"}, {"tile": (16, 16)}, {"byteorder": ">", "bigtiff": 1}]
)
def test_tiff_layouts_give_the_same_pixels(tmp_path, options):
    array = pixels(3, "u2")
    stored = array.transpose(2, 0, 1) if "planarconfig" in options else array
    tifffile.imwrite(tmp_path / "in.tif", stored, photometric="rgb", **options)
    np.testing.assert_array_equal(load(derive(tmp_path / "in.tif", tmp_path / "out.tif")), array)


def test_jpeg_inside_tiff_is_read_as_rgb_and_not_when_cut_short(tmp_path):
    array, path = np.full((32, 32, 3), (200, 100, 30), np.uint8), tmp_path / "in.tif"
    tifffile.imwrite(path, array, compression="jpeg", rowsperstrip=16)
    np.testing.assert_allclose(read_picture(path).pixels.astype(int), array, atol=2)
    path.write_bytes(path.read_bytes()[:-4])
    with pytest.raises(ValueError, match="pixels are missing"):
        read_picture(path)


def test_white_is_zero_looks_the_same(tmp_path):
    tifffile.imwrite(tmp_path / "in.tif", pixels(1)[..., 0], photometric="miniswhite")
    result = load(derive(tmp_path / "in.tif", tmp_path / "out.png"))
    np.testing.assert_array_equal(result, 255 - pixels(1))


def test_premultiplied_alpha_looks_the_same(tmp_path):
    array = np.full((4, 4, 4), (10, 20, 51, 51), np.uint8)
    tifffile.imwrite(tmp_path / "in.tif", array, photometric="rgb", extrasamples=["assocalpha"])
    result = load(derive(tmp_path / "in.tif", tmp_path / "out.png"))
    assert result[0, 0].tolist() == [50, 100, 255, 51]


@pytest.mark.parametrize("dtype", ["i2", "f4"])
def test_signed_and_float_tiffs_keep_their_range(tmp_path, dtype):
    array = pixels(1).astype(dtype) - 1024
    result = load(derive(save(tmp_path / "in.tif", array), tmp_path / "out.tif"))
    np.testing.assert_array_equal(result, array, strict=True)


def test_the_format_is_found_from_the_content(tmp_path):
    source = save(tmp_path / "in.png", pixels()).rename(tmp_path / "IN.JPG")
    np.testing.assert_array_equal(
        read_picture(derive(source, tmp_path / "OUT.PNG")).pixels, pixels()
    )


def test_previews_inside_a_file_are_left_out(tmp_path):
    with tifffile.TiffWriter(tmp_path / "in.tif") as file:
        file.write(pixels())
        file.write(pixels()[::4, ::4], subfiletype=1)
    main = Image.fromarray(pixels())
    main.save(tmp_path / "in.jpg", "MPO", save_all=True, append_images=[main.reduce(4)])
    for name in ("in.tif", "in.jpg"):
        assert load(derive(tmp_path / name, tmp_path / "out.png")).shape == (20, 24, 3)


@pytest.mark.parametrize(
    ("name", "mode", "frames", "cause"),
    [
        ("in.jpg", "CMYK", 1, "CMYK"),
        ("in.tif", "CMYK", 1, "CMYK"),
        ("in.tif", "1", 1, "1-bit"),
        ("in.png", "1", 1, "one bit"),
        ("in.tif", "RGB", 2, "several pages"),
        ("in.png", "RGB", 2, "animated"),
    ],
)
def test_other_kinds_are_refused_with_the_reason(tmp_path, name, mode, frames, cause):
    image = Image.fromarray(pixels()).convert(mode)
    options = {"save_all": True, "append_images": [image.rotate(180)]} if frames > 1 else {}
    image.save(tmp_path / name, **options)
    with pytest.raises(UnsupportedError, match=f"{name}: .*{cause}"):
        read_picture(tmp_path / name)


def test_a_12_bit_jpeg_is_refused_with_the_reason(tmp_path):
    data = imagecodecs.jpeg8_encode(pixels(3, "u2") >> 4, bitspersample=12)
    (tmp_path / "in.jpg").write_bytes(data)
    with pytest.raises(UnsupportedError, match="not an 8-bit JPEG"):
        read_picture(tmp_path / "in.jpg")


@pytest.mark.parametrize(("array", "cause"), [(pixels(4), "alpha"), (pixels(3, "u2"), "uint16")])
def test_jpeg_is_not_written_where_it_would_lose_alpha_or_depth(tmp_path, array, cause):
    with pytest.raises(ValueError, match=f"JPEG cannot hold its {cause}"):
        derive(save(tmp_path / "in.png", array), tmp_path / "out.jpg")


def test_a_huge_picture_is_refused_from_its_header(tmp_path):
    data = bytearray(save(tmp_path / "in.png", pixels()).read_bytes())
    data[16:24] = struct.pack(">II", 60_000, 60_000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (tmp_path / "in.png").write_bytes(data)
    with pytest.raises(ValueError, match="limit"):
        picture_note(tmp_path / "in.png")


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("kept", [0, 0.02, 0.5, 0.9])
def test_a_truncated_file_is_refused_by_name(tmp_path, suffix, kept):
    source = save(tmp_path / f"in{suffix}", pixels())
    source.write_bytes(source.read_bytes()[: int(kept * source.stat().st_size)])
    with pytest.raises(ValueError, match=f"in{suffix}: damaged"):
        read_picture(source)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_damaged_header_gives_a_readable_result_or_names_the_file(tmp_path, suffix):
    source, target = save(tmp_path / f"in{suffix}", pixels()), tmp_path / f"out{suffix}"
    for _ in survives_header_damage(source, lambda: derive(source, target)):
        assert read_picture(target).pixels.shape == read_picture(source).pixels.shape


def test_memory_is_the_pixels_and_two_float_copies(tmp_path):
    array = np.zeros((4000, 200, 3), np.uint8)
    array[..., 0] = 1
    source = save(tmp_path / "in.png", array)
    read_picture(source)  # Import the format's library first.
    tracemalloc.start()
    derive(source, tmp_path / "out.png", lambda x: x + 0.1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (1 + 4 + 4 + 2) * array.size
