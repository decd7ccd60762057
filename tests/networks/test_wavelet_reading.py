"""The paper's reading of Soft-AE as wavelet shrinkage, and of GenLU as its converse."""

import itertools

import numpy as np
import pytest
import pywt
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from monai_softae.networks import GeLU, GenLU, SoftAE

# Haar's filters in three taps, scaled to be a tight frame without decimation.
LOW, HIGH = np.array([0, 0.5, 0.5]), np.array([0, 0.5, -0.5])
HAAR = torch.tensor(
    np.array([np.outer(*pair) for pair in itertools.product((LOW, HIGH), repeat=2)])
)


@torch.no_grad()
def haar_softae(levels, threshold):
    """Each encoder layer splits the lowpass, in channel 0, and passes the earlier details on."""
    network = SoftAE(
        channels=1 + 3 * levels,
        dilations=[2**level for level in range(levels)],
        threshold=0,
        noise_adaptive=False,
        shortcuts=False,
    ).double()
    layers = zip(network.encoder, network.activations, network.decoder.layers[::-1], strict=True)
    for level, (analysis, shrinkage, synthesis) in enumerate(layers):
        details = list(range(1 + 3 * level, 4 + 3 * level))
        analysis.weight.zero_()
        analysis.weight[[0, *details], 0] = HAAR
        for earlier in range(1, details[0]):
            analysis.weight[earlier, earlier, 1, 1] = 1
        shrinkage.threshold[details] = threshold
        synthesis.weight.copy_(analysis.weight.transpose(0, 1).flip(2, 3))
    return network


def run_periodically(network, image):
    """PyWavelets wraps round at the borders, where the network pads with zeros."""
    reach = network.reach
    wide = torch.from_numpy(np.pad(image, reach, mode="wrap"))[None, None]
    return network(wide)[0, 0, reach:-reach, reach:-reach].detach().numpy()


@pytest.fixture
def image():
    rows, columns = np.mgrid[:24, :32]
    return (rows > columns) + np.random.default_rng(0).normal(0, 0.2, rows.shape)


@pytest.mark.parametrize("levels", [1, 2, 3])
@pytest.mark.parametrize("threshold", [0.02, 0.15])
def test_haar_filters_make_it_undecimated_wavelet_shrinkage(image, levels, threshold):
    lowpass, *details = pywt.swt2(image, "haar", levels, trim_approx=True, norm=True)
    shrunk = [tuple(pywt.threshold(band, threshold, "soft") for band in bands) for bands in details]
    expected = pywt.iswt2([lowpass, *shrunk], "haar", norm=True)
    assert np.abs(expected - image).max() > threshold
    output = run_periodically(haar_softae(levels, threshold), image)
    np.testing.assert_allclose(output, expected, atol=1e-12)


@pytest.mark.parametrize("levels", [1, 2, 3])
def test_threshold_zero_reconstructs_perfectly(image, levels):
    np.testing.assert_allclose(run_periodically(haar_softae(levels, 0), image), image, atol=1e-12)


@given(b=st.floats(1e-3, 10), seed=st.integers(0, 1000))
def test_positive_b_never_lowers_a_magnitude(b, seed):
    """Eq. 19: not even that of the clean coefficient, if b bounds the noise."""
    rng = np.random.default_rng(seed)
    clean = torch.from_numpy(rng.laplace(0, 1, (1, 1, 200)))
    unit = GenLU(bias=b)
    noisy = clean + unit.bias.item() * torch.from_numpy(rng.uniform(-1, 1, clean.shape))
    enhanced = unit(noisy)
    assert (enhanced.abs() >= clean.abs()).all()
    assert (enhanced.abs() > noisy.abs()).all()
    assert torch.equal(enhanced.sign(), noisy.sign())


def test_gelu_fits_the_cubic_of_figure_5():
    torch.manual_seed(0)
    x = torch.linspace(0, 1, 101)[:, None]
    cubic = x**3 - 0.25 * x + 0.2
    network = nn.Sequential(nn.Linear(1, 32), GeLU(channels=32), nn.Linear(32, 1))
    optimiser = torch.optim.Adam(network.parameters(), lr=0.02)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 1500)
    for _ in range(1500):
        optimiser.zero_grad()
        (network(x) - cubic).square().mean().backward()
        optimiser.step()
        schedule.step()
    # The best straight line misses by 0.19.
    assert (network(x) - cubic).abs().max() < 0.02
