"""The dashboard. Its pages, `explorer` and `change`, are composed of shared `state` and shared `parts`."""

from lulc_explorer.dashboard.app import TITLE, App
from lulc_explorer.dashboard.explorer import Explorer, ExplorerState
from lulc_explorer.dashboard.server import panel_serve_refusal, run_server, start_server

__all__ = ["TITLE", "App", "Explorer", "ExplorerState", "panel_serve_refusal", "run_server", "start_server"]
