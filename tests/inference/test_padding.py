import numpy as np
import pytest

from monai_softae.inference import find_padding, load_model

RADIUS = np.hypot(*np.mgrid[-64:64, -64:64] + 0.5)
TISSUE = np.random.default_rng(0).normal(40, 20, RADIUS.shape).astype(np.float32)


def test_the_corners_of_a_round_field_of_view_are_found_exactly():
    outside = RADIUS > 64
    assert np.array_equal(find_padding(np.where(outside, -2000, TISSUE)), outside)


def test_an_inner_region_and_clipped_noise_are_not_padding():
    assert not find_padding(np.where(RADIUS < 20, -1024, TISSUE)).any()
    assert not find_padding(TISSUE.clip(25)).any()


@pytest.mark.parametrize(("value", "declared"), [(-3024, False), (-1024, False), (3000, True)])
def test_padding_comes_back_unchanged_and_leaves_no_halo(value, declared):
    outside = RADIUS > 56
    image = np.where(outside, np.float32(value), TISSUE)
    output = load_model()(image[None], padding=outside[None] if declared else None)[0]
    assert (output[outside] == value).all()
    for inner in range(44, 56, 2):
        ring = (inner < RADIUS) & (inner + 2 >= RADIUS)
        assert abs((output - image)[ring].mean()) < 1.5
    assert output[(RADIUS > 46) & (RADIUS < 52)].std() < 1.2 * output[RADIUS < 30].std()


def test_an_image_of_padding_alone_comes_back():
    assert np.array_equal(load_model()(TISSUE[None], padding=RADIUS[None] > 0)[0], TISSUE)
