import copy
import pickle
import resource
import shutil
import signal

import nibabel
import numpy as np
import pytest
import SimpleITK
from PIL import Image
from pydicom import dcmread, uid

from monai_softae import denoise, denoise_datasets, denoise_files
from monai_softae.pipeline import DenoiseError
from tests.builders import (
    compress,
    ct_dataset,
    ct_image,
    ct_series,
    enhanced_dataset,
    read_all,
    save,
    to_hu,
    validator_errors,
    write_series,
)

VOLUME = np.stack([ct_image(32, seed) for seed in range(3)])


def statuses(summary):
    return sorted(outcome.status for outcome in summary.outcomes)


def failure(*arguments, **options):
    with pytest.raises(DenoiseError) as caught:
        denoise_files(*arguments, **options)
    return caught.value.summary


def files_under(folder):
    return {
        p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.rglob("*") if p.is_file()
    }


def write_volume(path, hu=VOLUME):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".npy":
        np.save(path, hu.astype("i2"))
    else:
        image = SimpleITK.GetImageFromArray(hu.astype("i2"))
        image.SetSpacing([0.7, 0.7, 3])
        SimpleITK.WriteImage(image, path)
    return path


def read_volume(path):
    return (
        np.load(path)
        if path.suffix == ".npy"
        else SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(path))
    )


def write_picture(path, channels=()):
    path.parent.mkdir(parents=True, exist_ok=True)
    noisy = np.random.default_rng(0).normal(128, 20, (32, 32, *channels))
    Image.fromarray(noisy.clip(0, 255).astype("u1")).save(path)
    return path


@pytest.fixture
def source(tmp_path):
    return tmp_path / "in"


@pytest.fixture
def output(tmp_path):
    return tmp_path / "out"


@pytest.mark.parametrize("strength", [0, 0.5, 1])
def test_files_data_sets_and_arrays_agree(source, output, strength):
    datasets = ct_series(hu=VOLUME)
    save(datasets, source)
    before, originals = files_under(source), copy.deepcopy(datasets)
    summary = denoise_files(source, output, strength=strength)
    results = read_all(summary.outputs[0])
    expected = denoise(VOLUME, strength=strength)
    np.testing.assert_allclose([to_hu(one) for one in results], expected, rtol=0, atol=0.51)
    assert "model ldct_softae " in results[0].DerivationDescription
    assert results[0].DerivationDescription.endswith(f"strength {float(strength)}")
    assert denoise_datasets(iter(datasets), strength=strength) == results
    assert (files_under(source), datasets) == (before, originals)


def test_data_sets_may_be_compressed_enhanced_or_bare():
    bare = ct_dataset(VOLUME[0])
    del bare.file_meta
    datasets = [
        compress(ct_dataset(VOLUME[0]), uid.JPEG2000Lossless),
        enhanced_dataset(VOLUME),
        bare,
    ]
    compressed, enhanced, plain = denoise_datasets(datasets)
    np.testing.assert_array_equal(compressed.pixel_array, plain.pixel_array)
    np.testing.assert_allclose(enhanced.pixel_array[-1], (plain.pixel_array + 1024).clip(0), atol=1)
    assert plain.pixel_array[12:20, 8:16].std() < VOLUME[0, 12:20, 8:16].std()


def test_data_sets_that_would_be_skipped_are_refused():
    with pytest.raises(ValueError, match="data set 1: localiser"):
        denoise_datasets([ct_dataset(), ct_dataset(ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])])
    with pytest.raises(ValueError, match="already denoised"):
        denoise_datasets(denoise_datasets([ct_dataset()]))
    with pytest.raises(TypeError, match=r"\[dataset\]"):
        denoise_datasets(ct_dataset())


@pytest.mark.parametrize("tags", [{"PixelPaddingValue": -2000}, {}], ids=["declared", "undeclared"])
def test_padding_is_restored_and_its_value_changes_nothing_else(tags):
    y, x = np.ogrid[-32:32, -32:32]
    outside = np.hypot(y, x) > 24  # Through the tissue, where a halo would show most.
    image = np.where(outside, -2000, ct_image())
    deeper = ct_dataset(np.where(outside, -30000, image), PixelPaddingValue=-30000)
    result, other = (
        one.pixel_array for one in denoise_datasets([ct_dataset(image, **tags), deeper])
    )
    np.testing.assert_array_equal(result == -2000, outside)
    np.testing.assert_allclose(result[~outside], other[~outside], atol=1)
    rim = ~outside & (np.hypot(y, x) > 22)
    assert abs((result - image)[rim].mean()) < 3


