import shutil
import struct
import subprocess
import zlib

import numpy as np
import pytest
import SimpleITK
from pydicom import dcmread, dcmwrite, uid
from pydicom.encaps import encapsulate, generate_frames

from monai_softae.io.dicom import TRANSFER_SYNTAXES, examine, find_series, reader
from monai_softae.io.dicom.pixels import LOSSY_JPEG
from tests.builders import (
    compress,
    ct_dataset,
    ct_image,
    derive,
    enhanced_dataset,
    read_all,
    save,
    set_stored,
    to_hu,
    validator_errors,
)

LOSSLESS = [syntax for syntax in TRANSFER_SYNTAXES if syntax not in LOSSY_JPEG]


def write_as(dataset, syntax, path):
    if syntax == uid.ExplicitVRBigEndian:
        dataset.PixelData = dataset.pixel_array.byteswap().tobytes()
    if syntax.is_compressed:
        compress(dataset, syntax)
    dataset.file_meta.TransferSyntaxUID = syntax
    dcmwrite(path, dataset, enforce_file_format=True)
    return path


def read(path):
    return find_series(path)[0].slices[0].read()[0]


@pytest.mark.parametrize("bits", [12, 16])
@pytest.mark.parametrize("syntax", LOSSLESS, ids=lambda syntax: syntax.keyword)
def test_lossless_syntaxes_give_the_same_signed_pixels(tmp_path, syntax, bits):
    hu = ct_image((40, 56))
    dataset = set_stored(ct_dataset(), hu.astype("i2"), bits, CTDIvol=1.25, PixelPaddingValue=-2000)
    source = write_as(dataset, syntax, tmp_path / "in")
    np.testing.assert_array_equal(read(source), hu)
    derive(source, tmp_path / "out")
    (result,) = read_all(tmp_path / "out")
    assert result.file_meta.TransferSyntaxUID == uid.ExplicitVRLittleEndian
    assert (result.CTDIvol, result.PixelPaddingValue) == (1.25, -2000)
    np.testing.assert_array_equal(to_hu(result), hu)


@pytest.mark.skipif(not shutil.which("dcmcjpeg"), reason="DCMTK is not installed")
@pytest.mark.parametrize("option", ["+eb", "+ee", "+es", "+ep"])
def test_lossy_jpeg_decodes_as_dcmtk_does_and_stays_marked(tmp_path, option):
    (plain,) = save([ct_dataset()], tmp_path)
    subprocess.run(["dcmcjpeg", option, plain, tmp_path / "lossy"], check=True)
    subprocess.run(["dcmdjpeg", tmp_path / "lossy", tmp_path / "decoded"], check=True)
    derive(tmp_path / "lossy", tmp_path / "out")
    (result,) = read_all(tmp_path / "out")
    np.testing.assert_allclose(
        result.pixel_array, dcmread(tmp_path / "decoded").pixel_array, atol=1
    )
    assert result.LossyImageCompression == "01"


def test_lossy_jpeg_is_marked_even_if_its_source_is_not(tmp_path):
    stored = (ct_image() + 1024).astype("u2")
    dataset = set_stored(ct_dataset(), stored, 12, RescaleIntercept=-1024)
    derive(write_as(dataset, uid.JPEGExtended12Bit, tmp_path / "in"), tmp_path / "out")
    (result,) = read_all(tmp_path / "out")
    assert result.LossyImageCompression == "01"
    np.testing.assert_allclose(result.pixel_array, stored, atol=8)


@pytest.mark.parametrize("syntax", [uid.RLELossless, uid.JPEGLosslessSV1])
def test_compressed_frames_of_enhanced_ct_are_split(tmp_path, syntax):
    hu = np.stack([ct_image(32, seed) for seed in range(3)])
    (series,) = find_series(write_as(enhanced_dataset(hu), syntax, tmp_path / "in"))
    np.testing.assert_array_equal(series.read()[0], hu)
    np.testing.assert_array_equal(series.read([2, 0])[0], hu[[2, 0]])


