import sys
import warnings
from types import SimpleNamespace

import pytest

from lulc_explorer.cli import main


@pytest.fixture
def lulc(monkeypatch, capsys, tmp_path):
    """Run the command in an empty folder, and give its exit `code` and what it printed to `out` and `err`."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["lulc", *map(str, arguments)])
        with warnings.catch_warnings(), pytest.raises(SystemExit) as ended:
            main()
        printed = capsys.readouterr()
        return SimpleNamespace(code=ended.value.code, out=printed.out, err=printed.err)

    return run


@pytest.fixture
def raleigh(tmp_path):
    """A corner of the Raleigh sample, also written as map.tif."""
    from lulc_explorer import open_sample, save_geotiff

    cover = open_sample("raleigh")[100:220, 100:220]
    save_geotiff(cover, tmp_path / "map.tif")
    return cover
