import pytest
import torch

from monai_softae.inference.tiles import run_in_tiles
from monai_softae.networks import SRCNN


@pytest.mark.parametrize("act", ["genlu", "relu", "leaky"])
@pytest.mark.parametrize("shape", [(1, 1), (5, 40)])
def test_it_starts_as_the_identity(act, shape):
    image = torch.rand(2, 1, *shape)
    assert torch.equal(SRCNN(act=act)(image), image)


def test_one_seed_gives_every_activation_the_same_filters():
    filters = []
    for act in ("genlu", "relu", "leaky"):
        torch.manual_seed(0)
        filters.append(SRCNN(act=act).mapping.weight)
    assert all(torch.equal(filters[0], other) for other in filters)


def test_genlu_adds_one_b_a_channel_and_each_learns():
    torch.manual_seed(0)
    network = SRCNN(residual=False)
    network(torch.rand(1, 1, 16, 16)).square().mean().backward()
    assert [int(unit.bias.grad.count_nonzero()) for unit in network.activations] == [64, 32]


def test_it_looks_exactly_as_far_as_its_reach():
    torch.manual_seed(0)
    network = SRCNN(act="leaky", residual=False)
    image = torch.rand(1, 1, 31, 31, requires_grad=True)
    network(image)[0, 0, 15, 15].backward()
    assert (image.grad[0, 0].nonzero() - 15).abs().max() == network.reach


def test_tiles_agree_with_the_whole():
    torch.manual_seed(0)
    network, image = SRCNN(residual=False), torch.rand(1, 1, 90, 100)
    tiled = run_in_tiles(
        network.restore_part, image, network.survey(image), None, reach=network.reach, side=64
    )
    torch.testing.assert_close(tiled, network(image))


def test_an_activation_of_the_autoencoders_is_refused():
    with pytest.raises(ValueError, match="genlu, relu, leaky"):
        SRCNN(act="concat")
