import pytest
import torch

from monai_softae.inference import load_model
from monai_softae.inference.tiles import run_in_tiles
from monai_softae.networks import PhotoSoftAE


@pytest.fixture(params=[1, 3], ids=["grey", "colour"])
def network(request):
    torch.manual_seed(0)
    network = PhotoSoftAE(
        in_channels=request.param, channels=4, dilations=[1, 2], noise_window=3, views=4
    )
    torch.nn.init.normal_(network.synthesis.weight, std=0.1)
    return network.eval().requires_grad_(False)


def clipped_ramp(network, height=40, width=50):
    ramp = torch.linspace(0, 1, width).expand(1, network.in_channels, height, width)
    return (ramp + 0.1 * torch.randn(ramp.shape)).clamp(0, 1)


def test_it_commutes_with_a_scale_and_an_offset(network):
    image = clipped_ramp(network)
    assert (network(image) - image).abs().mean() > 0.005
    torch.testing.assert_close((network(255 * image - 7) + 7) / 255, network(image))


@pytest.mark.parametrize("shape", [(1, 1), (3, 70), (30, 30)])
def test_a_constant_picture_is_unchanged(network, shape):
    image = torch.full((2, network.in_channels, *shape), 0.3)
    assert torch.equal(network(image), image)


def test_the_values_of_padding_are_ignored(network):
    image = clipped_ramp(network)
    valid = (torch.arange(50) >= 9).expand(1, 1, 40, 50)
    first, second = (network(image.where(valid, fill), None, valid) for fill in (0.0, 0.5))
    torch.testing.assert_close(first[..., 9:], second[..., 9:])


def test_tiles_leave_no_seam(network):
    image = clipped_ramp(network, 210, 230)
    tiled = run_in_tiles(
        network.restore_part, image, network.survey(image), None, reach=network.reach, side=160
    )
    torch.testing.assert_close(tiled, network(image))


def test_the_quick_pass_and_the_trace_agree_with_it(network):
    image = clipped_ramp(network)
    for unit in network.activations:
        unit.threshold.uniform_(0.5, 2)
    with torch.no_grad():
        quick = network(image)
    torch.testing.assert_close(quick, network(image))
    trace = network.trace(image)
    limit = trace.noise * network.activations[1].threshold.view(-1, 1, 1)
    torch.testing.assert_close(
        trace.before[1] - trace.after[1], trace.before[1].clamp(-limit, limit)
    )


@pytest.mark.parametrize("channels", [1, 3])
def test_clipped_shadows_do_not_turn_grey(channels):
    clean = torch.full((1, channels, 64, 64), 0.06)
    noise = torch.randn(clean.shape, generator=torch.Generator().manual_seed(0))
    noisy = (clean + 0.2 * noise).clamp(min=0)
    assert noisy.mean() > 0.11
    output = load_model("image_softae").network(channels)(noisy)
    assert output.mean().item() == pytest.approx(0.06, abs=0.025)


def test_views_average_the_turned_filters_but_not_in_training(network):
    image = clipped_ramp(network)
    single = network.train()(image)
    network.eval().views = 1
    assert torch.equal(network(image), single)
    network.views = 8
    averaged = network(image)
    assert not torch.allclose(averaged, single, atol=1e-3)
    # Mirrored filters give the same eight views. The first feed the noise map: make them symmetric.
    network.encoder[0].weight.copy_(network.encoder[0].weight + network.encoder[0].weight.flip(3))
    before = network(image)
    network.encoder[1].weight.copy_(network.encoder[1].weight.flip(3))
    taps = network.synthesis.weight.unflatten(2, (3, 3))
    taps.copy_(taps.flip(3))
    torch.testing.assert_close(network(image), before)
