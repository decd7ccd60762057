import numpy as np
import pytest

from tests.builders import ct_image, write_series


@pytest.fixture
def pairs_folder(tmp_path):
    """Two pairs in the challenge's layout, with 20 HU of white noise over a noise-free truth."""
    for folder, noise in (("quarter_3mm", 20), ("full_3mm", 0)):
        hu = np.stack([ct_image(seed=seed, noise=noise) for seed in range(2)])
        write_series(tmp_path / "pairs/L001" / folder, hu=hu, seed=noise)
    return tmp_path / "pairs"
