import errno

import pytest

from lulc_explorer.errors import OutputError
from lulc_explorer.files import check_output, replacing


@pytest.mark.parametrize(
    ("failure", "raised"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, ""), OutputError)],
)
def test_a_failed_write_leaves_the_older_file_and_nothing_else(tmp_path, failure, raised):
    target = tmp_path / "out.nc"
    target.write_text("older")

    with pytest.raises(raised), replacing(target) as scratch:
        scratch.write_text("half")
        raise failure

    assert list(tmp_path.iterdir()) == [target]
    assert target.read_text() == "older"


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        (".", "is a folder"),
        ("no/out.nc", "does not exist"),
        ("link.tif", "also an input"),
        ("x" * 300, "too long"),
    ],
)
def test_an_unwritable_output_is_refused_by_cause(tmp_path, monkeypatch, name, cause):
    for home in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(home, str(tmp_path))
    (tmp_path / "map.tif").touch()
    (tmp_path / "link.tif").hardlink_to(tmp_path / "map.tif")
    with pytest.raises(OutputError, match=cause):
        check_output(tmp_path / name, inputs=[None, "~/map.tif"])
