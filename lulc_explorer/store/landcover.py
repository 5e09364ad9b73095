"""The checks that make any DataArray land cover."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import xarray as xr

from lulc_explorer.core.land import Covariate, Land
from lulc_explorer.legend import UNKNOWN, Legend
from lulc_explorer.store.class_tables import stored_legend
from lulc_explorer.store.codes import Coded, smallest_type, work_out_coding
from lulc_explorer.store.conventions import single_layer
from lulc_explorer.store.grid import Grid
from lulc_explorer.store.legend_files import LegendSource, read_legend
from lulc_explorer.store.messages import warn_notes
from lulc_explorer.store.rasters import Raster
from lulc_explorer.store.windowed import Windowed, held, windowed


def as_landcover(
    array: xr.DataArray, *, legend: LegendSource | None = None, hidden: xr.DataArray | None = None
) -> xr.DataArray:
    """Check an array and return it as land cover, on its own coordinates.

    Parameters
    ----------
    array
        Class codes of any numeric type, in any orientation, with or without a CRS and nodata.
    legend
        A `Legend`, the name of a built-in one, or a legend file. It replaces the array's own.
    hidden
        A mask from `as_mask`, whose pixels have no say in the legend. Codes found only there are added to
        it unnamed.

    Returns
    -------
    xarray.DataArray
        Integers ``(y, x)``, north up, with one nodata value in ``attrs["_FillValue"]`` and the legend
        attached. A large lazy array is judged from a sample and stays lazy, so pass each window that you
        cut from it through here again: that loads it and adds any class that the sample missed.
    """
    array = single_layer(array, "land cover")
    raster = Raster.from_array(array)
    is_lazy = raster.pixels.is_large and not raster.pixels.in_memory
    if is_lazy and raster.legend and legend is None and raster.nodata == [raster.pixels.nodata]:
        return array  # just as this package opened it
    if not is_lazy:
        raster = raster.holding(held(array.values))
    name = str(array.attrs.get("source", "The map"))
    grid = Grid(raster.crs, raster.transform, raster.pixels.shape)
    grid.check_on_earth(name)
    given = None if legend is None else read_legend(legend)
    coding = work_out_coding(raster, name, given=given, hidden=None if hidden is None else windowed(hidden))
    coded = Coded(raster.pixels, coding)
    attrs = {key: array.attrs[key] for key in ("source", "year", "note", "fetched") if key in array.attrs}
    attrs |= describing(coded, coding.legend) | warn_notes(coding.notes)
    values = coded.lazy() if is_lazy else coding.apply(raster.pixels.load())
    return grid.wrap(values, name="landcover", attrs=attrs, like=array)


def legend_of(cover: xr.DataArray | xr.Dataset) -> Legend:
    """The legend attached to a map or an ensemble, and otherwise the one that its codes imply."""
    if attached := stored_legend(cover.attrs):
        return attached
    codes = cover["observed"] if isinstance(cover, xr.Dataset) else cover
    return Legend.from_json(as_landcover(codes).attrs["legend"])


def to_land(cover: xr.DataArray, covariates: Iterable[Covariate] = ()) -> Land:
    """Checked land cover as plain arrays, with covariates that are on its grid."""
    legend = legend_of(cover)
    return Land(legend.index(cover.values), legend, Grid.from_array(cover).pixel_size, tuple(covariates))


def to_cover(land: Land, grid: Grid, *, nodata: int, source: str) -> xr.DataArray:
    """`land` as land cover on its grid, with `nodata` where its class is unknown."""
    codes = np.full(UNKNOWN + 1, nodata, smallest_type({nodata, *land.legend.codes.tolist()}))
    codes[: len(land.legend)] = land.legend.codes
    attrs = {"_FillValue": codes[UNKNOWN], "legend": land.legend.to_json(), "source": source}
    return grid.wrap(codes[land.classes], name="landcover", attrs=attrs)


def describing(pixels: Windowed, legend: Legend) -> dict[str, Any]:
    """The attributes that land cover carries."""
    return {"_FillValue": pixels.dtype.type(pixels.nodata), "legend": legend.to_json()}
