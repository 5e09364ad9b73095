"""The Change page: its side bar and its map, beside the tabs about the network."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Self

import panel as pn
import xarray as xr
from markupsafe import Markup

from lulc_explorer import change
from lulc_explorer.dashboard.change.state import LAYERS, ChangeState
from lulc_explorer.dashboard.change.tabs import EvidenceTab, NetworkTab, TablesTab, ValidationTab
from lulc_explorer.dashboard.parts.controls import button, choice, disable, download, drop_zone
from lulc_explorer.dashboard.parts.layout import Tabs, fold, page_frame, row, section, sidebar
from lulc_explorer.dashboard.parts.map import Canvas, layer_key, swatches
from lulc_explorer.dashboard.parts.view import (
    FULL,
    WIDE,
    View,
    cautions,
    hint,
    html,
    join,
    on,
    shown_if,
    text,
)
from lulc_explorer.dashboard.state.maps import MapLayer
from lulc_explorer.dashboard.state.page import Export
from lulc_explorer.dashboard.state.uploads import class_labels
from lulc_explorer.ensemble import save_geotiff
from lulc_explorer.store import SAMPLE_YEARS, open_sample, open_sample_drivers

_SAMPLE = "plum_island"
_ROLES = {"before": "From", "after": "To", "later": "Checked on"}
_TABS = {"Network": NetworkTab, "Tables": TablesTab, "Evidence": EvidenceTab, "Validation": ValidationTab}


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

    def wait(self, timeout: float | None = None) -> Self:
        """Block until the fit and its validation are in place."""
        self.state.wait(timeout)
        return self

    def layout(self) -> pn.Row:
        tabs = Tabs(_TABS, self.state.network).panel({"flex": "0 0 clamp(420px, 43%, 560px)"})
        work = row(ChangeMap(self.state), tabs, gap=12, styles={"padding": "12px"}, **FULL)
        return page_frame(ChangeSidebar(self.state), work)


class ChangeMap(View):
    """The projection over the later map. A box or a lasso excludes land from change."""

    def layout(self) -> pn.Column:
        state, area = self.state, self.state.area
        clear = button("Clear", area.clear)
        disable(clear, lambda: "No land is excluded." * (not area.shapes), area.param.history)
        tools = clear, html(hint("Outline land where nothing may change."), align="center")
        layers = {f"Show: {name.lower()}": name for name in LAYERS}
        menus = (
            choice(state.param.layer, lambda: layers, css_classes=["layer"], max_width=210),
            pn.widgets.RadioButtonGroup.from_param(state.run.param.transition),
        )
        return Canvas(area).card(tools, menus, _key)


def _key(layer: MapLayer) -> str:
    if layer.legend is None:
        return layer_key(layer)
    return swatches(layer.legend.classes) if layer.label == "Hits and misses" else ""


class ChangeSidebar(View):
    def layout(self) -> pn.Column:
        run = self.state.run
        made = html(self._made, run.param.fit, run.param.outdated)
        footer = made, button("Fit", run.start, color="primary", **WIDE), self._exports()
        return sidebar(self._maps(), self._covariates(), self._model(), footer=footer)

    def _maps(self) -> pn.Column:
        state, zone = self.state, partial(drop_zone, self.state.uploads)
        own = fold(
            "Your own maps",
            zone(partial(state.upload_map, "before"), "upload-before", "The earlier map"),
            zone(partial(state.upload_map, "after"), "upload-after", "The later map"),
            zone(partial(state.upload_map, "later"), "upload-later", "A still later map, if you have one"),
            zone(state.upload_legend, "upload-legend", "Their legend, as CSV or a QGIS style"),
            button("Say which classes are developed", state.ask_developed, css_classes=["quiet"]),
        )
        return section("Maps", html(self._sources, state.run.param.maps), own)

    def _covariates(self) -> pn.Column:
        covariates, zone = self.state.covariates, partial(drop_zone, self.state.uploads)
        used = pn.widgets.CheckBoxGroup(**WIDE)

        def follow() -> None:
            names = list(covariates.available)
            used.param.update(options=names, value=covariates.used, visible=bool(names))

        def use() -> None:
            if {*used.value} != {*covariates.used}:
                covariates.used = used.value

        on(follow, covariates.param.available)
        on(use, used.param.value)
        categories = partial(covariates.upload_raster, categorical=True)
        more = fold(
            "Add a covariate",
            zone(covariates.upload_raster, "upload-raster", "A raster of amounts, such as slope"),
            zone(categories, "upload-categories", "A raster of categories, such as soils"),
            zone(covariates.upload_features, "upload-features", "Roads, parks, or polygons such as tracts"),
            zone(covariates.upload_table, "upload-table", "A CSV table to join to those polygons"),
        )
        return section("Covariates", used, more)

    def _model(self) -> pn.Column:
        run, widgets = self.state.run, pn.widgets
        menus = (
            widgets.Select.from_param(setting, **WIDE) for setting in (run.param.preset, run.param.structure)
        )
        target = choice(run.param.target, self._targets, self.state.map.param.cover, label="Gain and loss of")
        amounts = row(
            widgets.FloatInput.from_param(run.param.hectares, placeholder="The past rate", step=100, **WIDE),
            widgets.IntInput.from_param(run.param.steps, width=80),
        )
        for part in (target, amounts):
            shown_if(part, lambda: run.preset == "default", run.param.preset)
        return section("Model", *menus, target, amounts)

    def _targets(self) -> dict[str, str]:
        legend = self.state.map.legend
        default = "Developed land" if legend.groups.get("developed") else "The class that grew most"
        return {default: ""} | {label: str(code) for label, code in class_labels(legend).items()}

    def _sources(self) -> Markup:
        state, line = self.state, "<p><small>{}</small> {} <small>{}</small></p>"
        facts = {role: state.run.maps[date].attrs for date, role in _ROLES.items() if date in state.run.maps}
        return join(
            text(line, role, attrs.get("source", "Your map"), state.public(attrs.get("note", "")))
            for role, attrs in facts.items()
        )

    def _made(self) -> str:
        if not (fit := self.state.run.fit):
            return ""
        covariates = ", ".join(fit.model.covariates) or "no covariates"
        made = f"The {fit.model.preset} recipe, structure by {fit.algorithm}, with {covariates}."
        is_set = fit.model.preset == "default" and fit.settings["hectares"] is not None
        made += " The gain is the one that you set." if is_set else " It assumes the past rate."
        if fit.settings["excluded"] is not None:
            made += " The outlined land is excluded."
        warning = cautions("These results are of earlier settings." * self.state.run.outdated)
        template = '{}<p id="expected">{}</p><p class="hint">{}</p>'
        return text(template, warning, change.describe(fit.projection), made)

    def _exports(self) -> pn.Row:
        run = self.state.run
        files: dict[str, Callable[[], Export]] = {
            "NetCDF": lambda: ("projection.nc", partial(change.save_projection, run.fit.projection)),
            "GeoTIFF": self._export_layer,
            "BIF": lambda: ("network.bif", partial(change.save_model, run.fit.model)),
        }
        buttons = [download(self.state, label, files[label], css_classes=["export"]) for label in files]
        for each in buttons:
            disable(each, lambda: "Nothing is fitted yet." * (not run.fit), run.param.fit)
        return row(*buttons, gap=4)

    def _export_layer(self) -> Export:
        layer = self.state.map.shown or MapLayer("Observed", "", self.state.map.cover)
        return f"{layer.label}.tif".replace(" ", "_").lower(), partial(save_geotiff, layer.array)
