"""The dashboard: one state class per page, and small views that read it."""

from lulc_explorer.dashboard.app import TITLE, App
from lulc_explorer.dashboard.explorer import Explorer
from lulc_explorer.dashboard.server import panel_serve_refusal, run_server, start_server
from lulc_explorer.dashboard.state import ExplorerState

__all__ = ["TITLE", "App", "Explorer", "ExplorerState", "panel_serve_refusal", "run_server", "start_server"]
