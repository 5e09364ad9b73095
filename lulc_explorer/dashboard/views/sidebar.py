"""The side bar: which map, which area, which models, and the run."""

from typing import Any

import panel as pn
from markupsafe import Markup

from lulc_explorer.dashboard.parts import (
    WIDE,
    Upload,
    View,
    button,
    choice,
    column,
    disable,
    dot,
    download,
    fold,
    html,
    join,
    on,
    row,
    section,
    sidebar,
    text,
)
from lulc_explorer.dashboard.state import Run
from lulc_explorer.dashboard.views.labels import hectares
from lulc_explorer.store import NAMED_PLACES, NLCD_YEARS, SAMPLES

_FACTORS = (1, 2, 3, 4, 6, 10)


class Sidebar(View):
    notebook_height = 780

    def layout(self) -> pn.Column:
        state = self.state
        outline = Upload(
            state,
            state.upload_outline,
            name="upload-outline",
            hint="GeoPackage, GeoJSON, KML, KMZ, a zipped shapefile or a raster",
        )
        area = section("Area", html(self._area, state.param.pixels), fold("From a file", outline))
        return sidebar(MapSource(state), area, Settings(state), footer=[RunControls(state)])

    def _area(self) -> Markup:
        state = self.state
        if not state.pixels:
            return text('<p class="hint">Drag a box or a lasso on the map.</p>')
        size = "" if state.hectares is None else f"{hectares(state.hectares, scale=state.hectares)} ha"
        return text('<p class="line" id="area"><b>{}</b><small>{:,} pixels</small></p>', size, state.pixels)


class MapSource(View):
    """Open a sample, a place in NLCD or a file, and choose its pixel size and legend."""

    def layout(self) -> pn.Column:
        state = self.state
        hint = "GeoTIFF, NetCDF, ERDAS, ASCII grid, a zip of one, or results that you exported"
        sources = {
            "Sample": column(self._samples()),
            "NLCD": self._nlcd(),
            "File": column(Upload(state, state.upload_map, name="upload-map", hint=hint)),
        }
        kind = pn.widgets.RadioButtonGroup(options=list(sources), **WIDE)

        def switch() -> None:
            for name, controls in sources.items():
                controls.visible = name == kind.value

        def sizes() -> dict[str, int]:
            factors = sorted({*_FACTORS, state.coarsen})
            return {f"{state.pixel_label(n)} pixels{' (native)' * (n == 1)}": n for n in factors}

        on(switch, kind.param.value)
        legend = fold(
            "Legend",
            button("Choose developed and water", state.ask_groups, **WIDE),
            Upload(
                state,
                state.upload_legend,
                name="upload-legend",
                hint="A CSV of codes, names and colours, or a QGIS style",
            ),
        )
        return section(
            "Map", kind, *sources.values(), choice(state.param.coarsen, sizes, state.param.native), legend
        )

    def _samples(self) -> pn.widgets.Select:
        state = self.state

        def offer() -> dict[str, str]:
            titles = {title: name for name, title in SAMPLES.items()}
            return titles if state.sample else {"Choose a sample…": "", **titles}

        return choice(state.param.sample, offer)

    def _nlcd(self) -> pn.Column:
        places = {name: f"{lat}, {lon}" for name, (lon, lat) in NAMED_PLACES.items()}
        named = pn.widgets.Select(options={**places, "Elsewhere in the lower 48": ""}, **WIDE)
        typed = pn.widgets.TextInput(
            label="Latitude, longitude", value=named.value, placeholder="42.321, -85.318", **WIDE
        )
        named.param.watch(lambda event: event.new and typed.param.update(value=event.new), "value")
        typed.param.watch(
            lambda event: named.param.update(value=event.new * (event.new in places.values())), "value"
        )
        year = pn.widgets.Select(label="Year", options=sorted(NLCD_YEARS, reverse=True), **WIDE)
        size = pn.widgets.Select(
            label="Width", options={f"{km} km": km for km in (10, 20, 50, 100)}, value=20, **WIDE
        )
        fetch = button(
            "Fetch", lambda: self.state.fetch(typed.value, year=year.value, size_km=size.value), align="end"
        )
        return column(named, typed, row(year, size, fetch, gap=6), gap=6)


