import pytest
import torch
import torch.nn.functional as F

from monai_softae.networks.cnld import CNLD
from monai_softae.training.dictionary import SparseApproximation, approximate
from tests.dictionaries import random_dictionary


def test_each_image_keeps_k_details_and_more_steps_fit_it_better():
    dictionary = random_dictionary(levels=2, regular=True)
    images = torch.randn(2, 1, 10, 12, dtype=torch.float64)
    images[1] *= 100
    errors = []
    for steps in (1, 10):
        coefficients = approximate(dictionary, images, density=0.5, steps=steps)
        assert coefficients[:, :-1].flatten(1).count_nonzero(1).tolist() == [60, 60]
        errors.append(F.mse_loss(dictionary(coefficients), images))
    assert errors[1] < 0.8 * errors[0]


def test_alternating_steps_find_a_dictionary_that_suits_the_images():
    network, inferer = CNLD(levels=1), SparseApproximation(steps=4)
    for lattice in network.dictionary.lattices:
        lattice.angles.data[:, 0] += 0.6
    squares = torch.rand(1, 1, 3, 3, generator=torch.Generator().manual_seed(0))
    image = F.interpolate(squares, scale_factor=8)
    optimizer = torch.optim.Adam(network.parameters(), lr=0.03)
    losses = []
    for _ in range(30):
        optimizer.zero_grad()
        loss = F.mse_loss(inferer(image, network), image)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert losses[-1] < 0.2 * losses[0]


def test_an_empty_budget_is_refused():
    with pytest.raises(ValueError, match="density"):
        SparseApproximation(density=0)
