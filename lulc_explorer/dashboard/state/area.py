"""The area that is drawn on the map. It is kept as shapes, so that it survives a change of pixel size."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import geopandas as gpd
import param
import shapely
import xarray as xr

from lulc_explorer.core.window import Window
from lulc_explorer.dashboard.state.maps import MapState
from lulc_explorer.dashboard.state.page import Receiver, watch
from lulc_explorer.errors import LulcError, MaskError, TooLargeError
from lulc_explorer.figures import mask_outline
from lulc_explorer.store import Grid, area_of, mask_window, open_mask, open_upload, outline_of

MAX_AREA_PIXELS = 25_000_000
"""The most that the bounding box of an area may hold."""


class AreaState(param.Parameterized):
    mask = param.ClassSelector(class_=xr.DataArray, doc="The area, on the map's grid.")
    outline = param.ClassSelector(class_=shapely.Geometry, doc="The pixel edges of `mask`.")
    pixels = param.Integer(0, doc="How many pixels `mask` holds.")
    hectares = param.Number(None, doc="The size of the shapes, when the map has a coordinate system.")
    history = param.List([[]], doc="The area's shapes after each edit. The last are the present ones.")
    tool = param.Selector(objects=["Pan", "Box", "Lasso"], doc="What dragging on the map does.")
    pen = param.Callable(doc="When set, it is given the drawn shapes, and the area is left alone.")

    def __init__(self, map: MapState) -> None:
        super().__init__()
        self.page, self.map = map.page, map
        self._files: dict[shapely.Geometry, str] = {}
        self._example: list[shapely.Geometry] | None = None
        watch(self._start_afresh, map.param.replaced)
        watch(self._rasterize, map.param.cover, map.param.resampling)

    @property
    def shapes(self) -> list[shapely.Geometry]:
        return self.history[-1]

    @property
    def source(self) -> str:
        """The file that the area came from, while it is just that file's shape."""
        return self._files.get(self.shapes[0], "") if len(self.shapes) == 1 else ""

    def draw(self, shape: shapely.Geometry) -> None:
        """Add a shape in map coordinates, as the mouse does."""
        self.page.dismiss()
        whole = shapely.make_valid(
            shape, method="structure", keep_collapsed=False
        )  # a lasso may cross itself
        if not whole.area:
            return
        if self.pen:
            self.pen(whole)
        elif (inside := whole & shapely.box(*self.map.grid.bounds)).area:
            self._edit([inside] if self.shapes is self._example else [*self.shapes, inside])
        else:
            self.page.fail(MaskError("That shape lies off the map, so draw it on the land cover."))

    def select(self, shape: shapely.Geometry, *, example: bool = False, source: str = "") -> None:
        """Make a shape the whole area, and look at it. An `example` gives way to the first that is drawn."""
        self.tool = "Pan"
        self.map.look_at(shape.bounds, margin=1.5)
        self._files[shape] = source
        self._edit([shape])
        if example:
            self._example = self.shapes

    def open(self, read: Callable[..., xr.DataArray], source: str = "") -> None:
        """Take the area from `read`, which is given the map as ``like`` and returns a mask of it."""
        native = self.map.native

        def trace(**options: Any) -> tuple[shapely.Geometry, str]:
            mask = read(like=native, **options)
            _check_span(mask_window(mask))
            return shape_of(mask), mask.attrs.get("note", "")

        def done(traced: tuple[shapely.Geometry, str]) -> None:
            self.page.tell(traced[1])
            self.select(traced[0], source=source)

        self.map.uploads.open(
            "outline", trace, done, label="Reading the outline", ask_about_map=self.map.ask_crs
        )

    def upload(self, path: Path) -> None:
        self.open(partial(open_upload, path, kind="outline"), path.name)

    def undo(self) -> None:
        if len(self.history) > 1:
            self.history = self.history[:-1]
            self._rasterize()

    def clear(self) -> None:
        if self.shapes:
            self._edit([])

    def _edit(self, shapes: list[shapely.Geometry]) -> None:
        self.history = [*self.history, shapes]
        self._rasterize(failed=self._take_back)

    def _take_back(self, error: LulcError) -> None:
        self.undo()
        self.page.fail(error)

    def _start_afresh(self) -> None:
        self.page.jobs.cancel("outline")
        self.param.update(history=[[]], mask=None)

    def _rasterize(self, failed: Receiver | None = None) -> None:
        self.page.jobs.cancel("area")
        self.param.update(mask=None, pixels=0, hectares=None, outline=self.outline if self.shapes else None)
        if self.shapes and not self.map.resampling:
            self.page.work(
                "area", partial(_area, self.shapes, self.map.cover), self.param.update, failed=failed
            )


class Pen(param.Parameterized):
    """A tool's claim on the mouse."""

    drawing = param.Boolean(False, doc="Whether shapes drawn on the map go to the tool, and not to the area.")

    def __init__(self, area: AreaState, draw: Receiver) -> None:
        super().__init__()
        self._area, self._draw = area, draw
        watch(lambda: self.param.update(drawing=area.pen == draw), area.param.pen)

    @param.depends("drawing", watch=True)
    def _take_or_give_back(self) -> None:
        area = self._area
        if self.drawing:
            area.param.update(pen=self._draw, tool="Lasso" if area.tool == "Pan" else area.tool)
        elif area.pen == self._draw:
            area.pen = None


def _area(shapes: list[shapely.Geometry], cover: xr.DataArray) -> dict[str, Any]:
    grid = Grid.from_array(cover)
    _check_span(grid.window(tuple(shapely.total_bounds(shapes))))
    return describe_area(open_mask(gpd.GeoSeries(shapes, crs=grid.crs), like=cover))


def describe_area(mask: xr.DataArray) -> dict[str, Any]:
    """The parameters of an `AreaState` that follow from its mask."""
    area = area_of(mask)
    hectares = float(
        area.within(area.window).hectares(Grid.from_array(mask)[area.window].cell_hectares()).sum()
    )
    size = {"pixels": len(area), "hectares": None if math.isnan(hectares) else hectares}
    return {"mask": mask, "outline": mask_outline(mask), **size}


def shape_of(mask: xr.DataArray) -> shapely.Geometry:
    """The outline that a mask was made from, or else its pixel edges."""
    outline = outline_of(mask)
    return mask_outline(mask) if outline is None else shapely.union_all(shapely.get_parts(outline))


def _check_span(window: Window) -> None:
    height, width = window.shape
    if height * width > MAX_AREA_PIXELS:
        raise TooLargeError(
            f"The area spans {width:,} x {height:,} pixels and the page takes {MAX_AREA_PIXELS:,} in all, "
            "so outline less or use lulc inpaint."
        )
