import numpy as np
import pytest
import pywt
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.func import functional_call

from monai_softae.networks.dictionary import Dictionary
from monai_softae.networks.lattice import Lattice
from tests.dictionaries import random_dictionary

shapes = st.tuples(st.integers(1, 2), st.just(1), st.integers(1, 23), st.integers(1, 23))
options = st.fixed_dictionaries(
    {
        "levels": st.integers(1, 5),
        "order": st.integers(0, 4),
        "regular": st.booleans(),
        "seed": st.integers(0, 99),
    }
)


@given(options, shapes)
def test_synthesis_undoes_analysis_for_any_angles_slopes_and_size(options, shape):
    dictionary = random_dictionary(**options)
    image = torch.randn(shape, dtype=torch.float64)
    torch.testing.assert_close(dictionary(dictionary.analyse(image)), image)


@given(options, shapes)
def test_analysis_is_the_adjoint_of_synthesis_where_slopes_are_one(options, shape):
    dictionary = random_dictionary(**options, bend=0)
    image = torch.randn(shape, dtype=torch.float64)
    bands = dictionary.analyse(image)
    other = torch.randn_like(bands)
    torch.testing.assert_close((bands * other).sum(), (image * dictionary(other)).sum())
    torch.testing.assert_close(bands.norm(), image.norm())


@given(options, shapes)
def test_linearise_gives_the_transposed_jacobian(options, shape):
    dictionary = random_dictionary(**options)
    residual = torch.randn(shape, dtype=torch.float64)
    coefficients = torch.randn_like(dictionary.analyse(residual)).requires_grad_()
    image, push, pull = dictionary.linearise(coefficients)
    (expected,) = torch.autograd.grad(image, coefficients, residual)
    torch.testing.assert_close(pull(residual), expected)
    torch.testing.assert_close((push(expected) * residual).sum(), expected.square().sum())
    assert dictionary.safe_step() * expected.square().sum() <= residual.square().sum() + 1e-9


def best_match(band, expected):
    """Return the least error over the band's sign and cyclic shifts, which are conventions."""
    match = np.fft.ifft2(np.fft.fft2(expected) * np.fft.fft2(band).conj()).real
    shift = np.unravel_index(np.abs(match).argmax(), match.shape)
    return np.abs(np.sign(match[shift]) * np.roll(band, shift, (0, 1)) - expected).max()


def assert_same_as_pywavelets(dictionary, wavelet):
    image = np.random.default_rng(0).normal(size=(32, 48))
    # Rows run on into each other here, so give each copies of itself on both sides.
    bands = dictionary.analyse(torch.from_numpy(np.tile(image, 5))[None, None])[0, :, :, 96:144]
    lowpass, *levels = pywt.swt2(image, wavelet, level=4, norm=True, trim_approx=True)
    expected = [
        band for down, across, diagonal in levels[::-1] for band in (across, down, diagonal)
    ]
    for ours, theirs in zip(bands.detach().numpy(), [*expected, lowpass], strict=True):
        assert best_match(ours, theirs) < 1e-5


@pytest.mark.parametrize("regular", [False, True])
@pytest.mark.parametrize("order", [0, 1, 2])
def test_it_starts_as_the_undecimated_haar_transform(order, regular):
    assert_same_as_pywavelets(Dictionary(order=order, regular=regular).double(), "haar")


@pytest.mark.parametrize("order", [1, 2, 3, 4])
def test_it_can_start_as_a_symlet(order):
    # PyWavelets analyses with the same filters, reversed.
    filters = pywt.Wavelet(f"sym{order + 1}").filter_bank
    wavelet = pywt.Wavelet(filter_bank=[taps[::-1] for taps in filters])
    assert_same_as_pywavelets(Dictionary(order=order, start="symlet").double(), wavelet)


@given(st.integers(0, 4), st.integers(0, 99))
def test_a_regular_bank_finds_no_detail_in_a_constant(order, seed):
    dictionary = random_dictionary(order=order, regular=True, seed=seed, bend=0)
    bands = dictionary.analyse(torch.full((1, 1, 5, 7), 3.0, dtype=torch.float64))
    assert bands[:, :-1].abs().max() < 1e-12
    torch.testing.assert_close(bands[:, -1], torch.full_like(bands[:, -1], 3.0))


def test_the_gradient_of_eq_13_matches_finite_differences():
    dictionary = random_dictionary()
    image = torch.randn(1, 1, 11, 9, dtype=torch.float64)
    coefficients = torch.randn(1, 13, 11, 9, dtype=torch.float64)
    names, values = zip(*dictionary.named_parameters(), strict=True)

    def loss(*parameters):
        weights = dict(zip(names, parameters, strict=True))
        return (image - functional_call(dictionary, weights, coefficients)).square().sum() / 2

    assert sum(value.numel() for value in values) == 20
    assert all(grad.abs().min() > 0 for grad in torch.autograd.grad(loss(*values), values))
    assert torch.autograd.gradcheck(loss, values)


def test_slopes_make_the_synthesiser_nonlinear():
    dictionary = random_dictionary()
    coefficients = torch.randn(1, 13, 8, 8, dtype=torch.float64)
    assert (dictionary(coefficients) + dictionary(-coefficients)).abs().max() > 0.01


def test_a_slope_trained_below_zero_leaves_it_invertible():
    dictionary, image = Dictionary(), torch.randn(1, 1, 8, 8)
    dictionary.slopes.data[1] = -0.5
    torch.testing.assert_close(dictionary(dictionary.analyse(image)), image)


@pytest.mark.parametrize("order", [0, 2, (3, 0, 1)])
def test_atoms_are_whole_and_have_the_norms_of_the_gains(order):
    dictionary = random_dictionary(levels=3, order=order)
    atoms = dictionary.atoms()
    torch.testing.assert_close(atoms.square().sum().item(), 1.0)
    torch.testing.assert_close(atoms[:3].flatten(1).norm(dim=1), dictionary.gains[:3, 0, 0])
    torch.testing.assert_close(atoms[3:-1].flatten(1).norm(dim=1), dictionary.gains[3:-1, 0, 0])
    assert (torch.linalg.svdvals(atoms)[:, 1] < 1e-12).all(), "a separable atom has rank 1"


def test_impossible_banks_are_refused():
    with pytest.raises(ValueError, match="levels"):
        Dictionary(levels=0)
    with pytest.raises(ValueError, match="order"):
        Lattice(order=-1)
    with pytest.raises(ValueError, match="each of 4 levels"):
        Dictionary(order=[1, 2])
    with pytest.raises(ValueError, match="start"):
        Lattice(order=5, start="symlet")
