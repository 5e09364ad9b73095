"""The parts of the Explorer page. Each takes an `ExplorerState`, and shows alone in a notebook."""

from lulc_explorer.dashboard.views.checks import ModelCheck
from lulc_explorer.dashboard.views.completions import Completions
from lulc_explorer.dashboard.views.histograms import Histograms
from lulc_explorer.dashboard.views.map import MapView
from lulc_explorer.dashboard.views.results import Hectares, Results
from lulc_explorer.dashboard.views.sidebar import MapSource, RunControls, Settings, Sidebar

__all__ = [
    "Completions",
    "Hectares",
    "Histograms",
    "MapSource",
    "MapView",
    "ModelCheck",
    "Results",
    "RunControls",
    "Settings",
    "Sidebar",
]
