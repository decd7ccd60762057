import nibabel
import numpy as np
import pytest

from monai_softae import cli
from tests.builders import ct_image, read_all, to_hu, validator_errors, write_series

SOFT_TISSUE = np.s_[:, 25:70, 26:52]


def simulate(source, target, *options, dose="0.25"):
    return cli.main(["simulate", str(source), str(target), "--dose", dose, *options])


def pixels(folder):
    return np.stack([to_hu(dataset) for dataset in read_all(folder)])


@pytest.fixture
def source(tmp_path):
    write_series(tmp_path / "in", 2, 96)
    return tmp_path / "in"


def test_a_quarter_of_the_dose_doubles_the_noise_and_keeps_the_mean(source, tmp_path, capsys):
    assert simulate(source, tmp_path / "out") == 0
    assert "Simulated 1 series (2 slices)" in capsys.readouterr().out
    before, after = pixels(source)[SOFT_TISSUE], pixels(tmp_path / "out")[SOFT_TISSUE]
    assert after.std() == pytest.approx(2 * before.std(), rel=0.1)
    assert after.mean() == pytest.approx(before.mean(), abs=1)
    assert abs(np.corrcoef((after - before).reshape(2, -1))[0, 1]) < 0.1


def test_the_series_is_valid_marked_as_simulated_and_can_be_denoised(source, tmp_path):
    simulate(source, tmp_path / "out")
    original, derived = read_all(source)[0], read_all(tmp_path / "out")[0]
    assert derived.SeriesDescription == "Abdomen simulated"
    assert derived.ImageType[0] == "DERIVED"
    assert "25% of the source's dose" in derived.DerivationDescription
    assert derived.SeriesInstanceUID != original.SeriesInstanceUID
    assert cli.main(["denoise", str(tmp_path / "out"), str(tmp_path / "clean")]) == 0
    assert pixels(tmp_path / "clean")[SOFT_TISSUE].std() < 30
    assert validator_errors(derived.filename) <= validator_errors(original.filename)


def test_the_seed_decides_pixels_and_uids(source, tmp_path):
    for name, seed in (("a", "1"), ("b", "1"), ("c", "2")):
        simulate(source, tmp_path / name, "--seed", seed)
    a, b, c = (read_all(tmp_path / name)[0] for name in "abc")
    assert (a.PixelData, a.SOPInstanceUID) == (b.PixelData, b.SOPInstanceUID)
    assert a.PixelData != c.PixelData
    assert a.SOPInstanceUID != c.SOPInstanceUID


def test_another_dose_replaces_a_series_only_when_asked(source, capsys):
    output = source / "out"
    assert simulate(source, output) == simulate(source, output) == 0
    assert "already done" in capsys.readouterr().out
    first = pixels(output)
    assert simulate(source, output, dose="1") == 1
    assert "--overwrite" in capsys.readouterr().err
    np.testing.assert_array_equal(pixels(output), first)
    assert simulate(source, output, "--overwrite", dose="1") == 0
    np.testing.assert_array_equal(pixels(output)[0], ct_image(96))


def test_undeclared_padding_stays(tmp_path):
    hu = ct_image(96)[None]
    hu[:, :6] = -3024
    write_series(tmp_path / "in", hu=hu)
    simulate(tmp_path / "in", tmp_path / "out")
    assert (pixels(tmp_path / "out")[:, :6] == -3024).all()


def test_a_series_without_noise_fails_and_the_others_are_done(source, tmp_path, capsys):
    write_series(source / "drawn", hu=ct_image(96, noise=0)[None], seed=1)
    assert simulate(source, tmp_path / "out") == 1
    assert "has no noise" in capsys.readouterr().err
    assert len(read_all(tmp_path / "out")) == 2


@pytest.mark.parametrize(
    ("name", "dose", "message"),
    [("in", "25", "give 0.25"), ("missing", "0.5", "no such"), ("notes.txt", "0.5", "no CT")],
)
def test_refusals(source, tmp_path, capsys, name, dose, message):
    (tmp_path / "notes.txt").write_text("text")
    assert simulate(tmp_path / name, tmp_path / "out", dose=dose) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_a_failure_names_no_folder_of_the_input(tmp_path, capsys):
    write_series(tmp_path / "in/Doe", hu=ct_image(96)[None])
    write_series(tmp_path / "in/Roe", hu=ct_image(96, seed=1)[None])
    assert simulate(tmp_path / "in", tmp_path / "out") == 1
    message = capsys.readouterr().err
    assert "another image" in message
    assert "Doe" not in message
    assert "Roe" not in message


def test_a_simulated_volume_has_the_series_pixels_and_can_be_denoised(source, tmp_path):
    assert simulate(source, tmp_path / "out") == simulate(source, tmp_path / "low/a.nii") == 0
    volume = nibabel.load(tmp_path / "low/a.nii").get_fdata()
    np.testing.assert_array_equal(volume.T, pixels(tmp_path / "out"))
    assert cli.main(["denoise", str(tmp_path / "low"), str(tmp_path / "clean")]) == 0
