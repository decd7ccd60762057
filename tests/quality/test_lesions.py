import functools
import math

import numpy as np
import pytest
from scipy import integrate, special
from scipy.ndimage import gaussian_filter

from monai_softae.quality.denoisers import gaussian_blur
from monai_softae.quality.detail import dot_kept, lung_dot
from monai_softae.quality.lesions import Lesion, insert_lesion, scanner_blur
from monai_softae.quality.noise import noise_power_spectrum, radial_frequency
from monai_softae.quality.observers import (
    channelised_hotelling,
    detectability,
    eye_filter,
    non_prewhitening,
)
from monai_softae.quality.regions import Regions
from monai_softae.quality.study import Study

NOISE, SPACING, BLUR, SIZE = 20.0, 0.5, 0.4, 48


def trial(denoiser, lesion, *, slices=1, seed=0, spacing=SPACING):
    """The lesion at 36 sites in each slice of white noise."""
    images = np.random.default_rng(seed).normal(40, NOISE, (slices, 6 * SIZE, 6 * SIZE))
    sites = Regions(np.argwhere(np.ones((slices, 6, 6))) * [1, SIZE, SIZE], SIZE)
    return insert_lesion(denoiser, images, lesion, sites=sites, spacing=spacing, blur=BLUR)


def blur(sigma, spacing=SPACING):
    return functools.partial(gaussian_blur, sigma=sigma, spacing=spacing)


def f50(sigma):
    return math.sqrt(math.log(2) / 2) / (math.pi * sigma)


def radial_integral(lesion, weight):
    """The integral, over the frequency plane, of the blurred disc's power times a weight."""

    def ring(f):
        radius = lesion.diameter / 2
        spectrum = lesion.contrast * radius * special.j1(2 * math.pi * radius * f) / f
        return 2 * math.pi * f * spectrum**2 * math.exp(-4 * (math.pi * BLUR * f) ** 2) * weight(f)

    return integrate.quad(ring, 1e-9, 1, limit=200)[0]


@pytest.mark.parametrize("spacing", [0.5, (0.4, 0.6)])
def test_a_disc_has_its_contrast_and_its_area(spacing):
    disc = Lesion(8, -30).draw(SIZE, spacing=spacing, blur=BLUR)
    assert disc.min() == pytest.approx(-30)
    assert disc.sum() * np.broadcast_to(spacing, 2).prod() == pytest.approx(-30 * math.pi * 16)


@pytest.mark.parametrize("lesion", [Lesion(3, 14), Lesion(10, 100), Lesion(5, -50)])
@pytest.mark.parametrize(("sigma", "spacing"), [(0.5, 0.5), (1.0, 0.5), (0.8, (0.5, 0.7))])
def test_the_transfer_function_of_a_gaussian_blur(lesion, sigma, spacing):
    transfer = trial(blur(sigma, spacing), lesion, spacing=spacing).task_transfer()
    both = math.hypot(sigma, BLUR)
    expected = np.exp(-2 * (math.pi * both * transfer.frequency) ** 2)
    np.testing.assert_allclose(transfer.after, expected, atol=0.025)
    assert transfer.f50_before == pytest.approx(f50(BLUR), rel=0.001)
    assert transfer.f50_after == pytest.approx(f50(both), rel=0.02)


def test_the_contrast_that_a_gaussian_blur_keeps():
    lesion = Lesion(3, 14)
    result = trial(blur(1.0), lesion)
    wider = lesion.draw(SIZE, spacing=SPACING, blur=math.hypot(1.0, BLUR))
    inside = result.signal >= result.signal.max() / 2
    expected = wider[inside].sum() / result.signal[inside].sum()
    assert result.contrast_kept() == pytest.approx(expected, abs=0.002)
    assert result.at_strength(0.5).contrast_kept() == pytest.approx((1 + expected) / 2, abs=0.002)


def test_the_scanner_blur_is_found_from_back_projected_noise():
    frequency = radial_frequency(64, SPACING)
    gain = np.sqrt(frequency) * np.exp(-2 * (math.pi * 0.5 * frequency) ** 2)
    noise = np.random.default_rng(0).normal(size=(100, 64, 64))
    spectrum = noise_power_spectrum(np.fft.ifft2(np.fft.fft2(noise) * gain).real, spacing=SPACING)
    assert scanner_blur(spectrum.mean_frequency, spacing=SPACING) == pytest.approx(0.5, rel=0.03)


