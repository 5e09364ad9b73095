import errno
import os
import subprocess
import sys

import pytest

from lulc_explorer.core.files import check_output, replacing
from lulc_explorer.errors import OutputError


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


def test_the_next_write_clears_what_a_killed_one_left_and_nothing_else(tmp_path):
    script = "import os, sys; from lulc_explorer.core.files import replacing\n"
    script += "with replacing(sys.argv[1]) as scratch: scratch.write_text('half'); os._exit(9)"
    target, mine = tmp_path / "out.nc", tmp_path / ".partial-results"
    target.write_text("older")
    mine.mkdir()
    os.utime(mine, (0, 0))
    with replacing(tmp_path / "slow.nc") as under_way:
        for _ in range(3):
            assert subprocess.run([sys.executable, "-c", script, target]).returncode == 9
        under_way.write_text("whole")
    assert target.read_text() == "older" and mine.exists()
    assert len(list(tmp_path.glob(".partial-*/out.nc"))) == 1


def test_a_private_file_stays_private(tmp_path):
    target = tmp_path / "out.nc"
    target.touch(0o600)
    mode = target.stat().st_mode
    with replacing(target) as scratch:
        scratch.write_text("newer")
    assert target.stat().st_mode == mode and target.read_text() == "newer"
