import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from monai_softae import bundle_path, denoise
from monai_softae.inference import load_model

IMAGE = np.random.default_rng(0).normal(0, 20, (32, 32))


@pytest.fixture
def bundle(tmp_path):
    return Path(shutil.copytree(bundle_path("ldct_softae"), tmp_path / "my bundle"))


def define(bundle, **changes):
    path = bundle / "configs/inference.json"
    config = json.loads(path.read_text())
    config["network_def"].update(changes)
    path.write_text(json.dumps(config))


class Toucher:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_a_copy_has_the_same_fingerprint_until_its_weights_change(bundle):
    shipped = load_model()
    assert load_model(bundle).fingerprint == shipped.fingerprint
    state = shipped.network().state_dict()
    state["synthesis.weight"].zero_()
    torch.save(state, bundle / "models/model.pt")
    assert load_model(bundle).fingerprint != shipped.fingerprint
    assert np.array_equal(denoise(IMAGE, model=bundle), IMAGE)
    assert not np.array_equal(denoise(IMAGE), IMAGE)


def test_loading_leaves_the_random_numbers_alone(bundle):
    state = torch.get_rng_state()
    load_model(bundle)
    assert torch.equal(torch.get_rng_state(), state)


def test_a_model_pickles_as_its_folder():
    assert pickle.loads(pickle.dumps(load_model())).fingerprint == load_model().fingerprint


def test_configs_saved_with_a_byte_order_mark_load(bundle):
    path = bundle / "configs/inference.json"
    path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert load_model(bundle).fingerprint == load_model().fingerprint


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"_target_": "torch.nn.Identity"}, "_target_"),
        ({"_target_": "monai_softae.networks.wrapt"}, "_target_"),
        ({"_target_": "monai_softae.networks.softae.nn.Identity"}, "_target_"),
        ({"_target_": "monai_softae.networks.absent.SoftAE"}, "_target_"),
        ({"channels": "$8 + 8"}, "plain value"),
        ({"chanels": 16}, "chanels"),
        ({"channels": 8}, "not the weights"),
    ],
)
def test_only_our_networks_with_plain_options_are_built(bundle, changes, message):
    define(bundle, **changes)
    with pytest.raises(ValueError, match=message):
        load_model(bundle)


def test_code_in_a_checkpoint_does_not_run(bundle):
    torch.save({"weight": Toucher(bundle / "ran")}, bundle / "models/model.pt")
    with pytest.raises(ValueError, match="more than tensors"):
        load_model(bundle)
    assert not (bundle / "ran").exists()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda state: {"model": state}, "not the weights"),
        (lambda state: dict(list(state.items())[1:]), "not the weights"),
        (lambda state: {key: value * torch.nan for key, value in state.items()}, "not finite"),
        (lambda state: list(state.values()), "state dict"),
    ],
)
def test_a_wrong_checkpoint_is_refused_by_name(bundle, spoil, message):
    torch.save(spoil(load_model().network().state_dict()), bundle / "models/model.pt")
    with pytest.raises(ValueError, match=f"model.pt: .*{message}"):
        load_model(bundle)


@pytest.mark.parametrize(
    "name", ["models/model.pt", "configs/inference.json", "configs/metadata.json"]
)
def test_a_truncated_file_is_refused_by_name(bundle, name):
    (bundle / name).write_bytes((bundle / name).read_bytes()[:300])
    with pytest.raises(ValueError, match=Path(name).name):
        load_model(bundle)
