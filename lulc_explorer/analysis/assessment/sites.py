"""A site as pixels: how much of each it covers, the ring around it, and the protected land beside it."""

import zlib
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy import ndimage

from lulc_explorer.analysis.assessment.land import Landscape
from lulc_explorer.core.runs import derive_seed
from lulc_explorer.ensemble import grow
from lulc_explorer.ensemble.scene import Window
from lulc_explorer.errors import MaskError, TooLargeError
from lulc_explorer.legend import UNKNOWN
from lulc_explorer.store import Grid, polygons_in

Pixels = NDArray[np.int32]
"""Rows and columns on the whole map, shaped (pixel, 2)."""

MAX_SITE_PIXELS = 1_000_000
MAX_SPAN_PIXELS = 16_000_000

CONTEXT = 128
"""How far from a site, in pixels, there must be ordinary land."""

RING = 10
"""The width of a site's ring in pixels, from the nearest ordinary land outwards."""

_BEYOND_RING = 14  # with the ring, as far as the default model sees pixel by pixel


@dataclass(frozen=True, eq=False)
class Site:
    """One outline on the map.

    Attributes
    ----------
    pixels, hectares
        The pixels with data that it touches, in row order, and how much of each it covers.
    ring
        The ordinary land around it.
    neighbours
        The hidden land around it. A placebo takes this along, so it sees no more than the site does.
    """

    seed: int
    pixels: Pixels
    hectares: NDArray[np.float64]
    ring: Pixels
    neighbours: Pixels

    def part(self, shape: shapely.Geometry, grid: Grid) -> Self:
        """The same site, of which only what lies in `shape` is counted."""
        window = box_of(self.pixels)
        inside = self.pixels - [window[0].start, window[1].start]
        return replace(self, hectares=covered_hectares(shape, grid[window])[*inside.T])


def locate(shape: shapely.Geometry, landscape: Landscape, seed: int) -> Site:
    """Lay an outline on the map. Its seed follows from its shape, not from its place in the file."""
    box = landscape.grid.window(shape.bounds)
    grid = landscape.grid[box]
    span, size = grid.shape[0] * grid.shape[1], shape.area / abs(grid.transform.determinant)
    if span > MAX_SPAN_PIXELS or min(size, span) > MAX_SITE_PIXELS:
        raise TooLargeError(
            f"It covers {size:,.0f} pixels and spans {span:,}, where the limits are {MAX_SITE_PIXELS:,} "
            f"and {MAX_SPAN_PIXELS:,}, so split it or coarsen the map."
        )
    covered = covered_hectares(shape, grid) if span else np.zeros(0)
    if not covered.any():
        raise MaskError("It lies off the map.")

    land = landscape.read(grow(box, CONTEXT, landscape.grid.shape))
    hectares = np.zeros(land.truth.shape)
    top, left = box[0].start - land.corner[0], box[1].start - land.corner[1]
    hectares[top : top + grid.shape[0], left : left + grid.shape[1]] = covered
    inside = (hectares > 0) & (land.truth != UNKNOWN)
    if not inside.any():
        raise MaskError("The map has no data there.")
    distance, ordinary = ndimage.distance_transform_edt(~inside), land.ordinary & ~inside
    nearest = distance.min(where=ordinary, initial=np.inf)
    if nearest > CONTEXT:
        raise MaskError(f"No unprotected land with data lies within {CONTEXT} pixels of it.")

    def listed(flags: NDArray[np.bool_]) -> Pixels:
        return (np.argwhere(flags) + land.corner).astype(np.int32)

    return Site(
        derive_seed(seed, zlib.crc32(shape.wkb)),
        listed(inside),
        hectares[inside],
        ring=listed(ordinary & (distance < nearest + RING)),
        neighbours=listed(~ordinary & ~inside & (distance < nearest + RING + _BEYOND_RING)),
    )


def covered_hectares(shape: shapely.Geometry, grid: Grid) -> NDArray[np.float64]:
    """How much of each pixel a valid outline covers, exactly."""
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
    return shares * grid.cell_hectares()


def box_of(pixels: Pixels) -> Window:
    (top, left), (bottom, right) = pixels.min(0).tolist(), pixels.max(0).tolist()
    return slice(top, bottom + 1), slice(left, right + 1)


def within(pixels: Pixels, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    return (pixels.min(1) >= 0) & (pixels[:, 0] < shape[0]) & (pixels[:, 1] < shape[1])
