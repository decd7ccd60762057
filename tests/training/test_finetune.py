import json
from pathlib import Path

import numpy as np
import pytest
import torch
from monai.bundle import ConfigWorkflow

from monai_softae import bundle_path, cli
from monai_softae.inference import load_model
from monai_softae.networks import SoftAE
from monai_softae.training import write_bundle
from monai_softae.training.finetune import finetune
from monai_softae.training.finetune_report import Figures, Report
from tests.builders import ct_image, read_all, write_series


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scans") / "Doe^Jane"
    full = np.stack([ct_image(96, seed, noise=10) for seed in range(4)])
    low = full + np.random.default_rng(99).normal(0, 20, full.shape)
    tags = {"PatientName": "Doe^Jane", "PatientID": "Doe4711", "ConvolutionKernel": "K1"}
    write_series(folder / "full", hu=full, **tags)
    write_series(folder / "quarter", hu=low, seed=1, **tags)
    return folder


@pytest.fixture(scope="module")
def untrained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("untrained")
    torch.manual_seed(0)
    network = SoftAE(channels=8, dilations=[1])
    write_bundle(network, folder, template=bundle_path("ldct_softae"), name="untrained", card="")
    return folder


@pytest.mark.parametrize("mode", ["pairs", "routine", "low"])
def test_each_mode_learns_to_denoise(scans, untrained, tmp_path, mode):
    report = finetune(scans, tmp_path, model=untrained, mode=mode, steps=12, learning_rate=5e-3)
    assert (report.trained_on, report.held_back) == (3, 1)
    assert report.before.loss == pytest.approx(1)
    assert report.after.loss < 0.95
    assert ("no real reference" in str(report)) == (mode != "pairs")
    noisy, clean = ct_image(96, seed=7)[None], ct_image(96, noise=0)
    assert (load_model(tmp_path)(noisy) - clean).std() < 0.97 * (noisy - clean).std()


def test_the_command_writes_a_whole_bundle_that_names_no_patient(
    scans, untrained, tmp_path, capsys
):
    bundle = tmp_path / "mine"
    command = ["finetune", str(scans), str(bundle), "--model", str(untrained), "--steps", "4"]
    assert cli.main(command) == 0
    output = capsys.readouterr()
    assert "PSNR gain" in output.out
    assert "Doe" not in output.out + output.err
    assert not any(b"Doe" in path.read_bytes() for path in bundle.rglob("*.*"))
    metadata = json.loads((bundle / "configs" / "metadata.json").read_text())
    assert metadata["softae"]["covers"]["kernels"] == ["K1"]

    assert (
        cli.main(["denoise", str(scans / "full"), str(tmp_path / "a"), "--model", str(bundle)]) == 0
    )
    config = str(bundle / "configs" / "inference.json")
    workflow = ConfigWorkflow(config, input=scans / "full", output=tmp_path / "b")
    workflow.run()
    by_command, by_bundle = (read_all(tmp_path / name)[0] for name in "ab")
    assert "model mine" in by_command.DerivationDescription
    assert by_bundle == by_command


def test_the_seed_decides_the_weights(scans, untrained, tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        finetune(scans, tmp_path / name, model=untrained, mode="routine", steps=2, seed=seed)
    a, b, c = (load_model(tmp_path / name).fingerprint for name in "abc")
    assert a == b != c


def test_a_model_that_got_worse_is_not_written(scans, untrained, tmp_path, capsys):
    options = ["--model", str(untrained), "--steps", "2", "--learning-rate", "3"]
    assert cli.main(["finetune", str(scans), str(tmp_path / "mine"), *options]) == 1
    assert "got worse: its loss is higher" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("loss", "dot", "faults"),
    [(0.4, 0.75, 0), (0.51, 0.8, 1), (0.4, 0.6, 1), (float("nan"), float("nan"), 2)],
)
def test_worse_means_a_higher_loss_or_clearly_less_of_a_dot(loss, dot, faults):
    before = Figures(loss=0.5, gain=None, dots={"lung": 0.8})
    after = Figures(loss=loss, gain=None, dots={"lung": dot})
    counts = {"steps": 1, "trained_on": 1, "held_back": 1}
    report = Report(bundle=Path(), start="", mode="low", before=before, after=after, **counts)
    assert len(report.faults()) == faults


def test_an_existing_bundle_is_refused(scans, untrained):
    with pytest.raises(FileExistsError, match="new folder"):
        finetune(scans, untrained, model=untrained)


@pytest.mark.parametrize(
    ("hu", "options", "message"),
    [
        ([], {}, "no CT slices"),
        ([ct_image()], {}, "too few slices"),
        ([ct_image(noise=0)] * 3, {}, "too few slices with noise"),
        ([ct_image()] * 3, {"mode": "pairs"}, "no pairs"),
        ([ct_image()] * 3, {"mode": "high"}, "must be one of"),
        ([ct_image()] * 3, {"dose": 1}, "below 1"),
        ([ct_image()] * 3, {"steps": 0}, "above 0"),
    ],
)
def test_refusals(untrained, tmp_path, hu, options, message):
    (tmp_path / "scans").mkdir()
    if hu:
        write_series(tmp_path / "scans", hu=np.stack(hu))
    with pytest.raises(ValueError, match=message):
        finetune(tmp_path / "scans", tmp_path / "mine", model=untrained, **options)
    assert not (tmp_path / "mine").exists()
