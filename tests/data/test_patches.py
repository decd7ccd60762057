from types import SimpleNamespace

import numpy as np
import pytest
import torch

from monai_softae.data.patches import Patches
from monai_softae.data.restyle import change_dose, refilter
from monai_softae.data.shapes import random_shapes
from monai_softae.data.splits import split_by_patient
from monai_softae.networks import SoftAE
from tests.examples import Example


def patches(examples, **options):
    return Patches(examples, network=SoftAE(), device="cpu", **{"steps": 2, "size": 16, **options})


def test_a_patch_is_a_piece_of_one_slice_plus_that_slices_noise():
    ramps = [np.add.outer(np.arange(h), np.arange(w)).astype("f4") for h, w in ((30, 50), (9, 7))]
    examples = [
        Example(1000 * k + ramp + 5 * k, 1000 * k + ramp) for k, ramp in enumerate(ramps, 1)
    ]
    (batch,) = patches(examples, steps=1, batch_size=64, shapes=0)
    which = batch["label"] // 1000
    assert set(which.unique().tolist()) == {1, 2}
    assert batch["label"].diff().abs().max() == batch["label"].diff(dim=-2).abs().max() == 1
    assert set(((batch["image"] - batch["label"]) / which).unique().tolist()) == {-5, 5}
    assert torch.equal(batch["survey"][:, 1] // 1000, which[:, 0, 0, 0])


def test_shapes_and_restyling_go_into_input_and_target_alike():
    for batch in patches([Example.noisy(0)], batch_size=32, shapes=1, variety=1, emphasis=3):
        noise = batch["image"] - batch["label"]
        assert (noise.var((1, 2, 3)) <= batch["variance"]).all()
        assert batch["weight"].min() == 1 < batch["weight"].max() <= 7


def test_the_label_keeps_the_lowest_frequencies_of_the_noise():
    example = Example.noisy(0)
    example.low += 100
    (batch,) = patches([example], steps=1, shapes=0, spare=2.5)
    removed = batch["image"] - batch["label"]
    assert removed.mean((1, 2, 3)).abs().max() < 0.01
    assert removed.std().item() == pytest.approx(20, rel=0.1)


def test_the_seed_and_the_epoch_decide_the_batches():
    def first(seed, epoch):
        dataset = patches([Example.noisy(0)], seed=seed, variety=0.5)
        dataset.epoch = epoch
        return next(iter(dataset))["image"]

    assert torch.equal(first(0, 1), first(0, 1))
    assert not torch.equal(first(0, 1), first(0, 2))
    assert not torch.equal(first(0, 1), first(1, 1))


def test_of_a_large_data_set_each_epoch_loads_another_few_slices():
    loaded = []
    examples = [
        SimpleNamespace(load=lambda k=k: loaded.append(k) or Example.noisy(k).load())
        for k in range(10_000)
    ]
    dataset = patches(examples, resident=3)
    for dataset.epoch in (1, 2):
        list(dataset)
    assert len(loaded) == len(set(loaded)) == 6


def test_refiltering_scales_and_resamples_a_cosine_exactly():
    def wave(x):
        return torch.cos(torch.pi * 5 * (x + 0.5) / 32).expand(1, len(x), -1)

    response = torch.ones(1, 32, 32)
    response[0, 0, 5] = 3
    output = refilter(wave(torch.arange(32.0)), response, torch.tensor([[0.7]]), 10)
    torch.testing.assert_close(
        output, 3 * wave(16 + 0.7 * torch.arange(-5.0, 5)), atol=1e-4, rtol=0
    )


def test_a_higher_dose_quietens_the_target_too_but_keeps_its_edges():
    torch.manual_seed(0)
    edge = torch.zeros(1, 64, 64)
    edge[..., 32:] = 500
    noise = 20 * torch.randn(1, 64, 64)
    clean, quieter = change_dose(edge + 10 * torch.randn(1, 64, 64), noise, torch.tensor(0.5))
    assert torch.equal(quieter, noise / 2)
    assert clean[..., :28].std().item() == pytest.approx(5, rel=0.2)
    assert clean.diff()[..., 31].mean().item() == pytest.approx(500, abs=5)


def test_shapes_are_mostly_bright_and_well_above_the_noise():
    shapes = random_shapes(200, 64, torch.Generator().manual_seed(0))
    assert 3 < shapes.abs().amax((1, 2)).median() < 30
    assert (shapes.sum((1, 2)) > 0).float().mean() > 0.6


PAIRS = [SimpleNamespace(patient=name) for name in ("L067", "L096", "L067", "L286", "L506")]


@pytest.mark.parametrize(
    ("validation", "trained", "held"),
    [
        (None, {"L067", "L096"}, {"L286"}),
        ("l067, L096", {"L286"}, {"L067", "L096"}),
        ([], {"L067", "L096", "L286"}, set()),
    ],
)
def test_no_patient_is_in_two_parts_and_the_test_patient_is_in_none(validation, trained, held):
    split = split_by_patient(PAIRS, validation=validation)
    assert [{pair.patient for pair in part} for part in split] == [trained, held]


@pytest.mark.parametrize("validation", ["L999", "L506", ["L067", "L096", "L286"]])
def test_impossible_splits_are_refused(validation):
    with pytest.raises(ValueError, match=r"Cannot validate|none is left"):
        split_by_patient(PAIRS, validation=validation)


def test_a_misspelt_test_patient_is_refused_rather_than_trained_on():
    with pytest.raises(ValueError, match="Cannot hold back L268"):
        split_by_patient(PAIRS, test="L506, L268")
