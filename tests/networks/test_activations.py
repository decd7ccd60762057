import subprocess
import sys

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from monai.networks.blocks import Convolution
from monai.networks.layers import Act

from monai_softae.networks import GeLU, GenLU, SoftThreshold


@given(seed=st.integers(0, 99), t=st.floats(0, 3), spatial_dims=st.integers(1, 3))
def test_soft_threshold_removes_only_the_clipped_part(seed, t, spatial_dims):
    x = torch.randn(2, 3, *[5] * spatial_dims, generator=torch.Generator().manual_seed(seed))
    y = SoftThreshold(channels=3, threshold=t)(x)
    torch.testing.assert_close(x - y, x.clamp(-t, t))
    torch.testing.assert_close(GenLU(channels=3, bias=-t)(x), y)


def test_each_channel_has_its_own_threshold_and_a_negative_one_amplifies_nothing():
    layer = SoftThreshold(channels=3)
    layer.threshold.data = torch.tensor([-1.0, 0.5, 5.0])
    assert layer(torch.full((1, 3, 1), 2.0)).flatten().tolist() == [2.0, 1.5, 0.0]


@pytest.mark.parametrize("t", [-0.1, float("nan")])
def test_a_negative_threshold_is_refused(t):
    with pytest.raises(ValueError, match="0 or more"):
        SoftThreshold(threshold=t)


@pytest.mark.parametrize("layer", [SoftThreshold(threshold=0.3), GenLU(bias=0.3), GeLU(bias=-0.3)])
def test_gradients_match_finite_differences(layer):
    x = torch.tensor([[[-1.0, -0.1, 0.2, 0.9]]], dtype=torch.double, requires_grad=True)
    name, value = next(layer.double().named_parameters())
    assert torch.autograd.gradcheck(
        lambda x, b: torch.func.functional_call(layer, {name: b}, x), (x, value)
    )


def test_gelu_is_relu_at_zero_bias():
    x = torch.linspace(-2, 2, 9)[None, None]
    assert torch.equal(GeLU(bias=0)(x), x.relu())


def test_monai_builds_them_by_name_and_keeps_its_own_gelu():
    assert [Act["SoftThreshold"], Act["GenLU"], Act["TruncatedGenLU"]] == [
        SoftThreshold,
        GenLU,
        GeLU,
    ]
    assert Act["gelu"] is torch.nn.GELU
    block = Convolution(2, 1, 4, act=("softthreshold", {"channels": 4, "threshold": 1e3}))
    assert not block(torch.randn(1, 1, 8, 8)).any()


def test_they_are_registered_when_monai_is_imported_later():
    code = (
        "import sys, monai_softae.networks as ours; assert 'monai' not in sys.modules\n"
        "from monai.networks.layers import Act; assert Act['genlu'] is ours.GenLU"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("unit", [GenLU, GeLU])
@pytest.mark.parametrize("biases", [[-0.5, -1.0], [-0.5, 0.0], [-0.5, 0.5]])
def test_what_a_unit_removes_is_the_same_without_gradients(unit, biases):
    layer, x = unit(channels=2), torch.linspace(-2, 2, 18).view(1, 2, 3, 3)
    layer.bias.data = torch.tensor(biases)
    with torch.no_grad():
        torch.testing.assert_close(layer.remover(x)(x), x - layer(x))
