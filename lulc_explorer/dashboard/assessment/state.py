"""The state of each tool. Both work through the page's state, so every run obeys them."""

import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any

import geopandas as gpd
import pandas as pd
import param
import shapely

from lulc_explorer.analysis.assessment import Assessment, compare, names_of, outlines_on, run_assessment
from lulc_explorer.dashboard.state import ExplorerState, Overlay, Run
from lulc_explorer.dashboard.state.runs import load
from lulc_explorer.dashboard.state.saved import Export
from lulc_explorer.ensemble import inpaint
from lulc_explorer.errors import LulcError, MaskError
from lulc_explorer.models import DEFAULT_MODEL
from lulc_explorer.store import open_upload

_SITES, _PROTECTED, _PAINT = "sites", "protected", "paint "
_RULES = ("paint", "forbid")


class _Tool(param.Parameterized):
    drawing = param.Boolean(
        False, doc="Whether shapes drawn on the map go to this tool, and not to the area."
    )

    def __init__(self, page: ExplorerState) -> None:
        super().__init__()
        self.page = page
        page.param.watch(lambda _: self.param.update(drawing=page.pen == self.draw), "pen")

    def draw(self, shape: shapely.Geometry) -> None:
        raise NotImplementedError

    @param.depends("drawing", watch=True)
    def _take_pen(self) -> None:
        page = self.page
        if self.drawing:
            page.param.update(pen=self.draw, tool="Lasso" if page.tool == "Pan" else page.tool)
        elif page.pen == self.draw:
            page.pen = None

    def _set(self, overlays: dict[str, Overlay | None], **options: Any) -> None:
        """Change some of the page's overlays and options. None removes one."""
        page = self.page
        merged = {"overlays": page.overlays | overlays, "options": page.options | options}
        page.param.update(
            {name: {key: kept for key, kept in of.items() if kept is not None} for name, of in merged.items()}
        )

    def _series(self, shapes: list[shapely.Geometry]) -> gpd.GeoSeries:
        return gpd.GeoSeries(shapes, crs=self.page.grid.crs)


class SiteState(_Tool):
    """A file of outlines to pick from, land that is no evidence, and the assessment of the page's area."""

    outlines = param.List([], doc="The name and shape of each outline on the map.")
    protected = param.List([], doc="Further shapes that are no evidence.")
    result = param.ClassSelector(class_=Assessment)

    def __init__(self, page: ExplorerState) -> None:
        super().__init__(page)
        page.param.watch(lambda event: self.pick(*event.new), "tapped")
        page.param.watch(self._forget, ["history", "native", "coarsen", "samples", "seed"])
        page.param.watch(self._follow_map, "overlays")

    @property
    def site_name(self) -> str:
        return next((name for name, shape in self.outlines if [shape] == self.page.shapes), "This area")

    def upload(self, path: Path, *, as_protected: bool = False) -> None:
        page, grid = self.page, self.page.grid
        if grid.crs is None:
            page.ask_crs()
            return

        def read(**answers: Any) -> list[tuple[str, shapely.Geometry]]:
            features = outlines_on(open_upload(path, kind="outline", **answers), grid)
            features = features[features.intersects(shapely.box(*grid.bounds))]
            if features.empty:
                raise MaskError(f"No outline of {path.name} lies on the map.")
            return list(zip(names_of(features), features.geometry, strict=True))

        def done(outlines: list[tuple[str, shapely.Geometry]], _: Any) -> None:
            shapes = [shape for _, shape in outlines]
            if as_protected:
                self.protected = [*self.protected, *shapes]
            else:
                self.param.update(outlines=outlines, drawing=False)
                page.tool = "Pan"
                page.look_at(tuple(shapely.total_bounds(shapes).tolist()), margin=0.05)

        page.attempt("outline", read, done, label="Reading the outlines")

    def pick(self, x: float, y: float) -> None:
        """Make the smallest outline at this point the area."""
        found = [shape for _, shape in self.outlines if shapely.intersects_xy(shape, x, y)]
        if found and not self.page.pen:
            self.page.set_area(min(found, key=shapely.area))

    def draw(self, shape: shapely.Geometry) -> None:
        if shape.intersects(shapely.box(*self.page.grid.bounds)):
            self.protected = [*self.protected, shape]

    def clear(self) -> None:
        self.param.update(outlines=[], protected=[])

    def assess(self) -> None:
        """Assess the page's area with the default model, whatever is painted on it."""
        page, folder = self.page, self.page.new_path("assessment")
        site, native, hidden = self._area(), page.native, self._hidden()
        options = {"samples": page.samples, "seed": page.seed or 0, "coarsen": page.coarsen}

        def work(**watching: Any) -> Assessment:
            load(DEFAULT_MODEL)
            return run_assessment(native, site, output=folder, protected=hidden, **options, **watching)

        def done(result: Assessment) -> None:
            self._report, self.result = folder / "report.html", result

        page.dismiss()
        self.result = None
        page.track("assessment", work, done, label="Assessing the area and its placebos")

    def export_area(self) -> Export:
        return "area.gpkg", partial(self._area().to_file, layer="area")

    def export_report(self) -> Export:
        if self.result is None:
            raise LulcError("No area has been assessed, so there is no report.")
        return "report.html", partial(shutil.copyfile, self._report)

    def _area(self) -> gpd.GeoDataFrame:
        if not self.page.shapes:
            raise MaskError("No area is drawn, so draw one or click an outline.")
        shape = self._series([shapely.union_all(self.page.shapes)])
        area = gpd.GeoDataFrame({"name": [self.site_name]}, geometry=shape)
        area.attrs["source"] = "outlined on the map"
        return area

    def _hidden(self) -> gpd.GeoDataFrame | None:
        if not (shapes := [*(shape for _, shape in self.outlines), *self.protected]):
            return None
        hidden = gpd.GeoDataFrame(geometry=self._series(shapes))
        hidden.attrs["source"] = f"{len(shapes):,} outlines"
        return hidden

    @param.depends("outlines", "protected", watch=True)
    def _show(self) -> None:
        outlines = [shape for _, shape in self.outlines]
        overlays = {
            _SITES: Overlay(outlines, "#1b3fa0") if outlines else None,
            _PROTECTED: Overlay(self.protected, "#c2410c") if self.protected else None,
        }
        self._forget()
        self._set(overlays, hide=self._hidden())

    def _follow_map(self, _: Any) -> None:
        if (self.outlines or self.protected) and not self.page.overlays.keys() & {_SITES, _PROTECTED}:
            self.clear()  # another map was opened

    def _forget(self, *_: Any) -> None:
        self.page.jobs.cancel("assessment")
        self.result = None


