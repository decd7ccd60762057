import numpy as np
import pytest
from scipy.ndimage import convolve

from monai_softae.inference import load_model
from monai_softae.quality.explain import (
    effective_filter,
    find_edge,
    frequency_responses,
    shrinkage,
)
from tests.builders import ct_image


def test_the_effective_filter_of_a_linear_denoiser_is_its_kernel():
    kernel = np.arange(9.0).reshape(3, 3) / 36
    found = effective_filter(lambda x: convolve(x, kernel), ct_image(), (20, 30), radius=2)
    np.testing.assert_allclose(found, np.pad(kernel, 1), atol=1e-4)


def test_the_default_model_averages_more_where_it_is_flat():
    image = ct_image(128)
    model = load_model()
    flat, edge = (effective_filter(model, image, point) for point in ((44, 44), (64, 13)))
    assert flat[8, 8] < 0.5
    assert edge[8, 8] > flat[8, 8]


def test_the_frequency_response_of_a_difference_is_a_sine():
    (response,) = frequency_responses(np.array([[[1.0, -1.0]]]), size=9)
    expected = 2 * np.abs(np.sin(np.pi * np.arange(-4, 5) / 9))
    np.testing.assert_allclose(response, np.tile(expected, (9, 1)), atol=1e-12)


def test_the_thresholds_in_hu_are_what_shrinkage_takes_away():
    image = ct_image(96)
    image[:8] = -3024
    traced = shrinkage(load_model().network(), image)
    point = (40, 40)
    limit, before = traced.thresholds(point)[0].clip(min=0), traced.before[:, *point]
    removed = before - traced.after[:, *point]
    np.testing.assert_allclose(removed, before.clip(-limit, limit), atol=1e-3)
    assert before[0] == pytest.approx((traced.filters[0] * image[39:42, 39:42]).sum(), abs=0.01)
    assert np.isnan(traced.noise[:8]).all()


def test_the_faintest_clear_edge_is_chosen():
    image = np.random.default_rng(0).normal(0, 10, (64, 128))
    image[:, 40:] += 100
    image[:, 90:] += 1000
    assert find_edge(image, noise=10)[1] in (39, 40)
    assert find_edge(image, noise=500)[1] in (89, 90)
