from typing import Any

import geopandas as gpd
import numpy as np
import shapely
import xarray as xr
from rasterio.features import geometry_mask

from lulc_explorer.errors import MaskError
from lulc_explorer.store.conventions import single_layer
from lulc_explorer.store.grid import Grid, Window
from lulc_explorer.store.outlines import read_outlines


def open_mask(
    source: Any,
    *,
    like: xr.DataArray,
    layer: Any = None,
    where: Any = None,
    buffer: Any = None,
    crs: Any = None,
) -> xr.DataArray:
    if isinstance(source, xr.DataArray | np.ndarray):
        return as_mask(source, like=like)
    grid = Grid.from_array(like)
    if isinstance(source, shapely.Geometry | list):
        source = gpd.GeoSeries(source, crs=crs)
    elif not isinstance(source, gpd.GeoSeries | gpd.GeoDataFrame):
        source = read_outlines(source, layer=layer, where=where, crs=crs)
    shapes = (source.to_crs(grid.crs) if source.crs else source).make_valid()
    return as_mask(
        geometry_mask(shapes.buffer(buffer) if buffer else shapes, grid.shape, grid.transform, invert=True),
        like=like,
    )


def as_mask(array: Any, *, like: xr.DataArray) -> xr.DataArray:
    values = single_layer(array, "mask").values if isinstance(array, xr.DataArray) else array
    if not values.any():
        raise MaskError("The mask is empty: it selects no pixel of the map.")
    return xr.DataArray(values.astype(bool), like.coords, ("y", "x"), "mask")


def mask_window(mask: xr.DataArray) -> Window:
    rows, columns = (np.flatnonzero(mask.values.any(axis)).tolist() for axis in (1, 0))
    return slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)
