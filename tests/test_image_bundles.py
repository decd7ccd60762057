import json

import numpy as np
import pytest
import torch
from monai.bundle import ConfigParser, run
from PIL import Image
from skimage import data

from monai_softae import bundle_path, cli
from monai_softae.data.photos import Photos
from monai_softae.inference import load_model
from monai_softae.quality.photos import evaluate_photos
from monai_softae.training import balanced_mse

# scikit-image carries this picture; no bundle was trained on it.
ASTRONAUT = data.astronaut()[40:168, 160:288]


def configs(bundle, *names):
    return [str(bundle_path(bundle) / "configs" / f"{name}.json") for name in names]


def psnrs(dataset, models, **options):
    return [np.mean(each) for each in evaluate_photos(dataset, models, **options).psnr.values()]


@pytest.fixture
def photos(tmp_path):
    (tmp_path / "photos").mkdir()
    Image.fromarray(ASTRONAUT).save(tmp_path / "photos/a.png")
    return tmp_path / "photos"


@pytest.mark.parametrize("protocol", ["grey", "colour"])
@pytest.mark.parametrize("sigma", [0.03, 0.1, 0.2])
def test_one_model_beats_bayesshrink_at_each_noise_level(photos, protocol, sigma):
    classical, ours = psnrs(photos, ["BayesShrink", "image_softae"], protocol=protocol, sigma=sigma)
    assert ours > classical + 1.5


@pytest.mark.parametrize("channels", [1, 3])
def test_a_clean_photograph_is_barely_changed(channels):
    clean = Photos(["a"], [ASTRONAUT.transpose(2, 0, 1)], channels)[0][None]
    assert (load_model("image_softae")(clean) - clean).std() < 2 / 255


def test_the_command_denoises_a_photograph_unasked(tmp_path):
    noise = np.random.default_rng(0).normal(0, 20, ASTRONAUT.shape)
    Image.fromarray(np.uint8((ASTRONAUT + noise).clip(0, 255))).save(tmp_path / "photo.png")
    assert not cli.main(["denoise", str(tmp_path / "photo.png"), str(tmp_path / "out.png")])
    assert np.std(np.asarray(Image.open(tmp_path / "out.png"), float) - ASTRONAUT) < 9


def test_srcnn_sharpens_with_both_kinds_of_unit(photos):
    bicubic, sharpened = psnrs(photos, ["input", "image_genlu_srcnn"], protocol="blur")
    assert sharpened > bicubic + 0.8
    b = load_model("image_genlu_srcnn").network().activations[0].bias
    assert b.min() < 0 < b.max()


@pytest.mark.parametrize(
    ("overlay", "layers", "channels"),
    [
        ("cifar10_1", 4, 8),
        ("cifar10_2", 4, 16),
        ("cifar10_3", 6, 16),
        ("bsd300_1", 8, 8),
        ("bsd300_2", 8, 12),
        ("bsd300_3", 10, 8),
    ],
)
def test_the_overlays_are_the_structures_of_tables_i_and_iii(overlay, layers, channels):
    parser = ConfigParser(ConfigParser.load_config_files(configs("image_softae", "train", overlay)))
    network = parser.get_parsed_content("network_def")
    widths = [one.out_channels for one in network.modules() if isinstance(one, torch.nn.Conv2d)]
    assert widths == [channels] * (layers - 1) + [3]
    assert network.shortcuts == overlay.startswith("bsd300")


def test_training_colour_leaves_a_bundle_with_the_grey_weights_too(photos, tmp_path):
    settings = {"epochs": 1, "steps": 2, "patch_size": 16, "network_def::channels": 4}
    files = configs("image_softae", "train", "colour")
    run(config_file=files, dataset_dir=photos, output_dir=tmp_path / "run", **settings)
    trained, shipped = load_model(tmp_path / "run"), load_model("image_softae")
    assert trained.network(3).encoder[0].out_channels == 4
    torch.testing.assert_close(trained.network(1).state_dict(), shipped.network(1).state_dict())


def test_the_second_stage_goes_on_from_the_given_weights(photos, tmp_path):
    settings = {"epochs": 1, "steps": 1, "patch_size": 16, "learning_rate": 1e-4}
    files = configs("image_softae", "train", "finish")
    run(
        config_file=files,
        dataset_dir=photos,
        start_from="image_softae",
        output_dir=tmp_path / "run",
        **settings,
    )
    after, before = (
        load_model(one).network().encoder[1].weight for one in (tmp_path / "run", "image_softae")
    )
    assert 0 < (after - before).abs().max() < 1e-3


def test_evaluate_json_scores_as_the_function_does(photos, tmp_path, capsys):
    options = {"protocol": "grey", "sigma": 0.05}
    files = configs("image_softae", "evaluate")
    run(config_file=files, dataset_dir=photos, output=tmp_path / "scores.json", **options)
    expected = evaluate_photos(photos, "image_softae", **options).psnr["image_softae"]
    assert json.loads((tmp_path / "scores.json").read_text())["psnr"]["image_softae"] == expected
    assert f"{expected[0]:.2f}" in capsys.readouterr().out


def test_the_loss_grows_with_the_noise_level_not_with_its_square():
    noise = torch.randn(1, 1, 32, 32) * torch.tensor([0.1, 0.4]).view(2, 1, 1, 1)
    weak, strong = balanced_mse(noise, {"image": noise, "label": torch.zeros_like(noise)})
    assert strong / weak == pytest.approx(4, rel=0.05)


@pytest.mark.parametrize(
    ("dataset", "protocol", "sigma", "floor"),
    [
        ("Set12", "grey", 25 / 255, 29.4),
        ("BSDS300", "colour", 0.1, 29.70),
        ("BSDS300", "colour", 0.15, 28.11),
        ("BSDS300", "colour", 0.2, 26.27),
    ],
)
def test_image_softae_on_the_test_sets(real_data, dataset, protocol, sigma, floor):
    (psnr,) = psnrs(real_data / "images" / dataset, "image_softae", protocol=protocol, sigma=sigma)
    assert psnr >= floor


def test_srcnn_on_set14(real_data):
    bicubic, ours = psnrs(
        real_data / "images/Set14", ["input", "image_genlu_srcnn"], protocol="blur"
    )
    assert ours >= bicubic + 0.8
