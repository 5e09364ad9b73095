"""The map with its tools, its choice of layers and its legend."""

import numpy as np
import panel as pn
from markupsafe import Markup

from lulc_explorer.dashboard.parts import (
    CARD,
    FULL,
    Messages,
    View,
    button,
    choice,
    column,
    disable,
    html,
    join,
    on,
    row,
    text,
)
from lulc_explorer.dashboard.state import RESULT_LAYERS, Layer
from lulc_explorer.dashboard.views.canvas import Canvas
from lulc_explorer.figures import value_colors

_FLOATING = {
    "position": "absolute",
    "inset": "10px 10px auto",
    "z-index": "20",
    "filter": "drop-shadow(0 2px 6px #0003)",
}


class MapView(View):
    """Draw the area here, and see results in place."""

    notebook_height = 620

    def layout(self) -> pn.Column:
        state = self.state
        self.canvas = canvas = Canvas(state)
        messages = pn.Column(Messages(state), styles={**_FLOATING, "width": "auto"})
        key = html(self._key, state.param.shown)
        legend = html(self._legend, canvas.param.seen)
        return column(
            row(*self._tools(), gap=6, styles={"padding": "9px 12px", "flex-wrap": "wrap"}),
            pn.Column(canvas.pane, messages, styles={"position": "relative", "min-height": "200px"}, **FULL),
            column(row(*self._layers()), key, legend, gap=7, styles={"padding": "9px 12px 11px"}),
            gap=0,
            styles={**CARD, "overflow": "hidden", "min-width": "300px"},
            **FULL,
        )

    def _tools(self) -> list[pn.viewable.Viewable]:
        state = self.state
        undo, clear = button("Undo", state.undo), button("Clear", state.clear)
        to_area = button(
            "Zoom to area", lambda: state.look_at(state.outline.bounds, margin=0.6), css_classes=["quiet"]
        )
        whole = button("Whole map", lambda: state.look_at(state.grid.bounds), css_classes=["quiet"])

        def enable() -> None:
            disable(undo, "There is nothing to undo." * (len(state.history) < 2))
            disable(clear, "No area is drawn." * (not state.shapes))
            to_area.visible = state.outline is not None

        on(enable, state.param.history, state.param.outline)
        tools = pn.widgets.RadioButtonGroup.from_param(state.param.tool, description=None)
        return [tools, undo, clear, pn.HSpacer(), to_area, whole]

    def _layers(self) -> list[pn.viewable.Viewable]:
        state = self.state

        def layers() -> dict[str, str]:
            names = ["Observed", *RESULT_LAYERS * bool(state.runs), *["Likelihood"] * bool(state.likelihood)]
            return {f"Show: {name.lower()}": name for name in names}

        def models() -> dict[str, str]:
            return {name: name for name in state.ensembles} if state.layer in RESULT_LAYERS else {}

        def classes() -> dict[str, str | int]:
            return state.class_choices if state.layer == "Probability" and state.ensembles else {}

        changes = state.param.runs, state.param.layer, state.param.likelihood
        return [
            choice(state.param.layer, layers, *changes, width=190, sizing_mode=None),
            choice(state.param.classes, classes, *changes, max_width=190),
            choice(state.param.model, models, *changes, max_width=150),
        ]

    def _key(self) -> str:
        layer: Layer | None = self.state.shown
        if layer is None:
            return ""
        ramp = Markup()
        if layer.legend is None:
            colors = value_colors(layer.array)
            low, high = (f"{round(limit, 0 if abs(limit) >= 10 else 2):,g}" for limit in colors["clim"])
            stops = ",".join(np.array(colors["cmap"])[::51])
            ramp = text('{}<i style="background:linear-gradient(90deg,{})"></i>{}', low, stops, high)
        warning = text('<p class="warning">{}</p>', layer.warning) if layer.warning else ""
        return text('<div class="ramp">{}<small>{}</small></div>{}', ramp, layer.title, warning)

    def _legend(self) -> Markup:
        swatch = '<span><i style="background:{}"></i>{}</span>'
        entries = (text(swatch, entry.color, entry.name) for _, entry in sorted(self.canvas.seen.items()))
        return text('<div class="legend">{}</div>', join(entries))
