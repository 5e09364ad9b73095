"""The area to complete. It is kept as shapes, so that it survives a change of pixel size."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import param
import shapely
import xarray as xr

from lulc_explorer.dashboard.state.maps import MapState
from lulc_explorer.errors import LulcError, MaskError, TooLargeError
from lulc_explorer.figures import mask_outline
from lulc_explorer.store import SAMPLES, Grid, mask_window, open_mask, open_sample, open_upload, sample_mask

MAX_AREA_PIXELS = 25_000_000
"""The most that the bounding box of an area may hold."""


@dataclass(frozen=True)
class Overlay:
    """Lines to draw on the map, in its coordinates."""

    shapes: list[shapely.Geometry]
    color: str = "#14625b"


class AreaState(MapState):
    sample = param.Selector(
        objects=["", *SAMPLES], doc="The embedded map that is open. Setting it opens one."
    )
    mask = param.ClassSelector(class_=xr.DataArray, doc="The area, on the grid of `cover`.")
    outline = param.ClassSelector(class_=shapely.Geometry, doc="The pixel edges of `mask`.")
    pixels = param.Integer(0, doc="How many pixels `mask` holds.")
    hectares = param.Number(None, doc="The size of `mask`, when the map has a coordinate system.")
    history = param.List([[]], doc="The area's shapes after each edit. The last are the present ones.")
    tool = param.Selector(objects=["Pan", "Box", "Lasso"], doc="What dragging on the map does.")
    pen = param.Callable(doc="When set, it is given the drawn shapes, and the area is left alone.")
    tapped = param.NumericTuple(None, length=2, doc="Where the map was last clicked.")
    overlays = param.Dict({}, doc="Further `Overlay`s by name.")

    _example: list[shapely.Geometry] | None = None

    @property
    def shapes(self) -> list[shapely.Geometry]:
        return self.history[-1]

    @param.depends("sample", watch=True)
    def _open_sample(self) -> None:
        if name := self.sample:
            self.dismiss()
            self.jobs.cancel("map")
            self._show(open_sample(name))
            self.show_example(name)

    def show_example(self, name: str) -> None:
        """Outline the open sample's example area, which the first drawn shape replaces."""
        self.set_area(sample_mask(name))
        self._example = self.shapes

    def draw(self, shape: shapely.Geometry) -> None:
        """Add a shape in map coordinates, as the mouse does."""
        self.dismiss()
        whole = shapely.make_valid(
            shape, method="structure", keep_collapsed=False
        )  # a lasso may cross itself
        if not whole.area:
            return
        if self.pen:
            self.pen(whole)
        elif (inside := whole & shapely.box(*self.grid.bounds)).area:
            self._edit([inside] if self.shapes is self._example else [*self.shapes, inside])
        else:
            self.fail(MaskError("That shape lies off the map, so draw it on the land cover."))

    def set_area(self, shape: shapely.Geometry) -> None:
        """Make a shape in map coordinates the whole area, and look at it."""
        self.tool = "Pan"
        self.look_at(shape.bounds, margin=1.5)
        self._edit([shape])

    def open_area(self, read: Callable[..., Any]) -> None:
        """Take the area from `read`, which is given the map as ``like`` and returns a mask of it."""
        native = self.native

        def trace(**options: Any) -> tuple[shapely.Geometry, str]:
            mask = read(like=native, **options)
            _check_span(mask_window(mask))
            return mask_outline(mask), mask.attrs.get("note", "")

        def done(traced: tuple[shapely.Geometry, str], _: Any) -> None:
            self.note = self.public(traced[1])
            self.set_area(traced[0])

        self.attempt("outline", trace, done, label="Reading the outline")

    def upload_outline(self, path: Path) -> None:
        self.open_area(partial(open_upload, path, kind="outline"))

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
        self.fail(error)

    def _show(self, cover: xr.DataArray, again: Callable[..., xr.DataArray] | None = None) -> None:
        self.jobs.cancel("outline")
        self.param.update(history=[[]], overlays={}, tool="Pan" if cover.chunks else "Box", mask=None)
        if not str(cover.attrs.get("source")).startswith(SAMPLES.get(self.sample, "")):
            self.sample = ""
        super()._show(cover, again)

    @param.depends("cover", "resampling", watch=True)
    def _rasterize(self, failed: Callable[[LulcError], object] | None = None) -> None:
        self.jobs.cancel("area")
        self.param.update(mask=None, pixels=0, hectares=None, outline=self.outline if self.shapes else None)
        if self.shapes and not self.resampling:
            rasterize = partial(_area, self.shapes, self.cover)
            self.work("area", rasterize, lambda area: self.param.update(**area), failed=failed)


def _area(shapes: list[shapely.Geometry], cover: xr.DataArray) -> dict[str, Any]:
    grid = Grid.from_array(cover)
    _check_span(grid.window(tuple(shapely.total_bounds(shapes))))
    return describe_area(open_mask(gpd.GeoSeries(shapes, crs=grid.crs), like=cover))


def describe_area(mask: xr.DataArray) -> dict[str, Any]:
    """The parameters of an `AreaState` that follow from its mask."""
    window = mask_window(mask)
    flags = mask[window].values
    hectares = np.broadcast_to(Grid.from_array(mask)[window].cell_hectares(), flags.shape)[flags].sum()
    size = {"pixels": int(flags.sum()), "hectares": None if math.isnan(hectares) else float(hectares)}
    return {"mask": mask, "outline": mask_outline(mask), **size}


def _check_span(window: tuple[slice, slice]) -> None:
    height, width = (part.stop - part.start for part in window)
    if height * width > MAX_AREA_PIXELS:
        raise TooLargeError(
            f"The area spans {width:,} x {height:,} pixels and the page takes {MAX_AREA_PIXELS:,} in all, "
            "so outline less or use lulc inpaint."
        )
