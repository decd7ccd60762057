"""What the shipped CNLD bundles promise."""

import numpy as np
import pytest
import torch
from monai.bundle import run
from PIL import Image

from monai_softae import bundle_path, denoise
from monai_softae.data.projection import Kernel
from monai_softae.inference import load_model
from monai_softae.quality.evaluation import evaluate
from monai_softae.quality.photos import evaluate_photos
from monai_softae.training import log_mse
from tests.dictionaries import scene
from tests.examples import streak_noise, write_pairs

pytestmark = pytest.mark.filterwarnings("ignore:parsing config_file")
GREY = scene(96, 96)[0, 0].numpy()
COLOUR = np.stack([GREY, 0.8 * GREY + 0.1, 0.5 * GREY + 0.2])


def rms(error):
    return np.sqrt(np.mean(error**2))


def count(network):
    return sum(weight.numel() for weight in network.parameters())


@pytest.mark.parametrize(
    ("model", "channels"), [("image_cnld", 1), ("image_cnld", 3), ("ldct_cnld", 1)]
)
def test_each_network_has_at_most_100_parameters(model, channels):
    network = load_model(model).network(channels)
    assert network.in_channels == channels
    assert count(network) <= 100


@pytest.mark.parametrize(("sigma", "left"), [(0.01, 0.65), (0.1, 0.4), (0.2, 0.4)])
@pytest.mark.parametrize("clean", [GREY, COLOUR], ids=["grey", "colour"])
def test_pictures_lose_noise_of_any_level(clean, sigma, left):
    noise = np.random.default_rng(0).normal(0, sigma, clean.shape)
    assert rms(denoise(clean + noise, model="image_cnld") - clean) < left * sigma


def test_colour_does_better_than_each_channel_alone():
    noisy = COLOUR + np.random.default_rng(0).normal(0, 0.1, COLOUR.shape)
    apart = np.stack([denoise(channel, model="image_cnld") for channel in noisy])
    assert rms(denoise(noisy, model="image_cnld") - COLOUR) < 0.95 * rms(apart - COLOUR)


@pytest.mark.parametrize(("model", "scale"), [("image_cnld", 1), ("ldct_cnld", 1000)])
def test_a_noise_free_image_is_left_alone(model, scale):
    assert np.abs(denoise(scale * GREY, model=model) / scale - GREY).max() < 0.004


@pytest.mark.parametrize("level", [10, 40])
def test_ct_loses_noise_and_keeps_its_numbers(level):
    clean = 1000 * GREY - 600
    rng = np.random.default_rng(0)
    noisy = clean + level * streak_noise(clean, kernel=Kernel(cutoff=0.5), spacing=0.7, rng=rng)
    output = denoise(noisy, model="ldct_cnld")
    assert rms(output - clean) < 0.7 * rms(noisy - clean)
    for region in (clean > 100, clean < -200):
        assert abs((output - noisy)[region].mean()) < 1


def test_the_picture_loss_counts_a_decibel_alike_at_each_noise_level():
    noise = torch.tensor([0.1, 0.4]).view(2, 1, 1, 1)
    batch = {"image": noise, "label": torch.zeros_like(noise)}
    gained = log_mse(noise, batch) - log_mse(noise / 2, batch)
    torch.testing.assert_close(gained, torch.full((2,), 1.02 / 0.27).log(), atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    ("name", "overlays", "channels", "parameters"),
    [
        ("image_cnld", [], 1, 96),
        ("image_cnld", ["colour"], 3, 96),
        ("image_cnld", ["paper"], 1, 20),
        ("ldct_cnld", [], 1, 81),
    ],
)
def test_each_training_config_moves_the_slopes(tmp_path, name, overlays, channels, parameters):
    if name == "ldct_cnld":
        data = write_pairs(tmp_path / "pairs")
    else:
        data = tmp_path / "photo.png"
        Image.fromarray((255 * np.dstack(COLOUR)).astype("u1")).save(data)
    files = [str(bundle_path(name) / f"configs/{part}.json") for part in ("train", *overlays)]
    run(
        config_file=files,
        dataset_dir=data,
        output_dir=tmp_path / "run",
        epochs=1,
        steps=2,
        batch_size=1,
    )
    network = load_model(tmp_path / "run").network(channels)
    assert count(network) == parameters
    assert 0 < (network.dictionary.slopes - 1).abs().max() < 0.03


def test_gain_on_the_test_patient(real_data):
    assert evaluate(real_data / "mayo/test-npy", "ldct_cnld").mean.gain("ldct_cnld") >= 3.3


def test_lena_beats_the_paper(real_data):
    lena = real_data / "images/Set12/08.png"
    scores = evaluate_photos(lena, ["image_cnld"], protocol="grey", sigma=30 / 255)
    assert scores.psnr["image_cnld"][0] >= 27.96
