from pathlib import Path

import nibabel
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monai_softae import denoise_files
from monai_softae.io.dicom import Slice
from monai_softae.networks import SoftAE
from monai_softae.training.finetune_data import (
    RecorruptedPatches,
    Sample,
    Source,
    find_sources,
    hold_back,
    make_sample,
)
from tests.builders import ct_image, write_series


def series(patient, count, kernel=""):
    place = {"orientation": (1, 0, 0, 0, 1, 0), "spacing": None, "thickness": None}
    file = {"path": Path(), "frame": 0, "uid": "", "number": None, "shape": (512, 512)}
    slices = [Slice(position=(0, 0, z), **place, **file) for z in range(count)]
    return [Source(patient=patient, kernel=kernel, slice=one) for one in slices]


def places(sources):
    return {(source.patient, source.slice.location) for source in sources}


@given(st.lists(st.integers(2, 300), min_size=1, max_size=8))
def test_held_back_slices_are_apart_from_the_training_slices_and_bounded(counts):
    sources = [one for index, count in enumerate(counts) for one in series(str(index), count)]
    training, held = hold_back(sources)
    assert 1 <= len(training) <= 96
    assert 1 <= len(held) <= 12
    assert not places(training) & places(held)
    if len(counts) >= 5:
        assert not {one.patient for one in training} & {one.patient for one in held}


def test_neither_a_neighbour_nor_another_kernel_of_a_held_back_slice_is_trained_on():
    training, held = hold_back(series("A", 20, "soft") + series("A", 20, "bone"))
    assert {z for _, z in places(held)} == {8, 9, 10, 11}
    assert {z for _, z in places(training)} == set(range(7)) | set(range(13, 20))


@pytest.mark.parametrize(
    ("folders", "root", "asked", "mode", "used"),
    [
        (["quarter", "full"], "", None, "pairs", "quarter"),
        (["quarter", "full"], "", "routine", "routine", "full"),
        (["quarter", "full"], "", "low", "low", "quarter"),
        (["Full Dose"], "", None, "routine", "Full Dose"),
        (["full_3mm"], "full_3mm", None, "routine", "full_3mm"),
        (["quarter"], "", "routine", "routine", "quarter"),
        (["export"], "", None, "low", "export"),
    ],
)
def test_names_decide_the_mode_and_the_slices(tmp_path, folders, root, asked, mode, used):
    for seed, folder in enumerate(folders):
        write_series(tmp_path / "scans" / folder, 2, 16, seed=seed)
    found, sources = find_sources(tmp_path / "scans" / root, asked, None)
    assert found == mode
    assert [source.slice.path.parent.name for source in sources] == [used] * 2


def test_both_doses_that_do_not_pair_need_a_mode(tmp_path):
    write_series(tmp_path / "quarter", 2, 16)
    write_series(tmp_path / "full", 2, 32, seed=1)
    with pytest.raises(ValueError, match="--mode"):
        find_sources(tmp_path, None, None)


def test_volumes_are_used_but_nothing_denoised_is(tmp_path):
    scans = tmp_path / "scans"
    scans.mkdir()
    volume = np.stack([ct_image(seed=seed) for seed in range(3)], axis=-1)
    nibabel.save(nibabel.Nifti1Image(volume, np.diag([0.7, 0.7, 3, 1])), scans / "ct.nii")
    write_series(tmp_path / "dicom", 1)
    denoise_files(scans / "ct.nii", scans / "result.nii")
    denoise_files(tmp_path / "dicom", scans)
    _, sources = find_sources(scans, None, None)
    assert [source.slice.path.name for source in sources] == ["ct.nii"] * 3
    sample = make_sample(sources[1], "low", dose=0.25, rng=np.random.default_rng(0))
    np.testing.assert_array_equal(sample.target, volume[..., 1])
    assert (sample.noisy - sample.target).std() == pytest.approx(20, rel=0.25)


def test_a_recorrupted_target_shares_only_a_fifth_of_its_inputs_noise():
    own, twin = np.random.default_rng(0).normal(0, 20, (2, 512, 512)).astype(np.float32)
    sample = Sample(noisy=own + twin, target=own, padding=np.zeros(own.shape, bool))
    (batch,) = RecorruptedPatches([sample], network=SoftAE(), steps=1, batch_size=32, shapes=0)
    image, label = batch["image"], batch["label"]
    assert float((image * label).mean() / (image * image).mean()) == pytest.approx(0.2, abs=0.02)
