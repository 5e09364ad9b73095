"""Quick, reduced views of a map of any size."""

import numpy as np
import pandas as pd
import xarray as xr

from lulc_explorer.store.grid import Grid
from lulc_explorer.store.landcover import legend_of
from lulc_explorer.store.windowed import LAZY_PIXELS, Windowed, windowed


def read_overview(cover: xr.DataArray, rows: slice, columns: slice, step: int) -> xr.DataArray:
    """A window of land cover at one pixel per `step` by `step` cell, for display and never for statistics.

    It comes from the file's overviews when there are any. Up to ``step - 1`` pixels at the south and east
    edges are left out. It also takes a mask.
    """
    spans = [range(size)[part] for size, part in zip(cover.shape, (rows, columns), strict=True)]
    step = max(min(int(step), *map(len, spans)), 1)
    rows, columns = (slice(span.start, span.start + len(span) // step * step) for span in spans)
    pixels = windowed(cover)
    values = pixels[rows, columns] if step == 1 else pixels.glance(rows, columns, step)
    if step > 1 and pixels.nodata is not None:
        # Overviews that were built by averaging hold codes that are no class.
        legend = legend_of(cover)
        blends = np.setdiff1d(pd.unique(values.ravel()), [*legend.codes, pixels.nodata])
        if blends.size and values.size * step**2 <= 4 * LAZY_PIXELS:
            values = Windowed.glance(pixels, rows, columns, step)
        elif blends.size and legend.is_nlcd:
            values = np.where(np.isin(values, blends), pixels.nodata, values)
    grid = Grid.from_array(cover)[rows, columns].coarsened(step)
    return grid.wrap(values, name=str(cover.name), attrs=cover.attrs)
