"""Shapes as pixels: masks that cost memory only where they are true, and the share that an outline covers."""

from collections.abc import Iterable, Iterator
from itertools import starmap

import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray
from rasterio.features import rasterize, shapes

from lulc_explorer.core.area import Area
from lulc_explorer.core.window import Flags, Window
from lulc_explorer.store.grid import Grid
from lulc_explorer.store.rasters.windowed import Windowed
from lulc_explorer.store.vectors.shapes import polygons_in, repair

TILE = 1024

_GRAZED = 1e-6  # of a pixel: an edge along the grid, moved by rounding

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

    def same_as(self, other: "SparseMask") -> bool:
        """Whether both hold the same pixels, however they are cut into blocks."""
        counts = [sum(np.count_nonzero(block) for _, block in mask.blocks()) for mask in (self, other)]
        return counts[0] == counts[1] and all(
            other.read(window)[self._block(number)].all() for number, window in enumerate(self.windows)
        )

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
    """The pixels that any of `polygons` touches."""
    return SparseMask(grid.shape, ((corner, shares > 0) for corner, shares in coverage(polygons, grid)))


def burn_centres(polygons: NDArray, grid: Grid) -> SparseMask:
    """The pixels whose centres lie in any of `polygons`."""

    def drawn(tile: Window, parts: NDArray) -> MaskBlock:
        transform = Affine.translation(*tile.corner[::-1])
        return tile.corner, rasterize(parts, tile.shape, transform=transform, dtype="uint8").view(bool)

    return SparseMask(grid.shape, starmap(drawn, _tiles(polygons, grid)))


def open_area(shape: shapely.Geometry | NDArray, grid: Grid) -> Area:
    """The pixels that valid shapes in the grid's CRS touch, and exactly how much of each they cover."""
    tiles = [Area.from_raster(shares, corner) for corner, shares in coverage(polygons_in(shape), grid)]
    if len(tiles) < 2:
        return tiles[0] if tiles else Area.from_raster(np.zeros((1, 1)))
    pixels = np.concatenate([tile.pixels for tile in tiles])
    order = np.lexsort(pixels.T[::-1])
    return Area(pixels[order], np.concatenate([tile.shares for tile in tiles])[order])


def coverage(polygons: NDArray, grid: Grid) -> Iterator[tuple[tuple[int, int], NDArray[np.float64]]]:
    """For each tile that `polygons` reach, its corner and the share of each pixel that their union covers."""
    for tile, parts in _tiles(polygons, grid):
        top, left = tile.corner
        frame = shapely.box(left, top, tile.columns.stop, tile.rows.stop)
        union = shapely.disjoint_subset_union_all(repair(parts))
        if shapely.covers(union, frame):
            yield tile.corner, np.broadcast_to(1.0, tile.shape)
        else:
            rings = shapely.get_rings(shapely.orient_polygons(polygons_in(union)))
            points, ring = shapely.get_coordinates(rings, return_index=True)
            points, joined = points - (left, top), ring[:-1] == ring[1:]
            yield tile.corner, _shares(points[:-1][joined], points[1:][joined], *tile.shape)


def _shares(starts: NDArray, ends: NDArray, height: int, width: int) -> NDArray[np.float64]:
    """Green's theorem, row by row: each piece of edge adds or takes away all that lies to its right."""
    edges = np.arange(len(starts))
    owners, cuts = [edges, edges], [np.zeros(len(edges)), np.ones(len(edges))]
    for start, end in zip(starts.T, ends.T, strict=True):  # where the edges cross columns, and then rows
        first = np.floor(np.minimum(start, end)) + 1
        count = (np.ceil(np.maximum(start, end)) - first).clip(min=0).astype(int)
        edge = np.repeat(edges, count)
        line = first[edge] + np.arange(len(edge)) - (count.cumsum() - count)[edge]
        owners.append(edge)
        cuts.append((line - start[edge]) / (end - start)[edge])
    edge, cut = np.concatenate(owners), np.concatenate(cuts)
    order = np.lexsort((cut, edge))
    edge, cut = edge[order], cut[order]
    points = (starts[edge] + cut[:, None] * (ends - starts)[edge]).clip(0, (width, height))
    same = edge[:-1] == edge[1:]
    (x, y), rise = (points[:-1] + points[1:])[same].T / 2, -np.diff(points[:, 1])[same]
    column, size = x.astype(int), height * (width + 2)
    flat, before = np.minimum(y.astype(int), height - 1) * (width + 2) + column, x - column
    steps = np.bincount(flat, rise * (1 - before), size) + np.bincount(flat + 1, rise * before, size)
    shares = steps.reshape(height, width + 2)[:, :width].cumsum(1, dtype=float).round(12)
    shares[shares < _GRAZED] = 0
    shares[shares > 1 - _GRAZED] = 1
    return shares


def _tiles(polygons: NDArray, grid: Grid) -> Iterator[tuple[Window, NDArray]]:
    """The tiles that `polygons` reach, each with its part of them in columns and rows."""
    if len(polygons):
        a, _, x, _, e, y = grid.transform[:6]
        in_pixels = shapely.transform(polygons, lambda points: (points - (x, y)) / (a, e))
        yield from _halved(in_pixels, *grid.window(tuple(shapely.total_bounds(polygons))))


def _halved(polygons: NDArray, rows: slice, columns: slice) -> Iterator[tuple[Window, NDArray]]:
    """Halve the window down to tiles, cutting the shapes on the way so that no tile sees every vertex."""
    low, high = (columns.start - 1, rows.start - 1), (columns.stop + 1, rows.stop + 1)
    lows, highs = np.hsplit(shapely.bounds(polygons), 2)
    inside = ((lows >= low) & (highs <= high)).all(axis=1)
    across = ((highs > low) & (lows < high)).all(axis=1) & ~inside
    cut = polygons_in(shapely.intersection(repair(polygons[across]), shapely.box(*low, *high)))
    polygons, window = np.concatenate([polygons[inside], cut]), Window(rows, columns)
    if not len(polygons) or not window.size:
        return
    if window.shape[0] > TILE:
        for half in _halves(rows):
            yield from _halved(polygons, half, columns)
    elif window.shape[1] > TILE:
        for half in _halves(columns):
            yield from _halved(polygons, rows, half)
    else:
        yield window, polygons


def _halves(part: slice) -> tuple[slice, slice]:
    starts = range(part.start, part.stop, TILE)
    middle = starts[len(starts) // 2]
    return slice(part.start, middle), slice(middle, part.stop)
