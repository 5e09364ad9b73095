"""The map, the earlier map and the protected land, read a window at a time as plain arrays."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np
import shapely
import xarray as xr
from dask.base import tokenize
from numpy.typing import NDArray
from rasterio.features import geometry_mask

from lulc_explorer.ensemble.scene import Flags, Window
from lulc_explorer.errors import LegendError, MapError
from lulc_explorer.legend import UNKNOWN, Legend
from lulc_explorer.store import Grid, as_landcover, legend_of

_BLOCK = 1024  # windows grow to multiples of this, so that neighbouring sites share a read


@dataclass(frozen=True, eq=False)
class Land:
    """A window of the map. It is all that a worker needs, so workers need no files.

    Attributes
    ----------
    corner
        The row and column of its first pixel on the whole map.
    truth, before
        Indices into ``legend.classes``. `truth` is `UNKNOWN` wherever either date has no data.
    protected
        Pixels that a listed site or other protected land touches.
    keep_area
        Where observed pixels stay, whatever their class.
    """

    grid: Grid
    corner: tuple[int, int]
    legend: Legend
    nodata: int
    truth: NDArray[np.uint8]
    protected: Flags
    before: NDArray[np.uint8] | None
    keep_area: Flags | None

    def __getitem__(self, window: Window) -> Self:
        return replace(
            self,
            grid=self.grid[window],
            corner=(self.corner[0] + window[0].start, self.corner[1] + window[1].start),
            truth=self.truth[window],
            protected=self.protected[window],
            before=None if self.before is None else self.before[window],
            keep_area=None if self.keep_area is None else self.keep_area[window],
        )

    def among(self, codes: tuple[int, ...]) -> Flags:
        """A table that says of each class index whether it is one of `codes`."""
        table = np.zeros(256, bool)
        table[: len(self.legend)] = np.isin(self.legend.codes, codes)
        return table

    @property
    def ordinary(self) -> Flags:
        """Land that counts as evidence."""
        return (self.truth != UNKNOWN) & ~self.protected

    @property
    def developed(self) -> Flags:
        """Developed land at the first date."""
        first = self.truth if self.before is None else self.before
        return self.among(self.legend.groups.get("developed", ()))[first]

    def kept(self, classes: tuple[int, ...]) -> Flags:
        """Pixels that would stay as observed if a site lay on them."""
        kept = self.among(classes)[self.truth if self.before is None else self.before]
        if self.before is not None:
            kept |= self.developed
        return kept if self.keep_area is None else kept | self.keep_area

    def digest(self) -> str:
        grid = self.grid.crs and self.grid.crs.wkt, self.grid.transform[:6], self.corner
        layers = self.truth, self.protected, self.before, self.keep_area
        return tokenize(
            grid, self.legend.to_json(), self.nodata, [np.array(layer, order="C") for layer in layers]
        )

    def as_cover(self, source: str) -> xr.DataArray:
        codes = np.full(256, self.nodata)
        codes[: len(self.legend)] = self.legend.codes
        return self.grid.wrap(codes[self.truth], attrs={"_FillValue": self.nodata, "source": source})


class Landscape:
    """Reads `Land`. The maps may be lazy and as large as a continent."""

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

    def read(self, window: Window) -> Land:
        rows, columns = (
            (part.start // _BLOCK * _BLOCK, min(-(-part.stop // _BLOCK) * _BLOCK, size))
            for part, size in zip(window, self.grid.shape, strict=True)
        )
        return self._read_blocks(rows, columns)[_moved(window, -rows[0], -columns[0])]

    def _read(self, rows: tuple[int, int], columns: tuple[int, int]) -> Land:
        window = slice(*rows), slice(*columns)
        cover, grid = as_landcover(self.cover[window]), self.grid[window]
        legend, before = legend_of(cover), None
        if self.before is not None:
            earlier, found = _on_grid(self.before, grid)
            legend = legend.including(np.unique(earlier[found]))
            before = np.where(found, legend.index(earlier), np.uint8(UNKNOWN))
        truth = legend.index(cover.values)
        if before is not None:
            truth[before == UNKNOWN] = UNKNOWN
        shapes = self._protected.geometries[self._protected.query(shapely.box(*grid.bounds))]
        protected = np.zeros(grid.shape, bool)
        if len(shapes):
            protected = geometry_mask(shapes, grid.shape, grid.transform, all_touched=True, invert=True)
        areas = [area[window].values for area in self.keep_areas]
        keep_area = np.any(areas, 0) if areas else None
        nodata = int(cover.attrs["_FillValue"])
        return Land(grid, (rows[0], columns[0]), legend, nodata, truth, protected, before, keep_area)


def check_pair(cover: xr.DataArray, before: xr.DataArray) -> None:
    """Refuse an earlier map whose pixels or classes cannot be compared with the later one's."""
    name = before.attrs.get("source", "the earlier map")
    if Grid.from_array(before).offset_in(Grid.from_array(cover)) is None:
        raise MapError(
            f"The pixels of {name} do not line up with the later map's, and resampling would invent change, "
            "so export both dates on one grid."
        )
    legend, earlier = legend_of(cover), legend_of(before)
    if legend.name != earlier.name:
        raise LegendError(
            f"The legend of {name} is {earlier.name} and the later map's is {legend.name}, "
            "so use two maps of one edition."
        )
    if before.attrs.get("year", -np.inf) >= cover.attrs.get("year", np.inf):
        raise MapError(
            f"The earlier map is of {before.attrs['year']} and the later one of {cover.attrs['year']}, "
            "so check their order."
        )


def _on_grid(cover: xr.DataArray, grid: Grid) -> tuple[NDArray, Flags]:
    """The codes of a map whose pixels line up with `grid`, and where it has any."""
    own = Grid.from_array(cover)
    top, left = grid.offset_in(own) or (0, 0)
    rows, columns = (
        slice(*np.clip([start, start + length], 0, size).tolist())
        for start, length, size in zip((top, left), grid.shape, own.shape, strict=True)
    )
    codes, found = np.zeros(grid.shape, np.int64), np.zeros(grid.shape, bool)
    if rows.stop > rows.start and columns.stop > columns.start:
        part, place = as_landcover(cover[rows, columns]), _moved((rows, columns), -top, -left)
        codes[place], found[place] = part.values, part.values != part.attrs["_FillValue"]
    return codes, found


def _moved(window: Window, down: int, right: int) -> Window:
    rows, columns = window
    return slice(rows.start + down, rows.stop + down), slice(columns.start + right, columns.stop + right)
