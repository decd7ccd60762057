import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monai_softae.data.dose import SliceNoise, simulate_noise
from monai_softae.data.pairs import find_pairs
from monai_softae.data.projection import Kernel
from scripts.check_simulation import ratios
from tests.examples import streak_noise

SIZE, SPACING = 192, 0.7
DOWN, ACROSS = np.mgrid[:SIZE, :SIZE] - (SIZE - 1) / 2
CENTRE = np.hypot(DOWN, ACROSS) < 70
WATER_DISC = np.where(np.hypot(DOWN, ACROSS) < 90, 0.0, -1000.0)
BODY, LUNG, BONE = Kernel(cutoff=0.4), Kernel(cutoff=0.6, boost=3), Kernel(cutoff=0.9, boost=1)


def rng(seed=0):
    return np.random.default_rng(seed)


def noise_of(kernel, image=WATER_DISC, spacing=SPACING):
    return 20 * streak_noise(image, kernel=kernel, spacing=spacing, rng=rng(99))


def sharpness(noise, axis=1):
    return np.diff(noise, axis=axis, prepend=0)[CENTRE].std() / noise[CENTRE].std()


@pytest.fixture(scope="module")
def scanned():
    return WATER_DISC + noise_of(BODY)


def test_streak_noise_has_unit_level_and_no_mean():
    noise = noise_of(BODY)[WATER_DISC == 0] / 20
    assert noise.std() == pytest.approx(1, abs=1e-4)
    assert abs(noise.mean()) < 0.01


def test_streaks_run_along_the_longest_path():
    wide = np.where(np.hypot(DOWN / 45, ACROSS / 90) < 1, 0.0, -1000.0)
    noise = noise_of(Kernel(cutoff=0.15), wide, spacing=2.0)
    assert sharpness(noise, axis=0) > 1.4 * sharpness(noise, axis=1)


def test_grain_follows_the_kernel_and_the_pixel_size():
    zoomed, body, bone = noise_of(BODY, spacing=0.35), noise_of(BODY), noise_of(BONE)
    assert sharpness(zoomed) == pytest.approx(sharpness(body) / 2, rel=0.15)
    assert sharpness(bone) > 1.4 * sharpness(body)


@pytest.mark.parametrize(("kernel", "spacing"), [(BODY, 0.7), (LUNG, 0.7), (BONE, 0.4)])
def test_level_and_texture_are_recovered_beside_anatomy(kernel, spacing):
    own = noise_of(kernel, spacing=spacing)
    vessels = 150 * ((abs(ACROSS % 12 - 6) < 1) & (abs(DOWN - 30) < 25) & CENTRE)
    twin = SliceNoise(WATER_DISC + vessels + own, spacing=spacing).twin(rng())
    assert twin[CENTRE].std() == pytest.approx(own[CENTRE].std(), rel=0.1)
    assert sharpness(twin) == pytest.approx(sharpness(own), rel=0.07)
    assert abs(np.corrcoef(twin[CENTRE], own[CENTRE])[0, 1]) < 0.05


@pytest.mark.parametrize("dose", [0.25, 0.5, 0.8])
def test_a_small_object_follows_the_inverse_root_of_the_dose(scanned, dose):
    low = scanned + simulate_noise(scanned, dose=dose, spacing=SPACING, rng=rng())
    assert low[CENTRE].std() == pytest.approx(scanned[CENTRE].std() / np.sqrt(dose), rel=0.1)


def test_electronic_noise_takes_over_in_a_large_body_at_low_dose(scanned):
    noise = SliceNoise(scanned, spacing=2.0)
    assert noise.added(0.05, rng()).std() > 1.4 * np.sqrt(19) * noise.twin(rng()).std()


def test_the_full_dose_adds_nothing(scanned):
    assert not simulate_noise(scanned, dose=1, spacing=SPACING, rng=rng()).any()


def test_the_seed_decides_the_noise(scanned):
    first, again, other = (
        simulate_noise(scanned, dose=0.5, spacing=SPACING, rng=rng(seed)) for seed in (1, 1, 2)
    )
    np.testing.assert_array_equal(first, again)
    assert abs(np.corrcoef(first.ravel(), other.ravel())[0, 1]) < 0.05


@pytest.mark.parametrize("value", [-3024, -1024, 32767])
def test_padding_gets_no_noise_and_does_not_change_the_rest(scanned, value):
    padding = np.hypot(DOWN, ACROSS) > 93
    noise, expected = (
        simulate_noise(
            np.where(padding, fill, scanned), dose=0.5, spacing=SPACING, rng=rng(), padding=padding
        )
        for fill in (value, -1000)
    )
    assert not noise[padding].any()
    np.testing.assert_array_equal(noise, expected)


def test_a_blanked_region_does_not_pass_for_low_noise(scanned):
    blanked = np.where(ACROSS > 30, WATER_DISC, scanned)
    twin = SliceNoise(blanked, spacing=SPACING).twin(rng())
    assert twin[CENTRE].std() == pytest.approx(scanned[CENTRE].std(), rel=0.15)


def test_the_walls_of_a_hollow_object_do_not_pass_for_noise():
    shell = np.where(abs(np.hypot(DOWN, ACROSS) - 80) < 4, 800.0, -1000.0)
    own = noise_of(BODY, shell) / 10
    twin = SliceNoise(shell + own, spacing=SPACING).twin(rng())
    assert twin[CENTRE].std() == pytest.approx(own[CENTRE].std(), rel=0.15)


def test_clipped_air_does_not_pass_for_low_noise(scanned):
    twin = SliceNoise(scanned.clip(min=-980), spacing=SPACING).twin(rng())
    assert twin[CENTRE].std() == pytest.approx(scanned[CENTRE].std(), rel=0.1)


@pytest.mark.parametrize("image", [WATER_DISC, np.full((32, 32), -1000.0)])
def test_a_slice_without_noise_gets_none(image):
    assert not simulate_noise(image, dose=0.25, spacing=SPACING, rng=rng()).any()


@given(
    shape=st.sampled_from([(16, 16), (17, 48), (48, 33)]),
    spacing=st.floats(0.05, 10),
    mean=st.sampled_from([-1000, 0, 3000]),
    level=st.floats(0.01, 500),
)
def test_any_noisy_slice_gets_noise_of_its_own_order(shape, spacing, mean, level):
    twin = SliceNoise(rng(1).normal(mean, level, shape), spacing=spacing).twin(rng())
    assert (twin.shape, twin.dtype) == (shape, np.float32)
    assert level / 3 < twin.std() < 3 * level


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (WATER_DISC, {"dose": 25}, "give 0.25"),
        (WATER_DISC, {"dose": 0}, "fraction"),
        (WATER_DISC, {"dose": float("nan")}, "fraction"),
        (WATER_DISC, {"spacing": 0}, "spacing"),
        (np.full((32, 32), np.nan), {}, "NaN"),
        (np.zeros((8, 64)), {}, "too small"),
    ],
)
def test_refusals(image, options, message):
    with pytest.raises(ValueError, match=message):
        simulate_noise(image, rng=rng(), **{"dose": 0.5, "spacing": 1.0, **options})


def test_simulated_quarter_dose_matches_real_patients_that_it_was_not_built_on(real_data):
    pairs = find_pairs(real_data / "mayo" / "train")
    found = ratios(pair for pair in pairs if pair.patient in ("L192", "L286"))
    assert {kernel for _, kernel in found} == {"B30f", "D45f"}
    level, frequency = np.concatenate(list(found.values())).T
    np.testing.assert_allclose(level, 1, atol=0.15)
    np.testing.assert_allclose(frequency, 1, atol=0.1)
