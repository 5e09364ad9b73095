"""Maps in memory, and any raster on a map's grid."""

import numpy as np
import xarray as xr
from affine import Affine
from numpy.typing import NDArray
from rasterio.crs import CRS
from rasterio.warp import Resampling, reproject, transform_bounds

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
    if (own := Grid.from_array(array)).matches(grid):
        return array.values
    return resampled(windowed(array), own.crs, own.transform, grid, fill, how)


def resampled(
    pixels: Windowed,
    crs: CRS | None,
    transform: Affine,
    grid: Grid,
    fill: float,
    how: Resampling = Resampling.nearest,
) -> NDArray:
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
        target = {
            "dst_transform": grid.transform,
            "dst_crs": target_crs,
            "dst_nodata": fill,
            "resampling": how,
        }
        reproject(
            part.astype(values.dtype, copy=False), values, src_nodata=fill, tolerance=0.01, **source, **target
        )
    return values
