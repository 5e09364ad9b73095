"""Annual NLCD for any place in the conterminous United States."""

import os
from collections.abc import Callable, Iterable
from datetime import date
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
import xarray as xr

from lulc_explorer.core.files import StrPath
from lulc_explorer.core.window import Window
from lulc_explorer.errors import DownloadError, SettingError, TooLargeError
from lulc_explorer.legend import NLCD
from lulc_explorer.store.grid import Bounds, Grid
from lulc_explorer.store.messages import warn_notes
from lulc_explorer.store.nlcd import area, service
from lulc_explorer.store.nlcd.cache import Cache, Tile

NLCD_YEARS = range(1985, 2026)
NAMED_PLACES = {
    "Battle Creek, Michigan": (-85.318, 42.321),
    "Chester County, Pennsylvania": (-75.75, 39.97),
    "Durham, North Carolina": (-78.90, 35.99),
    "Madison, Wisconsin": (-89.40, 43.07),
    "Boise, Idaho": (-116.20, 43.62),
    "Santa Barbara, California": (-119.70, 34.47),
}
"""Longitudes and latitudes."""

MAX_KM2 = 200_000
MAX_TILES = 1000
_TILE = 1000  # cells a side; it divides the national grid
_SAME_COLLECTION_DAYS = 90


def fetch_nlcd(
    *,
    lon: float | None = None,
    lat: float | None = None,
    size_km: float = 20,
    bbox: Bounds | None = None,
    outline: Any = None,
    margin_km: float = 5,
    year: int | Iterable[int] = NLCD_YEARS[-1],
    refresh: bool = False,
    base_url: str | None = None,
    cache_dir: StrPath | None = None,
    progress: Callable[[int, int], object] | None = None,
) -> xr.DataArray:
    """Fetch Annual NLCD in its own 30 m cells, from the cache or else from the USGS.

    Parameters
    ----------
    lon, lat, size_km
        A square around a point.
    bbox
        Or west, south, east and north in degrees.
    outline, margin_km
        Or anything with a CRS that `read_outlines` takes, and the land around it that a model needs.
    year
        From 1985 to 2025, or several such years.
    refresh
        Download again what is in the cache. The USGS revises every year with each new collection.
    base_url, cache_dir
        By default ``LULC_NLCD_URL`` and ``LULC_CACHE_DIR``, or else the USGS and the user's cache folder.
    progress
        Called with the tiles done and their total. An error raised in it stops the download.

    Returns
    -------
    xarray.DataArray
        Land cover ``(y, x)`` in EPSG:5070, or ``(year, y, x)`` if `year` is a sequence.
    """
    if [lon is not None or lat is not None, bbox is not None, outline is not None].count(True) != 1:
        raise SettingError("Give one place: a longitude and latitude, a bounding box or an outline.")
    if bbox is not None:
        window = area.around_box(bbox)
    elif outline is not None:
        window = area.around_outline(outline, margin_km)
    elif lon is None or lat is None:
        raise SettingError("Give both a longitude and a latitude.")
    else:
        window = area.around_point(lon, lat, size_km)
    is_series = isinstance(year, Iterable) and not isinstance(year, str)
    years = _years(year if is_series else [year])  # type: ignore[arg-type, list-item]
    root = cache_dir or os.environ.get("LULC_CACHE_DIR") or platformdirs.user_cache_dir("lulc-explorer")
    cache = Cache(Path(root).expanduser(), base_url or os.environ.get("LULC_NLCD_URL") or service.URL)
    codes, dates = _mosaic(window, years, cache, refresh, progress or (lambda *_: None))

    notes = []
    if (max(dates) - min(dates)).days > _SAME_COLLECTION_DAYS:
        notes.append(
            f"Its tiles were fetched between {min(dates)} and {max(dates)} and may be of different NLCD "
            "collections, so refresh them before comparing places or years."
        )
    attrs = {"_FillValue": np.uint8(service.NODATA), "legend": NLCD.to_json(), "fetched": str(min(dates))}
    attrs |= {"source": "Annual NLCD"} | warn_notes(notes)
    first = area.national_grid()[window].wrap(codes[0], name="landcover", attrs=attrs)
    if is_series:
        return first.expand_dims(year=years).copy(data=codes)
    return first.assign_attrs(source=f"Annual NLCD {years[0]}", year=years[0])


def _years(asked: Iterable[int]) -> list[int]:
    years = list(asked)
    if not years:
        raise SettingError("There is no year to fetch.")
    for year in years:
        if year not in NLCD_YEARS:
            raise SettingError(
                f"Annual NLCD runs from {NLCD_YEARS[0]} to {NLCD_YEARS[-1]}, so it has no year {year!r}."
            )
    return sorted({int(year) for year in years})


def _mosaic(
    window: Window, years: list[int], cache: Cache, refresh: bool, progress: Callable[[int, int], object]
) -> tuple[np.ndarray, list[date]]:
    nation = area.national_grid()
    shape = len(years), *nation[window].shape
    corners = list(product(*(range(part.start // _TILE * _TILE, part.stop, _TILE) for part in window)))
    km2, total = np.prod(shape, dtype=float) * area.CELL**2 / 1e6, len(corners) * len(years)
    if km2 > MAX_KM2 or total > MAX_TILES:
        raise TooLargeError(
            f"The request is for {km2:,.0f} km² in {total:,} tiles over all its years, "
            f"and the limits are {MAX_KM2:,} km² and {MAX_TILES:,} tiles."
        )
    codes = np.empty(shape, np.uint8)
    dates: list[date] = []
    progress(0, total)
    for layer, year in zip(codes, years, strict=True):
        blank = []
        for top, left in corners:
            grid = nation[top : top + _TILE, left : left + _TILE]
            tile, is_cached = _tile(cache, grid, year, refresh)
            blank += [] if is_cached else [(grid, tile)]
            down, across = (
                slice(max(part.start, edge), min(part.stop, edge + _TILE))
                for part, edge in zip(window, (top, left), strict=True)
            )
            layer[_from(down, window[0].start), _from(across, window[1].start)] = tile.codes[
                _from(down, top), _from(across, left)
            ]
            dates.append(tile.fetched)
            progress(len(dates), total)
        if (layer == service.NODATA).all():
            raise DownloadError(f"{area.NOT_COVERED}, and the service has no data here for {year}.")
        # Blank tiles are kept only now that the service has shown that it is giving data at all.
        for grid, tile in blank:
            cache.put(grid, year, tile)
    return codes, dates


def _tile(cache: Cache, grid: Grid, year: int, refresh: bool) -> tuple[Tile, bool]:
    """A tile, and whether it is in the cache now."""
    if not refresh and (tile := cache.get(grid, year)):
        return tile, True
    with cache.downloading():
        if not refresh and (tile := cache.get(grid, year)):  # another process fetched it meanwhile
            return tile, True
        tile = Tile(service.download(cache.url, grid, year), date.today())
        has_data = bool((tile.codes != service.NODATA).any())
        if has_data:
            cache.put(grid, year, tile)
        return tile, has_data


def _from(part: slice, origin: int) -> slice:
    return slice(part.start - origin, part.stop - origin)
