"""Moving a map to a north-up grid whose cells are of equal area, by nearest neighbour."""

import math
import re

import numpy as np
import pyproj
from affine import Affine
from numpy.typing import NDArray
from pyproj.crs import ProjectedCRS, coordinate_operation
from rasterio.crs import CRS

from lulc_explorer.errors import MapError
from lulc_explorer.store.conventions import parse_crs
from lulc_explorer.store.grid import Bounds, Grid, degrees_of, transformer
from lulc_explorer.store.messages import MapQuestion
from lulc_explorer.store.windowed import Windowed, tiles

# With this false origin, longitudes and latitudes that are mistaken for metres fall off the map.
_ORIGIN = {"false_easting": 4_000_000, "false_northing": 4_000_000}
_WIDE_DEGREES = 100


def regrid(
    pixels: Windowed, crs: CRS | None, transform: Affine, name: str
) -> tuple[Windowed, Grid, list[str]]:
    """Checked `pixels` on a grid that models can use, with a note if any had to be resampled."""
    height, width = pixels.shape
    if not math.sqrt(abs(transform.determinant)) > np.abs(transform[:6]).max() / 1e11:
        raise MapError(f"{name} is damaged, for its pixels have no size or no place.")
    corners = [_apply(transform, column, row) for column in (0, width) for row in (0, height)]
    (left, right), (bottom, top) = ((min(axis), max(axis)) for axis in zip(*corners, strict=True))
    a, b, _, d, e, _ = transform[:6]
    across, down = math.hypot(a, d), math.hypot(b, e)
    shape = max(round((top - bottom) / down), 1), max(round((right - left) / across), 1)
    grid = Grid(crs, Affine(across, 0, left, 0, -down, top), shape)
    grid.check_on_earth(name)
    if crs and not grid.pixel_size:
        raise MapQuestion(f"{name} is off the Earth at {left:.7g}, {top:.7g}, so give its CRS.", "crs")
    notes = [f"{name} is rotated, so it was turned north up by nearest neighbour."] if b or d else []
    if crs and (units := _unequal_units(crs)):
        grid = _equal_area(grid, crs)
        notes = [
            f"{name} is in {units}, so it was moved to an equal-area grid of {grid.transform.a:g} m cells "
            "by nearest neighbour."
        ]
    elif a > 0 > e and not notes:
        return pixels, grid, _distortion(grid, name)
    return _Regridded(pixels, crs, transform, grid), grid, notes


def _distortion(grid: Grid, name: str) -> list[str]:
    """A note if the hectares will differ from a GIS's count of pixels."""
    if not grid.crs or not (size := grid.pixel_size):
        return []
    excess = size**2 / abs(grid.transform.determinant) / grid.crs.linear_units_factor[1] ** 2 - 1
    if abs(excess) < 0.01:
        return []
    return [
        f"The projection of {name} distorts areas, so its pixels are counted at their true size, "
        f"{abs(excess):.0%} {'more' if excess > 0 else 'less'} than their nominal one."
    ]


def _unequal_units(crs: CRS) -> str | None:
    if crs.is_geographic:
        return "degrees"
    method = re.search(r'PROJECTION\["(Mercator|Equirectangular)|METHOD\["(Popular|Mercator)', crs.wkt)
    return method and ("an equirectangular projection" if method[1] == "Equirectangular" else "Mercator")


