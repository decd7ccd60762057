import math

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from monai_softae.quality.denoisers import denoise_slices
from monai_softae.quality.noise import matching_blur, noise_by_tissue, noise_power_spectrum
from monai_softae.quality.regions import find_flat_regions, main_tissue


def white(shape, sigma=20.0, seed=0):
    return np.random.default_rng(seed).normal(0, sigma, shape)


@pytest.mark.parametrize("spacing", [0.5, (0.6, 0.8)])
def test_the_spectrum_of_white_noise_is_its_variance_times_the_pixel_area(spacing):
    spectrum = noise_power_spectrum(white((100, 96, 96)) + 40, spacing=spacing)
    steps = np.broadcast_to(spacing, 2)
    np.testing.assert_allclose(spectrum.power[8:], 400 * steps.prod(), rtol=0.06)
    assert spectrum.mean_frequency == pytest.approx(0.25 / steps.max(), rel=0.03)


def test_the_spectrum_of_filtered_white_noise():
    spacing, sigma = 0.7, 0.7
    noise = gaussian_filter(white((200, 64, 64)), sigma / spacing, axes=(1, 2), mode="wrap")
    spectrum = noise_power_spectrum(noise, spacing=spacing)
    expected = 400 * spacing**2 * np.exp(-4 * (math.pi * sigma * spectrum.frequency) ** 2)
    np.testing.assert_allclose(spectrum.power[6:40], expected[6:40], rtol=0.07)
    assert spectrum.mean_frequency == pytest.approx(1 / (2 * math.pi**1.5 * sigma), rel=0.06)


def test_a_slope_is_not_noise():
    noise = white((4, 32, 32))
    sloped = noise_power_spectrum(noise + 3 * np.arange(32), spacing=1)
    np.testing.assert_allclose(
        sloped.power, noise_power_spectrum(noise, spacing=1).power, rtol=1e-4
    )


def two_tissues():
    truth = np.full((4, 128, 128), 50.0)
    truth[:, :, 64:] = -100
    return truth


def test_noise_and_shift_are_measured_by_tissue():
    truth = two_tissues()

    def denoiser(image):
        return truth[0] + 0.25 * (image - truth[0]) + np.where(truth[0] > 0, 2, -1)

    found = noise_by_tissue(denoiser, truth + white(truth.shape), spacing=0.75)
    assert list(found) == ["soft tissue", "fat"]
    for change, mean, shift in zip(found.values(), (50, -100), (2, -1), strict=True):
        assert change.before == pytest.approx(20, rel=0.03)
        assert change.reduction == pytest.approx(0.75, abs=0.002)
        assert (change.mean, change.shift) == pytest.approx((mean, shift), abs=0.4)


def test_flat_regions_avoid_edges_lines_dots_and_padding_and_never_overlap():
    truth = two_tissues()
    truth[:, 40, :] += 300
    truth[:, 90, 20] += 300
    truth[:, 110:] = -3024
    images = np.where(truth < -2000, truth, truth + white(truth.shape))
    covered = np.zeros(truth.shape, int)
    found = find_flat_regions(images, spacing=0.75)
    for regions in found.values():
        assert np.ptp(regions.cut(truth), axis=(1, 2)).max() == 0
        for index, row, column in regions.corners:
            covered[index, row : row + regions.size, column : column + regions.size] += 1
    assert covered.max() == 1
    assert covered.mean() > 0.4
    assert not covered[:, 110:].any()


@pytest.mark.parametrize("images", [np.zeros((2, 64, 64)), white((2, 8, 64))])
def test_there_are_no_flat_regions_without_noise_or_room(images):
    assert find_flat_regions(images, spacing=1) == {}


def test_a_speck_of_soft_tissue_does_not_speak_for_a_hollow_phantom():
    truth = np.full((1, 160, 160), -1000.0)
    truth[:, :30, :30] = 50
    found = find_flat_regions(truth + white(truth.shape, 5), spacing=1)
    assert set(found) == {"soft tissue", "air"}
    assert main_tissue(found) == "air"


def test_the_matching_blur_of_white_noise():
    images = white((2, 192, 192))
    regions = find_flat_regions(images, spacing=0.5, side=24)["soft tissue"]
    # A Gaussian of σ pixels leaves 1 / (2 σ √π) of white noise.
    sigma = matching_blur(images, regions, reduction=0.75, spacing=0.5)
    assert sigma == pytest.approx(0.5 * 2 / math.sqrt(math.pi), rel=0.04)
    assert matching_blur(images, regions, reduction=-0.1, spacing=0.5) is None
    assert matching_blur(images, regions, reduction=1, spacing=0.5) is None


def test_a_denoiser_cannot_spoil_the_input():
    images = np.ones((2, 4, 4), np.float32)
    assert denoise_slices(lambda image: np.negative(image, out=image), images).max() == -1
    assert images.min() == 1


@pytest.mark.parametrize(
    ("denoiser", "message"), [(lambda x: x[1:], "shape"), (lambda x: x * np.nan, "NaN")]
)
def test_a_broken_denoiser_is_named(denoiser, message):
    with pytest.raises(ValueError, match=f"The denoiser .*{message}"):
        denoise_slices(denoiser, np.ones((4, 4)))
