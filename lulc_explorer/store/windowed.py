"""Pixels that are read a window at a time, and the Dask arrays that stand for them."""

import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from itertools import product
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import xarray as xr
from numpy.typing import DTypeLike, NDArray

from lulc_explorer.core.window import Window
from lulc_explorer.errors import MapError

LAZY_PIXELS = 2**25
"""Larger maps and masks are not held in memory."""

_CHUNK = 1024
_PATCH = 128

# Any operation on a Dask array renames it, so a name, unlike an attribute, cannot go stale.
_BY_NAME: WeakValueDictionary[str, "Windowed"] = WeakValueDictionary()


class Windowed(ABC):
    """A two-dimensional array that computes only what is asked of it."""

    ndim = 2
    chunk = _CHUNK
    nodata: int | None = None
    """Set once the values are known to be class codes with this one spelling of nodata."""

    shape: tuple[int, int]
    dtype: np.dtype

    @abstractmethod
    def read(self, rows: slice, columns: slice) -> NDArray:
        """The pixels of a window, whose slices have explicit ends inside the array."""

    def glance(self, rows: slice, columns: slice, step: int) -> NDArray:
        """For display: a pixel of each `step` by `step` cell, in a window of whole cells."""
        top, left = rows.start, columns.start
        seen = np.empty(((rows.stop - top) // step, (columns.stop - left) // step), self.dtype)
        for down, across in tiles(seen.shape, max(2 * _CHUNK // step, 1)):
            seen[down, across] = self.read(
                slice(top + down.start * step, top + down.stop * step),
                slice(left + across.start * step, left + across.stop * step),
            )[step // 2 :: step, step // 2 :: step]
        return seen

    def __getitem__(self, key: tuple[Any, Any]) -> NDArray:
        spans = [range(size)[part] for size, part in zip(self.shape, key, strict=True)]
        lines = [span if isinstance(span, range) else range(span, span + 1) for span in spans]
        if all(lines):
            rows, columns = (slice(min(line[0], line[-1]), max(line[0], line[-1]) + 1) for line in lines)
            values = self.read(rows, columns)[:: lines[0].step, :: lines[1].step]
        else:
            values = np.empty([len(line) for line in lines], self.dtype)
        return values[tuple(slice(None) if isinstance(span, range) else 0 for span in spans)]

    @property
    def in_memory(self) -> bool:
        return False

    @property
    def is_large(self) -> bool:
        return self.shape[0] * self.shape[1] > LAZY_PIXELS

    def load(self) -> NDArray:
        values = np.empty(self.shape, self.dtype)
        for window in tiles(self.shape, 4 * _CHUNK):
            values[window] = self.read(*window)
        return values

    def lazy(self) -> Any:
        import dask.array

        name = f"windowed-{uuid.uuid4().hex}"
        _BY_NAME[name] = self
        return dask.array.from_array(
            self, self.chunk, name=name, fancy=False, meta=np.empty((0, 0), self.dtype)
        )

    def sample(self) -> list[Window]:
        """Patches spread over the array, at full resolution because overviews may have blended the codes."""
        return self._patches(6)

    def _patches(self, count: int) -> list[Window]:
        corners = (
            np.unique(np.linspace(0, size, 2 * count + 1)[1::2].astype(int) // _PATCH * _PATCH)
            for size in self.shape
        )
        return [np.s_[row : row + _PATCH, column : column + _PATCH] for row, column in product(*corners)]


class _Wrapped(Windowed):
    """A user's array, whether in memory, in Dask, or unread in the file that xarray opened."""

    def __init__(self, variable: xr.Variable) -> None:
        self.variable, self.dtype = variable, variable.dtype
        self.shape = variable.shape[0], variable.shape[1]

    def read(self, rows: slice, columns: slice) -> NDArray:
        part = self.variable[rows, columns]
        try:
            return (part.compute(scheduler="synchronous") if part.chunks else part).values
        except OSError as error:
            raise MapError("The map's file is gone or damaged, for its pixels cannot be read.") from error

    def glance(self, rows: slice, columns: slice, step: int) -> NDArray:
        return self.read(*(slice(part.start + step // 2, part.stop, step) for part in (rows, columns)))

    def load(self) -> NDArray:
        return self.variable.values

    @property
    def in_memory(self) -> bool:
        return self.variable._in_memory


class Converted(Windowed):
    """Another array with a function applied to each window, pixel by pixel."""

    def __init__(
        self,
        source: Windowed,
        convert: Callable[[NDArray], NDArray],
        dtype: DTypeLike,
        nodata: int | None = None,
    ) -> None:
        self.source, self.convert = source, convert
        self.shape, self.dtype, self.nodata = source.shape, np.dtype(dtype), nodata

    def read(self, rows: slice, columns: slice) -> NDArray:
        return self.convert(self.source.read(rows, columns))

    def glance(self, rows: slice, columns: slice, step: int) -> NDArray:
        return self.convert(self.source.glance(rows, columns, step))


def held(values: NDArray) -> Windowed:
    return _Wrapped(xr.Variable(("y", "x"), values))


def windowed(array: xr.DataArray) -> Windowed:
    """What a (y, x) array reads its pixels from."""
    found = _BY_NAME.get(array.data.name) if array.chunks else None
    return found or _Wrapped(array.variable)


def tiles(shape: tuple[int, ...], side: int) -> Iterator[Window]:
    """Windows of at most `side` by `side` pixels that cover `shape`."""
    return Window.whole(shape).tiles(side)
