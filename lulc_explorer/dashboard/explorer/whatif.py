"""The What if tab: paint or forbid classes inside the area, and see how the completions change."""

from functools import partial
from threading import Event
from typing import Any

import geopandas as gpd
import pandas as pd
import panel as pn
import param
import shapely
from markupsafe import Markup

from lulc_explorer.analysis.assessment import compare
from lulc_explorer.dashboard.explorer.layers import LayerState
from lulc_explorer.dashboard.explorer.runs import ModelRun
from lulc_explorer.dashboard.explorer.state import ExplorerState
from lulc_explorer.dashboard.parts.controls import button, choice, disable
from lulc_explorer.dashboard.parts.layout import card, fold, row
from lulc_explorer.dashboard.parts.map import tool_panel
from lulc_explorer.dashboard.parts.view import WIDE, View, heading, html, join, on, shown_if, text
from lulc_explorer.dashboard.state.area import Pen
from lulc_explorer.dashboard.state.maps import Overlay
from lulc_explorer.dashboard.state.page import watch
from lulc_explorer.ensemble import inpaint

_RULES = ("paint", "forbid")


class WhatIfState(param.Parameterized):
    """Classes that every run finds painted into the area or forbidden in it, and what they change."""

    code = param.Integer(None, doc="The class that is painted next.")
    strokes = param.List([], doc="The code and the shape of each stroke, in order.")
    forbidden = param.List([], doc="Codes that are never drawn.")
    comparison = param.DataFrame(None, doc="What `compare` gives for the model that is on the map.")

    def __init__(self, layers: LayerState) -> None:
        super().__init__()
        self.page, self.map, self.run, self.layers = layers.page, layers.map, layers.run, layers
        self.pen = Pen(self.run.area, self.draw)
        self._compared: ModelRun | None = None
        self._first_class()
        watch(lambda: self.param.update(strokes=[]), self.run.area.param.history)  # paint belongs to one area
        watch(self._first_class, self.map.param.native)
        watch(self._compare, self.run.param.runs, layers.param.model)

    def draw(self, shape: shapely.Geometry) -> None:
        pixel, outline = self.map.grid.transform.a, self.run.area.outline
        if shape.buffer(
            -pixel / 2
        ).is_empty:  # a thin stroke is a road, and takes every pixel that it crosses
            shape = shape.buffer(pixel / 10)
        if outline is None or (shape & outline).area < pixel**2 / 10:
            self.page.fail("Paint must lie inside the area, so outline the area first and paint within it.")
        else:
            self.strokes = [*self.strokes, (self.code, shape)]

    def undo(self) -> None:
        self.strokes = self.strokes[:-1]

    def clear(self) -> None:
        self.param.update(strokes=[], forbidden=[])

    @param.depends("strokes", "forbidden", watch=True)
    def _apply(self) -> None:
        painted: dict[int, shapely.Geometry] = {}
        for code, shape in self.strokes:
            painted = {other: older - shape for other, older in painted.items()}
            painted[code] = painted.pop(code, shape) | shape  # last, so that it wins the pixels on its edge
        painted = {code: shape for code, shape in painted.items() if shape.area}
        overlays = [Overlay([shape], self.map.legend[code].color) for code, shape in painted.items()]
        self.map.overlays = self.map.overlays | {"paint": overlays}
        paint = {code: gpd.GeoSeries([shape], crs=self.map.grid.crs) for code, shape in painted.items()}
        self.run.set_options(paint=paint or None, forbid=list(self.forbidden) or None)

    def _first_class(self) -> None:
        legend = self.map.legend
        self.code = int([*legend.codes[:1], *legend.groups.get("developed", ())][-1])
        self.clear()

    def _compare(self) -> None:
        run = self.run.runs.get(self.layers.shown_model)
        if run is None or run.status != "done" or not run.settings.keys() & _RULES:
            run = None
        if run is self._compared:
            return
        self._compared = run
        self.page.forget(self.param.comparison)
        if run is not None:
            work = partial(_against_baseline, self.map.cover, self.run.area.mask, run)
            done = partial(setattr, self, "comparison")
            self.page.follow("comparison", work, done, label="Running without the paint")


def _against_baseline(cover: Any, mask: Any, run: ModelRun, cancel: Event) -> list[pd.DataFrame]:
    assert run.ensemble is not None
    settings = {name: value for name, value in run.settings.items() if name not in _RULES}
    return [compare(inpaint(cover, mask, model=run.model, cancel=cancel, **settings), run.ensemble)]


class WhatIfPanel(View):
    notebook_height = 780

    def __init__(self, state: ExplorerState) -> None:
        super().__init__(state)
        self.tool = WhatIfState(state.layers)

    def layout(self) -> pn.Column:
        tool, native = self.tool, self.state.map.param.native
        classes = choice(tool.param.code, self._classes, native)
        paint = pn.widgets.Toggle.from_param(tool.pen.param.drawing, label="Paint")
        undo, clear = button("Undo stroke", tool.undo), button("Reset", tool.clear)
        changes = tool.param.strokes, tool.param.forbidden
        disable(undo, lambda: "Nothing is painted." * (not tool.strokes), *changes)
        disable(
            clear, lambda: "Nothing is painted or forbidden." * (not tool.strokes + tool.forbidden), *changes
        )
        forbid = pn.widgets.CheckBoxGroup.from_param(tool.param.forbidden, css_classes=["columns"], **WIDE)
        on(lambda: forbid.param.update(options=self._classes()), native)
        about = "Paint a road, a reservoir or a town inside the area, and the completions grow around it."
        controls = card(
            html(heading("What if something were here?", about)),
            row(classes, paint, undo, clear),
            fold("Forbid classes in the area", forbid),
        )
        result = card(html(self._comparison, tool.param.comparison))
        shown_if(result, lambda: tool.comparison is not None, tool.param.comparison)
        return tool_panel(tool.pen, controls, result)

    def _classes(self) -> dict[str, int]:
        return {f"{entry.name} ({entry.code})": entry.code for entry in self.state.map.legend.classes}

    def _comparison(self) -> str:
        table = self.tool.comparison
        if table is None:
            return ""
        return text(
            "<h3>Hectares in the area<small>{}</small></h3>"
            '<table class="ruled" id="comparison" style="margin:6px 0">'
            "<tr><th><th>Unpainted<th>What if<th>Change<th>Outside the paint</tr>{}</table>"
            '<p class="hint">Means, with 90% intervals. A grey change is within sampling noise. '
            "This shows what tends to lie around such land on maps, not what building it would cause.</p>",
            self.state.layers.shown_model,
            join(_line(name, values) for name, values in table.iterrows()),
        )


def _line(name: Any, values: Any) -> Markup:
    return text(
        "<tr><td>{0}"
        "<td>{baseline_ha:,.1f}<br><small>{baseline_low_ha:,.1f} to {baseline_high_ha:,.1f}</small>"
        "<td>{scenario_ha:,.1f}<br><small>{scenario_low_ha:,.1f} to {scenario_high_ha:,.1f}</small>"
        '<td class="{1}">{change_ha:+z,.1f}<td class="{2}">{elsewhere_ha:+z,.1f}',
        name,
        *(
            "hint" * bool(abs(values[column]) <= values["noise_ha"])
            for column in ("change_ha", "elsewhere_ha")
        ),
        **values,
    )