def test_a_damaged_slice_fails_its_series_and_a_second_call_completes_it(source, output):
    write_series(source / "Doe_Jane", seed=1)
    bad = write_series(source / "Roe_Rick", seed=2)[1]
    whole = bad.read_bytes()
    bad.write_bytes(whole[:-100])
    summary = failure(source, output)
    assert statuses(summary) == ["done", "failed"]
    assert "failed: slice001.dcm: is damaged" in str(summary)
    assert "oe_" not in str(summary)
    assert str(bad) in summary.text(paths=True)
    assert list(output.iterdir()) == summary.outputs
    bad.write_bytes(whole)
    assert statuses(denoise_files(source, output)) == ["done", "kept"]


def test_a_fault_found_while_decoding_leaves_nothing_behind(source, output):
    datasets = [compress(dataset, uid.JPEGLSLossless) for dataset in ct_series(9, 32)]
    datasets[8].Rows = 31
    save(datasets, source / "Doe")
    (outcome,) = failure(source, output).outcomes
    assert outcome.reason.startswith("slice008.dcm: is damaged")
    assert not list(output.iterdir())


def test_a_disk_that_takes_no_more_fails_the_series_cleanly(source, output):
    write_series(source / "a", 2, 16, seed=1)
    write_series(source / "b", 2, 128, seed=2)
    denoise(VOLUME)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        summary = failure(source, output)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert "could not be made (File too large)" in str(summary)
    assert list(output.iterdir()) == summary.outputs
    assert statuses(denoise_files(source, output)) == ["done", "kept"]


def test_another_strength_gives_other_uids_and_needs_overwrite(source, output):
    write_series(source, 1)
    denoise_files(source, output)
    (first,) = read_all(output)
    assert "--overwrite" in str(failure(source, output, strength=0.5))
    assert read_all(output) == [first]
    denoise_files(source, output, strength=0.5, overwrite=True)
    (second,) = read_all(output)
    assert first.SOPInstanceUID != second.SOPInstanceUID
    assert first.SeriesInstanceUID != second.SeriesInstanceUID


def test_output_inside_input_does_not_feed_itself(source):
    write_series(source / "dicom", 1)
    write_volume(source / "ct.nii")
    assert statuses(denoise_files(source, source / "out")) == ["done"] * 2
    assert statuses(denoise_files(source, source / "out")) == ["kept"] * 2
    summary = denoise_files(source, source / "second")
    assert [outcome.reason for outcome in summary.having("skipped")] == ["already denoised"] * 2
    assert files_under(source / "second") == files_under(source / "out")


def test_nothing_to_do_is_a_failure_that_survives_pickling(source, output):
    source.mkdir()
    with pytest.raises(DenoiseError, match="holds no files"):
        denoise_files(source, output)
    (source / "notes.txt").touch()
    with pytest.raises(DenoiseError, match="skipped 1 file: not a format that is read") as caught:
        denoise_files(source, output)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    assert not output.exists()


def test_one_file_can_go_to_one_file(source, tmp_path):
    first, second = write_series(source, 2)
    target = tmp_path / "result.dcm"
    assert denoise_files(first, target).outputs == [target]
    assert dcmread(target) == denoise_datasets([dcmread(first)])[0]
    assert statuses(denoise_files(first, target)) == ["kept"]
    assert "--overwrite" in str(failure(second, target))
    assert "is an input" in str(failure(second, second, overwrite=True))


def test_dicom_goes_to_nifti_with_the_same_values(source, output):
    write_series(source / "a", hu=VOLUME)
    expected = [to_hu(one) for one in read_all(denoise_files(source, output).outputs[0])]
    for status in ("done", "kept"):
        assert statuses(denoise_files(source, output / "ct.nii.gz")) == [status]
    np.testing.assert_array_equal(nibabel.load(output / "ct.nii.gz").get_fdata().T, expected)
    write_series(source / "b", 2, seed=1, ImagePositionPatient=[0, 0, 0])
    with pytest.raises(ValueError, match="holds 2 series"):
        denoise_files(source, output / "ct.nii.gz")
    summary = failure(source, output, nifti=True)
    assert "share a position" in str(summary)
    np.testing.assert_array_equal(nibabel.load(summary.outputs[0]).get_fdata().T, expected)


@pytest.mark.parametrize("name", ["out.png", "out.nrrd", "out.dcm"])
def test_a_file_that_cannot_hold_a_series_is_refused(source, tmp_path, name):
    write_series(source, 2)
    with pytest.raises(ValueError, match="cannot hold a series"):
        denoise_files(source, tmp_path / name)


