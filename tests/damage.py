"""Damage a file's header at random, for the tests of the readers."""

import numpy as np


def survives_header_damage(path, process):
    """Yield once for each damaged variant that `process` accepts. It must refuse by name."""
    original, rng = np.fromfile(path, np.uint8), np.random.default_rng(0)
    for _ in range(150):
        data = original.copy()
        data[rng.integers(0, 300, rng.integers(1, 3))] = rng.integers(0, 256)
        data.tofile(path)
        try:
            process()
        except ValueError as error:
            if path.name not in str(error):
                raise
        else:
            yield
