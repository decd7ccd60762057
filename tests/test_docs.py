"""Every sample in the manual runs."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import textwrap
from contextlib import ExitStack
from pathlib import Path

import nibabel
import numpy as np
import pytest
import torch
from monai.bundle import run
from PIL import Image
from scipy import ndimage

from monai_softae import denoise, networks
from monai_softae.cli import main
from monai_softae.commands import __path__ as commands_path
from tests.builders import ct_image, write_series
from tests.examples import write_pairs

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^ *```(\S*)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
BLOCKS = {
    str(page.relative_to(ROOT)): blocks
    for pattern in ("*.md", "docs/*.md", "bundles/*/docs/*.md")
    for page in sorted(ROOT.glob(pattern))
    if (blocks := BLOCK.findall(page.read_text(encoding="utf-8")))
}
# Training is cut short, and Slurm is one machine.
PRELUDE = """
trap 'kill $(jobs -p) 2> /dev/null || true' EXIT
softae() { if [ "$1" = finetune ]; then command softae "$@" --steps 20; else RUN softae "$@"; fi; }
python() {
  case "$*" in *train.json*) set -- "$@" --epochs 1 --steps 2;; esac
  RUN python "$@"
}
# In the background, the program takes the place of its shell, so that it gets the signals.
RUN() { if [ "$BASHPID" = $$ ]; then command "$@"; else exec "$@"; fi; }
torchrun() { command torchrun --local-addr 127.0.0.1 "$@"; }
srun() { "$@"; }
scontrol() { echo 127.0.0.1; }
SLURM_NNODES=1 SLURM_GPUS_ON_NODE=1 SLURM_JOB_ID=1
"""


def on_free_ports(code):
    with ExitStack() as stack:
        for port in ("11112", "11113", "29500"):
            free = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            code = re.sub(rf"\b{port}\b", str(free.getsockname()[1]), code)
    return code


def lay_out(folder):
    """Make the files that the samples speak of."""
    write_series(folder / "export", count=6, size=128)
    write_series(folder / "slices")
    write_pairs(folder / "pairs")
    volume = np.stack([ct_image(seed=seed) for seed in range(4)], axis=-1).astype(np.int16)
    nibabel.save(nibabel.Nifti1Image(volume, np.diag([0.7, 0.7, 3, 1])), folder / "volume.nii.gz")
    (folder / "photos").mkdir()
    for index, name in enumerate(["photo.png", "photos/a.png", "photos/b.png", "photos/c.png"]):
        channels = [ct_image(96, seed=3 * index + channel) for channel in range(3)]
        Image.fromarray((np.dstack(channels) / 2 + 100).clip(0, 255).astype("u1")).save(
            folder / name
        )
    for name in ("bundles", "scripts"):
        (folder / name).symlink_to(ROOT / name)


@pytest.mark.docs
@pytest.mark.parametrize("page", BLOCKS)
def test_the_samples_of_a_page_run_in_order(page, tmp_path, monkeypatch):
    if page == "docs/deploy.md":
        pytest.importorskip("monai.deploy", reason="the deploy extra is not installed")
    lay_out(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    names = {}
    for language, code in BLOCKS[page]:
        if language == "python":
            exec(compile(textwrap.dedent(code), page, "exec"), names)
        elif language == "bash":
            command = ["bash", "-ec", PRELUDE + on_free_ports(code)]
            result = subprocess.run(command, capture_output=True, text=True, timeout=600)
            assert result.returncode == 0, f"{code}\n{result.stderr}"
        elif language == "text":
            assert not re.search(r"^(softae|python|pip|torchrun) ", code, re.MULTILINE), code
        elif language != "{toctree}":  # .ci/run has these, and the test with Orthanc.
            elsewhere = {"README.md": "sh", "docs/deploy.md": "sh", "docs/node.md": "lua"}
            assert language == elsewhere.get(page)


def test_a_denoiser_is_one_file_and_one_bundle_folder(tmp_path, monkeypatch):
    """Follow CONTRIBUTING.md, with a second folder standing in for the package's own."""
    ((_, code),) = BLOCKS["CONTRIBUTING.md"]
    (tmp_path / "smoother.py").write_text(textwrap.dedent(code))
    monkeypatch.setattr(networks, "__path__", [*networks.__path__, str(tmp_path)])
    bundle = shutil.copytree(ROOT / "bundles/ldct_genlu", tmp_path / "ldct_smoother")
    for path in (bundle / "configs/inference.json", bundle / "configs/train.json"):
        definition = {"_target_": "monai_softae.networks.smoother.Smoother"}
        path.write_text(json.dumps({**json.loads(path.read_text()), "network_def": definition}))
    options = {"dataset_dir": write_pairs(tmp_path / "pairs"), "output_dir": tmp_path / "run"}
    run(config_file=str(bundle / "configs/train.json"), epochs=1, steps=2, **options)
    shutil.copy(tmp_path / "run/models/model.pt", bundle / "models")
    image = ct_image(700).astype(np.float32)  # It needs tiles.
    kernel = torch.load(bundle / "models/model.pt")["filter.weight"][0, 0].numpy()
    expected = ndimage.correlate(image, kernel, mode="nearest")
    for folder in (bundle, tmp_path / "run"):
        np.testing.assert_allclose(denoise(image, model=folder), expected, atol=0.01)


@pytest.mark.parametrize(
    "command", sorted(path.stem for path in Path(*commands_path).glob("[a-z]*.py"))
)
def test_each_commands_help_has_an_example(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    assert f"example:\n  softae {command}" in capsys.readouterr().out


def test_help_imports_no_heavy_library():
    code = "import sys, monai_softae.cli as c; c.build_parser(); print(*sys.modules)"
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"numpy", "torch", "monai", "pydicom"} & set(result.stdout.split())
