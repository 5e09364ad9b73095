import os
from pathlib import Path

import pytest

try:
    from hypothesis import settings
except ImportError:  # the model tests also run on bare GPU machines
    pass
else:
    settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
    settings.load_profile("seeded")


@pytest.fixture(scope="session")
def test_data():
    """The folder of real rasters and reference tables, which are too large to ship."""
    folder = os.environ.get("LULC_TEST_DATA")
    if not folder:
        pytest.skip("LULC_TEST_DATA does not name a folder of real rasters")
    return Path(folder)
