"""Sites as pixels, and the land around them, which is read a window at a time."""

import zlib
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
import shapely
import xarray as xr
from dask.base import tokenize
from numpy.typing import NDArray
from rasterio.features import shapes as traced
from scipy import ndimage

from lulc_explorer.core.area import Area
from lulc_explorer.core.land import BEFORE, Land
from lulc_explorer.core.runs import derive_seed
from lulc_explorer.core.window import Flags, Window
from lulc_explorer.errors import MaskError, TooLargeError
from lulc_explorer.legend import UNKNOWN
from lulc_explorer.store import Grid, as_landcover, burn, legend_of, open_area, polygons_in, read_earlier

MAX_SITE_PIXELS = 1_000_000
MAX_SPAN_PIXELS = 16_000_000

CONTEXT = 128
"""How far from a site, in pixels, there must be ordinary land."""

RING = 10
"""The width of a site's ring in pixels, from the nearest ordinary land outwards."""

_BEYOND_RING = 14  # with the ring, as far as the default model sees pixel by pixel
_BLOCK = 1024  # windows grow to multiples of this, so that neighbouring sites share a read


@dataclass(frozen=True, eq=False)
class Surroundings:
    """A window of the map, and what is protected in it. It is all that a worker needs, so it needs no files.

    Attributes
    ----------
    land
        With any earlier map as a covariate. Its classes are unknown wherever either date has no data.
    window
        Where it lies on the whole map.
    protected
        Pixels that a listed site or other protected land touches.
    keep_area
        Where observed pixels stay, whatever their class.
    """

    land: Land
    grid: Grid
    window: Window
    nodata: int
    protected: Flags
    keep_area: Flags | None

    def __getitem__(self, part: Window) -> Self:
        grid = self.grid[part]
        return replace(
            self,
            land=replace(self.land[part], pixel_size=grid.pixel_size),
            grid=grid,
            window=part.shifted(*self.window.corner),
            protected=self.protected[part],
            keep_area=None if self.keep_area is None else self.keep_area[part],
        )

    @cached_property
    def ordinary(self) -> Flags:
        """Land that counts as evidence."""
        return self.land.known & ~self.protected

    @cached_property
    def first(self) -> Land:
        """The land at the first date, in the same legend."""
        if (before := self.land.covariate(BEFORE)) is None:
            return self.land
        indices = np.full(UNKNOWN + 1, UNKNOWN, np.uint8)
        indices[: len(before.codes)] = self.land.legend.index(before.codes)
        return replace(self.land, classes=indices[np.fmin(before.values, UNKNOWN).astype(np.uint8)])

    @cached_property
    def developed(self) -> Flags:
        """Developed land at the first date."""
        return self.first.among(self.land.legend.groups["developed"])

    def kept(self, classes: tuple[int, ...]) -> Flags:
        """Pixels that would stay as observed if a site lay on them."""
        kept = self.first.among(classes)
        if self.land.covariate(BEFORE):
            kept |= self.developed
        return kept if self.keep_area is None else kept | self.keep_area

    def digest(self) -> str:
        grid, land = (self.grid.crs and self.grid.crs.wkt, self.grid.transform[:6], self.window), self.land
        layers = land.classes, self.protected, self.keep_area, *(layer.values for layer in land.covariates)
        meanings = (
            land.legend.to_json(),
            self.nodata,
            [(layer.name, layer.codes) for layer in land.covariates],
        )
        return tokenize(grid, meanings, [np.array(layer, order="C") for layer in layers])


