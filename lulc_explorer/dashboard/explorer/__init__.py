"""The Explore page: outline an area, and watch its completions arrive."""

from lulc_explorer.dashboard.explorer.page import TOOLS, Explorer
from lulc_explorer.dashboard.explorer.state import ExplorerState

__all__ = ["TOOLS", "Explorer", "ExplorerState"]
