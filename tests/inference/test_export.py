import shutil

import numpy as np
import pytest
import torch

from monai_softae import bundle_path, cli, denoise
from monai_softae.inference import export, export_onnx
from monai_softae.networks import CNLD, PhotoSoftAE
from monai_softae.training import write_bundle

reference = pytest.importorskip("onnx.reference")


def awkward(channels=1):
    """Noise with padding, a clipped speck and a flat region; and a constant image."""
    images = np.random.default_rng(0).normal(40, 20, (2, channels, 45, 38)).astype(np.float32)
    images[0, :, :12, :14] = images[0, :, 30, 30] = -3024
    images[0, :, 24:, :16] = images[1] = 0
    return images


def check(path, model, images):
    with np.errstate(all="ignore"):
        (output,) = reference.ReferenceEvaluator(str(path)).run(["denoised"], {"image": images})
    expected = denoise(images, model=model)
    assert np.abs(expected - images).max() > 1
    np.testing.assert_allclose(output, expected, atol=0.05)


@pytest.mark.parametrize("name", ["ldct_softae", "image_genlu_srcnn"])
def test_an_exported_model_gives_what_denoise_gives(name, tmp_path):
    assert cli.main(["export", name, str(tmp_path / "model.onnx")]) == 0
    check(tmp_path / "model.onnx", name, awkward())


@pytest.mark.parametrize(
    "build",
    [
        lambda: CNLD(levels=1, order=0, steps=1),
        lambda: PhotoSoftAE(in_channels=3, channels=2, dilations=[1], noise_window=3),
    ],
    ids=["cnld", "photo"],
)
def test_the_other_networks_export_too(build, tmp_path):
    torch.manual_seed(0)
    network = build()
    for weight in network.parameters():
        weight.data += 0.05 * torch.randn_like(weight)
    write_bundle(network, tmp_path, template=bundle_path("image_softae"), name="small", card="")
    path = export_onnx(tmp_path, tmp_path / "model.onnx", channels=network.in_channels)
    check(path, tmp_path, awkward(network.in_channels))


def test_a_graph_that_disagrees_with_its_model_is_not_written(tmp_path, monkeypatch):
    monkeypatch.setattr(export._SparingPadding, "forward", lambda self, image: image.relu())
    with pytest.raises(ValueError, match="does not agree"):
        export_onnx("ldct_softae", tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_refusals(tmp_path):
    taken = shutil.copy(__file__, tmp_path / "taken.onnx")
    with pytest.raises(FileExistsError, match="overwrite"):
        export_onnx("ldct_softae", taken)
    with pytest.raises(ValueError, match="no network for 3 channels"):
        export_onnx("ldct_softae", tmp_path / "model.onnx", channels=3)
