"""Which map is open, at what pixel size, and with which legend."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any

import param
import xarray as xr

from lulc_explorer import store
from lulc_explorer.dashboard.page import EXAMPLES, PageState, Question, answered
from lulc_explorer.errors import Cancelled, LulcError, SettingError
from lulc_explorer.legend import Legend
from lulc_explorer.store import (
    Grid,
    as_landcover,
    coarsen,
    fetch_nlcd,
    legend_of,
    open_landcover,
    open_upload,
)


class MapState(PageState):
    native = param.ClassSelector(class_=xr.DataArray, doc="The map as it was opened.")
    cover = param.ClassSelector(class_=xr.DataArray, doc="The map that is shown and completed.")
    coarsen = param.Integer(1, bounds=(1, None), doc="How many native pixels make the side of one.")
    resampling = param.Boolean(False, doc="Whether `cover` has yet to catch up with `native` and `coarsen`.")
    focus = param.NumericTuple((0.0, 0.0, 1.0, 1.0), doc="The bounds that the map is asked to show.")

    def __init__(self, cover: xr.DataArray, **params: Any) -> None:
        super().__init__(**params)
        self._show(as_landcover(cover))

    @property
    def legend(self) -> Legend:
        return legend_of(self.cover)

    @property
    def grid(self) -> Grid:
        return Grid.from_array(self.cover)

    def pixel_label(self, factor: int) -> str:
        size = Grid.from_array(self.native).pixel_size
        return f"{factor} x {factor}" if size is None else f"{round(size * factor, 1):,g} m"

    def look_at(self, bounds: tuple[float, ...], *, margin: float = 0) -> None:
        """Show `bounds`, and `margin` times their size on each side."""
        left, bottom, right, top = bounds
        reach = margin * max(right - left, top - bottom, 20 * self.grid.transform.a)
        with param.discard_events(self):
            self.focus = (left - reach, bottom - reach, right + reach, top + reach)
        self.param.trigger("focus")  # the user may have moved since the same bounds were last asked for

    def open_map(self, read: Callable[..., xr.DataArray], *, label: str = "Opening the map") -> None:
        """Show the map that `read` gives, asking for any option that it turns out to need."""
        self.attempt("map", read, self._show, label=label)

    def fetch(self, place: str, *, year: int, size_km: float) -> None:
        """Download NLCD around a latitude and longitude."""

        def read(cancel: Event, progress: Callable[[int, int], object]) -> xr.DataArray:
            def advance(done: int, total: int) -> None:
                if cancel.is_set():
                    raise Cancelled
                progress(done, total)

            lat, lon = parse_place(place)
            return fetch_nlcd(lon=lon, lat=lat, size_km=size_km, year=year, progress=advance)

        self.dismiss()
        self.track("map", read, self._show, label=f"Downloading NLCD {year}")

    def upload_legend(self, path: Path) -> None:
        native = self.native
        self.attempt(
            "map",
            lambda: as_landcover(native, legend=open_upload(path, kind="legend")),
            lambda cover, _: self._relabel(cover),
            label="Reading the legend",
        )

    def _ask(self, key: str, error: store.Question, answer: Callable[[str], object]) -> None:
        if key != "map" and isinstance(error, store.MapQuestion):  # about the open map, not this file
            self.ask_crs()
        else:
            super()._ask(key, error, answer)

    def ask_crs(self) -> None:
        def placed(cover: xr.DataArray, read: Callable[..., xr.DataArray]) -> None:
            if Grid.from_array(cover).transform == Grid.from_array(self.native).transform:
                self._relabel(cover)
                self.look_at(self.focus)
            else:
                self._show(cover, read)

        def answer(crs: str) -> None:
            read = partial(answered, self._read_again, "crs", crs, legend=legend_of(self.native))
            self.attempt("map", read, placed, label="Placing the map")

        text = "This map has no coordinate system, which hectares and outline files need. Which one is it in?"
        self.question = Question(text, answer, example=EXAMPLES["crs"])

    def ask_groups(self) -> None:
        """Ask which classes are developed, and then which are water."""
        native, legend = self.native, legend_of(self.native)
        choices = class_labels(legend)

        def ask(group: str, text: str, answer: Callable[[list[int]], object]) -> None:
            self.question = Question(text, answer, choices, ticked=legend.groups.get(group, ()))

        def finish(developed: list[int], water: list[int]) -> None:
            grouped = legend.with_groups(developed=developed, water=water)
            self._relabel(native.assign_attrs(legend=grouped.to_json()))

        ask(
            "developed",
            "Which of this map's classes are developed land?",
            lambda developed: ask("water", "And which are water?", partial(finish, developed)),
        )

    def _show(self, cover: xr.DataArray, again: Callable[..., xr.DataArray] | None = None) -> None:
        """Put another map in place of the open one."""
        self._read_again = again or partial(open_landcover, cover)
        self.jobs.cancel("coarsen")
        with param.parameterized.batch_call_watchers(self):
            self.param.update(native=cover, cover=cover, coarsen=1, resampling=False)
            # A question that is still open was about the last map.
            self.param.update(note=self.public(cover.attrs.get("note", "")), question=None)
            self.focus = self.grid.bounds
        self.look_at(self.grid.bounds)
        if self.grid.crs is None:
            self.ask_crs()
        else:
            self._ask_for_groups_if_unsaid()

    def _relabel(self, native: xr.DataArray) -> None:
        self.native = native
        self._resample()
        self._ask_for_groups_if_unsaid()

    def _ask_for_groups_if_unsaid(self) -> None:
        if not {"developed", "water"} <= set(legend_of(self.native).groups):
            self.ask_groups()

    @param.depends("coarsen", watch=True)
    def _resample(self) -> None:
        native, factor = self.native, self.coarsen
        self.jobs.cancel("coarsen")
        if factor > 1:
            self.resampling = True
            self.work(
                "coarsen",
                lambda: coarsen(native, factor),
                lambda cover: self.param.update(cover=cover, resampling=False),
                failed=self._stay_native,
            )
        elif self.cover is not native or self.resampling:
            self.param.update(cover=native, resampling=False)

    def _stay_native(self, error: LulcError) -> None:
        self.coarsen = 1
        self.fail(error)


def class_labels(legend: Legend) -> dict[str, int]:
    """Each code by a label that no other class has."""
    return {
        entry.name if entry.name == f"Class {entry.code}" else f"{entry.name} ({entry.code})": entry.code
        for entry in legend.classes
    }


def parse_place(text: str) -> tuple[float, float]:
    """Latitude and longitude from ``42.321, -85.318`` or ``42.321° N, 85.318° W``."""
    part = r"([-+]?\d+(?:\.\d+)?)\s*°?\s*([NSEW]?)"
    found = re.fullmatch(
        rf"\(?{part}\s*[,;\s]\s*{part}\)?", text.strip().upper().replace("\N{MINUS SIGN}", "-")
    )
    if found and (found[2] + found[4] == "" or (found[2] in ("E", "W")) != (found[4] in ("E", "W"))):
        first, second = (
            -abs(float(value)) if side in ("S", "W") else float(value)
            for value, side in (found.group(1, 2), found.group(3, 4))
        )
        lat, lon = (second, first) if found[2] in ("E", "W") else (first, second)
        if abs(lat) <= 90 and abs(lon) <= 180:
            return lat, lon
    raise SettingError(f"{text!r} is not a latitude and a longitude in degrees, such as 42.321, -85.318.")
