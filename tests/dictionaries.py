"""Dictionaries and images for the tests of CNLD."""

import torch

from monai_softae.networks.dictionary import Dictionary


def random_dictionary(*, seed=0, bend=0.4, regular=False, **options):
    """Return a float64 dictionary with any angles, and slopes within ``bend`` of 1."""
    torch.manual_seed(seed)
    dictionary = Dictionary(regular=regular, **options).double()
    for lattice in dictionary.lattices:
        lattice.angles.data.uniform_(-torch.pi, torch.pi)
    dictionary.slopes.data.uniform_(1 - bend, 1 + bend)
    return dictionary


def scene(height=64, width=64):
    """Return a disc and a bar on a ramp, of shape (1, 1, height, width), from 0.2 to 0.9."""
    rows, columns = torch.linspace(-1, 1, height)[:, None], torch.linspace(-1, 1, width)
    disc = (rows - 0.1) ** 2 + (columns + 0.2) ** 2 < 0.25
    bar = (rows.abs() < 0.7) & ((columns - 0.6).abs() < 0.12)
    return (0.3 + 0.1 * rows + 0.5 * disc + 0.3 * bar)[None, None]
