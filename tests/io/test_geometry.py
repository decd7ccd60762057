import itertools

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from monai_softae.io.geometry import slice_axis_of

SHAPE = (40, 40, 40)


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
@pytest.mark.parametrize(
    ("spacing", "axis"),
    [
        ((0.7, 0.7, 3.0), 2),
        ((0.7, 0.7, 0.5), 2),
        ((3.0, 0.7, 0.7), 0),  # A sagittal reformat.
        ((0.7, 0.699999, 0.703), 2),
        ((1.0, 1.0, 1.0), 2),
        ((3.0, 0.8, 0.7), 2),
    ],
)
def test_the_axis_follows_any_reordering_flip_and_tilt(order, spacing, axis):
    tilt = Rotation.from_euler("x", 18.5, degrees=True).as_matrix()
    affine = np.eye(4)
    affine[:3, :3] = (tilt * spacing * (-1, 1, -1))[:, order]
    assert slice_axis_of(affine, SHAPE) == order.index(axis)


def test_with_no_affine_it_is_the_last():
    assert slice_axis_of(None, (5, 40, 40)) == 2


def test_a_single_slice_is_never_cut_into_rows():
    assert slice_axis_of(np.eye(4), (40, 1, 40)) == 1


@pytest.mark.parametrize("spacing", [0, np.nan])
def test_a_broken_affine_is_refused(spacing):
    with pytest.raises(ValueError, match="give the slice axis"):
        slice_axis_of(np.diag([1, 1, spacing, 1]), SHAPE)
