"""Opening a land-cover map, whatever it is stored in."""

from functools import partial
from typing import Any

import xarray as xr
from rasterio.crs import CRS

from lulc_explorer.core.files import StrPath
from lulc_explorer.errors import MapError, SettingError
from lulc_explorer.legend import Legend, Selection, codes_named
from lulc_explorer.store.coarsening import coarser
from lulc_explorer.store.codes import UNNAMED, Coded, work_out_coding
from lulc_explorer.store.conventions import parse_crs, placing
from lulc_explorer.store.landcover import describing
from lulc_explorer.store.legend_files import LegendSource, read_legend
from lulc_explorer.store.merging import Merges, merge_classes, merge_pairs
from lulc_explorer.store.messages import warn_notes
from lulc_explorer.store.rasters import Contents, Layer, Raster, pick
from lulc_explorer.store.regridding import regrid
from lulc_explorer.store.sources import layers_of, source_name
from lulc_explorer.store.windowed import LAZY_PIXELS, Windowed, held


def open_landcover(
    source: StrPath | xr.DataArray | Contents,
    *,
    coarsen: int = 1,
    legend: LegendSource | None = None,
    band: int | str | None = None,
    year: int | None = None,
    crs: Any = None,
    developed: Selection | None = None,
    water: Selection | None = None,
    merge: Merges | None = None,
) -> xr.DataArray:
    """Open a raster of land-cover classes.

    Parameters
    ----------
    source
        A file, grid folder, zip or address that GDAL reads, a NetCDF file, or an array.
    coarsen
        Give each cell of this many pixels a side its most common class.
    legend
        A `Legend`, a CSV or QGIS style file, or one of ``"nlcd"``, ``"nlcd-1992"``, ``"worldcover"``,
        ``"corine"`` and ``"dynamic-world"``. The default is the file's own table, then NLCD if every
        code is an NLCD code, then classes known by their codes alone.
    band, year
        Which map, if the file holds several. `band` is a name or a position from 1.
    crs
        The CRS of the file's coordinates, if it states none or a wrong one.
    developed, water
        Which classes count as such, after any merging, as in ``[22, 23, 24]``, ``"22-24"`` or ``"none"``.
    merge
        Classes to join, as in ``{"Forest": [41, 42, 43]}``. Each takes its members' lowest code.

    Returns
    -------
    xarray.DataArray
        The file's own codes as integers ``(y, x)``, north up, with ``.rio.crs`` and ``.rio.nodata``, and lazy
        when large. A map in degrees or Mercator is moved to an equal-area grid. That, and anything else
        the user should know, is warned of and kept in ``attrs["note"]``.
    """
    if isinstance(source, xr.DataArray):
        source = Contents(str(source.attrs.get("source", "The map")), _array_layers(source))
    elif not isinstance(source, Contents):
        source = Contents(source_name(source), layers_of(source))
    name, layers = source
    layer = pick(layers, name, band=band, year=year)
    raster = layer.open()
    if not raster.pixels.is_large:
        raster = raster.holding(held(raster.pixels.load()))
    coding = work_out_coding(raster, name, given=None if legend is None else read_legend(legend), shrink=True)
    classes = coding.legend
    if classes.name == UNNAMED.name:
        if raster.pixels.is_large:  # the sample may have missed a class that the user names
            merged = [members for _, members in merge_pairs(merge or {})]
            classes = classes.including(
                codes_named([developed, water, merged]) - set(coding.fills) - {coding.nodata}
            )
        classes = raster.table.coloured(classes)
    pixels: Windowed = Coded(raster.pixels, coding)
    pixels, grid, notes = regrid(pixels, _crs(raster, crs, name), raster.transform, name)
    if merge:
        pixels, classes = merge_classes(pixels, classes, merge)
    pixels, grid = coarser(pixels, grid, coarsen)
    attrs = describing(pixels, _with_groups(classes, developed=developed, water=water))
    attrs["source"] = name if len(layers) == 1 else f"{name}, {layer.label}"
    attrs |= ({} if year is None else {"year": year}) | warn_notes([*coding.notes, *notes])
    is_lazy = raster.pixels.is_large or pixels.shape[0] * pixels.shape[1] > 4 * LAZY_PIXELS
    return grid.wrap(pixels.lazy() if is_lazy else pixels.load(), name="landcover", attrs=attrs)


def _crs(raster: Raster, given: Any, name: str) -> CRS | None:
    if given is None:
        return raster.crs
    if raster.transform[:5] == (1, 0, 0, 0, -1) and raster.transform.f in (0, raster.pixels.shape[0]):
        raise MapError(f"{name} has no coordinates for a CRS to apply to, so georeference it in a GIS.")
    if not (crs := placing(parse_crs(given))):
        raise SettingError(f"{str(given)[:60]!r} is not the CRS of a map, so give a code such as EPSG:5070.")
    return crs


def _array_layers(array: xr.DataArray) -> list[Layer]:
    for name in ("year", "band", "time"):
        if array.ndim == 3 and name in array.dims:
            maps = array.transpose(name, ...)
            return [Layer(str(each[name].values)[:10], partial(Raster.from_array, each)) for each in maps]
    return [Layer("band 1", partial(Raster.from_array, array))]


def _with_groups(legend: Legend, **groups: Selection | None) -> Legend:
    stated = {
        name: () if isinstance(classes, str) and classes.strip().casefold() == "none" else classes
        for name, classes in groups.items()
        if classes is not None
    }
    return legend.with_groups(**stated)
