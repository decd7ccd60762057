import numpy as np
import pytest
import torch
from monai.data import CacheDataset, MetaTensor
from monai.transforms import Compose, Orientation

from monai_softae.transforms import RandLowDose, RandLowDosed
from tests.builders import ct_image

SOFT_TISSUE = np.s_[0, 25:70, 26:52]


@pytest.fixture
def volume():
    slices = np.stack([ct_image(96, seed, noise) for seed, noise in enumerate((10, 30))], axis=-1)
    return MetaTensor(slices[None], affine=np.diag([0.8, 0.8, 3, 1]), meta={"site": "A"})


def test_each_slice_is_calibrated_from_its_own_noise_and_the_metadata_stay(volume):
    original = volume.clone()
    low = RandLowDose(dose=0.25).set_random_state(0)(volume)
    np.testing.assert_allclose(low[SOFT_TISSUE].std((0, 1)), [20, 60], rtol=0.12)
    assert low.meta["site"] == "A"
    assert torch.equal(low.affine, volume.affine)
    assert torch.equal(volume, original)


def test_noise_lies_in_the_acquisition_plane_whatever_the_orientation(volume):
    expected = RandLowDose().set_random_state(1)(volume)
    turned = RandLowDose().set_random_state(1)(Orientation("SRA", labels=None)(volume))
    np.testing.assert_allclose(turned.permute(0, 2, 3, 1), expected, atol=1e-3)


@pytest.mark.parametrize("options", [{"prob": 0}, {"dose": 1}])
def test_integers_come_back_as_the_same_floats_when_nothing_is_added(options):
    image = ct_image()[None].astype(np.int16)
    output = RandLowDose(**options)(image)
    assert output.dtype == torch.float32
    np.testing.assert_array_equal(output, image)


def test_padding_stays():
    image = ct_image()[None]
    image[:, :5] = -3024
    output = RandLowDose(dose=0.5)(image)
    assert (output[:, :5] == -3024).all()
    assert output[:, 5:].numpy().std() > image[:, 5:].std()


def test_the_dictionary_twin_is_seeded_and_never_cached(volume):
    def two_epochs():
        transform = Compose([RandLowDosed(["image", "absent"], allow_missing_keys=True)])
        data = [{"image": volume, "label": volume}]
        dataset = CacheDataset(data, transform.set_random_state(3), progress=False)
        return dataset[0], dataset[0]

    (first, second), (again, _) = two_epochs(), two_epochs()
    assert torch.equal(first["image"], again["image"])
    assert not torch.equal(first["image"], second["image"])
    assert torch.equal(first["label"], volume)


def test_a_dose_in_percent_is_refused():
    with pytest.raises(ValueError, match="fraction"):
        RandLowDosed("image", dose=(10, 100))
