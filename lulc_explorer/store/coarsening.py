"""Larger cells by majority vote."""

from numbers import Real

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from lulc_explorer.core.land import majority
from lulc_explorer.errors import SettingError
from lulc_explorer.store.grid import Grid
from lulc_explorer.store.landcover import as_landcover
from lulc_explorer.store.windowed import Windowed, tiles, windowed

MAX_FACTOR = 1000


def coarsen(cover: xr.DataArray, factor: int) -> xr.DataArray:
    """Give each cell of `factor` by `factor` pixels its most common class.

    A tie goes to the tied class that is nearest the cell's centre, so renumbering the classes changes
    nothing. A cell is nodata when more than half of it is; at exactly half, the central pixel decides.
    Otherwise nodata has no vote. Rows and columns at the south and east edges that do not fill a cell are
    dropped. A lazy map stays lazy.
    """
    cover = as_landcover(cover)
    fine = windowed(cover)
    cells, grid = coarser(fine, Grid.from_array(cover), factor, int(cover.attrs["_FillValue"]))
    if cells is fine:
        return cover
    return grid.wrap(cells.load() if fine.in_memory else cells.lazy(), name="landcover", attrs=cover.attrs)


def coarser(pixels: Windowed, grid: Grid, factor: int, nodata: int | None = None) -> tuple[Windowed, Grid]:
    largest = min(*grid.shape, MAX_FACTOR)
    if not isinstance(factor, Real) or not 1 <= float(factor) <= largest or factor != int(factor):
        raise SettingError(
            f"The coarsening factor must be a whole number from 1 to {largest}, not {factor!r}."
        )
    if factor == 1:
        return pixels, grid
    cells = _Coarsened(pixels, int(factor), pixels.nodata if nodata is None else nodata)
    return cells, grid.coarsened(int(factor))


class _Coarsened(Windowed):
    def __init__(self, fine: Windowed, factor: int, nodata: int | None) -> None:
        self.fine, self.factor, self.nodata, self.dtype = fine, factor, nodata, fine.dtype
        self.shape = fine.shape[0] // factor, fine.shape[1] // factor
        self.chunk = max(fine.chunk // factor, 1)  # so that a window reads no more of the file than before

    def _finer(self, part: slice, offset: int = 0) -> slice:
        return slice((offset + part.start) * self.factor, (offset + part.stop) * self.factor)

    def read(self, rows: slice, columns: slice) -> NDArray:
        cells = np.empty((rows.stop - rows.start, columns.stop - columns.start), self.dtype)
        for down, across in tiles(cells.shape, self.chunk):
            pixels = self.fine.read(self._finer(down, rows.start), self._finer(across, columns.start))
            cells[down, across] = majority(pixels, self.factor, self.nodata)
        return cells

    def glance(self, rows: slice, columns: slice, step: int) -> NDArray:
        return self.fine.glance(self._finer(rows), self._finer(columns), step * self.factor)
