"""The two commands that serve the page."""

import re
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
import requests
from playwright.sync_api import expect

import lulc_explorer as lx
from lulc_explorer.dashboard import start_server
from lulc_explorer.ensemble import save_geotiff
from lulc_explorer.errors import SettingError


@contextmanager
def serving(*arguments):
    """Run Python until it prints an address."""
    command = [sys.executable, "-u", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            for line in process.stdout:
                if found := re.search(r"http://\S+", line):
                    yield process, found[0]
                    return
            pytest.fail("The server did not start.")
        finally:
            process.kill()


def test_lulc_serve_listens_on_loopback_alone():
    with serving("-c", "from lulc_explorer.cli import main; main()", "serve", "--port", 0) as (process, url):
        assert {link.laddr.ip for link in psutil.Process(process.pid).net_connections()} == {"127.0.0.1"}
        assert "<title>LULC Explorer</title>" in requests.get(url, timeout=180).text


@pytest.mark.browser
def test_panel_serve_opens_the_named_map(tmp_path, page):
    save_geotiff(lx.open_sample("plum_island"), tmp_path / "county.tif")
    app = Path(__file__).parents[2] / "apps" / "explorer.py"
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    where = "--address", "127.0.0.1", "--port", port, "--allow-websocket-origin", f"127.0.0.1:{port}"
    with serving("-m", "panel", "serve", app, *where, "--args", tmp_path / "county.tif") as (_, url):
        page.goto(url)
        expect(page.locator("#source")).to_contain_text("county.tif")
        page.close()


def test_a_port_in_use_gets_a_sentence():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(SettingError, match="Cannot listen"):
        start_server(port=taken.getsockname()[1])
