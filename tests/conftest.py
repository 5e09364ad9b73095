import os
import runpy
import socket
from pathlib import Path

import pytest

try:
    from hypothesis import settings
except ImportError:  # the model tests also run on bare GPU machines
    pass
else:
    settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
    settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("torch finds no CUDA GPU")


@pytest.fixture(scope="session", autouse=True)
def no_real_downloads(tmp_path_factory):
    """Point every test, and every process that it starts, at a port that refuses and at an empty cache."""
    with socket.socket() as refusing, pytest.MonkeyPatch.context() as patch:
        refusing.bind(("127.0.0.1", 0))
        patch.setenv("LULC_NLCD_URL", f"http://127.0.0.1:{refusing.getsockname()[1]}/wcs")
        patch.setenv("LULC_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("no_proxy", "127.0.0.1,localhost")
        yield


@pytest.fixture
def nlcd_service(tmp_path, monkeypatch):
    """A local service with an empty cache, which every download uses. Retries do not wait."""
    service = runpy.run_path(Path(__file__).with_name("nlcd_service.py"))["Service"](tmp_path / "cache")
    monkeypatch.setenv("LULC_NLCD_URL", service.url)
    monkeypatch.setenv("LULC_CACHE_DIR", str(service.cache))
    monkeypatch.setattr("lulc_explorer.store.sources.nlcd_service.RETRY.backoff_factor", 0)
    yield service
    service.stop()


@pytest.fixture(scope="session")
def test_data():
    """The folder of real rasters and reference tables, which are too large to ship."""
    folder = os.environ.get("LULC_TEST_DATA")
    if not folder:
        pytest.skip("LULC_TEST_DATA does not name a folder of real rasters")
    return Path(folder)
