import shutil

import numpy as np
import pytest
from PIL import Image

from monai_softae import cli
from monai_softae.data.phantom import abdomen
from monai_softae.demo import run_demo
from tests.builders import read_all, to_hu, validator_errors, write_series


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    return run_demo(tmp_path_factory.mktemp("demo"))


@pytest.fixture
def earlier(demo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(demo.picture.parent, tmp_path / "softae-demo")


def test_the_denoised_series_is_closer_to_the_phantom(demo):
    truth = abdomen()
    tissue = abs(truth - 40) < 200
    before, after = (
        np.sqrt(np.square(to_hu(read_all(folder)[0]) - truth)[tissue].mean())
        for folder in (demo.low_dose, demo.denoised)
    )
    assert after < 0.7 * before
    assert demo.noise[1] < 0.6 * demo.noise[0]
    assert np.asarray(Image.open(demo.picture).convert("L")).std() > 30


def test_both_series_are_valid_dicom(demo):
    for folder in (demo.low_dose, demo.denoised):
        assert not validator_errors(min(folder.glob("*.dcm")))


def test_a_second_run_changes_nothing(earlier, capsys):
    stamps = {path: path.stat().st_mtime_ns for path in earlier.rglob("*.*")}
    assert cli.main(["demo"]) == 0
    assert "demo.png" in capsys.readouterr().out
    assert {path: path.stat().st_mtime_ns for path in earlier.rglob("*.*")} == stamps


def test_another_picture_is_replaced_only_when_asked(demo, earlier):
    (earlier / "demo.png").write_bytes(b"mine")
    with pytest.raises(FileExistsError, match="--overwrite"):
        run_demo()
    assert (earlier / "demo.png").read_bytes() == b"mine"
    assert run_demo(overwrite=True).picture.read_bytes() == demo.picture.read_bytes()


def test_a_users_scan_is_never_replaced(tmp_path):
    paths = write_series(tmp_path / "low-dose")
    with pytest.raises(FileExistsError, match="other than the demo's scan"):
        run_demo(tmp_path, overwrite=True)
    assert sorted(tmp_path.rglob("*.*")) == paths
