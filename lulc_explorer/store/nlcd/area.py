"""The national grid, and the window of it that a point, a box or an outline asks for."""

import math
from typing import Any

import numpy as np
from affine import Affine

from lulc_explorer.core.window import Window
from lulc_explorer.errors import DownloadError, SettingError
from lulc_explorer.store.conventions import parse_crs
from lulc_explorer.store.grid import Bounds, Grid, transformer
from lulc_explorer.store.messages import OutlineQuestion
from lulc_explorer.store.outlines import read_outlines

CELL = 30
NOT_COVERED = "NLCD does not cover this place: it maps the land of the conterminous United States"


def national_grid() -> Grid:
    return Grid(parse_crs(5070), Affine(CELL, 0, -2_415_585, 0, -CELL, 3_314_805), (105_000, 160_000))


def around_point(lon: float, lat: float, size_km: float) -> Window:
    _check_degrees(lon, lat)
    if not 0 < size_km < math.inf:
        raise SettingError(f"The size must be a positive number of kilometres, not {size_km!r}.")
    nation = national_grid()
    x, y = transformer(parse_crs(4326), nation.crs).transform(lon, lat)
    half = max(round(size_km * 1000 / CELL), 1) * CELL / 2
    left, bottom = (15 + CELL * np.floor((centre - half) / CELL) for centre in (x, y))
    return _window(
        (left, bottom, left + 2 * half, bottom + 2 * half), f" ({lon:g}, {lat:g} as longitude, latitude)"
    )


def around_box(bbox: Bounds) -> Window:
    if len(bbox) != 4 or not (bbox[0] < bbox[2] and bbox[1] < bbox[3]):
        raise SettingError(f"The box must be west, south, east and north in that order, not {tuple(bbox)}.")
    _check_degrees(*bbox[:2])
    _check_degrees(*bbox[2:])
    return _window(transformer(parse_crs(4326), national_grid().crs).transform_bounds(*bbox))


def around_outline(outline: Any, margin_km: float) -> Window:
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
    if np.isfinite(bounds).all():
        rows, columns = national_grid().window(bounds)
        if rows.stop > rows.start and columns.stop > columns.start:
            return rows, columns
    raise DownloadError(f"{NOT_COVERED}{detail}.")
