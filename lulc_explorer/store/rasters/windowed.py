"""Pixels that are read a window at a time, and the Dask arrays that stand for them."""

import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable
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
    def read(self, window: Window, step: int = 1) -> NDArray:
        """The pixels of a window inside the array.

        With a `step`, it is one pixel of each `step` by `step` cell, and may come from a blended overview.
        """

    def decimated(self, window: Window, step: int) -> NDArray:
        """The central pixel of each whole `step` by `step` cell, read at full resolution."""
        values = np.empty([size // step for size in window.shape], self.dtype)
        for tile in Window.whole(values.shape).tiles(max(2 * _CHUNK // step, 1)):
            pixels = self.read(tile.scaled(step).shifted(*window.corner))
            values[tile] = pixels[step // 2 :: step, step // 2 :: step]
        return values

    def __getitem__(self, key: tuple[Any, Any]) -> NDArray:
        spans = [range(size)[part] for size, part in zip(self.shape, key, strict=True)]
        lines = [span if isinstance(span, range) else range(span, span + 1) for span in spans]
        if all(lines):
            window = Window(*(slice(min(line[0], line[-1]), max(line[0], line[-1]) + 1) for line in lines))
            values = self.read(window)[:: lines[0].step, :: lines[1].step]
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
        for window in Window.whole(self.shape).tiles(4 * _CHUNK):
            values[window] = self.read(window)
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
        return [Window.at(corner, (_PATCH, _PATCH)).clipped(self.shape) for corner in product(*corners)]


class ArrayPixels(Windowed):
    """A user's array, whether in memory, in Dask, or unread in the file that xarray opened."""

    def __init__(self, values: xr.Variable | NDArray) -> None:
        self.variable = values if isinstance(values, xr.Variable) else xr.Variable(("y", "x"), values)
        self.shape, self.dtype = (values.shape[0], values.shape[1]), values.dtype

    def read(self, window: Window, step: int = 1) -> NDArray:
        part = self.variable[tuple(slice(side.start + step // 2, side.stop, step) for side in window)]
        try:
            return (part.compute(scheduler="synchronous") if part.chunks else part).values
        except OSError as error:
            raise MapError("The map's file is gone or damaged, for its pixels cannot be read.") from error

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

    def read(self, window: Window, step: int = 1) -> NDArray:
        return self.convert(self.source.read(window, step))


class Computed(Windowed):
    """An array whose windows come from a function."""

    def __init__(
        self, shape: tuple[int, ...], make: Callable[[Window], NDArray], dtype: DTypeLike, nodata: int | None
    ) -> None:
        self.shape, self.make, self.dtype, self.nodata = (shape[0], shape[1]), make, np.dtype(dtype), nodata

    def read(self, window: Window, step: int = 1) -> NDArray:
        return self.make(window) if step == 1 else self.decimated(window, step)


def windowed(array: xr.DataArray) -> Windowed:
    """What a (y, x) array reads its pixels from."""
    found = _BY_NAME.get(array.data.name) if array.chunks else None
    return found or ArrayPixels(array.variable)
