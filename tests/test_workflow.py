import json
import os
import re
import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from monai.bundle import ConfigWorkflow, run

from monai_softae import Workflow, bundle_path, cli, denoise, denoise_files
from monai_softae.inference import load_model
from monai_softae.inference.bundles import bundle_names
from tests.builders import read_all, write_series
from tests.examples import write_pairs

pytestmark = pytest.mark.filterwarnings("ignore:parsing config_file")
CONFIGS = bundle_path("ldct_softae") / "configs"


def pixels(folder):
    return np.stack([image.pixel_array for image in read_all(folder)])


@pytest.fixture
def export(tmp_path):
    write_series(tmp_path / "export")
    return tmp_path / "export"


@pytest.fixture
def command_line(monkeypatch):
    """Make this process look like ``python -m monai.bundle``."""
    spec = SimpleNamespace(name="monai.bundle.__main__")
    monkeypatch.setattr(sys.modules["__main__"], "__spec__", spec)
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)
    return lambda *words: monkeypatch.setattr(sys, "argv", ["monai.bundle", "run", *words])


@pytest.mark.parametrize("name", bundle_names())
def test_each_bundle_is_whole(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = bundle_path(name)
    for config, kind in (("inference", "infer"), ("evaluate", "infer"), ("train", "train")):
        workflow = ConfigWorkflow(str(folder / f"configs/{config}.json"), workflow_type=kind)
        workflow.initialize()
        assert workflow.check_properties() == []
    assert not list(tmp_path.iterdir())
    assert load_model(name).name == name
    assert "Apache" in (folder / "LICENSE").read_text()
    assert (folder / "docs/README.md").read_text().startswith(f"# {name}\n")


def test_the_bundle_and_the_function_write_the_same_series(export, tmp_path):
    denoise_files(export, tmp_path / "function", strength=0.5)
    run(
        config_file=str(CONFIGS / "inference.json"),
        input=export,
        output=tmp_path / "bundle",
        strength=0.5,
    )
    assert read_all(tmp_path / "bundle") == read_all(tmp_path / "function")


def test_a_copied_bundle_uses_its_own_weights(export, tmp_path):
    copy = shutil.copytree(CONFIGS.parent, tmp_path / "copy")
    state = load_model().network().state_dict()
    state["synthesis.weight"].zero_()
    torch.save(state, copy / "models/model.pt")
    workflow = Workflow(copy, input=export, output=tmp_path / "out")
    workflow.initialize()
    workflow.run()
    assert np.array_equal(pixels(tmp_path / "out"), pixels(export))


@pytest.mark.parametrize(
    ("words", "read_as", "message"),
    [
        (["--strenght", "0.5"], {"strenght": 0.5}, "--strenght: this bundle has no such option"),
        (["--input", "20240101"], {"input": 20240101}, "Start the path with ./"),
        (["--input=a,b"], {"input": ("a", "b")}, "Start the path with ./"),
        (["--output", "scan#2"], {"output": "scan"}, "holds a #"),
        (["--output", "./scan#2"], {"output": "./scan#2"}, "holds a #"),
    ],
)
def test_what_monai_would_misread_is_refused(command_line, words, read_as, message):
    command_line(*words)
    with pytest.raises(RuntimeError) as caught:
        ConfigWorkflow(str(CONFIGS / "inference.json"), **read_as).initialize()
    assert message in str(caught.value.__cause__)


def test_monais_command_tells_a_failure_in_one_line(tmp_path):
    flags = ["--config", CONFIGS.parent, "--workflow_name", "monai_softae.Workflow"]
    result = subprocess.run(
        [
            sys.executable,
            "-m",
            "monai.bundle",
            "run",
            *flags,
            "--input",
            "absent",
            "--output",
            "out",
        ],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].startswith("softae: absent")
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize(
    ("name", "overlays", "override", "parameters"),
    [
        ("ldct_softae", [], {}, 10_176),
        ("ldct_softae", ["paper"], {}, 18_977),
        ("ldct_softae", ["redcnn"], {"network_def::channels": 2}, 919),
        ("ldct_softae_large", [], {}, 67_392),
        ("ldct_genlu", [], {}, 10_176),
    ],
)
def test_each_training_config_gives_a_bundle(
    tmp_path, export, name, overlays, override, parameters
):
    files = [str(bundle_path(name) / f"configs/{part}.json") for part in ("train", *overlays)]
    options = {"epochs": 1, "steps": 2, "batch_size": 2, "unpaired_dirs": [export], **override}
    run(
        config_file=files,
        dataset_dir=write_pairs(tmp_path / "pairs"),
        output_dir=tmp_path / "run",
        **options,
    )
    network = load_model(tmp_path / "run").network()
    assert sum(weight.numel() for weight in network.parameters()) == parameters
    assert "4 real and 3 simulated pairs" in (tmp_path / "run/docs/README.md").read_text()


def test_two_processes_end_with_equal_weights_and_a_lower_loss(tmp_path):
    keep = f"$torch.save(@network_def.state_dict(), {str(tmp_path)!r} + '/' + os.environ['RANK'])"
    overlay = tmp_path / "keep.json"
    overlay.write_text(
        json.dumps(
            {
                "imports": ["$import os"],
                "+run": [keep],
                "train::dataset::size": 24,
                "train::dataset::shapes": 0,
            }
        )
    )
    files = [str(CONFIGS / "train.json"), str(CONFIGS / "multi_gpu_train.json"), str(overlay)]
    torchrun = "torch.distributed.run --standalone --local-addr=127.0.0.1 --nproc-per-node=2"
    flags = {
        "config_file": files,
        "dataset_dir": write_pairs(tmp_path / "pairs"),
        "epochs": 2,
        "steps": 15,
    }
    result = subprocess.run(
        [sys.executable, "-m", *torchrun.split(), "-m", "monai.bundle", "run"]
        + [f"--{name}={value}" for name, value in flags.items()],
        cwd=tmp_path,
        env={**os.environ, "CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    first, second = (torch.load(tmp_path / rank) for rank in "01")
    saved = load_model(tmp_path / "runs/ldct_softae").network().state_dict()
    assert all(
        torch.equal(first[key], second[key]) and torch.equal(first[key], saved[key])
        for key in saved
    )
    early, late = map(float, re.findall(r"loss ([\d.]+)", result.stdout))
    assert late < 0.9 * early


@pytest.mark.parametrize("name", bundle_names())
def test_a_workflows_network_and_inferer_denoise(name):
    workflow = Workflow(name)
    workflow.initialize()
    image = torch.rand(1, 1, 40, 40, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        output = workflow.inferer(image, workflow.network_def)
    torch.testing.assert_close(output, denoise(image, model=name))


def test_a_tilde_is_the_home_folder_in_every_path(tmp_path, export, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(export)
    write_pairs(tmp_path / "pairs")
    options = {"epochs": 1, "steps": 1, "unpaired_dirs": ["~/export"], "output_dir": "~/run"}
    run(config_file=str(CONFIGS / "train.json"), dataset_dir="~/pairs", **options)
    run(config_file=str(CONFIGS / "evaluate.json"), dataset_dir="~/pairs", output="~/a.json")
    assert cli.main(["evaluate", "~/pairs", "--model=~/run", "--json=~/b.json"]) == 0
    assert cli.main(["report", "~/export", "~/c.html"]) == 0
    assert {path.name for path in tmp_path.glob("*.json")} == {"a.json", "b.json", "c.json"}
    assert not (export / "~").exists()
