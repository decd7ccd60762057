import numpy as np
import pytest
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio

from monai_softae.data.photos import find_photos
from monai_softae.quality.photos import evaluate_photos, score_photo, spoil_photos


@pytest.fixture
def folder(tmp_path):
    rows, columns = np.mgrid[:64, :71]
    for name, radius in (("a.png", 20), ("b.png", 30)):
        disc = np.hypot(rows - 32, columns - 35) < radius
        Image.fromarray(np.uint8(disc[..., None] * [200, 150, 90])).save(tmp_path / name)
    return tmp_path


def test_psnr_is_scikit_images_inside_the_border():
    clean, image = np.random.default_rng(0).random((2, 3, 20, 24))
    inside = np.s_[:, 3:-3, 3:-3]
    expected = peak_signal_noise_ratio(clean[inside], image[inside], data_range=1)
    assert score_photo(image, clean, border=3)[0] == pytest.approx(expected)
    assert score_photo(clean, clean) == (np.inf, 1)


def test_grey_noise_is_unclipped_and_colour_noise_is_clipped(folder):
    grey = evaluate_photos(folder, "input", protocol="grey", sigma=0.1)
    colour = evaluate_photos(folder, "input", protocol="colour", sigma=0.1)
    assert grey.psnr["input"] == pytest.approx([20, 20], abs=0.2)
    # Clipping halves the error on black, which is 73% of the first picture.
    assert colour.psnr["input"][0] == pytest.approx(20 - 10 * np.log10(1 - 0.73 / 2), abs=0.2)
    assert f"{np.mean(grey.psnr['input']):.2f}" in str(grey)


def test_a_pictures_noise_depends_on_its_name_and_the_seed_alone(folder):
    def last(root, seed):
        photos = find_photos(root, part="test", channels=1)
        return list(spoil_photos(photos, protocol="blur", sigma=0.005, seed=seed))[-1][0]

    assert last(folder, 0).shape == (1, 63, 69)
    np.testing.assert_array_equal(last(folder, 0), last(folder / "b.png", 0))
    assert not np.array_equal(last(folder, 0), last(folder, 1))


@pytest.mark.parametrize("protocol", ["grey", "colour"])
def test_bayesshrink_beats_visushrink_which_beats_the_input(folder, protocol):
    scores = evaluate_photos(folder, ["input", "VisuShrink", "BayesShrink"], protocol=protocol)
    assert (np.diff(list(scores.psnr.values()), axis=0) > 0).all()


def test_a_denoiser_that_works_in_place_spoils_no_other_score(folder):
    models = {"rude": lambda images: np.multiply(images, 0, out=images), "none": np.asarray}
    assert (
        evaluate_photos(folder, models).psnr["none"]
        == evaluate_photos(folder, "input").psnr["input"]
    )


def test_refusals(folder):
    with pytest.raises(ValueError, match="colour, grey, blur"):
        evaluate_photos(folder, protocol="rgb")
    with pytest.raises(ValueError, match="is for CT"):
        evaluate_photos(folder, "ldct_softae")
    Image.new("L", (5, 40)).save(folder / "icon.png")
    with pytest.raises(ValueError, match=r"icon\.png: 40 × 5"):
        evaluate_photos(folder, "input")
