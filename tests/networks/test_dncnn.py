import torch

from monai_softae.networks.dncnn import DnCNN


def test_it_has_the_papers_parameters_and_starts_as_the_identity():
    network, image = DnCNN(), torch.rand(1, 1, 9, 11)
    assert sum(weight.numel() for weight in network.parameters()) == 668_225
    assert torch.equal(network(image), image)


def test_it_looks_as_far_as_its_reach():
    network = DnCNN(layers=4, channels=3).eval()
    for weight in network.parameters():
        weight.data.fill_(0.1)
    image = torch.ones(1, 1, 21, 21, requires_grad=True)
    network(image)[0, 0, 10, 10].backward()
    assert image.grad[0, 0, 10].nonzero().min() == 10 - network.reach


def test_a_dead_channel_does_not_blow_up_the_gradient():
    torch.manual_seed(0)
    network, image = DnCNN(channels=8), torch.rand(2, 1, 12, 12)
    network.noise[0].bias.data[0] = -10
    network.noise[-1].weight.data.fill_(0.01)
    network(image).square().mean().backward()
    assert max(weight.grad.abs().max() for weight in network.parameters()) < 100
