import copy

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

from monai_softae.inference.tiles import run_in_tiles
from monai_softae.networks.borders import fill_gaps, mirror
from monai_softae.networks.cnld import CNLD
from monai_softae.networks.ista import ista
from monai_softae.networks.white_noise import white_noise_level
from tests.dictionaries import scene

ADAPTIVE = {"adaptive": True, "steps": 2, "threshold": 4.0}
KINDS = {
    "paper": {},
    "adaptive": {**ADAPTIVE, "order": 2},
    "local": {**ADAPTIVE, "levels": 3, "local_noise": True},
    "colour": {**ADAPTIVE, "in_channels": 3},
}


@pytest.fixture(params=KINDS, scope="module")
def network(request):
    """A network that training has moved away from Haar and from slopes of 1."""
    torch.manual_seed(0)
    network = CNLD(**KINDS[request.param]).requires_grad_(False)
    for parameter in network.dictionary.parameters():
        parameter += 0.03 * torch.randn_like(parameter)
    return network


def noisy(network, height=64, width=64, sigma=0.05):
    torch.manual_seed(1)
    return scene(height, width) + sigma * torch.randn(1, network.in_channels, height, width)


def test_the_papers_setting_has_13_channels_and_20_parameters():
    network = CNLD()
    assert network.atoms().shape == (13, 46, 46)
    assert sum(value.numel() for value in network.state_dict().values()) == 20


def test_it_removes_noise(network):
    image = noisy(network)
    assert F.mse_loss(network(image), scene().expand_as(image)) < 0.3 * 0.05**2


def test_its_steps_are_those_of_the_solver():
    network = CNLD(steps=4, threshold=0.8)
    network.dictionary.slopes.data = torch.tensor([1.1, 0.9, 1.05, 0.95])
    image = noisy(network)
    threshold = 0.8 * network.survey(image)[0, -1]

    def solver(dictionary, observed):
        return ista(dictionary, observed, threshold=threshold, steps=4).coefficients

    torch.testing.assert_close(network(image), network(image, solver=solver), atol=1e-4, rtol=0)


@pytest.mark.parametrize(("scale", "offset"), [(4096.0, -1024.0), (1e-6, 0.0), (1e12, 1e12)])
def test_it_commutes_with_offset_and_scale(network, scale, offset):
    image = noisy(network)
    output = (network(image * scale + offset) - offset) / scale
    torch.testing.assert_close(output, network(image), atol=1e-4, rtol=0)


@pytest.mark.parametrize("value", [0.0, 0.1, -1000.3])
def test_a_constant_image_comes_back_unchanged(network, value):
    image = torch.full((1, network.in_channels, 13, 17), value)
    torch.testing.assert_close(network(image), image, atol=1e-30, rtol=0)


@settings(max_examples=6)
@given(st.integers(1, 21), st.integers(1, 21))
def test_any_size_works_and_images_of_a_batch_stay_apart(network, height, width):
    torch.manual_seed(0)
    images = torch.randn(2, network.in_channels, height, width)
    images[1] = 50 * images[1] + 7
    torch.testing.assert_close(network(images)[:1], network(images[:1]), atol=1e-4, rtol=0)


@pytest.mark.parametrize("fill", [-3024.0, 1e30, torch.nan])
def test_padding_is_ignored_and_kept(network, fill):
    image, valid = noisy(network), torch.ones(1, 1, 64, 64, dtype=torch.bool)
    valid[..., :, :15] = False
    expected, padded = network(image, valid=valid), image.where(valid, fill)
    output = network(padded, valid=valid)
    torch.testing.assert_close(output, expected.where(valid, fill), equal_nan=True, atol=0, rtol=0)
    assert (output - scene())[..., 15:18].square().mean() < 0.5 * 0.05**2


def test_an_image_that_is_all_padding_is_kept(network):
    image = noisy(network, 12, 12)
    assert torch.equal(network(image, valid=torch.zeros(1, 1, 12, 12, dtype=torch.bool)), image)


def test_tiles_leave_no_seam(network):
    image = noisy(network, 24, 640)
    tiled = run_in_tiles(
        network.restore_part, image, network.survey(image), None, reach=network.reach, side=64
    )
    error = (tiled - network(image)).abs() / 0.05
    assert error[..., 40:-40].max() < 0.01
    assert 0 < error.max() < 0.1, "at the outer edge, the bank wraps round to something else"


def test_local_noise_follows_the_noise_across_the_image():
    network = CNLD(**KINDS["local"])
    torch.manual_seed(0)
    stripes = 0.1 * torch.sin(torch.arange(48.0))[:, None] * (torch.arange(48) % 24 < 6)[:, None]
    image = torch.cat([stripes + 0.005 * torch.randn(48, 96), 0.2 * torch.randn(48, 96)], dim=1)
    output = network(image[None, None])[0, 0]
    assert (output - stripes)[:, :48].std() < 0.005
    assert output[:, 144:].std() < 0.05


def test_grey_stored_as_colour_stays_grey():
    network = CNLD(**KINDS["colour"])
    grey = noisy(CNLD())
    expected = CNLD(**ADAPTIVE)(grey).expand(-1, 3, -1, -1)
    torch.testing.assert_close(network(grey.expand(-1, 3, -1, -1)), expected, atol=1e-4, rtol=0)


def test_every_parameter_learns_through_the_unrolled_steps(network):
    network = copy.deepcopy(network).requires_grad_()
    (network(noisy(network)) - scene()).square().sum().backward()
    for name, parameter in network.named_parameters():
        assert parameter.grad.isfinite().all(), name
        assert (parameter.grad != 0).all(), name


def test_mixed_precision_changes_nothing(network):
    image = noisy(network)
    with torch.autocast("cpu"):
        output = network(image)
    assert torch.equal(output, network(image))


def test_every_tensor_is_made_on_the_images_device(network):
    image = noisy(network)
    expected = network(image, valid=image[:, :1] > 0.3)
    with torch.device("meta"):
        assert torch.equal(network(image, valid=image[:, :1] > 0.3), expected)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("kind", KINDS)
def test_cuda_agrees_with_the_cpu(kind):
    network = CNLD(**KINDS[kind])
    image = noisy(network)
    expected = network(image)
    torch.testing.assert_close(network.cuda()(image.cuda()).cpu(), expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    "options",
    [{"in_channels": 2}, {"levels": 30}, {"order": -1}, {"steps": 0}, {"threshold": [1.0, 2.0]}],
)
def test_bad_options_are_refused_by_name(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        CNLD(**options)


@pytest.mark.parametrize("sigma", [0.01, 0.1, 0.5])
def test_white_noise_is_measured_beside_texture_and_a_flat_frame(sigma):
    torch.manual_seed(0)
    image = scene(128, 128) + sigma * torch.randn(1, 1, 128, 128)
    image[..., :40, :] += 10 * sigma * F.avg_pool2d(torch.randn(1, 1, 41, 129), 2, stride=1)
    image[..., :, :16] = 0.5
    assert white_noise_level(image, torch.zeros_like(image)).item() == pytest.approx(sigma, rel=0.1)


def test_mirror_reflects_again_and_again():
    row = mirror(torch.tensor([[1, 2, 3]]), 3)[0]
    assert row.tolist() == [2, 3, 2, 1, 2, 3, 2, 1, 2]


def test_gaps_take_the_value_of_their_surroundings():
    image, valid = torch.full((1, 1, 30, 30), -5.0), torch.ones(1, 1, 30, 30, dtype=torch.bool)
    valid[..., :7, 9:] = False
    torch.testing.assert_close(fill_gaps(image.where(valid, 99), valid), image)
