"""What the shipped CT weights promise."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

from monai_softae import denoise
from monai_softae.data.phantom import abdomen, scan
from monai_softae.data.projection import Kernel
from monai_softae.inference import load_model
from monai_softae.io.dicom import find_series
from monai_softae.quality.detail import lung_dot
from monai_softae.quality.evaluation import evaluate
from monai_softae.quality.noise import noise_by_tissue
from tests.examples import streak_noise

SOFT_AES = ["ldct_softae", "ldct_softae_large", "ldct_genlu"]
RADIUS = np.hypot(*np.mgrid[-64:64, -64:64])
SLICE = scan(abdomen(128), spacing=2.9, photons=1e4, rng=np.random.default_rng(0))


@pytest.mark.parametrize(
    ("model", "most"), [("ldct_softae", 25_000), ("ldct_softae_large", 250_000)]
)
def test_size(model, most):
    assert sum(weight.numel() for weight in load_model(model).network().parameters()) <= most


@pytest.mark.parametrize("model", SOFT_AES)
@settings(max_examples=8)
@given(octaves=st.floats(0, 12), offset=st.floats(-2000, 2000))
def test_other_units_give_the_same_result(model, octaves, offset):
    a = 2**-octaves
    b = a * offset
    error = (denoise(a * SLICE + b, model=model) - b) / a - denoise(SLICE, model=model)
    assert np.sqrt(np.mean(error**2)) < 1


@pytest.mark.parametrize("model", SOFT_AES)
@pytest.mark.parametrize("contrast", [10, -10])
@pytest.mark.parametrize("blur", [0, 0.8])
@pytest.mark.parametrize("radius", [3, 8, 20])
@pytest.mark.parametrize("around", [-1000, 0])
def test_a_noise_free_phantom_is_left_alone(model, contrast, blur, radius, around):
    phantom = gaussian_filter(
        np.where(RADIUS < 56, contrast * (radius > RADIUS) * 1.0, around), blur
    )
    assert np.abs(denoise(phantom, model=model) - phantom).max() < 1


@pytest.mark.parametrize("model", SOFT_AES)
@pytest.mark.parametrize("level", [5, 10, 20, 40])
@pytest.mark.parametrize("pitch", [8, 16])
def test_dense_dots_are_not_taken_for_noise(model, level, pitch):
    dots = np.zeros((128, 128))
    dots[::pitch, ::pitch] = 1
    dots = gaussian_filter(dots, 0.8, mode="wrap")
    dots *= 200 / dots.max()
    noise = level * streak_noise(
        dots, kernel=Kernel(cutoff=0.4), spacing=0.7, rng=np.random.default_rng(0)
    )
    error = denoise(dots + noise, model=model) - dots
    assert np.mean(error**2) <= 0.8**2 * np.mean(noise**2)


@pytest.mark.parametrize(
    ("model", "folder", "least"),
    [
        ("ldct_softae", "test-npy", 3.9),
        ("ldct_softae", "test", 4.5),
        ("ldct_softae_large", "test-npy", 3.9),
        ("ldct_softae_large", "test", 4.5),
        ("ldct_genlu", "test-npy", 3.5),
    ],
)
def test_gain_on_the_test_patient(real_data, model, folder, least):
    assert evaluate(real_data / "mayo" / folder, model).mean.gain(model) >= least


@pytest.mark.parametrize("model", SOFT_AES[:2])
def test_the_lung_dot_is_kept(real_data, model):
    (series,) = find_series(real_data / "scanners/ge-chest-lung-kernel")
    assert lung_dot(load_model(model), series.slices[len(series.slices) // 2].read()[0]) >= 0.65


def test_soft_tissue_keeps_its_mean(real_data):
    (series,) = find_series(real_data / "mayo/L109")
    for one in series.slices[::32]:
        hu, _ = one.read()
        soft = np.abs(gaussian_filter(hu, 3) - 40) < 60
        assert abs((denoise(hu) - hu)[soft].mean()) < 0.5


@pytest.mark.parametrize(
    "folder", ["ge-chest-lung-kernel", "ge-phantom", "ge-head-tilted", "philips-export"]
)
def test_other_scanners_lose_noise_and_keep_their_ct_numbers(real_data, folder):
    for series in find_series(real_data / "scanners" / folder):
        chosen = series.slices[:: max(len(series.slices) // 3, 1)]
        hu = np.stack([one.read()[0] for one in chosen])
        changes = noise_by_tissue(load_model(), hu, spacing=chosen[0].spacing)
        assert changes
        is_sharp = (
            folder in ("ge-chest-lung-kernel", "ge-phantom")
            or series.header().ConvolutionKernel == "YA"
        )
        for change in changes.values():
            assert change.reduction >= (0.4 if is_sharp else 0)
            assert abs(change.shift) < 1
