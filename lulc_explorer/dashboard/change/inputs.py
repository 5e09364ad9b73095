"""The Change page's maps and covariates, and the questions that uploading them raises."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import geopandas as gpd
import param
import xarray as xr

from lulc_explorer import change
from lulc_explorer.dashboard.page import PageState, Question
from lulc_explorer.dashboard.state.maps import class_labels
from lulc_explorer.errors import TooLargeError
from lulc_explorer.legend import Legend
from lulc_explorer.store import Grid, as_landcover, legend_of, loaded, open_upload, read_table

DATES = ("before", "after", "later")
MAX_PIXELS = 10_000_000
"""Every change of a setting fits afresh, so larger maps belong on the command line."""

Layers = Mapping[str, xr.DataArray]


class ChangeInputs(PageState):
    maps = param.Dict({}, doc="By date: before, after, and perhaps later.")
    cover = param.Parameter(doc="The later map.")
    covariates = param.Dict({})
    used = param.List([], doc="The names of the covariates that are evidence.")

    def __init__(self, **params: Any) -> None:
        super().__init__(**params)
        self._uploaded: dict[str, xr.DataArray] = {}
        self._polygons: gpd.GeoDataFrame | None = None

    @property
    def legend(self) -> Legend:
        return legend_of(self.cover)

    @property
    def grid(self) -> Grid:
        return Grid.from_array(self.cover)

    def _adopt(self, maps: Layers, covariates: Layers) -> None:
        maps = {date: _checked(cover) for date, cover in maps.items()}
        self.param.update(maps=maps, cover=maps["after"], covariates=dict(covariates), used=list(covariates))

    def upload_map(self, date: str, path: Path) -> None:
        """The sample stays until both the earlier and the later map have come."""

        def read(**answers: Any) -> xr.DataArray:
            return _checked(open_upload(path, "map", **answers))

        def opened(cover: xr.DataArray, _: Any) -> None:
            self._uploaded[date] = cover
            if self._waits_for_a_map():
                return
            if date == "later":
                self.maps = {**self.maps, date: cover}
            else:
                self._adopt(self._uploaded, {})

        self.attempt(date, read, opened, label="Opening the map")

    def _waits_for_a_map(self) -> bool:
        if missing := {"before", "after"} - self._uploaded.keys():
            self.note = f"Now add the {'earlier' if 'before' in missing else 'later'} map."
        return bool(missing)

    def upload_legend(self, path: Path) -> None:
        """Name the classes of the maps that have been uploaded, or else of those on show."""
        maps = dict(self._uploaded or self.maps)

        def read() -> Layers:
            legend = open_upload(path, "legend")
            return {date: as_landcover(cover, legend=legend) for date, cover in maps.items()}

        self.attempt("legend", read, lambda named, _: self._relabel(named), label="Reading the legend")

    def ask_developed(self) -> None:
        def answer(codes: list[int]) -> None:
            maps = self._uploaded or self.maps
            legends = {
                date: legend_of(maps[date]).including(codes).with_groups(developed=codes) for date in maps
            }
            self._relabel({date: maps[date].assign_attrs(legend=legends[date].to_json()) for date in maps})

        if not (self._uploaded and self._waits_for_a_map()):
            classes, ticked = class_labels(self.legend), self.legend.groups.get("developed", ())
            self.question = Question("Which classes are developed land?", answer, classes, ticked=ticked)

    def _relabel(self, maps: Layers) -> None:
        if self._uploaded:
            self._uploaded |= maps
            if self._waits_for_a_map():
                return
        self.param.update(maps={**self.maps, **maps}, cover=maps.get("after", self.cover))

    def upload_raster(self, path: Path, *, categorical: bool = False) -> None:
        """Add each band of a raster as a covariate."""
        name = path.name.partition(".")[0]

        def read(like: xr.DataArray) -> Layers:
            bands = open_upload(path, "raster", read=change.open_bands, like=like)
            if categorical:
                bands = {band: change.as_categories(layer) for band, layer in bands.items()}
            return {name if len(bands) == 1 else f"{name}_{band}": layer for band, layer in bands.items()}

        self._add(name, read)

    def upload_features(self, path: Path) -> None:
        """Add the distance to features. Of polygons with columns, ask whether one of those is meant."""
        name = f"distance to {path.name.partition('.')[0]}"

        def opened(features: gpd.GeoDataFrame, _: Any) -> None:
            def distance() -> None:
                self._add(name, lambda like: {name: change.distance_to(features, like=like)})

            if not (columns := _columns(features)) or not features.geom_type.str.contains("Polygon").any():
                distance()
                return
            self._polygons = features
            uses: dict[str, Callable[[], object]] = {
                "The distance to its shapes": distance,
                "A column of a table": lambda: self.param.update(note="Now add the table."),
                **{f"Its column {column}": partial(self._add_column, features, column) for column in columns},
            }
            self._choose(f"What should be taken from {path.name}?", uses, lambda use: uses[use]())

        self.attempt(name, partial(open_upload, path, "outline"), opened, label="Opening the features")

    def upload_table(self, path: Path) -> None:
        """Join a column of a CSV file to the polygons that came last."""
        if (polygons := self._polygons) is None:
            self.fail("A table is joined to polygons, such as census tracts, so add those first.")
            return

        def ask_column(columns: list[str], _: Any) -> None:
            self._choose(f"Which column of {path.name} is the covariate?", columns, partial(ask_key, columns))

        def ask_key(columns: list[str], column: str) -> None:
            self._choose("Which of its columns identifies a polygon?", columns, partial(ask_match, column))

        def ask_match(column: str, key: str) -> None:
            self._choose(
                f"Which column of the polygons matches {key}?",
                sorted(_columns(polygons), key=lambda own: own.casefold() != key.casefold()),
                lambda own: self._add_column(polygons, column, table=path, key=f"{own}={key}"),
            )

        self.attempt("table", lambda: list(read_table(path)), ask_column, label="Reading the table")

    def _choose(self, text: str, choices: Iterable[str], answer: Callable[[str], object]) -> None:
        self.question = Question(text, answer, {choice: choice for choice in choices})

    def _add_column(self, polygons: gpd.GeoDataFrame, column: str, **join: Any) -> None:
        self._add(column, lambda like: {column: change.attribute(polygons, column, like=like, **join)})

    def _add(self, name: str, read: Callable[[xr.DataArray], Layers]) -> None:
        def add(layers: Layers) -> None:
            used = list(dict.fromkeys([*self.used, *layers]))
            self.param.update(covariates={**self.covariates, **layers}, used=used)

        self.work(f"covariate {name}", partial(read, self.cover), add, label="Reading the covariate")


def _columns(features: gpd.GeoDataFrame) -> list[str]:
    return [str(column) for column in features if column != features.geometry.name]


def _checked(cover: xr.DataArray) -> xr.DataArray:
    if cover.size > MAX_PIXELS:
        raise TooLargeError(
            f"The map has {cover.size:,} pixels and this page takes {MAX_PIXELS:,}, so use lulc change."
        )
    return loaded(cover)
