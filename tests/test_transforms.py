import numpy as np
import pytest
import torch
from monai.data import CacheDataset, DataLoader, Dataset, MetaTensor
from monai.transforms import Compose, Orientation, ScaleIntensityRanged

from monai_softae import denoise
from monai_softae.transforms import Denoise, Denoised


def volume(spacing=(0.7, 0.7, 3.0)):
    values = np.random.default_rng(0).normal(40, 20, (1, 40, 36, 34)).astype(np.float32)
    return MetaTensor(values, affine=np.diag([*spacing, 1]), meta={"site": "a"})


@pytest.mark.parametrize("spacing", [(0.7, 0.7, 3.0), (1.0, 1.0, 1.0), (0.7, 0.7, 0.5)])
@pytest.mark.parametrize("axes", ["RAS", "SRA", "LIP"])
def test_slices_are_denoised_in_their_own_plane_whatever_the_orientation(spacing, axes):
    image = Orientation(axes)(volume(spacing))
    axis = 1 + next(index for index, code in enumerate(axes) if code in "SI")
    output = Denoise()(image)
    assert np.array_equal(output.numpy(), denoise(image.numpy(), slice_axis=axis))
    assert torch.equal(output.affine, image.affine)
    assert output.meta["site"] == "a"
    assert len(output.applied_operations) == len(image.applied_operations)


def test_the_slice_axis_is_the_last_with_no_affine_and_can_be_chosen():
    values = volume().numpy()
    assert np.array_equal(Denoise()(values), denoise(values, slice_axis=3))
    assert np.array_equal(Denoise(slice_axis=0)(volume()), denoise(values, slice_axis=1))
    assert np.array_equal(
        Denoise(strength=0.5)(values[..., 0]), denoise(values[..., 0], strength=0.5)
    )


def test_a_missing_channel_axis_is_refused():
    for shape in [(16, 16), (16, 16, 5)]:
        with pytest.raises(ValueError, match="EnsureChannelFirst"):
            Denoise()(torch.zeros(shape))


def test_a_volume_loaded_without_its_channel_axis_is_refused_whatever_its_shape():
    image = MetaTensor(torch.zeros(16, 12, 5), meta={"spatial_shape": np.array([16, 12, 5])})
    with pytest.raises(ValueError, match="EnsureChannelFirst"):
        Denoise()(image)


def test_the_dictionary_twin_touches_only_its_keys():
    data = {"image": volume(), "label": volume()}
    output = Denoised(["image", "absent"], allow_missing_keys=True)(data)
    assert torch.equal(output["image"], Denoise()(volume()))
    assert torch.equal(output["label"], volume())
    assert torch.equal(data["image"], volume())


@pytest.mark.parametrize(
    ("kind", "context"), [(CacheDataset, "fork"), (Dataset, "fork"), (Dataset, "spawn")]
)
def test_in_a_data_loader(kind, context):
    steps = Compose([Denoised("image", device="cpu"), ScaleIntensityRanged("image", 0, 100, 0, 1)])
    expected = steps({"image": volume()})["image"]  # The parent's threads exist before the fork.
    loader = DataLoader(
        kind([{"image": volume()}], steps),
        num_workers=1,
        multiprocessing_context=context,
        timeout=120,
    )
    (batch,) = loader
    assert torch.equal(batch["image"][0], expected)


def test_a_path_asks_for_a_loader():
    with pytest.raises(ValueError, match="LoadImage"):
        Denoised("image")({"image": "volume.nii.gz"})
