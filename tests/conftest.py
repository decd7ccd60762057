import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real scans and image sets that SOFTAE_DATA names."""
    if not os.environ.get("SOFTAE_DATA"):
        pytest.skip("SOFTAE_DATA is not set")
    return Path(os.environ["SOFTAE_DATA"])
