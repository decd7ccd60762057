from itertools import pairwise

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

from monai_softae.networks.dictionary import Dictionary
from monai_softae.networks.ista import ista, shrink
from tests.dictionaries import random_dictionary, scene


def blur(image):
    return F.avg_pool2d(F.pad(image, [2] * 4, mode="replicate"), 5, stride=1)


def mask(image):
    return image * (torch.rand(image.shape, generator=torch.Generator().manual_seed(1)) < 0.5)


def amplify(image):
    return 30 * image


def rms(image):
    return image.square().mean().sqrt().item()


def test_shrink_removes_only_the_clipped_part():
    x, t = torch.linspace(-3, 3, 13), torch.tensor(1.25)
    torch.testing.assert_close(x - shrink(x, t), x.clamp(-t, t))


@settings(max_examples=12)
@given(st.integers(0, 99), st.sampled_from([torch.clone, blur, mask, amplify]), st.booleans())
def test_the_objective_never_rises(seed, operator, fast):
    dictionary = random_dictionary(seed=seed, levels=2, bend=0.8)
    observed = operator(torch.randn(1, 1, 9, 11, dtype=torch.float64))
    found = ista(dictionary, observed, threshold=0.5, operator=operator, steps=15, fast=fast)
    assert all(after <= before for before, after in pairwise(found.objectives))
    assert found.objectives[-1] < found.objectives[0]
    misfit = (observed - operator(found.image)).square().sum() / 2
    penalty = 0.5 * (dictionary.gains * found.coefficients.abs()).sum()
    assert found.objectives[-1] == pytest.approx((misfit + penalty).item())


@pytest.mark.parametrize("operator", [torch.clone, blur, mask, amplify])
def test_over_a_linear_dictionary_no_step_needs_dropping(operator):
    dictionary = random_dictionary(levels=2, bend=0)
    observed = operator(torch.randn(1, 1, 9, 11, dtype=torch.float64))
    found = ista(dictionary, observed, threshold=0.5, operator=operator, steps=15)
    assert all(after < before for before, after in pairwise(found.objectives))


def test_fista_is_quicker_and_reaches_the_conditions_of_the_optimum():
    dictionary = random_dictionary(levels=1, regular=True, bend=0)
    observed = torch.randn(1, 1, 4, 4, dtype=torch.float64)
    slow = ista(dictionary, observed, threshold=0.3, steps=30)
    fast = ista(dictionary, observed, threshold=0.3, steps=400, fast=True)
    assert fast.objectives[30] < slow.objectives[30]
    moved = fast.coefficients + dictionary.analyse(observed - fast.image)
    assert (shrink(moved, 0.3 * dictionary.gains) - fast.coefficients).abs().max() < 1e-4


@pytest.mark.parametrize(("operator", "threshold"), [(blur, 0.001), (mask, 0.05)])
def test_it_undoes_a_blur_and_fills_a_mask(operator, threshold):
    clean = scene(32, 32)
    observed = operator(clean)
    with torch.inference_mode():
        found = ista(
            Dictionary(levels=3), observed, threshold=threshold, operator=operator, fast=True
        )
    assert rms(found.image - clean) < 0.5 * rms(observed - clean)


def test_the_observation_may_have_another_shape():
    clean = scene(16, 16)
    small = F.avg_pool2d(clean, 2)
    options = {"threshold": 1e-3, "operator": lambda x: F.avg_pool2d(x, 2), "steps": 10}
    found = ista(Dictionary(levels=2), small, guess=torch.zeros_like(clean), **options)
    assert rms(F.avg_pool2d(found.image, 2) - small) < 0.01
    with pytest.raises(ValueError, match="Pass a guess"):
        ista(Dictionary(), small, **options)


@pytest.mark.parametrize(
    ("observed", "options", "cause"),
    [
        (torch.ones(8, 8), {}, "must have shape"),
        (torch.full((1, 1, 8, 8), torch.nan), {}, "finite"),
        (torch.ones(1, 1, 8, 8), {"threshold": -1.0}, "0 or more"),
        (torch.ones(1, 1, 8, 8), {"operator": lambda x: 0 * x}, "observes nothing"),
    ],
)
def test_bad_problems_are_refused(observed, options, cause):
    with pytest.raises(ValueError, match=cause):
        ista(Dictionary(), observed, **{"threshold": 0.1, **options})
