import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from monai_softae import cli
from tests.builders import read_all, write_series


def run(*arguments):
    return cli.main(["denoise", *map(str, arguments)])


@pytest.mark.parametrize("name", ["two words", "a,b", "scan#2", "20240101", "1.10", "[x]*"])
def test_any_path_works_and_the_summary_is_one_line(tmp_path, monkeypatch, capsys, name):
    monkeypatch.chdir(tmp_path)
    write_series(Path(name), 2, 16)
    assert run(name, name + "0") == 0
    printed = capsys.readouterr()
    assert re.fullmatch(r"Denoised 1 series \(2 slices\) in [\d.]+ s\.\n", printed.out)
    assert "2/2" in printed.err
    assert len(read_all(Path(name + "0"))) == 2


def test_reasons_are_printed_and_whole_paths_only_when_asked(tmp_path, capsys):
    write_series(tmp_path / "in/Doe", 1, 16)
    write_series(tmp_path / "in/Doe/scout", 2, 16, seed=1, ImageType=["A", "B", "LOCALIZER"])
    os.truncate(write_series(tmp_path / "in/Doe/bad", 2, 16, seed=2)[0], 1200)
    assert run(tmp_path / "in", tmp_path / "out") == 1
    text = capsys.readouterr().err
    assert "2 files skipped; 1 series failed.\n  skipped 2 files: localiser\n" in text
    assert "failed: slice000.dcm: is damaged" in text
    assert "Doe" not in text
    assert run(tmp_path / "in", tmp_path / "out", "--paths") == 1
    assert "Doe/bad/slice000.dcm" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing", "out"], "missing: no such file or folder"),
        (["", "out"], "empty string"),
        (["empty", "out"], "holds no files"),
        (["in", "in/slice000.dcm/out"], "is a file, not a folder"),
        (["in", "out", "--model", "empty"], "empty"),
        (["in", "out", "--strength", "2"], "from 0 to 1"),
    ],
)
def test_mistakes_get_a_message_and_write_nothing(tmp_path, monkeypatch, capsys, arguments, cause):
    monkeypatch.chdir(tmp_path)
    write_series(Path("in"), 1, 16)
    Path("empty").mkdir()
    assert run(*arguments) == 1
    assert cause in capsys.readouterr().err
    assert not Path("out").exists()


def test_a_misspelt_flag_is_refused(capsys):
    with pytest.raises(SystemExit, match="2"):
        run("in", "out", "--overwrit")
    assert "--overwrit" in capsys.readouterr().err


def test_libraries_are_imported_only_when_needed(tmp_path):
    write_series(tmp_path / "in", 1, 16)
    script = """
import sys
from monai_softae.cli import main
assert main(["denoise", "missing", "out"]) == 1 and "torch" not in sys.modules
assert main(["denoise", "in", "out"]) == 0
unneeded = {"monai", "nibabel", "SimpleITK", "skimage", "matplotlib", "imagecodecs"}
assert not unneeded & set(sys.modules), unneeded & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
