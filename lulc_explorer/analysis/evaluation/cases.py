"""Which holes to hide. They depend on the maps and the seed alone, so models compare in pairs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice, zip_longest

import numpy as np
import xarray as xr

from lulc_explorer.core.area import Area
from lulc_explorer.core.holes import TILE, park_hole, park_side, random_squares, tile_hole
from lulc_explorer.core.memory import check_memory
from lulc_explorer.core.runs import derive_seed
from lulc_explorer.core.window import Flags, Window
from lulc_explorer.ensemble import MARGIN, Scene
from lulc_explorer.errors import MapError, SettingError
from lulc_explorer.store import Grid, as_landcover, legend_of, to_land

SITE_PIXELS = 2300

_TRIES_PER_CASE = 50


@dataclass(frozen=True)
class Case:
    """One hole, and the square of a map that holds it."""

    cover: xr.DataArray
    square: Window
    hole: Flags
    alone: bool

    def scene(self, context: int) -> Scene:
        """A tile stands alone, as in the paper. A site has all the context that it would have in use."""
        window = self.square.padded(0 if self.alone else max(context, MARGIN), self.cover.shape)
        area = Area.from_raster(self.hole, self.square.relative_to(window).corner)
        return Scene(to_land(as_landcover(self.cover[window])), area)


def choose_cases(
    covers: list[xr.DataArray], *, protocol: str, hectares: float | None, count: int, seed: int
) -> list[Case]:
    """Up to `count` holes that do not overlap, taken from the maps in turn. Each names its ``source``."""
    if protocol not in ("tiles", "sites"):
        raise SettingError(f"The protocol must be 'tiles' or 'sites', not {protocol!r}.")
    if hectares is not None and protocol == "tiles":
        raise SettingError("Tiles have a fixed size, so a size in hectares needs the protocol 'sites'.")
    radii = [None if protocol == "tiles" else _radius(cover, hectares) for cover in covers]
    searches = [
        _search(cover, radius, count, derive_seed(seed, index))
        for index, (cover, radius) in enumerate(zip(covers, radii, strict=True))
    ]
    cases = list(islice(filter(None, chain.from_iterable(zip_longest(*searches))), count))
    if len(cases) < 2:
        raise MapError(
            f"Fewer than two {protocol} that hold no nodata and are at most half water fit on "
            f"{', '.join(cover.source for cover in covers)}, so use a larger map or smaller sites."
        )
    return cases


def _radius(cover: xr.DataArray, hectares: float | None) -> float:
    if hectares is None:
        return math.sqrt(SITE_PIXELS / math.pi)
    pixel_size = Grid.from_array(cover).pixel_size
    if pixel_size is None:
        raise MapError(f"{cover.source} has no coordinate system, so a size in hectares means nothing on it.")
    pixels = hectares * 1e4 / pixel_size**2
    if not 4 <= pixels < math.inf:
        raise SettingError(
            f"A site must cover 4 pixels or more, and {hectares} ha is {pixels:.2g} on {cover.source}."
        )
    return math.sqrt(pixels / math.pi)


def _search(cover: xr.DataArray, radius: float | None, count: int, seed: int) -> Iterator[Case]:
    """Usable squares of a lattice, in random order. Only those tried are read, so the map may be huge."""
    rng = np.random.default_rng(seed)
    side = TILE if radius is None else park_side(radius)
    if side > min(cover.shape):
        return
    check_memory(
        side**2 * (count + 40), f"{count:,} holes of {side:,} x {side:,} pixels", "use smaller sites"
    )
    water, nodata = legend_of(cover).groups.get("water", ()), cover.attrs["_FillValue"]
    found = 0
    for square in random_squares(rng, cover.shape, side, _TRIES_PER_CASE * count):
        truth = cover.variable[square].values
        if (truth != nodata).all() and np.isin(truth, water).mean() <= 0.5:
            hole = tile_hole(found) if radius is None else park_hole(rng, radius)
            found += 1
            yield Case(cover, square, hole, alone=radius is None)
