"""A raster of bytes that is made a tile at a time, and costs memory only where it varies."""

import zlib
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from lulc_explorer.core.window import Window
from lulc_explorer.store.rasters.windowed import Windowed


class PackedTiles(Windowed):
    """Each tile is one number, or compressed. It holds `blank` until it is written."""

    dtype = np.dtype(np.uint8)

    def __init__(self, shape: tuple[int, int], side: int, blank: int) -> None:
        self.shape, self.side = shape, side
        self._values = np.full([-(-size // side) for size in shape], blank, np.int16)  # -1 where it varies
        self._packed: dict[tuple[int, int], bytes] = {}

    def tiles(self) -> Iterator[Window]:
        return Window.whole(self.shape).tiles(self.side)

    def write(self, tile: Window, values: NDArray[np.uint8] | int) -> None:
        """Replace one of the `tiles`."""
        key, least = self._covering(tile).corner, int(np.min(values))
        self._packed.pop(key, None)
        self._values[key] = least if least == np.max(values) else -1
        if self._values[key] < 0:
            self._packed[key] = zlib.compress(np.asarray(values, np.uint8).tobytes(), 1)

    def uniform(self, window: Window) -> int | None:
        """The one value of all the tiles under a window, if they have one."""
        values = self._values[self._covering(window)]
        return int(values.flat[0]) if 0 <= values.min() == values.max() else None

    def read(self, window: Window, step: int = 1) -> NDArray:
        if step > 1:
            return self.decimated(window, step)
        if (value := self.uniform(window)) is not None:
            return np.full(window.shape, value, np.uint8)
        values = np.empty(window.shape, np.uint8)
        for cell in self._covering(window).tiles(1):
            tile = cell.scaled(self.side).clipped(self.shape)
            part = tile.relative_to(window).clipped(window.shape)
            if packed := self._packed.get(cell.corner):
                whole = np.frombuffer(zlib.decompress(packed), np.uint8).reshape(tile.shape)
                values[part] = whole[window.relative_to(tile).clipped(tile.shape)]
            else:
                values[part] = self._values[cell.corner]
        return values

    def _covering(self, window: Window) -> Window:
        return Window(*(slice(part.start // self.side, -(-part.stop // self.side)) for part in window))
