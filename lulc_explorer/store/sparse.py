"""Masks that cost memory only where they are true, however large their grid."""

from collections.abc import Iterable, Iterator

import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray
from rasterio.features import rasterize, shapes

from lulc_explorer.core.window import Window
from lulc_explorer.store.grid import Grid
from lulc_explorer.store.shapes import polygons_in
from lulc_explorer.store.windowed import Windowed

TILE = 1024

Piece = tuple[int, int, NDArray[np.bool_]]
"""A block of a mask, after the row and column of its first pixel."""


class SparseMask(Windowed):
    """Blocks that do not overlap, each cut to its true pixels and packed as bits."""

    dtype = np.dtype(bool)

    def __init__(self, shape: tuple[int, int], pieces: Iterable[Piece]) -> None:
        self.shape = shape
        self.windows: list[Window] = []
        self._bits: list[NDArray[np.uint8]] = []
        for top, left, block in pieces:
            if tight := true_window(block):
                rows, columns = tight
                self.windows.append(Window(_shifted(rows, top), _shifted(columns, left)))
                self._bits.append(np.packbits(block[tight], axis=1))
        self._edges = np.reshape([(p.start, p.stop) for window in self.windows for p in window], (-1, 4)).T

    def pieces(self) -> Iterator[Piece]:
        for number, (rows, columns) in enumerate(self.windows):
            yield rows.start, columns.start, self._block(number)

    def _block(self, number: int) -> NDArray[np.bool_]:
        columns = self.windows[number][1]
        return np.unpackbits(self._bits[number], axis=1, count=columns.stop - columns.start).view(bool)

    def read(self, rows: slice, columns: slice) -> NDArray:
        return self.glance(rows, columns, 1)

    def glance(self, rows: slice, columns: slice, step: int) -> NDArray:
        down, across = (np.arange(part.start + step // 2, part.stop, step) for part in (rows, columns))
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
            for top, left, block in self.pieces()
            for outline, _ in shapes(
                block.view(np.uint8), block, transform=Affine.translation(left - 1e-4, top - 1e-4)
            )
        ]
        matrix = np.reshape(transform[:6], (2, 3))
        return shapely.transform(
            np.array(found, object), lambda points: points @ matrix[:, :2].T + matrix[:, 2]
        )


def true_window(block: NDArray[np.bool_]) -> Window | None:
    rows = np.flatnonzero(block.any(axis=1)).tolist()
    if not rows:
        return None
    columns = np.flatnonzero(block[rows[0] : rows[-1] + 1].any(axis=0)).tolist()
    return slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)


def burn(polygons: NDArray, grid: Grid) -> SparseMask:
    """The pixels whose centres lie in any of `polygons`. Only the tiles that they touch are drawn."""
    a, _, x, _, e, y = grid.transform[:6]
    in_pixels = shapely.transform(polygons, lambda points: (points - (x, y)) / (a, e))
    return SparseMask(grid.shape, _drawn(in_pixels, *grid.window(tuple(shapely.total_bounds(polygons)))))


def _drawn(polygons: NDArray, rows: slice, columns: slice) -> Iterator[Piece]:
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
        yield rows.start, columns.start, block.view(bool)


def _halves(part: slice) -> tuple[slice, slice]:
    starts = range(part.start, part.stop, TILE)
    middle = starts[len(starts) // 2]
    return slice(part.start, middle), slice(middle, part.stop)


def _shifted(part: slice, by: int) -> slice:
    return slice(part.start + by, part.stop + by)