class WhatIfState(_Tool):
    """Classes painted into the page's area or forbidden in it, and how the completions change."""

    code = param.Integer(None, doc="The class that is painted next.")
    strokes = param.List([], doc="The code and the shape of each stroke, in order.")
    forbidden = param.List([], doc="Codes that are never drawn.")
    comparison = param.DataFrame(None, doc="What `compare` gives for the model that is on the map.")

    def __init__(self, page: ExplorerState) -> None:
        super().__init__(page)
        self._compared: Run | None = None
        self._first_class()
        page.param.watch(self._follow_area, "history")
        page.param.watch(self._first_class, "native")
        page.param.watch(self._compare, ["runs", "model"])

    def draw(self, shape: shapely.Geometry) -> None:
        page = self.page
        pixel = page.grid.transform.a
        if shape.buffer(-pixel / 2).is_empty:  # a thin stroke is a road, and must not fall between pixels
            shape = shape.buffer(0.75 * pixel)
        if page.outline is None or (shape & page.outline).area < pixel**2:
            page.fail(
                MaskError("Paint must lie inside the area, so outline the area first and paint within it.")
            )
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
            painted[code] = painted.get(code, shape) | shape
        painted = {code: shape for code, shape in painted.items() if shape.area}
        overlays: dict[str, Overlay | None] = {
            name: None for name in self.page.overlays if name.startswith(_PAINT)
        }
        overlays |= {
            f"{_PAINT}{code}": Overlay([shape], self.page.legend[code].color)
            for code, shape in painted.items()
        }
        paint = {code: self._series([shape]) for code, shape in painted.items()}
        self._set(overlays, paint=paint or None, forbid=list(self.forbidden) or None)

    def _follow_area(self, _: Any) -> None:
        if self.strokes:  # paint belongs to the area that it was put on
            self.strokes = []

    def _first_class(self, *_: Any) -> None:
        legend = self.page.legend
        self.code = int([*legend.codes[:1], *legend.groups.get("developed", ())][-1])
        if self.strokes or self.forbidden:
            self.clear()

    def _compare(self, *_: Any) -> None:
        page = self.page
        run = page.runs.get(page.shown_model or "")
        if run is None or run.status != "done" or not run.settings.keys() & _RULES:
            run = None
        if run is self._compared:
            return
        page.jobs.cancel("what-if")
        self._compared, self.comparison = run, None
        if run is not None:
            done: Callable[[pd.DataFrame], object] = partial(setattr, self, "comparison")
            work = partial(_against_baseline, page.cover, page.mask, run)
            page.follow("what-if", work, done, label="Running without the paint")


def _against_baseline(cover: Any, mask: Any, run: Run, cancel: Event) -> list[pd.DataFrame]:
    assert run.ensemble is not None
    settings = {name: value for name, value in run.settings.items() if name not in _RULES}
    return [compare(inpaint(cover, mask, model=run.model, cancel=cancel, **settings), run.ensemble)]
