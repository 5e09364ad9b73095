"""Masks that cost memory only where they are true, however large their grid."""

from collections.abc import Iterable, Iterator

import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray
from rasterio.features import rasterize, shapes

from lulc_explorer.store.grid import Grid, Window
from lulc_explorer.store.windowed import Windowed, tiles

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
                self.windows.append((_shifted(rows, top), _shifted(columns, left)))
                self._bits.append(np.packbits(block[tight], axis=1))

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
        for number, (own_rows, own_columns) in enumerate(self.windows):
            top, bottom = down.searchsorted([own_rows.start, own_rows.stop])
            left, right = across.searchsorted([own_columns.start, own_columns.stop])
            if top < bottom and left < right:
                block = self._block(number)[
                    down[top] - own_rows.start :: step, across[left] - own_columns.start :: step
                ]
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
    rows, columns = grid.window(tuple(shapely.total_bounds(polygons)))
    in_pixels = shapely.transform(polygons, lambda points: (points - (x, y)) / (a, e))
    shape = rows.stop - rows.start, columns.stop - columns.start
    windows = [
        (_shifted(down, rows.start), _shifted(across, columns.start)) for down, across in tiles(shape, TILE)
    ]
    edges = [(across.start, down.start, across.stop, down.stop) for down, across in windows]
    boxes = shapely.box(*np.reshape(edges, (-1, 4)).T)
    polygon_of, tile_of = shapely.STRtree(boxes).query(in_pixels, predicate="intersects")

    def drawn(tile: int) -> Piece:
        left, top, right, bottom = edges[tile]
        near = in_pixels[polygon_of[tile_of == tile]]
        if len(edges) > 1:
            near = shapely.intersection(near, shapely.box(left - 1, top - 1, right + 1, bottom + 1))
            near = polygons_in(near)
        block = rasterize(
            near, (bottom - top, right - left), transform=Affine.translation(left, top), dtype="uint8"
        )
        return top, left, block.view(bool)

    return SparseMask(grid.shape, map(drawn, np.unique(tile_of)))


def simple_parts(geometries: NDArray) -> NDArray:
    """The points, lines and polygons in any nesting of collections."""
    parts = shapely.get_parts(geometries)
    while (shapely.get_type_id(parts) > shapely.GeometryType.POLYGON).any():
        parts = shapely.get_parts(parts)
    return parts[~shapely.is_empty(parts)]


def polygons_in(geometries: NDArray) -> NDArray:
    parts = simple_parts(geometries)
    return parts[shapely.get_dimensions(parts) == 2]


def _shifted(part: slice, by: int) -> slice:
    return slice(part.start + by, part.stop + by)
