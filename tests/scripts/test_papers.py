import numpy as np
import pytest
from PIL import Image

from monai_softae.quality.photos import evaluate_photos
from scripts.papers.__main__ import main


@pytest.fixture
def rerun(tmp_path, capsys):
    pixels = np.random.default_rng(0).integers(0, 256, (54, 60, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(tmp_path / "a.png")
    places = [f"--{name}={tmp_path / 'a.png'}" for name in ("cifar10", "bsd300", "t91", "set14")]
    places.append(f"--output={tmp_path / 'runs'}")

    def call(words):
        common = "--structures 1 --sigmas 0.1 --schedule short --steps 2 --seeds 1"
        main([*words.split()[:1], *common.split(), *places, *words.split()[1:]])
        return capsys.readouterr().out

    return call


def test_a_cell_is_the_score_of_the_bundle_that_was_trained(rerun, tmp_path):
    text = rerun("II --acts concat")
    bundle = tmp_path / "runs/short-2/II/concat-structure1-sigma0.1-seed0"
    (psnr,) = evaluate_photos(tmp_path / "a.png", bundle, sigma=0.1).psnr[str(bundle)]
    assert f"| 0.1 | 1 | Conc-AE | {psnr:.2f} | 26.96 |" in text
    assert "BayesShrink" in text
    assert "Soft-AE" not in text


def test_a_second_call_trains_only_what_is_missing(rerun):
    first = rerun("VII --acts genlu")
    again = rerun("VII --acts genlu")
    assert "Training" not in again
    assert again.partition("## Table")[2] == first.partition("## Table")[2]
    more = rerun("VII --acts genlu --seeds 2")
    assert "Training VII/genlu-seed1" in more
    assert "Training VII/genlu-seed0" not in more
    assert "±" in more


def test_a_missing_data_set_is_named(rerun, tmp_path):
    with pytest.raises(FileNotFoundError, match="--set14"):
        rerun(f"VII --set14={tmp_path / 'nowhere'}")