def _equal_area(grid: Grid, crs: CRS) -> Grid:
    """A grid centred on the map, whose cells are as large as the map's central one."""
    geodetic = degrees_of(crs.wkt)
    bounds: Bounds = grid.bounds
    if crs.is_geographic:
        bounds = bounds[0], max(bounds[1], -90), bounds[2], min(bounds[3], 90)
    x, y = np.meshgrid(np.linspace(bounds[0], bounds[2], 41), np.linspace(bounds[1], bounds[3], 41))
    inset = (x - x.mean()) * 1e-9  # keeps the edges of a world map on their own sides of the date line
    lon, lat = transformer(crs, geodetic).transform(x - inset, y)
    middle_lon, middle_lat = round(lon[20, 20], 2), round(lat[20, 20], 2)
    conversion: pyproj.crs.CoordinateOperation
    if np.ptp(np.unwrap(lon[20], period=360)) > _WIDE_DEGREES:
        conversion = coordinate_operation.LambertCylindricalEqualAreaConversion(
            30, lon[20, 20].round(8), **_ORIGIN
        )
    else:
        conversion = coordinate_operation.LambertAzimuthalEqualAreaConversion(
            middle_lat, middle_lon, **_ORIGIN
        )
    target = parse_crs(ProjectedCRS(conversion, "Local equal-area grid", geodetic_crs=geodetic))
    x, y = transformer(geodetic, target).transform(lon, lat)
    size = float(f"{grid.pixel_size:.3g}")
    shape = math.ceil(np.ptp(y) / size), math.ceil(np.ptp(x) / size)
    return Grid(target, Affine(size, 0, float(x.min()), 0, -size, float(y.max())), shape)


class _Regridded(Windowed):
    def __init__(self, source: Windowed, crs: CRS | None, transform: Affine, grid: Grid) -> None:
        self.source, self.crs, self.to_pixels, self.grid = source, crs, ~transform, grid
        self.shape, self.dtype, self.nodata = grid.shape, source.dtype, source.nodata
        self.middle = _apply(transform, source.shape[1] / 2, source.shape[0] / 2)[0]
        self.reprojects = crs is not grid.crs
        # Over a kilometre a projection is linear to centimetres, except at a world map's seam.
        has_seam = self.reprojects and grid.shape[1] * grid.transform.a > 9e6
        self.spacing = 1 if has_seam else int(np.clip(1000 // grid.transform.a, 1, 32))

    def read(self, rows: slice, columns: slice) -> NDArray:
        return self.glance(rows, columns, 1)

    def glance(self, rows: slice, columns: slice, step: int) -> NDArray:
        down, across = (np.arange(part.start + step // 2, part.stop, step) for part in (rows, columns))
        values = np.full((len(down), len(across)), self.nodata, self.dtype)
        height, width = (size // step for size in self.source.shape)
        for window in tiles(values.shape, 512):
            locate = self._locate_exactly if step > 1 else self._locate
            with np.errstate(invalid="ignore"):
                column, row = (place / step for place in locate(down[window[0]], across[window[1]]))
            inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
            if inside.any():
                row, column = row[inside].astype(np.intp), column[inside].astype(np.intp)
                held = [slice(int(at.min()) * step, (int(at.max()) + 1) * step) for at in (row, column)]
                found = self.source.glance(held[0], held[1], step) if step > 1 else self.source.read(*held)
                values[window][inside] = found[row - row.min(), column - column.min()]
        return values

    def _locate(self, rows: NDArray, columns: NDArray) -> list[NDArray]:
        """Interpolate between nodes fixed to the grid, so that every window agrees with the whole."""
        if self.spacing == 1:
            return list(self._locate_exactly(rows, columns))
        (row, down), (column, across) = (np.divmod(at, self.spacing) for at in (rows, columns))
        nodes = (np.arange(at[0], at[-1] + 2) * self.spacing for at in (row, column))
        row, column = row - row[0], column - column[0]
        places = []
        for exact in self._locate_exactly(*nodes):
            lines = exact[:, column] + np.diff(exact, axis=1)[:, column] * (across / self.spacing)
            places.append(lines[row] + np.diff(lines, axis=0)[row] * (down / self.spacing)[:, None])
        return places

    def _locate_exactly(self, rows: NDArray, columns: NDArray) -> tuple[NDArray, NDArray]:
        x, y = _apply(self.grid.transform, *np.meshgrid(columns + 0.5, rows + 0.5))
        if self.reprojects and self.crs:
            x, y = transformer(self.grid.crs, self.crs).transform(x, y)
            if self.crs.is_geographic:  # the map may run from 0 to 360, or across the date line
                x = (x - self.middle + 180) % 360 + self.middle - 180
        return _apply(self.to_pixels, x, y)


def _apply(transform: Affine, x: float | NDArray, y: float | NDArray) -> tuple:
    a, b, c, d, e, f = transform[:6]
    return a * x + b * y + c, d * x + e * y + f
