"""Distances and neighbours on a grid."""

import numpy as np
from dask.system import CPU_COUNT
from numpy.typing import NDArray
from scipy import ndimage

from lulc_explorer.store.grid import Grid

THREADS = min(CPU_COUNT, 4)
"""Each thread holds several arrays as large as the map."""


def ground_spacing(grid: Grid) -> tuple[float, float]:
    """A pixel's height and width in metres at the grid's centre. Without a CRS, one pixel is one unit."""
    if not (side := grid.pixel_size):
        return 1.0, 1.0
    aspect = abs(grid.transform.e / grid.transform.a)
    if grid.crs and grid.crs.is_geographic:
        aspect /= np.cos(np.radians(grid.y.mean()))
    return side * aspect**0.5, side / aspect**0.5


def distance_from(places: NDArray[np.bool_], grid: Grid) -> NDArray[np.float32]:
    """Metres to the nearest true pixel, and infinity when there is none."""
    if not places.any():
        return np.full(places.shape, np.inf, np.float32)
    height, width = spacing = np.array(ground_spacing(grid), np.float32)
    rows, columns = ndimage.distance_transform_edt(~places, spacing, False, True)
    rows -= np.arange(len(rows), dtype=rows.dtype)[:, None]
    columns -= np.arange(columns.shape[1], dtype=columns.dtype)
    return np.hypot(rows.astype(np.float32) * height, columns.astype(np.float32) * width)


def neighbours(values: NDArray, beyond: int) -> list[NDArray]:
    """The map shifted by one pixel in each of eight directions."""
    padded, (height, width) = np.pad(values, 1, constant_values=beyond), values.shape
    return [padded[r : r + height, c : c + width] for r, c in np.ndindex(3, 3) if (r, c) != (1, 1)]
