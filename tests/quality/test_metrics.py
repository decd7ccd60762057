import math

import numpy as np
import pytest
from skimage import metrics as reference

from monai_softae.quality.metrics import PROTOCOLS, psnr, rmse, score, ssim
from tests.builders import ct_image


@pytest.mark.parametrize(
    ("protocol", "low", "high"),
    [("default", -160, 240), ("paper", -300, 300), ("full-range", -1024, 3072)],
)
def test_scores_agree_with_scikit_image(protocol, low, high):
    image, truth = ct_image(noise=90), ct_image(noise=0)
    a, b = (each.astype(float).clip(low, high) for each in (image, truth))
    scores = score(image, truth, protocol=protocol)
    assert scores.psnr == pytest.approx(
        reference.peak_signal_noise_ratio(b, a, data_range=high - low)
    )
    assert scores.ssim == pytest.approx(
        reference.structural_similarity(b, a, data_range=high - low)
    )
    assert scores.rmse == pytest.approx(math.sqrt(reference.mean_squared_error(b, a)))


def test_differences_outside_the_window_do_not_count():
    bone, denser = np.full((8, 8), 500), np.full((8, 8), 900)
    assert (psnr(bone, denser), ssim(bone, denser), rmse(bone, denser)) == (math.inf, 1, 0)
    assert rmse(bone, denser, protocol="full-range") == 400


def test_unsigned_integers_do_not_wrap():
    assert rmse(np.full((8, 8), 1, np.uint8), np.full((8, 8), 4, np.uint8)) == 3


def test_an_unknown_protocol_is_refused_with_the_choices():
    with pytest.raises(ValueError, match=", ".join(PROTOCOLS)):
        psnr(ct_image(), ct_image(), protocol="lung")


@pytest.mark.parametrize("shapes", [((8, 8), (8, 1)), ((2, 8, 8), (2, 8, 8))])
def test_only_slices_of_one_shape_are_scored(shapes):
    with pytest.raises(ValueError, match="one shape"):
        psnr(*map(np.zeros, shapes))
