import json

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from monai_softae.inference.bundles import build_network
from monai_softae.networks import REDCNN, SoftAE
from monai_softae.networks.decoders import Synthesis


def random_network(*args, **options):
    """An untrained network is the identity; this one is not."""
    torch.manual_seed(0)
    network = SoftAE(*args, threshold=0.3, **options)
    for weight in network.parameters():
        weight.data += 0.05 * torch.randn_like(weight)
    return network.requires_grad_(False)


def noise(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


@given(
    size=st.lists(st.integers(1, 13), min_size=1, max_size=3),
    channels=st.integers(1, 3),
    act=st.sampled_from(["soft", "genlu", "relu", "leaky", "concat", "adaptive"]),
    depth=st.integers(1, 4),
)
def test_any_shape_comes_back_and_each_image_is_denoised_alone(size, channels, act, depth):
    options = {} if act == "adaptive" else {"act": act, "noise_adaptive": False}
    network = random_network(len(size), channels, channels=4, dilations=[1] * depth, **options)
    x = noise(2, channels, *size)
    y = network(x)
    assert y.shape == x.shape
    torch.testing.assert_close(y[1:], network(x[1:]), atol=1e-4, rtol=1e-4)


@given(scale=st.floats(1e-6, 1e6), offset=st.floats(-100, 100), spatial_dims=st.integers(1, 3))
def test_the_adaptive_form_commutes_with_scale_and_offset(scale, offset, spatial_dims):
    network, x = random_network(spatial_dims), noise(1, 1, *[14] * spatial_dims)
    assert (network(x) - x).std() > 0.01
    torch.testing.assert_close(
        network(scale * (x + offset)) / scale - offset, network(x), atol=2e-3, rtol=0
    )


@pytest.mark.parametrize("value", [0.0, -1024.0, 3e20])
def test_a_constant_image_is_unchanged(value):
    x = torch.full((1, 1, 20, 20), value)
    assert torch.equal(random_network()(x), x)


def test_the_change_sums_to_nothing_and_is_bounded_by_the_noise_not_by_an_edge():
    network, x = random_network(), noise(1, 1, 96, 96)
    change = network(x) - x
    assert change.mean().abs() < 0.02 * change.std()
    x[..., 40:50, 40:50] += 1000
    assert (network(x) - x).abs().max() < 2 * change.abs().max()


def test_the_value_of_padding_does_not_matter():
    network, x = random_network(), noise(1, 1, 48, 48)
    valid = torch.ones_like(x, dtype=torch.bool)
    valid[..., :17] = False
    first, second = (network(x.where(valid, value), None, valid) for value in (-3e3, 1e4))
    assert torch.equal(first[valid], second[valid])


def test_the_noise_map_follows_the_noise_up_to_a_clipped_region():
    x = noise(1, 1, 96, 192)
    x[..., 96:] *= 4
    x[..., :32, :] = -50
    level = SoftAE().trace(x).noise.detach()[0, 0]
    assert level[64:, 140:].mean() / level[64:, :60].mean() == pytest.approx(4, rel=0.1)
    assert level[33:38, :60].mean() / level[64:, :60].mean() == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("options", [{}, {"noise_adaptive": False}])
def test_no_pixel_looks_further_than_the_reach(options):
    network, x = random_network(**options), noise(1, 1, 16, 160)
    other = x.clone()
    other[..., 81:] *= 0.1
    survey = network.survey(x)
    near = 81 - network.reach
    assert torch.equal(network(x, survey)[..., :near], network(other, survey)[..., :near])


def test_the_quick_pass_without_gradients_gives_the_same():
    network, x = random_network(2, 3), noise(2, 3, 40, 30)
    network.activations[1].threshold[:2] = torch.tensor([0.0, -1.0])
    with torch.no_grad():
        quick = network(x)
    torch.testing.assert_close(quick, network(x), atol=1e-5, rtol=0)


def test_the_synthesis_is_a_convolution_with_zero_mean_filters():
    synthesis = Synthesis(spatial_dims=2, layers=1, channels=4, out_channels=2)
    synthesis.weight.data = noise(1, 2, 9, 4)
    x, gain = noise(3, 4, 7, 9), noise(3, 1, 7, 9, seed=1)
    filters = synthesis.weight[0].permute(0, 2, 1).reshape(2, 4, 3, 3)
    expected = F.conv2d(x * gain, filters - filters.mean((2, 3), keepdim=True), padding=1)
    planes = synthesis.accumulate(None, synthesis.matrix(0), x)
    torch.testing.assert_close(synthesis(planes, gain), expected)


@pytest.mark.parametrize("act", ["soft", "genlu"])
@pytest.mark.parametrize("shape", [(1, 1, 331, 207), (1, 3, 5, 40_001), (1, 1, 37, 45, 51)])
def test_an_image_of_several_strips_gets_what_it_gets_in_training(act, shape):
    network = random_network(len(shape) - 2, shape[1], dilations=[1, 2, 1], act=act)
    image = noise(*shape)
    expected = network(image)
    assert (expected - image).std() > 0.1
    with torch.no_grad():
        torch.testing.assert_close(network(image), expected, atol=1e-4, rtol=0)


def test_the_trace_shows_shrinkage_by_the_thresholds_in_the_image_units():
    network = random_network()
    trace = network.trace(20 * noise(1, 1, 32, 32))
    limit = trace.noise * network.activations[2].threshold.view(-1, 1, 1)
    removed = trace.before[2] - trace.after[2]
    torch.testing.assert_close(removed, trace.before[2].clamp(-limit, limit), atol=1e-3, rtol=0)


def test_mixed_precision_gives_finite_gradients_for_every_weight():
    network, x = random_network().requires_grad_(), 1000 * noise(2, 1, 24, 24)
    with torch.autocast("cpu", torch.bfloat16):
        output = network(x)
    assert output.dtype == torch.float32
    output.square().mean().backward()
    assert all(
        weight.grad.isfinite().all() and weight.grad.any() for weight in network.parameters()
    )


@pytest.mark.parametrize(
    ("network", "count"),
    [
        (SoftAE(channels=8, dilations=[1] * 17, noise_adaptive=False), 18_977),
        (REDCNN(), 1_848_865),
    ],
)
def test_sizes_and_definitions(network, count):
    again = build_network(json.loads(json.dumps(network.definition)))
    assert sum(weight.numel() for weight in again.parameters()) == count


@pytest.mark.parametrize(
    "options", [{"spatial_dims": 4}, {"act": "relu"}, {"dilations": []}, {"channels": 10**6}]
)
def test_impossible_options_are_refused(options):
    with pytest.raises(ValueError, match=r"must be|no threshold|more than"):
        SoftAE(**options)


@pytest.mark.parametrize("options", [{}, {"noise_adaptive": False, "act": "genlu"}])
def test_an_onnx_export_takes_any_size(options, tmp_path):
    reference = pytest.importorskip("onnx.reference")
    network = random_network(channels=4, dilations=[1, 2], **options).eval()
    free = torch.export.Dim.DYNAMIC
    torch.onnx.export(
        network,
        (noise(2, 1, 32, 40),),
        tmp_path / "model.onnx",
        dynamo=True,
        input_names=["image"],
        dynamic_shapes=[{0: free, 2: free, 3: free}],
    )
    x = noise(1, 1, 21, 18, seed=1)
    (y,) = reference.ReferenceEvaluator(str(tmp_path / "model.onnx")).run(
        None, {"image": x.numpy()}
    )
    np.testing.assert_allclose(y, network(x), atol=1e-3)
