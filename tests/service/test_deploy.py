"""These need the ``deploy`` extra, in an environment of its own: see docs/deploy.md."""

import pytest

from monai_softae import denoise_files
from tests.builders import read_all, write_series

pytest.importorskip("monai.deploy", reason="the deploy extra is not installed")

from monai.deploy.conditions import CountCondition
from monai.deploy.core import Application, Operator
from monai.deploy.operators import DICOMDataLoaderOperator, DICOMSeriesSelectorOperator

from monai_softae.service.deploy import SELECTED, DenoiseApp, DenoiseOperator


def files(folder):
    return {
        path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }


def test_the_application_writes_what_the_command_writes(tmp_path):
    export = tmp_path / "export"
    write_series(export / "a", seed=0)
    write_series(export / "b", seed=1)
    write_series(export / "scout", 1, seed=2, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    write_series(export / "mr", 1, seed=3, Modality="MR")
    denoise_files(export, tmp_path / "command")
    DenoiseApp(["python", "app.py", "-i", str(export), "-o", str(tmp_path / "app")]).run()
    assert len(files(tmp_path / "app")) == 6
    assert files(tmp_path / "app") == files(tmp_path / "command")


def test_a_damaged_series_fails_the_application_after_the_others(tmp_path):
    write_series(tmp_path / "export" / "a", seed=0, PixelData=b"short ")
    write_series(tmp_path / "export" / "b", seed=1)
    with pytest.raises(ValueError, match="6 bytes of pixels"):
        DenoiseApp(
            ["python", "app.py", "-i", str(tmp_path / "export"), "-o", str(tmp_path / "app")]
        ).run()
    assert len(files(tmp_path / "app")) == 3


def test_the_operator_takes_only_the_selection_and_emits_its_folders(tmp_path):
    write_series(tmp_path / "export" / "a", seed=0, SeriesDescription="Chest")
    write_series(tmp_path / "export" / "b", seed=1, SeriesDescription="Head")
    rules = '{"selections": [{"name": "chest", "conditions": {"SeriesDescription": "Chest"}}]}'
    emitted = []

    class Collect(Operator):
        def setup(self, spec):
            spec.input("folders")

        def compute(self, op_input, op_output, context):
            emitted.extend(op_input.receive("folders"))

    class App(Application):
        def compose(self):
            once = CountCondition(self, 1)
            loader = DICOMDataLoaderOperator(self, once, input_folder=tmp_path / "export")
            selector = DICOMSeriesSelectorOperator(self, rules=rules, name="select")
            denoiser = DenoiseOperator(self, output_folder=tmp_path / "out", strength=0)
            self.add_flow(loader, selector, {("dicom_study_list", "dicom_study_list")})
            self.add_flow(selector, denoiser, {(SELECTED, SELECTED)})
            self.add_flow(denoiser, Collect(self, name="collect"), {("series_folders", "folders")})

    App(["python", "app.py"]).run()
    assert emitted == list((tmp_path / "out").iterdir())
    derived, sources = read_all(tmp_path / "out"), read_all(tmp_path / "export" / "a")
    assert [one.PixelData for one in derived] == [one.PixelData for one in sources]
    assert {one.SeriesDescription for one in derived} == {"Chest denoised"}
