"""Every Python and shell sample in the manual runs."""

import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import nibabel
import numpy as np
import pytest
from PIL import Image

from monai_softae.cli import main
from monai_softae.commands import __path__ as commands_path
from tests.builders import ct_image, write_series
from tests.examples import write_pairs

ROOT = Path(__file__).parents[1]
SAMPLE = re.compile(r"^ *```(python|bash)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for pattern in ("*.md", "docs/*.md", "bundles/*/docs/*.md")
    for page in sorted(ROOT.glob(pattern))
    if SAMPLE.search(page.read_text(encoding="utf-8"))
]


def lay_out(folder):
    """Make the files that the samples speak of."""
    write_series(folder / "export", count=6, size=128)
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
@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_the_samples_of_a_page_run_in_order(page, tmp_path, monkeypatch):
    lay_out(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    names = {}
    for language, code in SAMPLE.findall(page.read_text(encoding="utf-8")):
        if language == "python":
            exec(compile(textwrap.dedent(code), str(page), "exec"), names)
        else:
            result = subprocess.run(["bash", "-ec", code], capture_output=True, text=True)
            assert result.returncode == 0, f"{code}\n{result.stderr}"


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
