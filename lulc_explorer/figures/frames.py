"""The pixels that a screen shows of a map of any size. They are for looking at, never for measuring."""

import math
from dataclasses import dataclass
from threading import Lock
from typing import Self

import holoviews as hv
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from lulc_explorer.legend import MAX_CLASSES, UNKNOWN, Legend
from lulc_explorer.store import Grid, read_overview

Bounds = tuple[float, float, float, float]

_datashader = Lock()  # its kernels are parallel, and two at once abort the process under numba's own threads


@dataclass(frozen=True, eq=False)
class Frame:
    """North-up pixels and their left, bottom, right and top. With a `legend`, they index its classes."""

    values: NDArray
    bounds: Bounds
    legend: Legend | None = None

    @classmethod
    def blank(cls, bounds: Bounds) -> Self:
        return cls(np.full((1, 1), np.nan, np.float32), bounds)

    def image(self) -> hv.Image:
        # A stated range spares HoloViews a search through the pixels, which may all be NaN.
        return hv.Image(
            self.values, vdims=[hv.Dimension("value", range=(0, 1))], bounds=self.bounds, rtol=0.1
        )

    @property
    def present(self) -> Legend:
        """The classes in view."""
        legend = self.legend or Legend("", ())
        counts = np.bincount(self.values.ravel(), minlength=UNKNOWN) if legend else np.empty(0)
        return legend.only(legend.codes[counts[: len(legend)] > 0])


def class_frame(
    cover: xr.DataArray, legend: Legend, bounds: Bounds | None = None, *, size: int = 1200, vote: bool = True
) -> Frame:
    """The classes within `bounds`, in at most `size` pixels a side.

    A wider window is read with a stride, or from the file's overviews, at twice that size. Datashader then
    takes the most common class of each four pixels, unless `vote` is off: it first compiles for some seconds.
    """
    grid = Grid.from_array(cover)
    rows, columns = grid.window(bounds or grid.bounds)
    part = grid[rows, columns]
    if not all(part.shape):
        return Frame.blank(grid.bounds)
    step = min(math.ceil(max(part.shape) / size), *part.shape)
    vote = vote and step > 1
    stride = math.ceil(step / 2) if vote else step
    codes = read_overview(cover, rows, columns, stride).values
    indices = legend.index(codes)
    # The legend of a large map comes from a sample of it.
    missed = set(pd.unique(codes[indices == UNKNOWN]).tolist()) - {cover.rio.nodata}
    if missed and not legend.is_nlcd and len(legend) + len(missed) <= MAX_CLASSES:
        legend = legend.including(missed)
        indices = legend.index(codes)
    if vote and min(indices.shape) > 1:
        indices, stride = _most_common(indices), 2 * stride
    shown = part[: indices.shape[0] * stride, : indices.shape[1] * stride]
    return Frame(indices, shown.bounds, legend)


def value_frame(array: xr.DataArray, bounds: Bounds | None = None, *, size: int = 1200) -> Frame:
    """The values within `bounds`, thinned to at most `size` pixels a side."""
    grid = Grid.from_array(array)
    window = grid.window(bounds or grid.bounds)
    part = grid[window]
    if not all(part.shape):
        return Frame.blank(grid.bounds)
    step = math.ceil(max(part.shape) / size)
    return Frame(array[window].values[::step, ::step].astype(np.float32), part.bounds)


def _most_common(indices: NDArray[np.uint8]) -> NDArray[np.uint8]:
    height, width = indices.shape[0] // 2, indices.shape[1] // 2
    even = np.ascontiguousarray(indices[: 2 * height, : 2 * width])
    with _datashader:
        from datashader.resampling import DS_MODE, downsample_2d  # slow, and small maps do without it

        return downsample_2d(even, width, height, method=DS_MODE, fill_value=UNKNOWN)
