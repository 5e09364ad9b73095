"""Shapes on their way to a map: repaired, moved into its CRS, and buffered by ground metres."""

from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from lulc_explorer.store.grid import Grid, ground_axes, transformer


def repair(shapes: NDArray) -> NDArray:
    """Valid shapes that cover what their rings enclose. Overlapping parts unite, and nothing cancels out."""
    shapes = np.array(shapes, dtype=object)
    coordinates, owners = shapely.get_coordinates(shapes, return_index=True)
    shapes[owners[~(np.abs(coordinates) < 1e15).all(axis=1)]] = None
    invalid = ~shapely.is_valid(shapes)
    shapes[invalid] = shapely.make_valid(shapes[invalid], method="structure", keep_collapsed=False)
    shapes[shapely.is_empty(shapes)] = None
    return shapes


def simple_parts(geometries: NDArray) -> NDArray:
    """The points, lines and polygons in any nesting of collections."""
    parts = shapely.get_parts(geometries)
    while (shapely.get_type_id(parts) > shapely.GeometryType.POLYGON).any():
        parts = shapely.get_parts(parts)
    return parts[~shapely.is_empty(parts)]


def polygons_in(geometries: NDArray) -> NDArray:
    parts = simple_parts(geometries)
    return parts[shapely.get_dimensions(parts) == 2]


def across_date_line(shapes: NDArray) -> NDArray:
    """Let longitudes run past 180 in shapes that hug the date line, whose rings would else span the world."""
    points, owners = shapely.get_coordinates(shapes, return_index=True)
    lon = points[:, 0]
    east, west, off_line, far = (
        np.bincount(owners, test, len(shapes)) > 0
        for test in (lon > 0, lon < 0, abs(lon) < 180, abs(lon) < 150)
    )
    if not (wrapped := (east & west & off_line & ~far)[owners] & (lon < 0)).any():
        return shapes
    lon[wrapped] += 360
    return shapely.set_coordinates(shapes.copy(), points)


def reprojected(parts: NDArray, crs: Any, grid: Grid) -> NDArray:
    """Each part in the grid's CRS, or None where that CRS cannot hold it."""
    result = repair(shapely.transform(parts, transformer(crs, grid.crs).transform, interleaved=False))
    left, bottom, right, top = grid.bounds
    if in_degrees := grid.crs and grid.crs.is_geographic:  # the map may run from 0 to 360
        turns = np.round(((left + right) / 2 - shapely.bounds(result)[:, ::2].mean(axis=1)) / 360)
        points, owners = shapely.get_coordinates(result, return_index=True)
        result = shapely.set_coordinates(result, points + turns[owners, None] * (360, 0))
    # A shape on the projection's seam or far side is torn open, and may then sweep over the whole map.
    extent = shapely.box(left, bottom, right, top)
    is_long = shapely.length(result) > (10 if in_degrees else 1000)
    across = np.flatnonzero(is_long & shapely.intersects(extent, result) & ~shapely.covers(extent, result))
    spots = shapely.centroid(shapely.intersection(result[across], extent))
    home = np.column_stack(transformer(grid.crs, crs).transform(*shapely.bounds(spots).T[:2]))
    low, high = np.hsplit(shapely.bounds(parts[across]), 2)
    offset = home - (low + high) / 2
    if crs.is_geographic:
        offset[:, 0] = (offset[:, 0] + 180) % 360 - 180
    reach = (high - low) / 2 + (high - low).max(axis=1, keepdims=True) / 10
    result[across[(np.abs(offset) > reach).any(axis=1)]] = None
    return result


def buffered(parts: NDArray, grid: Grid, metres: float) -> NDArray:
    """Each part is buffered where it is true to the ground, since a projection may stretch and shear it."""
    assert grid.crs
    bounds = np.reshape(grid.bounds, (2, 2))
    centres = shapely.bounds(parts).reshape(-1, 2, 2).mean(axis=1)
    across, down = ground_axes(grid.crs, *centres.clip(*bounds).T)
    width = np.linalg.norm(across, axis=1)
    shear, height = (
        (across * down).sum(axis=1) / width,
        np.linalg.norm(np.cross(across, down), axis=1) / width,
    )
    to_ground = np.array([[width, shear], [0 * width, height]]).transpose(2, 0, 1)
    on_earth = height > 0
    parts, centres, to_ground = parts[on_earth], centres[on_earth], to_ground[on_earth]

    points, at = shapely.get_coordinates(parts, return_index=True)
    local = shapely.set_coordinates(parts, np.einsum("nij,nj->ni", to_ground[at], points - centres[at]))
    local = shapely.buffer(local, metres, quad_segs=16)
    points, at = shapely.get_coordinates(local, return_index=True)
    points = np.einsum("nij,nj->ni", np.linalg.inv(to_ground)[at], points) + centres[at]
    return repair(shapely.set_coordinates(local, points))
