"""Annual NLCD for any place in the conterminous United States."""

import math
import os
from collections.abc import Iterable
from datetime import date
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
import xarray as xr
from affine import Affine

from lulc_explorer.core.files import StrPath
from lulc_explorer.core.runs import Progress
from lulc_explorer.core.window import Window
from lulc_explorer.errors import DownloadError, SettingError, TooLargeError
from lulc_explorer.legend import NLCD
from lulc_explorer.store.conventions import parse_crs
from lulc_explorer.store.grid import Bounds, Grid, transformer
from lulc_explorer.store.messages import OutlineQuestion, warn_notes
from lulc_explorer.store.sources import nlcd_service
from lulc_explorer.store.sources.cache import Tile, TileCache
from lulc_explorer.store.vectors.outlines import read_outlines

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

_CELL = 30
_NOT_COVERED = "NLCD does not cover this place: it maps the land of the conterminous United States"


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
    progress: Progress | None = None,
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
        window = _around_box(bbox)
    elif outline is not None:
        window = _around_outline(outline, margin_km)
    elif lon is None or lat is None:
        raise SettingError("Give both a longitude and a latitude.")
    else:
        window = _around_point(lon, lat, size_km)
    is_series = isinstance(year, Iterable) and not isinstance(year, str)
    years = _years(year if is_series else [year])  # type: ignore[arg-type, list-item]
    root = cache_dir or os.environ.get("LULC_CACHE_DIR") or platformdirs.user_cache_dir("lulc-explorer")
    cache = TileCache(
        Path(root).expanduser(), base_url or os.environ.get("LULC_NLCD_URL") or nlcd_service.URL
    )
    codes, dates = _mosaic(window, years, cache, refresh, progress or (lambda *_: None))

    notes = []
    if (max(dates) - min(dates)).days > _SAME_COLLECTION_DAYS:
        notes.append(
            f"Its tiles were fetched between {min(dates)} and {max(dates)} and may be of different NLCD "
            "collections, so refresh them before comparing places or years."
        )
    attrs = {
        "_FillValue": np.uint8(nlcd_service.NODATA),
        "legend": NLCD.to_json(),
        "fetched": str(min(dates)),
    }
    attrs |= {"source": "Annual NLCD"} | warn_notes(notes)
    first = _national_grid()[window].wrap(codes[0], name="landcover", attrs=attrs)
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
    window: Window, years: list[int], cache: TileCache, refresh: bool, progress: Progress
) -> tuple[np.ndarray, list[date]]:
    nation = _national_grid()
    shape = len(years), *window.shape
    corners = list(product(*(range(part.start // _TILE * _TILE, part.stop, _TILE) for part in window)))
    km2, total = np.prod(shape, dtype=float) * _CELL**2 / 1e6, len(corners) * len(years)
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
        for corner in corners:
            place = Window.at(corner, (_TILE, _TILE))
            grid = nation[place]
            tile, is_cached = _tile(cache, grid, year, refresh)
            blank += [] if is_cached else [(grid, tile)]
            shared = window.relative_to(place).clipped(place.shape)
            layer[shared.shifted(*place.corner).relative_to(window)] = tile.codes[shared]
            dates.append(tile.fetched)
            progress(len(dates), total)
        if (layer == nlcd_service.NODATA).all():
            raise DownloadError(f"{_NOT_COVERED}, and the service has no data here for {year}.")
        # Blank tiles are kept only now that the service has shown that it is giving data at all.
        for grid, tile in blank:
            cache.put(grid, year, tile)
    return codes, dates


def _tile(cache: TileCache, grid: Grid, year: int, refresh: bool) -> tuple[Tile, bool]:
    """A tile, and whether it is in the cache now."""
    if not refresh and (tile := cache.get(grid, year)):
        return tile, True
    with cache.downloading():
        if not refresh and (tile := cache.get(grid, year)):  # another process fetched it meanwhile
            return tile, True
        tile = Tile(nlcd_service.download(cache.url, grid, year), date.today())
        has_data = bool((tile.codes != nlcd_service.NODATA).any())
        if has_data:
            cache.put(grid, year, tile)
        return tile, has_data


def _national_grid() -> Grid:
    return Grid(parse_crs(5070), Affine(_CELL, 0, -2_415_585, 0, -_CELL, 3_314_805), (105_000, 160_000))


def _around_point(lon: float, lat: float, size_km: float) -> Window:
    _check_degrees(lon, lat)
    if not 0 < size_km < math.inf:
        raise SettingError(f"The size must be a positive number of kilometres, not {size_km!r}.")
    nation = _national_grid()
    x, y = transformer(parse_crs(4326), nation.crs).transform(lon, lat)
    half = max(round(size_km * 1000 / _CELL), 1) * _CELL / 2
    left, bottom = (15 + _CELL * np.floor((centre - half) / _CELL) for centre in (x, y))
    return _window(
        (left, bottom, left + 2 * half, bottom + 2 * half), f" ({lon:g}, {lat:g} as longitude, latitude)"
    )


def _around_box(bbox: Bounds) -> Window:
    if len(bbox) != 4 or not (bbox[0] < bbox[2] and bbox[1] < bbox[3]):
        raise SettingError(f"The box must be west, south, east and north in that order, not {tuple(bbox)}.")
    _check_degrees(*bbox[:2])
    _check_degrees(*bbox[2:])
    return _window(transformer(parse_crs(4326), _national_grid().crs).transform_bounds(*bbox))


def _around_outline(outline: Any, margin_km: float) -> Window:
    if not 0 <= margin_km < math.inf:
        raise SettingError(f"The margin must be zero or more kilometres, not {margin_km!r}.")
    features = read_outlines(outline)
    if not features.crs:
        raise OutlineQuestion(
            f"{features.attrs['source']} does not say what CRS it is in, so give it.", "crs"
        )
    bounds = features.to_crs(5070).total_bounds + np.array([-1, -1, 1, 1]) * max(margin_km * 1000, 1e-3)
    return _window(tuple(bounds))


def _check_degrees(lon: float, lat: float) -> None:
    if not (-180 <= lon <= 180 and -90 <= lat <= 90):
        raise SettingError(f"{lon:g}, {lat:g} is not a longitude and a latitude in degrees, in that order.")


def _window(bounds: Bounds, detail: str = "") -> Window:
    if np.isfinite(bounds).all() and (window := _national_grid().window(bounds)).size:
        return window
    raise DownloadError(f"{_NOT_COVERED}{detail}.")
