"""Maps in memory, and any raster on a map's grid."""

from functools import partial

import numpy as np
import xarray as xr
from affine import Affine
from numpy.typing import NDArray
from rasterio.crs import CRS
from rasterio.warp import Resampling, reproject

from lulc_explorer.core.window import Window
from lulc_explorer.errors import TooLargeError
from lulc_explorer.store.grid import Grid
from lulc_explorer.store.landcover import as_landcover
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


def regridded(array: xr.DataArray, grid: Grid, fill: float, how: Resampling = Resampling.nearest) -> NDArray:
    """The values of a north-up array on `grid`."""
    return resample(windowed(array), Grid.from_array(array), grid, fill, how)


def resample(
    pixels: Windowed, own: Grid, grid: Grid, fill: float, how: Resampling = Resampling.nearest
) -> NDArray:
    """Pixels that lie on `own`, on `grid`. Only what is needed is read, and those that line up are copied.

    `fill` is nodata in both. A grid without a CRS shares the other's.
    """
    values = np.full(grid.shape, fill, pixels.dtype)
    if offset := grid.offset_in(own):
        wanted = Window.at(offset, grid.shape)
        if (shared := wanted.clipped(own.shape)).size:
            values[shared.relative_to(wanted)] = pixels.read(*shared)
    elif (window := own.window_of(grid)).size:
        # A far finer raster, such as elevation at 1 m, is thinned as it is read.
        step = int((window.size / max(4 * values.size, _READ_WHOLE)) ** 0.5)
        # Overviews may have been averaged, which only numbers can bear.
        thinned = pixels.glance if how == Resampling.average else partial(Windowed.glance, pixels)
        part = thinned(*window, step) if step > 1 else pixels.read(*window)
        scale = Affine.scale(window.shape[1] / part.shape[1], window.shape[0] / part.shape[0])
        reproject(
            part,
            values,
            src_transform=own.transform @ Affine.translation(*window.corner[::-1]) @ scale,
            src_crs=own.crs or grid.crs or _NOMINAL,
            src_nodata=fill,
            dst_transform=grid.transform,
            dst_crs=grid.crs or own.crs or _NOMINAL,
            dst_nodata=fill,
            resampling=how,
            tolerance=0.01,
            XSCALE=1,  # GDAL would size a bilinear kernel by the window, so that no two windows agreed
            YSCALE=1,
        )
    return values
