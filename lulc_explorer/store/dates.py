"""Bringing maps of different dates onto one grid and one legend, without making up change."""

from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray
from rasterio.warp import Resampling, transform_bounds

from lulc_explorer.errors import LegendError, MapError
from lulc_explorer.legend import Legend
from lulc_explorer.store.distances import neighbours
from lulc_explorer.store.grid import Grid
from lulc_explorer.store.landcover import as_landcover, legend_of
from lulc_explorer.store.legends import NLCD_1992
from lulc_explorer.store.resampling import has_data, name_of, regridded

_COARSER = 1.4  # times the side, so that a cell covers two pixels of the other map


def aligned(cover: xr.DataArray, like: xr.DataArray, *, mend: bool = True) -> xr.DataArray:
    """`cover` on the grid of the loaded map `like`. They must share some land, and the meaning of codes.

    Where their pixels do not line up, `mend` removes the differences that misfit explains.
    """
    cover, grid = as_landcover(cover), Grid.from_array(like)
    pair = f"{name_of(cover, 'one map')} and {name_of(like, 'the other')}"
    moved = grid.wrap(regridded(cover, grid, cover.attrs["_FillValue"]), attrs=cover.attrs)
    if not (shared := has_data(moved) & has_data(like)).any():
        raise MapError(f"The maps do not overlap: {pair} have no pixel with data in common.")
    moved = as_landcover(moved)
    own, other = legend_of(moved), legend_of(like)
    if legends_differ(own, other):
        raise LegendError(
            f"The maps have different legends: {pair} use {own.name} and {other.name}, "
            "whose classes cannot be compared, so use maps of one edition."
        )
    if (same := np.count_nonzero(shared & (moved.values == like.values)) / shared.sum()) < 0.2:
        raise LegendError(
            f"The maps seem to have different legends: {pair} agree on only {same:.0%} of their pixels."
        )
    if mend and misfit_notes(cover, like):
        return as_landcover(grid.wrap(_mended(cover, like), attrs=cover.attrs))
    return moved


def misfit_notes(cover: xr.DataArray, like: xr.DataArray) -> list[str]:
    """A sentence if the pixels of two maps do not line up. Their extents may differ."""
    if Grid.from_array(like).offset_in(Grid.from_array(as_landcover(cover))) is not None:
        return []
    return [
        f"The pixels of {name_of(cover, 'one map')} and {name_of(like, 'the other')} do not line up, so "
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
