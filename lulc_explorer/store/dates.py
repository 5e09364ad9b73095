"""Bringing maps of different dates onto one grid and one legend, without making up change."""

import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr
from affine import Affine
from numpy.typing import NDArray
from rasterio.warp import Resampling, transform_bounds

from lulc_explorer.core.land import BEFORE, Covariate, majority
from lulc_explorer.core.window import Window
from lulc_explorer.errors import LegendError, MapError
from lulc_explorer.legend import UNKNOWN, Legend
from lulc_explorer.store.grid import Grid, neighbours
from lulc_explorer.store.landcover import as_landcover, has_data, legend_of, name_of
from lulc_explorer.store.legends.published import NLCD_1992
from lulc_explorer.store.rasters.codes import UNNAMED, merge_classes
from lulc_explorer.store.rasters.warp import regridded
from lulc_explorer.store.rasters.windowed import windowed

LEAST_AGREEMENT = 0.2
"""Two maps of one place that agree on a smaller share of their pixels have different legends."""

_TILE = 2048
_COARSER = 1.4  # times the side, so that a cell covers two pixels of the other map


def year_of(cover: xr.DataArray) -> int | None:
    """The year that a map was opened for, or else the only one in its name."""
    years = {*re.findall(r"(?<!\d)(?:19|20)\d\d(?!\d)", str(cover.attrs.get("year", name_of(cover))))}
    return int(years.pop()) if len(years) == 1 else None


def check_dates(one: xr.DataArray, other: xr.DataArray) -> None:
    """Refuse two checked maps that lie apart, or whose codes mean different things. No pixel is read."""
    legends = legend_of(one), legend_of(other)
    if not Grid.from_array(one).window_of(Grid.from_array(other)).size:
        raise _apart(one, other)
    if legends_differ(*legends):
        raise LegendError(
            f"The maps have different legends: {_pair(one, other)} use {legends[0].name} and "
            f"{legends[1].name}, whose classes cannot be compared, so use maps of one edition."
        )


