import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monai_softae.data.projection import MAX_SIZE, Kernel, projector


def blob(size, row, column, sigma):
    down, across = np.mgrid[:size, :size] - (size - 1) / 2
    return np.exp(-((down - row) ** 2 + (across - column) ** 2) / (2 * sigma**2))


@given(size=st.sampled_from([63, 64]), row=st.floats(-15, 15), column=st.floats(-15, 15))
def test_a_gaussian_projects_to_its_known_line_integrals(size, row, column):
    scanner, sigma = projector(size), 3
    centre = column * np.cos(scanner.angles) + row * np.sin(scanner.angles)
    distance = scanner.offsets - centre[:, None]
    expected = np.sqrt(2 * np.pi) * sigma * np.exp(-(distance**2) / (2 * sigma**2))
    np.testing.assert_allclose(scanner.project(blob(size, row, column, sigma)), expected, atol=0.02)


@pytest.mark.parametrize("size", [63, 64])
def test_reconstruction_undoes_projection(size):
    image = 1000 * blob(size, 0, 0, 7) + 500 * blob(size, 12, -17, 1.5)
    scanner = projector(size)
    np.testing.assert_allclose(scanner.reconstruct(scanner.project(image)), image, atol=3)


def test_the_window_filters_the_image():
    scanner = projector(64)
    sinogram = scanner.project(blob(64, 5, 2, 3))
    blurred = scanner.reconstruct(sinogram, lambda f: np.exp(-2 * (np.pi * 4 * f) ** 2))
    np.testing.assert_allclose(blurred, 9 / 25 * blob(64, 5, 2, 5), atol=2e-3)


def test_boost_enhances_edges_but_keeps_ct_numbers():
    np.testing.assert_allclose(Kernel(cutoff=0.6, boost=3)(np.array([0, 0.6])), [1, 2])


def test_a_huge_slice_is_refused():
    with pytest.raises(ValueError, match=f"at most {MAX_SIZE}"):
        projector(MAX_SIZE + 1)
