"""Which holes to hide. They depend on the maps and the seed alone, so models compare in pairs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice, zip_longest

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from lulc_explorer.core.memory import check_memory
from lulc_explorer.core.runs import derive_seed
from lulc_explorer.ensemble import MARGIN, Scene, grow
from lulc_explorer.errors import MapError, SettingError
from lulc_explorer.store import Grid, as_landcover, legend_of

TILE = 40
SITE_PIXELS = 2300

_TILE_MASKS = (np.s_[10:30, 10:30], np.s_[:20, :], np.s_[20:, :])
_RIPPLES, _RIPPLE_HEIGHT = (2, 3, 4, 5), 0.1
_TRIES_PER_CASE = 50


@dataclass(frozen=True)
class Place:
    """A map to hide holes in."""

    name: str
    cover: xr.DataArray


@dataclass(frozen=True)
class Case:
    """One hole, and the square of the map that holds it."""

    place: Place
    top: int
    left: int
    hole: NDArray[np.bool_]
    alone: bool

    def scene(self, context: int) -> Scene:
        """A tile stands alone, as in the paper. A site has all the context that it would have in use."""
        side, cover = len(self.hole), self.place.cover
        square = slice(self.top, self.top + side), slice(self.left, self.left + side)
        rows, columns = grow(square, 0 if self.alone else max(context, MARGIN), cover.shape)
        land = as_landcover(cover[rows, columns])
        mask = np.zeros(land.shape, bool)
        mask[self.top - rows.start :, self.left - columns.start :][:side, :side] = self.hole
        legend = legend_of(land)
        return Scene(legend.index(land.values), mask, legend, Grid.from_array(land).pixel_size)


def choose_cases(
    places: list[Place], *, protocol: str, hectares: float | None, count: int, seed: int
) -> list[Case]:
    """Up to `count` holes that do not overlap, taken from the places in turn."""
    if protocol not in ("tiles", "sites"):
        raise SettingError(f"The protocol must be 'tiles' or 'sites', not {protocol!r}.")
    if hectares is not None and protocol == "tiles":
        raise SettingError("Tiles have a fixed size, so a size in hectares needs the protocol 'sites'.")
    radii = [None if protocol == "tiles" else _radius(place, hectares) for place in places]
    searches = [
        _search(place, radius, count, derive_seed(seed, index))
        for index, (place, radius) in enumerate(zip(places, radii, strict=True))
    ]
    cases = list(islice(filter(None, chain.from_iterable(zip_longest(*searches))), count))
    if len(cases) < 2:
        raise MapError(
            f"Fewer than two {protocol} that hold no nodata and are at most half water fit on "
            f"{', '.join(place.name for place in places)}, so use a larger map or smaller sites."
        )
    return cases


def _radius(place: Place, hectares: float | None) -> float:
    if hectares is None:
        return math.sqrt(SITE_PIXELS / math.pi)
    pixel_size = Grid.from_array(place.cover).pixel_size
    if pixel_size is None:
        raise MapError(f"{place.name} has no coordinate system, so a size in hectares means nothing on it.")
    pixels = hectares * 1e4 / pixel_size**2
    if not 4 <= pixels < math.inf:
        raise SettingError(
            f"A site must cover 4 pixels or more, and {hectares} ha is {pixels:.2g} on {place.name}."
        )
    return math.sqrt(pixels / math.pi)


def _search(place: Place, radius: float | None, count: int, seed: int) -> Iterator[Case]:
    """Usable squares of a lattice, in random order. Only those tried are read, so the map may be huge."""
    rng = np.random.default_rng(seed)
    side = TILE if radius is None else 2 * math.ceil(radius * (1 + len(_RIPPLES) * _RIPPLE_HEIGHT)) + 2
    rows, columns = (size // side for size in place.cover.shape)
    if not rows * columns:
        return
    check_memory(
        side**2 * (count + 40), f"{count:,} holes of {side:,} x {side:,} pixels", "use smaller sites"
    )
    water, nodata = legend_of(place.cover).groups.get("water", ()), place.cover.attrs["_FillValue"]
    found = 0
    for cell in rng.choice(rows * columns, min(rows * columns, _TRIES_PER_CASE * count), replace=False):
        top, left = (side * int(part) for part in divmod(cell, columns))
        truth = place.cover.variable[top : top + side, left : left + side].values
        if (truth == nodata).any() or np.isin(truth, water).mean() > 0.5:
            continue
        if radius is None:
            hole = np.zeros((TILE, TILE), bool)
            hole[_TILE_MASKS[found % len(_TILE_MASKS)]] = True
        else:
            hole = _park(radius, side, rng)
        found += 1
        yield Case(place, top, left, hole, alone=radius is None)


def _park(radius: float, side: int, rng: np.random.Generator) -> NDArray[np.bool_]:
    """A disc with a rippled edge."""
    offsets = np.arange(side) - (side - 1) / 2
    angle = np.arctan2(offsets[:, None], offsets)
    ripple = sum(
        rng.uniform(0, _RIPPLE_HEIGHT) * np.cos(k * angle + rng.uniform(0, 2 * np.pi)) for k in _RIPPLES
    )
    return np.hypot(offsets[:, None], offsets) < radius * (1 + ripple)
