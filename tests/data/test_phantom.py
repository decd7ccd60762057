import numpy as np
import pytest
from scipy import ndimage

from monai_softae.data.phantom import FIELD_OF_VIEW, abdomen, scan

SIZE = 192


@pytest.fixture(scope="module")
def body():
    return abdomen(SIZE)


def error_in(body, value, photons):
    rng = np.random.default_rng(0)
    image = scan(body, spacing=FIELD_OF_VIEW / SIZE, photons=photons, rng=rng)
    return (image - body)[ndimage.binary_erosion(abs(body - value) < 0.5)]


@pytest.mark.parametrize("value", [-1000, -100, 105])
def test_a_scan_with_plenty_of_photons_gives_the_ct_numbers_back(body, value):
    assert abs(error_in(body, value, 1e12).mean()) < 1


def test_a_quarter_of_the_photons_doubles_the_noise(body):
    ratio = error_in(body, 105, 2e4).std() / error_in(body, 105, 8e4).std()
    assert ratio == pytest.approx(2, rel=0.1)
