"""A raster of bytes that is made a tile at a time, and costs memory only where it varies."""

import zlib
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from lulc_explorer.core.window import Flags, Window
from lulc_explorer.store.rasters.windowed import Windowed


class PackedTiles(Windowed):
    """Each tile is one number, or compressed. It holds `blank` until it is written."""

    dtype = np.dtype(np.uint8)

    def __init__(self, shape: tuple[int, int], side: int, blank: int) -> None:
        self.shape, self.side = shape, side
        self._least, self._most = np.full((2, *(-(-size // side) for size in shape)), blank, np.uint8)
        self._packed: dict[tuple[int, int], bytes] = {}

    def tiles(self) -> Iterator[Window]:
        return Window.whole(self.shape).tiles(self.side)

    def write(self, tile: Window, values: NDArray[np.uint8] | int) -> None:
        """Replace one of the `tiles`."""
        key = self._covering(tile).corner
        self._packed.pop(key, None)
        self._least[key], self._most[key] = np.min(values), np.max(values)
        if self._least[key] < self._most[key]:
            self._packed[key] = zlib.compress(np.asarray(values, np.uint8).tobytes(), 1)

    def put(self, pixels: NDArray[np.int32], values: NDArray | int) -> None:
        """Set the pixels, which are rows and columns shaped (pixel, 2)."""
        for tile, inside in self.split(pixels):
            layer = self.read(tile)
            layer[*(pixels[inside] - tile.corner).T] = np.broadcast_to(values, len(pixels))[inside]
            self.write(tile, layer)

    def split(self, pixels: NDArray[np.int32]) -> Iterator[tuple[Window, Flags]]:
        """Each tile that holds any of the pixels, and which those are."""
        across = self._least.shape[1]
        homes = pixels // self.side @ np.array([across, 1])
        for home in np.unique(homes).tolist():
            yield Window.at(divmod(home, across), (1, 1)).scaled(self.side).clipped(self.shape), homes == home

    def least(self, window: Window) -> int:
        """The lowest value of all the tiles under a window."""
        return int(self._least[self._covering(window)].min())

    def uniform(self, window: Window) -> int | None:
        """The one value of all the tiles under a window, if they have one."""
        least = self.least(window)
        return least if least == self._most[self._covering(window)].max() else None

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
                values[part] = self._least[cell.corner]
        return values

    def _covering(self, window: Window) -> Window:
        return Window(*(slice(part.start // self.side, -(-part.stop // self.side)) for part in window))