class MapReader:
    """Reads `Surroundings`. The maps may be lazy and as large as a continent."""

    def __init__(
        self,
        cover: xr.DataArray,
        before: xr.DataArray | None,
        protected: list[shapely.Geometry],
        keep_areas: list[xr.DataArray],
    ) -> None:
        self.cover, self.before, self.keep_areas = cover, before, keep_areas
        self.grid, self._protected = Grid.from_array(cover), shapely.STRtree(protected)
        self._read_blocks = lru_cache(maxsize=6)(self._read)

    def around(self, window: Window, pixels: int) -> Surroundings:
        """A window of the map with a margin."""
        window = window.padded(pixels, self.grid.shape)
        blocks = self._read_blocks(*((part.start // _BLOCK, -(-part.stop // _BLOCK)) for part in window))
        return blocks[window.relative_to(blocks.window)]

    def _read(self, rows: tuple[int, int], columns: tuple[int, int]) -> Surroundings:
        window = Window(slice(*rows), slice(*columns)).scaled(_BLOCK).clipped(self.grid.shape)
        cover, grid = as_landcover(self.cover[window]), self.grid[window]
        legend, earlier = legend_of(cover), () if self.before is None else (read_earlier(self.before, grid),)
        legend = legend.including(code for layer in earlier for code in layer.codes)
        land = Land(legend.index(cover.values), legend, grid.pixel_size, earlier)
        for layer in earlier:
            land = land.erased(np.isnan(layer.values))
        shapes = self._protected.geometries[self._protected.query(shapely.box(*grid.bounds))]
        protected = burn(polygons_in(shapes), grid).load()
        areas = [area[window].values for area in self.keep_areas]
        keep_area = np.any(areas, 0) if areas else None
        return Surroundings(land, grid, window, int(cover.attrs["_FillValue"]), protected, keep_area)


@dataclass(frozen=True, eq=False)
class Site:
    """One outline, in the rows and columns of the whole map.

    Attributes
    ----------
    area, hectares
        The pixels with data that it touches, and how much of each it covers.
    outline
        The part of its shape that lies on those pixels.
    ring
        The ordinary land around it.
    neighbours
        The hidden land around it. A placebo takes this along, so it sees no more than the site does.
    """

    seed: int
    area: Area
    hectares: NDArray[np.float64]
    outline: shapely.Geometry
    ring: Area
    neighbours: Area

    def part(self, shape: shapely.Geometry, grid: Grid) -> Self:
        """The same site, of which only what lies in `shape` is counted."""
        window = self.area.window
        shares = np.zeros(window.shape)
        if shape.area:
            counted = open_area(shape, grid[window])
            shares[*counted.pixels.T] = counted.shares
        area = replace(self.area, shares=shares[*self.area.within(window).pixels.T])
        return replace(self, area=area, hectares=hectares_on(area, grid))


def locate(shape: shapely.Geometry, reader: MapReader, seed: int) -> Site:
    """Lay an outline on the map. Its seed follows from its shape, not from its place in the file."""
    box, size = reader.grid.window(shape.bounds), shape.area / abs(reader.grid.transform.determinant)
    if box.size > MAX_SPAN_PIXELS or min(size, box.size) > MAX_SITE_PIXELS:
        raise TooLargeError(
            f"It covers {size:,.0f} pixels and spans {box.size:,}, where the limits are {MAX_SITE_PIXELS:,} "
            f"and {MAX_SPAN_PIXELS:,}, so split it or coarsen the map."
        )
    if not box.size or not (area := open_area(shape, reader.grid)):
        raise MaskError("It lies off the map.")
    near = reader.around(box, CONTEXT)
    area = area.only(near.land.known[*area.within(near.window).pixels.T])
    if not area:
        raise MaskError("The map has no data there.")
    mapped = area.shares.sum() > size * (1 - 1e-6)
    outside = ~area.within(near.window).mask(near.land.shape)
    distance, ordinary = ndimage.distance_transform_edt(outside), near.ordinary & outside
    nearest = distance.min(where=ordinary, initial=np.inf)
    if nearest > CONTEXT:
        raise MaskError(f"No unprotected land with data lies within {CONTEXT} pixels of it.")
    ring = ordinary & (distance < nearest + RING)
    neighbours = ~ordinary & outside & (distance < nearest + RING + _BEYOND_RING)
    return Site(
        derive_seed(seed, zlib.crc32(shape.wkb)),
        area,
        hectares_on(area, reader.grid),
        shape if mapped else shapely.multipolygons(polygons_in(shape & _footprint(area, reader.grid))),
        Area.from_raster(ring, near.window.corner),
        Area.from_raster(neighbours, near.window.corner),
    )


def _footprint(area: Area, grid: Grid) -> shapely.Geometry:
    inside = area.within(area.window).mask(area.window.shape)
    parts = traced(inside.view(np.uint8), inside, transform=grid[area.window].transform)
    return shapely.union_all([shapely.geometry.shape(part) for part, _ in parts])


def hectares_on(area: Area, grid: Grid) -> NDArray[np.float64]:
    """`Area.hectares` on a grid that may be too large to work out every cell of."""
    return area.within(area.window).hectares(grid[area.window].cell_hectares())
