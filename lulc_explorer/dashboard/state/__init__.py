"""The Explorer page's state. Each module adds one concern to the class of the one before it:
maps, area, runs, checks, layers, saved."""

from lulc_explorer.dashboard.state.area import Overlay
from lulc_explorer.dashboard.state.layers import RESULT_LAYERS, Layer
from lulc_explorer.dashboard.state.runs import Run
from lulc_explorer.dashboard.state.saved import ExplorerState

__all__ = ["RESULT_LAYERS", "ExplorerState", "Layer", "Overlay", "Run"]
