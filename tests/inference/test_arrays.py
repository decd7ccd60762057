import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from monai.data import MetaTensor

from monai_softae import denoise


def volume(*shape):
    return np.random.default_rng(0).normal(40, 20, shape).astype(np.float32)


@pytest.mark.parametrize(
    ("given", "returned"),
    [
        ("i2", "f4"),
        (">i2", "f4"),
        ("u1", "f4"),
        ("i8", "f4"),
        ("f2", "f2"),
        (">f4", "f4"),
        ("f8", "f8"),
    ],
)
def test_types(given, returned):
    whole = volume(40, 36).clip(0, 255).round()
    output = denoise(whole.astype(given))
    assert output.dtype == returned
    np.testing.assert_allclose(output, denoise(whole), atol=0.1)


@pytest.mark.parametrize("kind", [torch.int16, torch.bfloat16, torch.float32, torch.float64])
def test_a_tensor_gives_a_tensor(kind):
    whole = volume(2, 40, 36).round()
    output = denoise(torch.tensor(whole, dtype=kind, requires_grad=kind.is_floating_point))
    assert output.dtype == (kind if kind.is_floating_point else torch.float32)
    np.testing.assert_allclose(output.float(), denoise(whole), atol=0.3)


def test_a_metatensor_keeps_its_affine_and_metadata():
    image = MetaTensor(volume(1, 40, 36), affine=2 * torch.eye(4), meta={"site": "a"})
    output = denoise(image)
    assert torch.equal(output.affine, image.affine)
    assert output.meta["site"] == "a"
    assert np.array_equal(image.numpy(), volume(1, 40, 36))


@given(strength=st.floats(0, 1))
def test_strength_blends(strength):
    x = volume(24, 24)
    np.testing.assert_allclose(
        denoise(x, strength=strength), x + strength * (denoise(x) - x), atol=1e-4
    )


@pytest.mark.parametrize("kind", ["f4", "f8"])
def test_strength_zero_is_an_exact_copy(kind):
    x = np.random.default_rng(0).normal(40, 20, (24, 24)).astype(kind)
    output = denoise(x, strength=0)
    assert np.array_equal(output, x)
    assert not np.shares_memory(output, x)


@pytest.mark.parametrize("axis", [0, 1, 2, -1])
def test_slices_are_taken_across_the_slice_axis(axis):
    x = volume(3, 40, 40)
    expected = np.moveaxis(np.stack([denoise(one) for one in x]), 0, axis)
    assert np.array_equal(denoise(np.moveaxis(x, 0, axis), slice_axis=axis), expected)


def test_a_read_only_reversed_view_is_left_as_it_is():
    x = volume(40, 40)
    x.flags.writeable = False
    assert np.array_equal(denoise(x[::-1]), denoise(x[::-1].copy()))


def test_no_slices_give_no_slices():
    assert denoise(np.zeros((0, 8, 8), "i2")).shape == (0, 8, 8)


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (volume(16, 16, 5), {}, "slice_axis"),
        (volume(1, 16, 16, 5), {}, "slice_axis"),
        (volume(16, 16, 5, 2), {}, "slice_axis"),
        (volume(16, 16, 5), {"slice_axis": 3}, "does not fit"),
        (volume(16), {}, "two axes"),
        (volume(8, 8) + 0j, {}, "real numbers"),
        (np.full((8, 8), np.nan), {}, "NaN"),
        (np.full((8, 8), np.inf), {"strength": 0}, "infinite"),
        (volume(8, 8), {"strength": 1.5}, "from 0 to 1"),
        (volume(8, 8), {"strength": float("nan")}, "from 0 to 1"),
        (volume(8, 8), {"device": "gpu"}, "cpu, cuda"),
        (volume(8, 8), {"device": "cuda:99"}, "no device"),
        (volume(8, 8), {"model": "ldct"}, "ldct_softae"),
    ],
)
def test_refusals(image, options, message):
    with pytest.raises((ValueError, OSError), match=message):
        denoise(image, **options)


def test_a_batch_whose_first_two_axes_happen_to_be_equal_is_taken():
    x = volume(2, 2, 40, 40)
    assert np.array_equal(denoise(x)[1, 0], denoise(x[1, 0]))


def test_a_cropped_volume_needs_its_slice_axis_too():
    loaded = MetaTensor(torch.zeros(1, 30, 25, 20), meta={"spatial_shape": np.array([64, 64, 20])})
    for volume in (np.zeros((100, 120, 20)), loaded):
        with pytest.raises(ValueError, match="slice_axis"):
            denoise(volume)
    assert denoise(loaded, slice_axis=3).shape == loaded.shape
    assert denoise(loaded[..., 0]).shape == (1, 30, 25)


def test_a_path_is_sent_to_denoise_files():
    with pytest.raises(ValueError, match="denoise_files"):
        denoise("volume.nii.gz")
