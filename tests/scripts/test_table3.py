import numpy as np
import pytest
from PIL import Image

from monai_softae.quality.photos import evaluate_photos
from scripts.papers import table3
from scripts.papers.__main__ import main
from tests.dictionaries import scene


@pytest.fixture
def rerun(tmp_path, monkeypatch):
    monkeypatch.setattr(table3, "_SIZES", (5,))
    monkeypatch.setattr(table3, "_DNCNN_RATES", (1e-3,))
    pixels = (255 * scene(24, 24)[0, 0].numpy()).astype(np.uint8)
    Image.fromarray(pixels).save(tmp_path / "08.png")
    places = [f"--{name}={tmp_path / '08.png'}" for name in ("train100", "set12")]
    options = ["--schedule=short", "--steps=1", "--seeds=1", f"--output={tmp_path / 'runs'}"]
    return lambda *more: main(["3", *places, *options, *more])


def test_each_method_is_trained_and_scored(rerun, tmp_path, capsys):
    rerun("--limit=1")
    text = capsys.readouterr().out
    bundle = tmp_path / "runs/short-1/3/dncnn-pictures5-seed0"
    scores = evaluate_photos(tmp_path / "08.png", bundle, protocol="grey", sigma=30 / 255)
    (psnr,) = scores.psnr[str(bundle)]
    assert f"| DnCNN | 5 | 668,225 | {psnr:.2f} | {psnr:.2f} | 25.21 |" in text
    for start in ("UDHT | 5 | 0", "CNLD by eq. 11 | 5 | 20", "CNLD unrolled | 5 | 20"):
        assert f"| {start} |" in text


def test_a_missing_test_picture_is_named(rerun):
    with pytest.raises(ValueError, match="has no picture 05"):
        rerun()
