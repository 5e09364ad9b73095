"""Shapes as pixels: masks that cost memory only where they are true, and the share that an outline covers."""

from collections.abc import Iterable, Iterator

import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray
from rasterio.features import rasterize, shapes

from lulc_explorer.core.area import Area
from lulc_explorer.core.window import Flags, Window
from lulc_explorer.store.grid import Grid
from lulc_explorer.store.rasters.windowed import Windowed
from lulc_explorer.store.vectors.shapes import polygons_in

TILE = 1024

MaskBlock = tuple[tuple[int, int], Flags]
"""The row and column of a block's first pixel, and its part of a mask."""


class SparseMask(Windowed):
    """Blocks that do not overlap, each cut to its true pixels and packed as bits."""

    dtype = np.dtype(bool)

    def __init__(self, shape: tuple[int, int], blocks: Iterable[MaskBlock]) -> None:
        self.shape = shape
        self.windows: list[Window] = []
        self._bits: list[NDArray[np.uint8]] = []
        for corner, block in blocks:
            if (tight := Window.bounding(block)).size:
                self.windows.append(tight.shifted(*corner))
                self._bits.append(np.packbits(block[tight], axis=1))
        self._edges = np.reshape([(p.start, p.stop) for window in self.windows for p in window], (-1, 4)).T

    def blocks(self, down: int = 0, right: int = 0) -> Iterator[MaskBlock]:
        for number, window in enumerate(self.windows):
            yield window.shifted(down, right).corner, self._block(number)

    def _block(self, number: int) -> Flags:
        return np.unpackbits(self._bits[number], axis=1, count=self.windows[number].shape[1]).view(bool)

    def read(self, window: Window, step: int = 1) -> NDArray:
        down, across = (np.arange(side.start + step // 2, side.stop, step) for side in window)
        values = np.zeros((len(down), len(across)), bool)
        spans = np.concatenate([down.searchsorted(self._edges[:2]), across.searchsorted(self._edges[2:])])
        for number in np.flatnonzero((spans[0] < spans[1]) & (spans[2] < spans[3])).tolist():
            (top, bottom, left, right), (row, _, column, _) = spans[:, number], self._edges[:, number]
            block = self._block(number)[down[top] - row :: step, across[left] - column :: step]
            values[top:bottom, left:right] = block[: bottom - top, : right - left]
        return values

    def polygons(self, transform: Affine) -> NDArray:
        """The true pixels as shapes, moved a hair so that no cell centre of a coarser grid is on an edge."""
        found = [
            shapely.geometry.shape(outline)
            for (top, left), block in self.blocks()
            for outline, _ in shapes(
                block.view(np.uint8), block, transform=Affine.translation(left - 1e-4, top - 1e-4)
            )
        ]
        matrix = np.reshape(transform[:6], (2, 3))
        return shapely.transform(
            np.array(found, object), lambda points: points @ matrix[:, :2].T + matrix[:, 2]
        )


def burn(polygons: NDArray, grid: Grid) -> SparseMask:
    """The pixels whose centres lie in any of `polygons`. Only the tiles that they touch are drawn."""
    a, _, x, _, e, y = grid.transform[:6]
    in_pixels = shapely.transform(polygons, lambda points: (points - (x, y)) / (a, e))
    return SparseMask(grid.shape, _drawn(in_pixels, *grid.window(tuple(shapely.total_bounds(polygons)))))


def _drawn(polygons: NDArray, rows: slice, columns: slice) -> Iterator[MaskBlock]:
    """Halve the window down to tiles, cutting the shapes on the way so that no tile sees every vertex."""
    low, high = (columns.start - 1, rows.start - 1), (columns.stop + 1, rows.stop + 1)
    lows, highs = np.hsplit(shapely.bounds(polygons), 2)
    inside = ((lows >= low) & (highs <= high)).all(axis=1)
    across = ((highs > low) & (lows < high)).all(axis=1) & ~inside
    cut = polygons_in(shapely.intersection(polygons[across], shapely.box(*low, *high)))
    polygons = np.concatenate([polygons[inside], cut])
    shape = rows.stop - rows.start, columns.stop - columns.start
    if not len(polygons) or not all(shape):
        return
    if shape[0] > TILE:
        for half in _halves(rows):
            yield from _drawn(polygons, half, columns)
    elif shape[1] > TILE:
        for half in _halves(columns):
            yield from _drawn(polygons, rows, half)
    else:
        block = rasterize(
            polygons, shape, transform=Affine.translation(columns.start, rows.start), dtype="uint8"
        )
        yield (rows.start, columns.start), block.view(bool)


def _halves(part: slice) -> tuple[slice, slice]:
    starts = range(part.start, part.stop, TILE)
    middle = starts[len(starts) // 2]
    return slice(part.start, middle), slice(middle, part.stop)


def open_area(shape: shapely.Geometry, grid: Grid) -> Area:
    """The pixels that a valid outline in the grid's CRS touches, and exactly how much of each it covers."""
    window = grid.window(shape.bounds)
    grid = grid[window]
    left, _, right, _ = grid.bounds
    width, height = grid.transform.a, -grid.transform.e
    shares, x = np.zeros(grid.shape), grid.x
    for row, y in enumerate(grid.y):  # a row's strip has few vertices, however many the outline has
        bottom, top = y - height / 2, y + height / 2
        strip = shape & shapely.box(left, bottom, right, top)
        if strip.area:
            shapely.prepare(strip := shapely.multipolygons(polygons_in(strip)))
            cells = shapely.box(x - width / 2, bottom, x + width / 2, top)
            shares[row] = whole = shapely.covers(strip, cells)
            cut = shapely.intersects(strip, cells) & ~whole
            shares[row, cut] = shapely.area(shapely.intersection(strip, cells[cut])) / (width * height)
    shares[shares < 1e-6] = 0  # an edge along the grid, moved by rounding
    return Area.from_raster(shares, window.corner)