def earlier_like(before: xr.DataArray, cover: xr.DataArray) -> Covariate:
    """An earlier map as a covariate of a window of checked land cover, merged and coarsened as that was.

    Its categories are the classes that it has there, by the codes and names of `cover`.
    """
    own, grid, legend = Grid.from_array(before), Grid.from_array(cover), legend_of(cover)
    if not (window := own.window_of(grid)).size:
        return Covariate(BEFORE, np.full(grid.shape, np.nan, np.float32))
    before = _in_legend_of(as_landcover(before[window]), cover)
    nodata, factor = before.attrs["_FillValue"], max(round(own.pixels_per_cell(grid) ** 0.5), 1)
    fine = Grid(
        grid.crs, grid.transform @ Affine.scale(1 / factor), Window.whole(grid.shape).scaled(factor).shape
    )
    codes = np.empty(grid.shape, before.dtype)
    for tile in Window.whole(grid.shape).tiles(max(_TILE // factor, 1)):
        pixels = regridded(before, fine[tile.scaled(factor)], nodata)
        codes[tile] = pixels if factor == 1 else majority(pixels, factor, nodata)
    present = {*pd.unique(codes.ravel()).tolist()} - {int(nodata), int(cover.attrs["_FillValue"])}
    return _as_covariate(legend.including(present).only(present), codes)


def _in_legend_of(before: xr.DataArray, cover: xr.DataArray) -> xr.DataArray:
    own, legend = legend_of(before), legend_of(cover)
    is_nlcd = own.is_nlcd
    if "merged" in cover.attrs and "merged" not in before.attrs:
        merges = json.loads(cover.attrs["merged"])
        own = own.including(code for members in merges.values() for code in members)
        pixels, own = merge_classes(windowed(before), own, merges)
        before = before.copy(data=pixels.lazy() if before.chunks else pixels.load())
    other = LegendError(
        f"The earlier map has another legend ({own.name}) than {name_of(cover)} ({legend.name}), "
        "so give both maps the same classes."
    )
    # NLCD is also the guess for any map whose codes fit it, so then the codes alone decide.
    if not is_nlcd and legends_differ(own, legend):
        raise other
    try:
        return before if legend.name == UNNAMED.name else as_landcover(before, legend=legend)
    except LegendError as error:
        raise other from error


def _as_covariate(legend: Legend, codes: NDArray) -> Covariate:
    classes, names = legend.index(codes), tuple(entry.name for entry in legend.classes)
    values = np.where(classes == UNKNOWN, np.float32(np.nan), classes)
    return Covariate(BEFORE, values, names, tuple(legend.codes.tolist()))


def _on_grid(cover: xr.DataArray, grid: Grid) -> xr.DataArray:
    return as_landcover(grid.wrap(regridded(cover, grid, cover.attrs["_FillValue"]), attrs=cover.attrs))


def _pair(one: xr.DataArray, other: xr.DataArray) -> str:
    return f"{name_of(one, 'one map')} and {name_of(other, 'the other')}"


def _apart(one: xr.DataArray, other: xr.DataArray) -> MapError:
    return MapError(f"The maps do not overlap: {_pair(one, other)} have no pixel with data in common.")


def aligned(cover: xr.DataArray, like: xr.DataArray, *, mend: bool = True) -> xr.DataArray:
    """`cover` on the grid of the loaded map `like`. They must share some land, and the meaning of codes.

    Where their pixels do not line up, `mend` removes the differences that misfit explains.
    """
    cover, grid = as_landcover(cover), Grid.from_array(like)
    moved = _on_grid(cover, grid)
    if not (shared := has_data(moved) & has_data(like)).any():
        raise _apart(cover, like)
    check_dates(moved, like)
    if (same := np.count_nonzero(shared & (moved.values == like.values)) / shared.sum()) < LEAST_AGREEMENT:
        raise LegendError(
            f"The maps seem to have different legends: {_pair(cover, like)} agree on only {same:.0%} "
            "of their pixels."
        )
    if mend and misfit_notes(cover, like):
        return as_landcover(grid.wrap(_mended(cover, like), attrs=cover.attrs))
    return moved


def misfit_notes(cover: xr.DataArray, like: xr.DataArray) -> list[str]:
    """A sentence if the pixels of two maps do not line up. Their extents may differ."""
    if Grid.from_array(like).offset_in(Grid.from_array(as_landcover(cover))) is not None:
        return []
    return [
        f"The pixels of {_pair(cover, like)} do not line up, so "
        "opposite changes along edges were taken to cancel, and the amounts are less sure than on one grid."
    ]


def _mended(cover: xr.DataArray, like: xr.DataArray) -> NDArray:
    """The codes of `cover` on the grid of `like`. The two are compared on whichever grid is coarser."""
    own, grid, fill = Grid.from_array(cover), Grid.from_array(like), cover.attrs["_FillValue"]
    bounds = transform_bounds(grid.crs, own.crs, *grid.bounds) if grid.crs and own.crs else grid.bounds
    side, other = own.pixel_size, grid.pixel_size
    if (side / other if side and other else own.transform.a / grid.transform.a) < _COARSER:
        return _without_misfit(cover, like)
    cover = cover[own.window(bounds)].compute()
    unchanged = has_data(cover) & (_without_misfit(like, cover) == cover.values)
    unchanged = regridded(Grid.from_array(cover).wrap(unchanged.astype(np.uint8)), grid, 0) == 1
    return np.where(unchanged & has_data(like), like.values, regridded(cover, grid, fill))


def _without_misfit(cover: xr.DataArray, like: xr.DataArray) -> NDArray:
    """Misfit moves the edge between two classes as often one way as the other, and real change does not."""
    grid, fill, new = Grid.from_array(like), cover.attrs["_FillValue"], like.values
    # A coarser map may have been made in either way, and the majority loses thin classes such as roads.
    ways = (regridded(cover, grid, fill, how) for how in (Resampling.nearest, Resampling.mode))
    old = max(ways, key=lambda values: np.count_nonzero(values == new)).copy()
    differs = (old != new) & (old != fill) & has_data(like)
    was, became = old[differs], new[differs]
    # The surest cases of misfit go first: those with each class close by on the other date.
    doubt = sum(
        np.any([other[differs] == code for other in neighbours(values, fill)], 0).astype(int)
        for values, code in ((old, became), (new, was))
    )
    flows = pd.DataFrame({"was": was, "became": became, "doubt": doubt}, np.flatnonzero(differs))
    flows = flows[flows["doubt"] > 0].sample(frac=1, random_state=0)
    by_pair = flows.sort_values("doubt", ascending=False, kind="stable").groupby(["was", "became"]).groups
    for (one, other), pixels in by_pair.items():
        old.flat[pixels[: len(by_pair.get((other, one), ()))]] = other
    return old


def joint_legend(*covers: xr.DataArray) -> Legend:
    """The classes that occur on any of the maps, named by the first legend that names them."""
    legends = sorted(map(legend_of, covers), key=lambda legend: not _names(legend))
    classes = {entry.code: entry for legend in reversed(legends) for entry in legend.classes}
    groups = {name: group for legend in reversed(legends) for name, group in legend.groups.items()}
    present = (code for cover in covers for code in np.unique(cover.values[has_data(cover)]))
    return replace(legends[0], classes=tuple(classes.values()), groups=groups).only(present)


def _names(legend: Legend) -> dict[int, str]:
    return {entry.code: entry.name for entry in legend.classes if entry.name != f"Class {entry.code}"}


def legends_differ(one: Legend, other: Legend) -> bool:
    """Whether some code is known to mean different things in the two."""
    return _contradicts(one, other) or _contradicts(other, one)


def _contradicts(one: Legend, other: Legend) -> bool:
    if one.is_nlcd and not other.is_nlcd and {*other.codes} & {*NLCD_1992.codes} - {*one.codes}:
        return True
    names = _names(other)
    return any(names.get(code, name).casefold() != name.casefold() for code, name in _names(one).items())
