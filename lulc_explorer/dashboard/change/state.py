"""The Change page's state: its dated maps, the layer on show, and what is picked in the network."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import param
import xarray as xr

from lulc_explorer import change
from lulc_explorer.dashboard.change.fitting import FitState
from lulc_explorer.dashboard.state.area import AreaState
from lulc_explorer.dashboard.state.covariates import CovariateState
from lulc_explorer.dashboard.state.maps import MapLayer, MapState
from lulc_explorer.dashboard.state.page import PageState, watch
from lulc_explorer.dashboard.state.uploads import Uploads
from lulc_explorer.errors import TooLargeError
from lulc_explorer.store import as_landcover, legend_of, loaded, open_upload

LAYERS = ("Probability", "Hits and misses", "Best guess", "A drawn map", "Observed")
MAX_PIXELS = 10_000_000
"""Every change of a setting fits afresh, so larger maps belong on the command line."""


class ChangeState(PageState):
    """Everything on one visitor's Change page. The later map is on show, and the area is excluded land."""

    layer = param.Selector(objects=list(LAYERS))

    def __init__(self, maps: Mapping[str, xr.DataArray], covariates: Mapping[str, xr.DataArray]) -> None:
        super().__init__()
        self.uploads = Uploads(self)
        self.map = MapState(self.uploads)
        self.area = AreaState(self.map)
        self.covariates = CovariateState(self.map)
        self.run = run = FitState(self.area, self.covariates)
        self.network = NetworkState(run)
        self._uploaded: dict[str, xr.DataArray] = {}
        watch(self._choose_layer, self.param.layer, run.param.fit, run.param.report, run.param.transition)
        self._adopt(maps, covariates)

    def _adopt(self, maps: Mapping[str, xr.DataArray], covariates: Mapping[str, xr.DataArray]) -> None:
        maps = {date: _checked(cover) for date, cover in maps.items()}
        with self.run.rerun.paused():
            self.run.param.update(maps=maps, required=[], forbidden=[], target="", hectares=None, fit=None)
            self.map.show(maps["after"])
            self.covariates.param.update(available=dict(covariates), used=list(covariates))
        self.run.start()

    def upload_map(self, date: str, path: Path) -> None:
        """The sample stays until both the earlier and the later map have come."""

        def read(**answers: Any) -> xr.DataArray:
            return _checked(open_upload(path, "map", **answers))

        def opened(cover: xr.DataArray) -> None:
            self._uploaded[date] = cover
            if self._waits_for_a_map():
                return
            if date == "later":
                self.run.maps = {**self.run.maps, date: cover}
            else:
                self._adopt(self._uploaded, {})

        self.uploads.open(date, read, opened, label="Opening the map")

    def _waits_for_a_map(self) -> bool:
        if missing := {"before", "after"} - self._uploaded.keys():
            self.note = f"Now add the {'earlier' if 'before' in missing else 'later'} map."
        return bool(missing)

    def upload_legend(self, path: Path) -> None:
        """Name the classes of the maps that have been uploaded, or else of those on show."""
        self.uploads.apply_legend(path, dict(self._uploaded or self.run.maps), self._relabel)

    def ask_developed(self) -> None:
        def answer(codes: list[int]) -> None:
            maps = self._uploaded or self.run.maps
            legends = {
                date: legend_of(maps[date]).including(codes).with_groups(developed=codes) for date in maps
            }
            self._relabel({date: maps[date].assign_attrs(legend=legends[date].to_json()) for date in maps})

        if not (self._uploaded and self._waits_for_a_map()):
            self.uploads.ask_group("Which classes are developed land?", self.map.legend, "developed", answer)

    def _relabel(self, maps: Mapping[str, xr.DataArray]) -> None:
        if self._uploaded:
            self._uploaded |= maps
            if self._waits_for_a_map():
                return
        self.map.relabel(maps.get("after", self.map.cover))
        self.run.maps = {**self.run.maps, **maps}

    def _choose_layer(self) -> None:
        fit, report, transition = self.run.fit, self.run.report, self.run.transition
        if not fit or self.layer == "Observed" or (self.layer == "Hits and misses" and not report):
            self.map.shown = None
        elif self.layer == "Probability":
            chance = change.transition_probability(fit.projection, **fit.sides(transition))
            title = f"Percent chance of {transition}"
            percent = (100 * chance).rename("percent").assign_attrs(long_name=title)
            # Where nothing is expected, the ramp would stretch the prior's traces into hot spots.
            is_expected = bool(percent.max() >= 0.005)
            warning = f"No {transition} is expected." * (not is_expected)
            self.map.shown = MapLayer(title, title, percent, chance.notnull() & is_expected, warning=warning)
        else:
            maps = {"Best guess": fit.projection["best_guess"], "A drawn map": fit.projection["landcover"][0]}
            codes = as_landcover(maps.get(self.layer, report and report.outcomes))
            known = codes != codes.attrs["_FillValue"]
            self.map.shown = MapLayer(self.layer, self.layer, codes, known, legend_of(codes))


class NetworkState(param.Parameterized):
    """What is picked in the fitted network. It outlasts a new fit where it can."""

    parent, child = param.String(), param.String()
    node = param.String(doc="Whose table is shown.")
    evidence = param.Dict({}, doc="States set by hand, by node.")

    def __init__(self, run: FitState) -> None:
        super().__init__()
        self.run = run
        watch(self._follow_fit, run.param.fit)

    @property
    def nodes(self) -> dict[str, tuple[str, ...]]:
        """The states of each node."""
        return dict(self.run.fit.model.network.states) if self.run.fit else {}

    def constrain(self, rule: str | None) -> None:
        self.run.constrain(rule, (self.parent, self.child))

    def _follow_fit(self) -> None:
        if nodes := self.nodes:
            outcome = self.run.fit.model.outcome
            defaults = {"node": outcome, "parent": outcome, "child": [*nodes][2 % len(nodes)]}
            lost = {name: node for name, node in defaults.items() if getattr(self, name) not in nodes}
            evidence = {node: state for node, state in self.evidence.items() if state in nodes.get(node, ())}
            self.param.update(lost, evidence=evidence)


def _checked(cover: xr.DataArray) -> xr.DataArray:
    if cover.size > MAX_PIXELS:
        raise TooLargeError(
            f"The map has {cover.size:,} pixels and this page takes {MAX_PIXELS:,}, so use lulc change."
        )
    return loaded(cover)
