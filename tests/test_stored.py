"""What users stored with a release opens in every later one. Only ever add to ``stored/``."""

import inspect
import json
import pkgutil
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from monai_softae import bundle_path
from monai_softae.data.patches import Patches
from monai_softae.inference import load_model
from monai_softae.inference.bundles import build_network, read_saved
from monai_softae.service.spool import Spool
from monai_softae.training import RunFolder, Soap, Trainer
from tests.examples import Example

STORED = Path(__file__).parent / "stored/1"


@pytest.mark.parametrize("bundle", sorted(STORED.glob("bundle-*")), ids=lambda path: path.name)
def test_a_bundle_gives_the_pixels_that_it_gave(bundle):
    image, expected = np.load(bundle / "pixels.npy")
    assert (expected - image).std() > 0.01 * image.std()
    output = load_model(bundle, "cpu")(image[None])[0]
    np.testing.assert_allclose(output, expected, atol=1e-3 * image.std())


@pytest.mark.parametrize(
    ("target", "arguments"), json.loads((STORED / "calls.json").read_text()).items()
)
def test_what_a_stored_bundles_configs_call_still_takes_their_arguments(target, arguments):
    function = pkgutil.resolve_name(target)
    signature = inspect.signature(function.__init__ if inspect.isclass(function) else function)
    kinds = {parameter.kind for parameter in signature.parameters.values()}
    assert set(arguments) <= set(signature.parameters) or inspect.Parameter.VAR_KEYWORD in kinds


def test_an_interrupted_run_goes_on(tmp_path):
    saved = read_saved(Path(shutil.copy(STORED / "checkpoint.pt", tmp_path)))
    network = build_network(saved["settings"]["network"])
    trainer = Trainer(
        network=network,
        dataset=Patches([Example.noisy(0)], network=network, device="cpu", steps=4, size=24),
        max_epochs=3,
        optimizer=Soap,
        learning_rate=0.01,
        device="cpu",
        train_handlers=[RunFolder(tmp_path, template=bundle_path("ldct_softae"))],
    )
    assert trainer.state.epoch == 1
    torch.testing.assert_close(dict(network.state_dict()), dict(saved["network"]))
    trainer.run()
    assert {state["step"] for state in trainer.optimizer.state.values()} == {12}


def test_a_spool_keeps_its_work(tmp_path):
    files = {
        "format": "softae spool 1\n",
        "incoming/00000000000000aa/1.dcm": "waiting",
        "working/00000000000000aa/2.dcm": "claimed",
        "outgoing/20270102T120000.000000000-00000000000000bb/00001.dcm": "derived",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    spool = Spool(tmp_path, capacity=1e6)
    spool.release()
    assert {path.read_text() for path in spool.claim(idle=0).iterdir()} == {"waiting", "claimed"}
    assert [(folder / "00001.dcm").read_text() for folder in spool.waiting()] == ["derived"]
    spool.close()
