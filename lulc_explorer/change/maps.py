"""Bringing maps of different dates onto one grid and one legend."""

from dataclasses import replace

import numpy as np
import xarray as xr
from affine import Affine
from numpy.typing import NDArray
from rasterio.crs import CRS
from rasterio.warp import reproject, transform_bounds

from lulc_explorer.errors import LegendError, MapError, TooLargeError
from lulc_explorer.legend import Legend
from lulc_explorer.store import Grid, as_landcover, legend_of
from lulc_explorer.store.legends import NLCD_1992
from lulc_explorer.store.windowed import Windowed, windowed

MAX_PIXELS = 250_000_000
"""The largest grid, nodata included. Pennsylvania at 30 m is about 160 million."""

_READ_WHOLE = 50_000_000
_NOMINAL = CRS.from_epsg(3857)  # any CRS will do for two grids that have none


def name_of(array: xr.DataArray, otherwise: str = "the map") -> str:
    return str(array.attrs.get("source", otherwise))


def grid_of(like: xr.DataArray) -> Grid:
    grid = Grid.from_array(like)
    if (pixels := grid.shape[0] * grid.shape[1]) > MAX_PIXELS:
        raise TooLargeError(
            f"The map has {pixels:,} pixels and the limit is {MAX_PIXELS:,}, so crop or coarsen it."
        )
    return grid


def loaded(cover: xr.DataArray) -> xr.DataArray:
    """Checked land cover in memory."""
    cover = as_landcover(cover)
    grid_of(cover)
    return as_landcover(cover.compute())


def has_data(cover: xr.DataArray) -> NDArray[np.bool_]:
    return cover.values != cover.attrs["_FillValue"]


def regridded(array: xr.DataArray, grid: Grid, fill: float) -> NDArray:
    """The values of a north-up array on `grid`, by nearest neighbour."""
    own = Grid.from_array(array)
    return (
        array.values if own.matches(grid) else resampled(windowed(array), own.crs, own.transform, grid, fill)
    )


def resampled(pixels: Windowed, crs: CRS | None, transform: Affine, grid: Grid, fill: float) -> NDArray:
    """Any raster on `grid`, reading only the part that is needed. One without a CRS shares the other's."""
    source_crs, target_crs = crs or grid.crs or _NOMINAL, grid.crs or crs or _NOMINAL
    values = np.full(grid.shape, fill, np.float32 if np.isnan(fill) else pixels.dtype)
    left, bottom, right, top = bounds = transform_bounds(target_crs, source_crs, *grid.bounds)
    if not np.isfinite(bounds).all():
        return values
    corners = ~transform @ (np.array([left, left, right, right]), np.array([top, bottom, top, bottom]))
    rows, columns = (
        slice(*np.clip([np.floor(at.min()) - 1, np.ceil(at.max()) + 1], 0, size).astype(int).tolist())
        for at, size in zip(corners[::-1], pixels.shape, strict=True)
    )
    height, width = rows.stop - rows.start, columns.stop - columns.start
    if height and width:
        # A far finer raster, such as elevation at 1 m, is thinned as it is read.
        step = int((height * width / max(4 * values.size, _READ_WHOLE)) ** 0.5)
        part = pixels.glance(rows, columns, step) if step > 1 else pixels.read(rows, columns)
        scale = Affine.scale(width / part.shape[1], height / part.shape[0])
        source = {
            "src_transform": transform @ Affine.translation(columns.start, rows.start) @ scale,
            "src_crs": source_crs,
        }
        target = {"dst_transform": grid.transform, "dst_crs": target_crs, "dst_nodata": fill}
        reproject(
            part.astype(values.dtype, copy=False), values, src_nodata=fill, tolerance=0.01, **source, **target
        )
    return values


def aligned(cover: xr.DataArray, like: xr.DataArray) -> xr.DataArray:
    """`cover` on the grid of the loaded map `like`. They must share some land, and the meaning of codes."""
    cover, grid = as_landcover(cover), Grid.from_array(like)
    pair = f"{name_of(cover, 'one map')} and {name_of(like, 'the other')}"
    moved = grid.wrap(regridded(cover, grid, cover.attrs["_FillValue"]), attrs=cover.attrs)
    if not (shared := has_data(moved) & has_data(like)).any():
        raise MapError(f"The maps do not overlap: {pair} have no pixel with data in common.")
    moved = as_landcover(moved)
    own, other = legend_of(moved), legend_of(like)
    if _differ(own, other) or _differ(other, own):
        raise LegendError(
            f"The maps have different legends: {pair} use {own.name} and {other.name}, "
            "whose classes cannot be compared, so use maps of one edition."
        )
    if (same := np.count_nonzero(shared & (moved.values == like.values)) / shared.sum()) < 0.2:
        raise LegendError(
            f"The maps seem to have different legends: {pair} agree on only {same:.0%} of their pixels."
        )
    return moved


def joint_legend(*covers: xr.DataArray) -> Legend:
    """The classes that occur on any of the maps, named by the first legend that names them."""
    legends = sorted(map(legend_of, covers), key=lambda legend: not _names(legend))
    classes = {entry.code: entry for legend in reversed(legends) for entry in legend.classes}
    groups = {name: group for legend in reversed(legends) for name, group in legend.groups.items()}
    present = (code for cover in covers for code in np.unique(cover.values[has_data(cover)]))
    return replace(legends[0], classes=tuple(classes.values()), groups=groups).only(present)


def _names(legend: Legend) -> dict[int, str]:
    return {entry.code: entry.name for entry in legend.classes if entry.name != f"Class {entry.code}"}


def _differ(one: Legend, other: Legend) -> bool:
    if one.is_nlcd and not other.is_nlcd and {*other.codes} & {*NLCD_1992.codes} - {*one.codes}:
        return True
    names = _names(other)
    return any(names.get(code, name).casefold() != name.casefold() for code, name in _names(one).items())
