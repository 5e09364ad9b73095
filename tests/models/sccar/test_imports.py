"""ArviZ rewrites a stamp file when it is imported, and two processes must not do that at once."""

import os
import re
import subprocess
import sys
from pathlib import Path

import matplotlib
import pytest

ROOT = Path(__file__).parents[3]

# Both processes start on ArviZ together and linger before replacing the stamp. Once past it, they stop.
SCRIPT = """
import os, sys, time

def watch(event, details):
    if event == "os.rename" and "daily_warning" in str(details[0]):
        time.sleep(1)
    if event == "import" and details[0] == "arviz.data":
        os._exit(0)

import matplotlib.pyplot, pytensor.tensor, lulc_explorer.models.sccar
print("ready", flush=True)
sys.stdin.read()
sys.addaudithook(watch)
import lulc_explorer.models.sccar.reference
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the cache folder is moved with XDG_CACHE_HOME")
def test_two_processes_import_at_once_with_an_empty_cache(tmp_path):
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path), "MPLCONFIGDIR": matplotlib.get_cachedir()}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": environment}
    command = [sys.executable, "-c", SCRIPT]
    with subprocess.Popen(command, **pipes) as first, subprocess.Popen(command, **pipes) as second:
        assert first.stdout.readline() == second.stdout.readline() == b"ready\n"
        first.stdin.close()
        second.stdin.close()
    assert (first.returncode, second.returncode) == (0, 0)
    assert (tmp_path / "arviz" / "daily_warning").exists()


def test_only_the_module_with_the_lock_imports_arviz():
    imports = re.compile(r"""(^ *import |^ *from |importorskip\(")(arviz|pymc|nutpie)\b""", re.MULTILINE)
    files = (path for top in ("lulc_explorer", "tests", "benchmarks") for path in (ROOT / top).rglob("*.py"))
    assert [path.name for path in files if imports.search(path.read_text("utf-8"))] == ["reference.py"]
