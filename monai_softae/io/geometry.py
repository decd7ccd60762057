"""Find the axis along which a volume's slices were acquired."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

# Headers keep spacings as float32 or as six digits, so equal spacings differ a little.
_SAME = 1e-4


def odd_one_out(values: Sequence[float]) -> int | None:
    """Return the index of the one value in three that differs from an equal pair, if any.

    Example:
        >>> odd_one_out([0.7, 3.0, 0.7]), odd_one_out([1, 1, 1]), odd_one_out([1, 2, 3])
        (1, None, None)
    """
    odd = [i for i in range(3) if math.isclose(values[i - 1], values[i - 2], rel_tol=_SAME)]
    return odd[0] if len(odd) == 1 else None


def slice_axis_of(affine: ArrayLike | None, shape: Sequence[int]) -> int:
    """Return which of a volume's three spatial axes runs across its slices.

    CT noise is correlated within the acquisition plane, and the models expect that plane.
    The first rule that applies decides:

    1. the only axis of length 1;
    2. the axis whose spacing differs from that of the other two;
    3. the axis nearest head–foot;
    4. with no affine, the last.

    Args:
        affine: Maps voxel indices to RAS or LPS coordinates, or ``None`` where unknown.
        shape: The lengths of the three spatial axes.

    Example:
        >>> slice_axis_of(np.diag([3.0, 0.7, 0.7, 1.0]), (40, 512, 512))
        0
    """
    if list(shape).count(1) == 1:
        return list(shape).index(1)
    if affine is None:
        return 2
    steps = np.asarray(affine, dtype=np.float64)[:3, :3]
    spacing = np.linalg.norm(steps, axis=0)
    if not (np.isfinite(spacing).all() and spacing.all()):
        raise ValueError(
            f"The voxel spacing is {spacing.tolist()}, so the slice axis cannot be found. "
            "Repair the geometry, or give the slice axis."
        )
    odd = odd_one_out(spacing.tolist())
    return int(np.argmax(np.abs(steps[2]) / spacing)) if odd is None else odd