def test_a_folder_of_volumes_gives_a_folder_of_volumes(source, output):
    names = ["a.nii.gz", "deep/a.nii", "b.nrrd", "c.mha", "d.mhd", "e.npy"]
    for name in names:
        write_volume(source / name)
    assert statuses(denoise_files(source, output)) == ["done"] * 6
    assert files_under(output).keys() == files_under(source).keys()
    for name in names:  # Formats with a header count their axes as nibabel does.
        expected = denoise(VOLUME) if name == "e.npy" else denoise(VOLUME.T, slice_axis=2).T
        np.testing.assert_allclose(read_volume(output / name), expected, rtol=0, atol=0.51)
    assert statuses(denoise_files(source, output)) == ["kept"] * 6
    write_volume(source / "d.mhd", VOLUME + 1)
    assert statuses(failure(source, output)) == ["failed"] + ["kept"] * 5
    assert statuses(denoise_files(source, output, overwrite=True)) == ["done"] + ["kept"] * 5


def test_the_slice_axis_can_be_chosen(source, output):
    cube = np.stack([ct_image(24, seed) for seed in range(24)])
    denoise_files(write_volume(source / "a.npy", cube), output, slice_axis=1)
    np.testing.assert_allclose(np.load(output / "a.npy"), denoise(cube, slice_axis=1), atol=0.51)


def test_no_input_and_no_strangers_data_file_is_replaced(source, output):
    path = write_volume(source / "a.mhd")
    before = files_under(source)
    assert "would replace an input" in str(failure(source, source, overwrite=True))
    path.rename(source / "b.mhd")
    assert "is an input" in str(failure(source / "b.mhd", path, overwrite=True))
    assert (source / "a.raw").read_bytes() == before["a.raw"]
    output.mkdir()
    (output / "b.raw").write_text("mine")
    assert "--overwrite" in str(failure(source, output))
    assert files_under(output) == {"b.raw": b"mine"}


def test_a_garbled_name_of_a_data_file_is_blamed_on_its_header(source, output):
    path = write_volume(source / "a.mhd")
    path.write_text(path.read_text().replace("a.raw", "x" * 300))
    assert "failed: a.mhd: " in str(failure(path, output))


def test_a_non_finite_pixel_fails_its_volume(source, output):
    source.mkdir()
    np.save(source / "a.npy", np.where(VOLUME > 600, np.nan, VOLUME))
    assert "a.npy: it holds NaN" in str(failure(source, output))
    assert not files_under(output)


def test_pictures_get_the_picture_model(source, output):
    paths = [write_picture(source / "grey.png"), write_picture(source / "sub/colour.PNG", (3,))]
    assert statuses(denoise_files(source, output)) == ["done"] * 2
    for path in paths:
        pixels = np.atleast_3d(Image.open(path)).transpose(2, 0, 1) / np.float32(255)
        result = np.atleast_3d(Image.open(output / path.relative_to(source))).transpose(2, 0, 1)
        np.testing.assert_allclose(result, 255 * denoise(pixels, model="image_softae"), atol=0.51)
    assert statuses(denoise_files(source, output)) == ["kept"] * 2


def test_a_model_for_the_wrong_kind_of_image_is_refused(source, output):
    assert "is for CT" in str(
        failure(write_picture(source / "a.png", (3,)), output, model="ldct_softae")
    )
    (path,) = write_series(source, 1)
    assert "is for pictures" in str(failure(path, output, model="image_softae"))


def test_what_lies_among_an_export_is_skipped_so_no_folder_name_is_copied(source, output):
    (path,) = write_series(source / "Doe", 1)
    shutil.move(path, source / "Doe/really dicom.png")
    write_picture(source / "logo.jpg")
    write_volume(source / "Doe/mask.nii")
    assert statuses(denoise_files(source, output)) == ["done", "skipped", "skipped"]
    assert not list(output.glob("Doe"))


@pytest.mark.parametrize(
    "name", ["mayo/L109", "scanners/ge-chest-lung-kernel", "scanners/ge-head-tilted"]
)
def test_real_series_stay_valid_and_keep_geometry_and_padding(real_data, source, output, name):
    source.mkdir()
    for path in sorted(p for p in (real_data / name).rglob("*") if p.is_file())[:3]:
        shutil.copy(path, source)
    (folder,) = denoise_files(source, output).outputs
    before, after = (
        SimpleITK.ImageSeriesReader.GetGDCMSeriesFileNames(f) for f in (source, folder)
    )
    assert validator_errors(after[0]) <= validator_errors(before[0])
    assert not validator_errors(*after, program="dcentvfy")
    old, new = SimpleITK.ReadImage(before), SimpleITK.ReadImage(after)
    for getter in ("GetSize", "GetOrigin", "GetSpacing", "GetDirection"):
        assert getattr(old, getter)() == getattr(new, getter)()
    old, new = SimpleITK.GetArrayFromImage(old), SimpleITK.GetArrayFromImage(new)
    np.testing.assert_array_equal(old <= -1500, new <= -1500)
    assert abs((new - old)[old > -1500].mean()) < 0.5