class Settings(View):
    """Which models run, and how."""

    def layout(self) -> pn.Column:
        state, widgets = self.state, pn.widgets
        models = widgets.CheckBoxGroup.from_param(state.param.models, css_classes=["columns"], **WIDE)
        samples = self._whole_number("samples", f"from 1 to {state.param.samples.bounds[1]:,}", step=50)
        seed = self._whole_number("seed", "of 0 or more", placeholder="Random")
        temperature = widgets.FloatSlider(
            label="Temperature", start=0.25, end=2, step=0.05, tooltips=False, **WIDE
        )
        automatic = widgets.Checkbox.from_param(
            state.param.automatic_temperature, label="Choose it on practice holes", **WIDE
        )
        temperature.param.watch(
            lambda event: state.param.update(temperature=round(event.new, 2)), "value_throttled"
        )

        def follow() -> None:
            chosen = state.automatic_temperature
            label = "Temperature: automatic" if chosen else "Temperature"
            temperature.param.update(
                value=state.temperature, disabled=chosen, show_value=not chosen, label=label
            )

        on(follow, state.param.temperature, state.param.automatic_temperature)
        return section("Models", models, row(samples, seed), temperature, automatic)

    def _whole_number(self, name: str, allowed: str, **options: Any) -> pn.widgets.IntInput:
        state, box = self.state, pn.widgets.IntInput(label=name.capitalize(), **options, **WIDE)

        def follow() -> None:
            box.value = getattr(state, name)

        def submit(event: Any) -> None:
            try:
                setattr(state, name, event.new)
            except ValueError:
                typed = "blank" if event.new is None else event.new
                state.fail(f"{box.label} must be a whole number {allowed}, not {typed}.")
                follow()

        on(follow, state.param[name])
        box.param.watch(submit, "value")
        return box


class RunControls(View):
    """Run and Cancel, each model's progress, and the exports."""

    def layout(self) -> pn.Column:
        state = self.state
        run, cancel = (
            button("Run", state.run, color="primary", **WIDE),
            button("Cancel", state.cancel, **WIDE),
        )
        ensembles = download(state, "Export NetCDF", state.export_ensembles)
        layer = download(state, "Layer GeoTIFF", state.export_layer)

        def enable() -> None:
            disable(run, state.obstacle)
            disable(cancel, "Nothing is running." * (not state.running))
            disable(ensembles, "Export waits for a finished run." * (not state.finished))
            disable(layer, "No result is on the map." * (state.shown is None))
            ensembles.label = f"Export {'zip' if len(state.finished) > 1 else 'NetCDF'}"

        changes = state.param.runs, state.param.mask, state.param.models, state.param.shown
        on(enable, *changes)
        return column(row(run, cancel), html(self._progress, *changes), row(ensembles, layer))

    def _progress(self) -> Markup:
        if self.state.runs:
            return join(map(_bar, self.state.runs.values()))
        return text('<p class="hint">{}</p>', self.state.obstacle)


def _bar(run: Run) -> Markup:
    wanted = run.settings["samples"]
    words = {
        "running": f"{run.members:,} of {wanted:,}" if run.members else "starting",
        "done": f"{run.members:,} done",
        "cancelled": f"cancelled at {run.members:,}",
        "failed": "failed",
    }
    return text(
        '<div data-run="{model}" data-status="{}"><p class="line"><small>{}{model}</small>'
        '<small class="end">{}</small></p>'
        '<div class="track"><i style="width:{:.0%};background:{}"></i></div></div>',
        *(run.status, dot(run.color), words[run.status], run.members / wanted, run.color),
        model=run.model,
    )
