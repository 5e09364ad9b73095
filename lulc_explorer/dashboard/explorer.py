"""The Explorer page: side bar, map, and a panel of results and tools."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import panel as pn
import xarray as xr

from lulc_explorer.dashboard.parts import FULL, Tabs, View, column, row
from lulc_explorer.dashboard.state import ExplorerState
from lulc_explorer.dashboard.style import PAPER
from lulc_explorer.dashboard.views import (
    Completions,
    Hectares,
    Histograms,
    MapView,
    ModelCheck,
    Results,
    Sidebar,
)
from lulc_explorer.store import open_mask, open_sample, sample_mask

_SAMPLE = "raleigh"

TOOLS: dict[str, str | Callable[[ExplorerState], Any]] = {
    "Results": Results,
    "Sites": "lulc_explorer.dashboard.assessment:SitePanel",
    "What if": "lulc_explorer.dashboard.assessment:WhatIfPanel",
    "Model check": ModelCheck,
}
"""The tabs beside the map. Each is a view of the page's state, or the ``module:name`` of one."""


class Explorer(View):
    """Outline an area on a map and watch its completions arrive, in a notebook or on a server.

    Parameters
    ----------
    cover
        A map of class codes. The default is the Raleigh sample with an example area.
    mask
        An area to start with: anything that `open_mask` reads.
    **settings
        ``models``, ``samples``, ``temperature``, ``automatic_temperature`` and ``seed``.

    Attributes
    ----------
    state
        The `ExplorerState`, whose parameters can be read and set from Python.
    map, hectares, completions, histograms, checks
        Single views of the same state, each of which shows alone.
    """

    notebook_height = 840

    def __init__(self, cover: xr.DataArray | None = None, mask: Any = None, **settings: Any) -> None:
        if cover is None:
            cover, settings = open_sample(_SAMPLE), {**settings, "sample": _SAMPLE}
        state = ExplorerState(cover, **settings)
        super().__init__(state)
        self.map, self.hectares, self.completions = MapView(state), Hectares(state), Completions(state)
        self.histograms, self.checks = Histograms(state), ModelCheck(state)
        # A served page paints first, and loads its models afterwards.
        if mask is not None:
            pn.state.onload(partial(state.open_area, partial(open_mask, mask)))
        elif state.sample:
            state.look_at(sample_mask(_SAMPLE).bounds, margin=1.5)
            pn.state.onload(partial(state.show_example, _SAMPLE))

    @property
    def ensemble(self) -> xr.Dataset | None:
        """The last run's members so far: those of the model chosen under the map, or else of the first."""
        return self.state.ensemble

    @property
    def ensembles(self) -> dict[str, xr.Dataset]:
        """The last run's members so far, by model."""
        return self.state.ensembles

    def wait(self, timeout: float | None = None) -> Self:
        """Block until every model has finished. After `timeout` seconds, raise TimeoutError."""
        self.state.wait(timeout)
        return self

    def layout(self) -> pn.Row:
        tools = Tabs(TOOLS, self.state)
        tools.body.styles |= {"overflow": "hidden auto"}
        beside = {"flex": "0 0 clamp(360px, 43%, 640px)", "min-width": "0"}
        work = row(
            self.map,
            column(tools.bar, tools.body, styles=beside, **FULL),
            gap=12,
            styles={"padding": "12px", "min-width": "700px"},
            **FULL,
        )
        return row(
            Sidebar(self.state),
            work,
            gap=0,
            styles={"background": PAPER, "overflow": "auto hidden", "min-height": "0"},
            **FULL,
        )
