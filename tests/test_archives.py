import os
import subprocess
import sys

from monai_softae import denoise_files
from tests.builders import read_all, write_series

# Rank 1 dies, on the first attempt only, in the middle of its second series.
LOSE_A_RANK = """
import os, sys
from monai_softae import cli
from monai_softae.io.dicom import writer

append, written = writer.append_frame, []

def append_or_die(*arguments):
    written.append(append(*arguments))
    first_attempt = os.environ["TORCHELASTIC_RESTART_COUNT"] == "0"
    if first_attempt and os.environ["RANK"] == "1" and len(written) == 6:
        os._exit(9)

writer.append_frame = append_or_die
sys.exit(cli.main(sys.argv[1:]))
"""


def torchrun(folder, *arguments):
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    return subprocess.run(
        [*command, *loopback, *arguments, "denoise", "in", "two", "--device", "cpu"],
        cwd=folder,
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"},
        capture_output=True,
        text=True,
        timeout=240,
    )


def make_archive(folder):
    for seed in range(5):
        write_series(folder / "in" / str(seed), 5 - seed, 32, seed=seed)
    (folder / "in/notes.txt").touch()
    denoise_files(folder / "in", folder / "one", device="cpu")


def test_two_ranks_do_each_series_once_with_the_pixels_of_one(tmp_path):
    make_archive(tmp_path)
    result = torchrun(tmp_path, "-m", "monai_softae")
    assert result.returncode == 0, result.stderr
    # Gloo, in some releases of torch, prints a greeting first.
    assert result.stdout.splitlines()[-2].startswith("Denoised 5 series (15 slices) in ")
    assert result.stdout.endswith(
        "; 1 file skipped.\n  skipped 1 file: not a format that is read\n"
    )
    assert result.stdout.count("Denoised") == 1
    assert read_all(tmp_path / "two") == read_all(tmp_path / "one")


def test_a_restart_after_a_lost_rank_does_only_what_is_left(tmp_path):
    make_archive(tmp_path)
    (tmp_path / "lose.py").write_text(LOSE_A_RANK)
    result = torchrun(tmp_path, "--max-restarts=1", "lose.py")
    assert result.returncode == 0, result.stderr
    assert "series already done" in result.stdout
    assert sorted(os.listdir(tmp_path / "two")) == sorted(os.listdir(tmp_path / "one"))  # noqa: PTH208
    assert read_all(tmp_path / "two") == read_all(tmp_path / "one")