def test_bits_above_bits_stored_are_ignored(tmp_path):
    stored = (ct_image() + 1024).astype("u2")
    dataset = set_stored(ct_dataset(), stored, 12, PixelData=(stored | 0xA000).tobytes())
    np.testing.assert_array_equal(read(save([dataset], tmp_path)[0]), stored)


def test_an_odd_number_of_bytes_is_padded(tmp_path):
    stored = np.arange(35, dtype="u1").reshape(5, 7)
    derive(save([set_stored(ct_dataset(), stored)], tmp_path)[0], tmp_path / "out")
    (result,) = read_all(tmp_path / "out")
    assert result.PixelData == stored.tobytes() + b"\0"


@pytest.mark.parametrize("syntax", [uid.JPEGLosslessSV1, uid.JPEGLSLossless, uid.JPEG2000Lossless])
def test_a_compressed_frame_that_is_short_or_of_another_size_is_refused(tmp_path, syntax):
    dataset = compress(ct_dataset(), syntax)
    dataset.Rows = 63
    with pytest.raises(ValueError, match="not of the size"):
        read(save([dataset], tmp_path)[0])
    (frame,) = generate_frames(dataset.PixelData, number_of_frames=1)
    dataset.Rows, dataset.PixelData = 64, encapsulate([frame[:1000]])
    with pytest.raises(ValueError, match=r"slice000.dcm.*end early"):
        read(save([dataset], tmp_path)[0])


@pytest.mark.parametrize(
    ("tags", "cause"),
    [
        ({"Rows": 60000, "Columns": 60000}, "over the limit"),
        ({"NumberOfFrames": 2**31 - 1}, "over the limit"),
        ({"Rows": 8192, "Columns": 8192, "NumberOfFrames": 40}, "4 GiB"),
        ({"Rows": 0}, "claims 1 × 0 × 64"),
        ({"Columns": 63}, "8192 bytes of pixels where 8064"),
        ({"Columns": 65}, "8192 bytes of pixels where 8320"),
        ({"Rows": 32, "NumberOfFrames": 2}, "does not describe them"),
        ({"BitsStored": 17}, "17 bits in 16"),
        ({"BitsStored": 12, "HighBit": 15}, "HighBit"),
        ({"PixelRepresentation": None}, "signed"),
        ({"PixelData": None}, "ends before its pixels"),
        ({"SeriesInstanceUID": None}, "no SeriesInstanceUID"),
    ],
)
def test_an_impossible_header_is_refused_by_name(tmp_path, tags, cause):
    (path,) = save([ct_dataset(**tags)], tmp_path)
    damage = examine(path).damage
    assert damage.startswith(f"{path}: ")
    assert cause in damage


def test_an_unknown_transfer_syntax_is_refused(tmp_path):
    dataset = compress(ct_dataset(), uid.JPEGLSLossless)
    dataset.file_meta.TransferSyntaxUID = uid.MPEG2MPML
    assert "is not decoded" in examine(save([dataset], tmp_path)[0]).damage


def test_a_deflated_file_is_inflated_only_up_to_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "MAX_DEFLATED_BYTES", 2**20)
    path = write_as(ct_dataset(), uid.DeflatedExplicitVRLittleEndian, tmp_path / "in")
    data = path.read_bytes()
    end = 144 + struct.unpack_from("<L", data, 140)[0]
    path.write_bytes(data[:end] + zlib.compress(bytes(2**22), wbits=-15))
    assert "limit of 1 MiB" in examine(path).damage


def test_fifteen_real_encodings_decode_as_simpleitk_does(real_data, tmp_path):
    paths = sorted((real_data / "scanners/transfer-syntaxes").iterdir())
    assert len(paths) == 15
    for index, path in enumerate(paths):
        expected = SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(path))[0]
        ((folder, _),) = derive(path, tmp_path / str(index))
        np.testing.assert_allclose(to_hu(read_all(folder)[0]), expected, atol=1e-6)
        assert validator_errors(folder / "00001.dcm") <= validator_errors(path)