@pytest.mark.parametrize("lesion", [Lesion(3, 14), Lesion(7, 5)])
def test_d_prime_of_a_disc_in_white_noise(lesion):
    result = trial(np.asarray, lesion, slices=60)
    power = NOISE**2 * SPACING**2
    # The ideal observer, less what an unknown background level takes from it.
    level = (lesion.contrast * math.pi * lesion.diameter**2 / 4 / (SIZE * SPACING)) ** 2
    ideal = math.sqrt((radial_integral(lesion, lambda f: 1) - level) / power)
    seen, heard = (radial_integral(lesion, lambda f, n=n: eye_filter(f) ** n) for n in (2, 4))
    for observer, expected in (
        (channelised_hotelling, ideal),
        (non_prewhitening, seen / math.sqrt(heard * power)),
    ):
        found = detectability(result, observer)
        assert found.before.value == pytest.approx(expected, rel=0.045)
        assert found.ratio.value == pytest.approx(1, abs=1e-4)


def test_the_eye_is_keenest_at_four_cycles_a_degree():
    frequency = np.linspace(0, 1, 1001)
    assert frequency[eye_filter(frequency).argmax()] * 8.727 == pytest.approx(4, abs=0.01)


def test_intervals_are_as_wide_as_the_sampling_error():
    found = detectability(trial(np.asarray, Lesion(3, 14), slices=20), non_prewhitening).before
    # d′ varies as a standard deviation does, by 1 / √(2n).
    assert math.log(found.high / found.low) / 2 == pytest.approx(1.96 / math.sqrt(1440), rel=0.15)


def test_few_sites_do_not_inflate_the_hotelling_observer():
    lesion = Lesion(3, 14)
    many = detectability(trial(np.asarray, lesion, slices=60), channelised_hotelling)
    few = [
        detectability(trial(np.asarray, lesion, seed=seed), channelised_hotelling).before.value
        for seed in range(40)
    ]
    assert np.mean(few) == pytest.approx(many.before.value, rel=0.06)


def test_a_blur_hides_nothing_from_the_hotelling_observer_but_added_noise_does():
    lesion = Lesion(5, 7)
    blurred = detectability(trial(blur(0.7), lesion, slices=10), channelised_hotelling)
    assert blurred.ratio.value == pytest.approx(1, abs=0.02)

    def noisier(image):  # the same noise with and without the lesion
        return image + np.random.default_rng(int(image[0, 0] * 1e3) % 999).normal(
            0, NOISE, image.shape
        )

    ratio = detectability(trial(noisier, lesion, slices=10), channelised_hotelling).ratio
    assert ratio.low < 1 / math.sqrt(2) < ratio.high < 0.85


def test_a_study_finds_a_blur_to_be_its_own_yardstick():
    images = np.random.default_rng(0).normal(40, NOISE, (2, 160, 160))
    study = Study(blur(0.8, 0.75), images, spacing=0.75, lesions=[Lesion(3, 14), Lesion(10, 100)])
    figures = study.figures()
    assert figures.matching_blur == pytest.approx(0.8, rel=0.01)
    faint, bright = figures.lesions
    assert faint.denoiser.contrast_kept == pytest.approx(faint.blur.contrast_kept, abs=0.005)
    assert faint.denoiser.npwe.after.value == pytest.approx(faint.blur.npwe.after.value, rel=0.01)
    assert bright.denoiser.npwe is None
    halved = study.strength_for(0.5)
    assert study.noise(halved)["soft tissue"].reduction == pytest.approx(0.5, abs=0.002)
    assert study.strength_for(0.99) is None
    assert study.figures(0).lesions[0].denoiser.contrast_kept == pytest.approx(1)


def test_a_denoiser_that_erases_everything_scores_nothing():
    images = np.random.default_rng(0).normal(40, NOISE, (1, 160, 160))
    study = Study(np.zeros_like, images, spacing=0.75, lesions=[Lesion(3, 14)])
    (result,) = study.figures().lesions
    assert result.denoiser.contrast_kept == pytest.approx(0, abs=1e-9)
    assert result.denoiser.transfer.f50_after is None
    assert result.denoiser.cho.after.value == pytest.approx(0, abs=1e-9)
    assert result.blur is None


def test_the_share_of_a_dot_that_a_gaussian_blur_keeps():
    lung = np.random.default_rng(0).normal(-800, NOISE, (64, 64))
    kept = lung_dot(functools.partial(gaussian_filter, sigma=1.0), lung)
    assert kept == pytest.approx(0.8**2 / (0.8**2 + 1), abs=0.002)
    assert lung_dot(np.asarray, lung + 800) is None
    assert dot_kept(np.asarray, lung, peak=50, within=(-900, -700)) == pytest.approx(1)
