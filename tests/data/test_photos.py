import pickle
import shutil
import tarfile

import numpy as np
import pytest
import torch
from PIL import Image

from monai_softae.data.photos import Photos, find_photos
from monai_softae.data.photos_noise import Blur, GaussianNoise, MixedNoise
from monai_softae.data.photos_patches import PhotoPatches

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 3, 32, 32), dtype=np.uint8)


def save(path, pixels=PIXELS[0]):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels.transpose(1, 2, 0) if pixels.ndim == 3 else pixels).save(path)


def as_bytes(photos):
    return np.round(np.array(list(photos)) * 255)


def seeded():
    return torch.Generator().manual_seed(0)


@pytest.mark.parametrize("name", ["a.png", "a.BMP", "deep/er/a.tif"])
def test_a_picture_is_read_as_rgb_or_as_luminance(tmp_path, name):
    save(tmp_path / name)
    for stray in ("Thumbs.db", "._a.png", ".cache/b.png", "notes.txt"):
        (tmp_path / stray).parent.mkdir(exist_ok=True)
        (tmp_path / stray).write_text("stray")
    colour = find_photos(tmp_path, part="train", channels=3)
    assert colour.names == [name]
    np.testing.assert_array_equal(as_bytes(colour), PIXELS[:1])
    (grey,) = find_photos(tmp_path / name, part="test", channels=1)
    np.testing.assert_allclose(grey[0] * 255, Image.open(tmp_path / name).convert("L"), atol=0.51)


def test_a_16_bit_grey_picture_keeps_its_precision_in_each_channel(tmp_path):
    save(tmp_path / "a.png", np.full((4, 5), 12345, np.uint16))
    (photo,) = find_photos(tmp_path, part="train", channels=3)
    np.testing.assert_allclose(photo, np.full((3, 4, 5), 12345 / 65535), rtol=1e-6)


def test_a_divided_set_never_gives_test_pictures_for_training(tmp_path):
    for name in ("images/Train/a.png", "images/test/b.png", "images/val/c.png"):
        save(tmp_path / name)
    assert find_photos(tmp_path, part="train", channels=1).names == ["images/Train/a.png"]
    assert find_photos(tmp_path, part="test", channels=1).names == ["images/test/b.png"]
    shutil.rmtree(tmp_path / "images/Train")
    with pytest.raises(ValueError, match="no folder named train"):
        find_photos(tmp_path, part="train", channels=1)


def write_cifar(folder, version):
    folder.mkdir()
    for name, images in {
        "data_batch_1": [0, 1],
        "data_batch_2": [2, 3],
        "test_batch": [4, 5],
    }.items():
        rows = PIXELS[images].reshape(2, -1)
        if version == "binary":
            (folder / f"{name}.bin").write_bytes(np.pad(rows, [(0, 0), (1, 0)]).tobytes())
        else:
            (folder / name).write_bytes(
                pickle.dumps({b"data": rows, b"labels": [0, 0]}, protocol=3)
            )
    (folder / "batches.meta").write_text("labels")


@pytest.mark.parametrize("form", ["python", "binary", "packed", "packed and unpacked", "npz"])
def test_every_form_of_cifar_gives_the_same_images(tmp_path, form):
    if form == "npz":
        images = PIXELS.transpose(0, 2, 3, 1)
        np.savez(tmp_path / "some.npz", train=images[:4], test=images[4:])
    else:
        write_cifar(tmp_path / "batches", form)
    if "packed" in form:
        with tarfile.open(tmp_path / "cifar-10-python.tar.gz", "w:gz") as archive:
            archive.add(tmp_path / "batches", "cifar-10-batches-py")
    if form == "packed":
        shutil.rmtree(tmp_path / "batches")
    for part, expected in (("train", PIXELS[:4]), ("test", PIXELS[4:])):
        np.testing.assert_array_equal(
            as_bytes(find_photos(tmp_path, part=part, channels=3)), expected
        )
    few = find_photos(tmp_path, part="train", channels=3, limit=2)
    np.testing.assert_array_equal(as_bytes(few), PIXELS[[0, 2]])


