"""The checks that make any DataArray land cover."""

from functools import lru_cache
from typing import Any

import xarray as xr

from lulc_explorer.legend import Legend
from lulc_explorer.store.codes import Coded, Coding, work_out_coding
from lulc_explorer.store.conventions import grid_mapping, single_layer, tagged_nodata
from lulc_explorer.store.grid import Grid
from lulc_explorer.store.legend_files import LegendSource, read_legend
from lulc_explorer.store.windowed import in_memory, windowed

_stored_legend = lru_cache(maxsize=32)(Legend.from_json)


def as_landcover(array: xr.DataArray, *, legend: LegendSource | None = None) -> xr.DataArray:
    """Check an array and return it as land cover, on its own coordinates.

    Parameters
    ----------
    array
        Class codes of any numeric type, in any orientation, with or without a CRS and nodata.
    legend
        A `Legend`, the name of a built-in one, or a legend file. It replaces the array's own.

    Returns
    -------
    xarray.DataArray
        Integers ``(y, x)``, north up, with one nodata value in ``attrs["_FillValue"]`` and the legend
        attached. A large lazy array is judged from a sample and stays lazy, so pass each window that you
        cut from it through here again: that loads it and adds any class that the sample missed.
    """
    array = single_layer(array, "land cover")
    grid = Grid.from_array(array)
    raw = windowed(array)
    attached = _attached_legend(array)
    if raw.checked and attached and legend is None and _nodata_is(array, raw):
        return array
    whole = in_memory(array) or not raw.is_large
    seen = [array.values] if whole else raw.patches()
    coding = work_out_coding(
        seen,
        name=str(array.attrs.get("source", "The map")),
        tagged=tagged_nodata(array.attrs, array.encoding),
        given=None if legend is None else read_legend(legend),
        attached=attached,
        whole=whole,
    )
    values = coding.apply(seen[0]) if whole else Coded(raw, coding).lazy()
    coords: dict[Any, Any] = {"y": grid.y, "x": grid.x}
    coords |= {name: array.coords.variables[name] for name in coords if name in array.coords}
    coords["spatial_ref"] = grid_mapping(grid.crs, grid.transform)
    kept = {key: array.attrs[key] for key in ("source", "year") if key in array.attrs}
    return xr.DataArray(values, coords, ("y", "x"), "landcover", kept | coding_attrs(coding))


def legend_of(cover: xr.DataArray | xr.Dataset) -> Legend:
    """The legend attached to a map or an ensemble, and otherwise the one that its codes imply."""
    if attached := _attached_legend(cover):
        return attached
    codes = cover["observed"] if isinstance(cover, xr.Dataset) else cover
    return _stored_legend(as_landcover(codes).attrs["legend"])


def coding_attrs(coding: Coding) -> dict[str, Any]:
    return {"_FillValue": coding.dtype.type(coding.nodata), "legend": coding.legend.to_json()}


def _attached_legend(array: xr.DataArray | xr.Dataset) -> Legend | None:
    stored = array.attrs.get("legend")
    if isinstance(stored, Legend):
        return stored
    return _stored_legend(stored) if isinstance(stored, str) and stored.startswith("{") else None


def _nodata_is(array: xr.DataArray, raw: Any) -> bool:
    return tagged_nodata(array.attrs) == [raw.nodata]
