"""The Change page: its side bar and its map, beside the tabs about the network."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Self

import panel as pn
import xarray as xr
from markupsafe import Markup

from lulc_explorer import change
from lulc_explorer.dashboard.change.inputs import DATES
from lulc_explorer.dashboard.change.state import LAYERS, ChangeState
from lulc_explorer.dashboard.change.tabs import EvidenceTab, NetworkTab, TablesTab, ValidationTab
from lulc_explorer.dashboard.parts import (
    FULL,
    WIDE,
    Tabs,
    Upload,
    View,
    button,
    choice,
    column,
    disable,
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
from lulc_explorer.dashboard.state.maps import class_labels
from lulc_explorer.dashboard.style import PAPER
from lulc_explorer.dashboard.views import MapView
from lulc_explorer.ensemble import save_geotiff
from lulc_explorer.store import SAMPLE_YEARS, open_sample, open_sample_drivers

_SAMPLE = "plum_island"
_ROLES = {"before": "From", "after": "To", "later": "Checked on"}
_MAP_UPLOADS = {
    "before": "The earlier map",
    "after": "The later map",
    "later": "A still later map, if you have one",
    "legend": "Their legend, as CSV or a QGIS style",
}
_COVARIATE_UPLOADS = {
    "raster": "A raster of amounts, such as slope",
    "categories": "A raster of categories, such as soils",
    "features": "Roads, parks, or polygons such as tracts",
    "table": "A CSV table to join to those polygons",
}


class ChangePage(View):
    """Fit a network of land change and look into it, in a notebook or on a server.

    Parameters
    ----------
    before, after, covariates
        As for `lulc_explorer.change.learn`. The default is Plum Island.
    later
        A map to score the projection against. Without one, held-out blocks are scored.

    Attributes
    ----------
    state
        The `ChangeState`. Its ``fit`` has the ``model`` and the ``projection``.
    """

    notebook_height = 840

    def __init__(
        self,
        before: xr.DataArray | None = None,
        after: xr.DataArray | None = None,
        covariates: Mapping[str, xr.DataArray] | None = None,
        *,
        later: xr.DataArray | None = None,
    ) -> None:
        if before is None and after is None:
            before, after, later = (open_sample(_SAMPLE, year=year) for year in SAMPLE_YEARS[_SAMPLE])
            covariates = {str(name): layer for name, layer in open_sample_drivers().items()}
        maps = {"before": before, "after": after} | ({} if later is None else {"later": later})
        super().__init__(ChangeState(maps, covariates or {}))  # type: ignore[arg-type]
        self.state.run()

    def wait(self, timeout: float | None = None) -> Self:
        """Block until the fit and its validation are in place."""
        self.state.wait(timeout)
        return self

    def layout(self) -> pn.Row:
        views = {
            "Network": NetworkTab,
            "Tables": TablesTab,
            "Evidence": EvidenceTab,
            "Validation": ValidationTab,
        }
        tabs = Tabs(views, self.state)
        tabs.body.styles |= {"overflow": "hidden auto"}
        panel = column(
            tabs.bar, tabs.body, styles={"flex": "0 0 clamp(420px, 43%, 560px)", "min-width": "0"}, **FULL
        )
        both = row(ChangeMap(self.state), panel, gap=12, styles={"padding": "12px"}, **FULL)
        scrolling = {"background": PAPER, "overflow": "auto hidden", "min-height": "0"}
        return row(Controls(self.state), both, gap=0, styles=scrolling, **FULL)


class ChangeMap(MapView):
    """The projection over the later map. A box or a lasso excludes land from change."""

    def _tools(self) -> list[pn.viewable.Viewable]:
        state = self.state
        clear = button("Clear", lambda: state.param.update(outline=None))
        on(lambda: disable(clear, "No land is excluded." * (state.outline is None)), state.param.outline)
        hint = html(text('<p class="hint">Outline land where nothing may change.</p>'), align="center")
        return [pn.widgets.RadioButtonGroup.from_param(state.param.tool), clear, hint]

    def _layers(self) -> list[pn.viewable.Viewable]:
        layers = {f"Show: {name.lower()}": name for name in LAYERS}
        sides = pn.widgets.RadioButtonGroup.from_param(self.state.param.transition)
        return [choice(self.state.param.layer, lambda: layers, css_classes=["layer"], max_width=210), sides]

    def _key(self) -> str:
        layer = self.state.shown
        if layer is None or layer.legend is None:
            return super()._key()
        swatch = '<span><i style="background:{}"></i>{}</span>'
        entries = join(text(swatch, entry.color, entry.name) for entry in layer.legend.classes)
        return text('<div class="legend">{}</div>', entries) if layer.label == "Hits and misses" else ""


class Controls(View):
    def layout(self) -> pn.Column:
        state = self.state
        receivers = {date: partial(state.upload_map, date) for date in DATES} | {
            "legend": state.upload_legend,
            "raster": state.upload_raster,
            "categories": partial(state.upload_raster, categorical=True),
            "features": state.upload_features,
            "table": state.upload_table,
        }
        maps, covariates = (
            [Upload(state, receivers[kind], name=f"upload-{kind}", hint=hint) for kind, hint in hints.items()]
            for hints in (_MAP_UPLOADS, _COVARIATE_UPLOADS)
        )
        developed = button("Say which classes are developed", state.ask_developed, css_classes=["quiet"])
        used = pn.widgets.CheckBoxGroup(options=list(state.covariates), value=state.used, **WIDE)
        used.param.watch(
            lambda event: {*event.new} == {*state.used} or state.param.update(used=event.new), "value"
        )
        on(
            lambda: used.param.update(
                options=list(state.covariates), value=state.used, visible=bool(state.covariates)
            ),
            state.param.covariates,
        )

        target = choice(state.param.target, self._targets, state.param.cover, label="Gain and loss of")
        amounts = row(
            pn.widgets.FloatInput.from_param(
                state.param.hectares, placeholder="The past rate", step=100, **WIDE
            ),
            pn.widgets.IntInput.from_param(state.param.steps, width=80),
        )
        on(
            lambda: [part.param.update(visible=state.preset == "default") for part in (target, amounts)],
            state.param.preset,
        )
        menus = (
            pn.widgets.Select.from_param(setting, **WIDE)
            for setting in (state.param.preset, state.param.structure)
        )
        return sidebar(
            section("Maps", html(self._maps, state.param.maps), fold("Your own maps", *maps, developed)),
            section("Covariates", used, fold("Add a covariate", *covariates)),
            section("Model", *menus, target, amounts),
            footer=[
                html(self._made, state.param.fit, state.param.outdated),
                button("Fit", state.run, color="primary", **WIDE),
                *self._exports(),
            ],
        )

    def _targets(self) -> dict[str, str]:
        legend = self.state.legend
        default = "Developed land" if legend.groups.get("developed") else "The class that grew most"
        return {default: ""} | {label: str(code) for label, code in class_labels(legend).items()}

    def _maps(self) -> Markup:
        state, line = self.state, "<p><small>{}</small> {} <small>{}</small></p>"
        facts = {_ROLES[date]: state.maps[date].attrs for date in DATES if date in state.maps}
        return join(
            text(line, role, attrs.get("source", "Your map"), state.public(attrs.get("note", "")))
            for role, attrs in facts.items()
        )

    def _made(self) -> str:
        if not (fit := self.state.fit):
            return ""
        covariates = ", ".join(fit.model.covariates) or "no covariates"
        made = f"The {fit.model.preset} recipe, structure by {fit.algorithm}, with {covariates}."
        is_set = fit.model.preset == "default" and fit.settings["hectares"] is not None
        made += " The gain is the one that you set." if is_set else " It assumes the past rate."
        if fit.settings["outline"] is not None:
            made += " The outlined land is excluded."
        warning = text('<p class="warning">These results are of earlier settings.</p>') * self.state.outdated
        template = '{}<p id="expected">{}</p><p class="hint">{}</p>'
        return text(template, warning, change.describe(fit.projection), made)

    def _exports(self) -> list[Any]:
        state = self.state

        def layer() -> Callable[[Path], object]:
            array = state.cover if state.shown is None else state.shown.array
            return partial(save_geotiff, array)

        files: dict[str, Callable[[], tuple[str, Callable[[Path], object]]]] = {
            "NetCDF": lambda: ("projection.nc", partial(change.save_projection, state.fit.projection)),
            "GeoTIFF": lambda: (
                f"{state.shown.label if state.shown else 'Observed'}.tif".replace(" ", "_").lower(),
                layer(),
            ),
            "BIF": lambda: ("network.bif", partial(change.save_model, state.fit.model)),
        }
        buttons = [
            download(state, label, prepare, css_classes=["export"]) for label, prepare in files.items()
        ]

        def enable() -> None:
            for each in buttons:
                disable(each, "Nothing is fitted yet." * (not state.fit))

        on(enable, state.param.fit)
        return [row(*buttons, gap=4)]