def test_a_pickle_is_never_run(tmp_path):
    class Intruder:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    (tmp_path / "test_batch").write_bytes(pickle.dumps({b"data": Intruder()}))
    with pytest.raises(ValueError, match="test_batch: damaged"):
        find_photos(tmp_path, part="test", channels=3)
    assert not (tmp_path / "ran").exists()


def test_what_cannot_be_read_is_named(tmp_path):
    with pytest.raises(ValueError, match="no PNG, TIFF, JPEG or BMP"):
        find_photos(tmp_path, part="test", channels=1)
    np.savez(tmp_path / "floats.npz", test=PIXELS / 255)
    with pytest.raises(ValueError, match=r"floats\.npz.*8-bit"):
        find_photos(tmp_path, part="test", channels=1)
    (tmp_path / "cut.bmp").write_bytes(b"BM123")
    with pytest.raises(ValueError, match=r"cut\.bmp: damaged"):
        list(find_photos(tmp_path, part="test", channels=1))


def test_gaussian_noise_has_its_level_and_is_clipped_below_only():
    clean = torch.linspace(0, 1, 200).expand(1, 1, 200, 200)
    free = GaussianNoise(sigma=0.1)(clean, seeded())
    assert (free - clean).std() == pytest.approx(0.1, rel=0.02)
    assert torch.equal(GaussianNoise(sigma=0.1, clip=True)(clean, seeded()), free.clamp(min=0))
    with pytest.raises(ValueError, match="25/255"):
        GaussianNoise(sigma=25)


def test_the_blur_is_pillows():
    clean = PIXELS[0, 0, :30, :27] / np.float32(255)
    small = Image.fromarray(clean).resize((9, 10), Image.Resampling.BICUBIC)
    blurred = Blur(sigma=0)(torch.from_numpy(clean)[None, None], seeded())
    np.testing.assert_allclose(
        blurred[0, 0], small.resize((27, 30), Image.Resampling.BICUBIC), atol=1e-5
    )


@pytest.mark.parametrize("camera_share", [0, 1])
def test_mixed_noise_spans_its_levels_and_only_a_cameras_is_correlated(camera_share):
    clean = torch.full((200, 3, 16, 16), 0.5)
    noise = MixedNoise(camera_share=camera_share)(clean, seeded()) - clean
    levels = noise.flatten(1).std(1)
    assert levels.min() < 0.002
    assert 0.22 < levels.max() < 0.26
    unit = noise / levels.view(-1, 1, 1, 1)
    for axis in (1, 2, 3):
        assert (unit * unit.roll(1, axis)).mean() == pytest.approx(0.33 * camera_share, abs=0.07)


def patches(**options):
    photos = Photos(list("abcdef"), list(PIXELS), 3)
    options = {"degradation": GaussianNoise(sigma=0.1), "steps": 2, "size": 8, **options}
    return PhotoPatches(photos, **options)


def images_of(dataset, epoch):
    dataset.epoch = epoch
    return torch.cat([batch["image"] for batch in dataset])


@pytest.mark.parametrize("resident", [4000, 10**6])
def test_the_seed_and_the_epoch_alone_decide_the_batches(resident):
    run, resumed = patches(resident=resident), patches(resident=resident)
    first, second = images_of(run, 1), images_of(run, 2)
    assert torch.equal(second, images_of(resumed, 2))
    assert not torch.equal(first, second)
    assert not torch.equal(first, images_of(patches(resident=resident, seed=1), 1))


def test_labels_are_the_pictures_in_all_eight_orientations():
    (batch,) = patches(size=32, steps=1, batch_size=400)
    turned = [np.rot90(x, turns, (2, 3)) for x in (PIXELS, PIXELS[..., ::-1]) for turns in range(4)]
    labels = (batch["label"] * 255).round().byte().numpy()
    assert {label.tobytes() for label in labels} == {x.tobytes() for x in np.concatenate(turned)}


def test_a_picture_smaller_than_the_patch_is_mirrored_out():
    (batch,) = patches(size=64, steps=1, batch_size=1)
    assert torch.equal(batch["label"], batch["label"].flip(2, 3))
