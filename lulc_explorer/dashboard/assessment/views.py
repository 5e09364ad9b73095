"""The Sites and What if panels."""

from functools import partial
from typing import Any

import panel as pn
from markupsafe import Markup

from lulc_explorer.dashboard.assessment.state import SiteState, WhatIfState
from lulc_explorer.dashboard.parts import (
    FULL,
    WIDE,
    Upload,
    View,
    button,
    card,
    choice,
    column,
    disable,
    download,
    fold,
    html,
    join,
    on,
    row,
    text,
)
from lulc_explorer.dashboard.state import ExplorerState

_HEADING = '<h3>{}</h3><p class="hint">{}</p>'


def _panel(tool: SiteState | WhatIfState, *cards: Any) -> pn.Column:
    """A tool gives the pen back when its tab is left."""
    panel = column(*cards, **FULL)
    panel.param.watch(lambda _: tool.param.update(drawing=False), "visible")
    return panel


class SitePanel(View):
    """Pick a site from a file, mark protected land, and assess the area with placebos."""

    notebook_height = 780

    def __init__(self, state: ExplorerState) -> None:
        super().__init__(state)
        self.tool = SiteState(state)

    def layout(self) -> pn.Column:
        return _panel(self.tool, self._outlines(), self._assessment())

    def _outlines(self) -> pn.Column:
        state, tool = self.state, self.tool
        hint = "Click an outline on the map to make it the area. The others count as protected."
        mark = pn.widgets.Toggle.from_param(tool.param.drawing, label="Draw protected land")
        clear, export = button("Remove all", tool.clear), download(state, "Export the area", tool.export_area)
        changes = tool.param.outlines, tool.param.protected
        on(
            lambda: disable(clear, "Nothing is marked." * (not tool.outlines and not tool.protected)),
            *changes,
        )
        on(lambda: disable(export, "No area is drawn." * (not state.shapes)), state.param.history)
        more = Upload(
            state, partial(tool.upload, as_protected=True), hint="These cannot be clicked.", name="protected"
        )
        return card(
            html(text(_HEADING, "Sites and protected land", "Protected land is hidden from every model.")),
            Upload(state, tool.upload, hint=hint, name="sites"),
            fold("A file of other protected land", more),
            row(mark, clear, export),
            html(self._marked, *changes),
        )

    def _marked(self) -> str:
        counts = len(self.tool.outlines), len(self.tool.protected)
        return text('<p class="hint">Outlines: {:,}. Other protected areas: {:,}.</p>', *counts) * any(counts)

    def _assessment(self) -> pn.Column:
        state, tool = self.state, self.tool
        hint = "Water and wetland stay. The interval is checked by moving the outline to ordinary land."
        start = button("Assess", tool.assess, color="primary", align="center")
        report = download(state, "Download the report", tool.export_report)
        on(
            lambda: disable(start, "Draw an area, or click an outline." * (not state.shapes)),
            state.param.history,
        )
        on(lambda: report.param.update(visible=tool.result is not None), tool.param.result)
        heading = html(text(_HEADING, "Is it less developed than its surroundings suggest?", hint))
        return card(row(heading, start), html(self._finding, tool.param.result), report)

    def _finding(self) -> str:
        result = self.tool.result
        if result is None:
            return ""
        return text(
            '<p id="finding"><b>{}</b></p>{}<p style="margin-block:6px">{}</p><p><b>Placebo check.</b> {}</p>'
            '<p class="warning">{}</p>'
            '<p class="hint">{model} · {samples:,} samples · seed {seed} · {pixel_size}</p>',
            result.sentence,
            join(text('<p class="warning">{}</p>', caveat) for caveat in result.caveats),
            " ".join(result.notes),
            " ".join(result.placebo_check) or "There is nothing to check.",
            result.assumptions,
            **result.study.settings,
        )


class WhatIfPanel(View):
    """Paint or forbid classes inside the area, and compare the completions with the unpainted ones."""

    notebook_height = 780

    def __init__(self, state: ExplorerState) -> None:
        super().__init__(state)
        self.tool = WhatIfState(state)

    def layout(self) -> pn.Column:
        state, tool = self.state, self.tool
        hint = "Paint a road, a reservoir or a town inside the area, and the completions grow around it."
        classes = choice(tool.param.code, self._classes)
        paint = pn.widgets.Toggle.from_param(tool.param.drawing, label="Paint")
        undo, clear = button("Undo stroke", tool.undo), button("Reset", tool.clear)
        forbid = pn.widgets.CheckBoxGroup.from_param(tool.param.forbidden, css_classes=["columns"], **WIDE)

        def relabel() -> None:
            forbid.options = self._classes()
            classes.param.update(options=self._classes(), value=tool.code)

        def enable() -> None:
            disable(undo, "Nothing is painted." * (not tool.strokes))
            disable(clear, "Nothing is painted or forbidden." * (not tool.strokes and not tool.forbidden))

        on(relabel, state.param.native)
        on(enable, tool.param.strokes, tool.param.forbidden)
        heading = html(text(_HEADING, "What if something were here?", hint))
        controls = card(heading, row(classes, paint, undo, clear), fold("Forbid classes in the area", forbid))
        result = card(html(self._comparison, tool.param.comparison))
        on(lambda: result.param.update(visible=tool.comparison is not None), tool.param.comparison)
        return _panel(tool, controls, result)

    def _classes(self) -> dict[str, int]:
        return {f"{entry.name} ({entry.code})": entry.code for entry in self.state.legend.classes}

    def _comparison(self) -> str:
        table = self.tool.comparison
        if table is None:
            return ""
        return text(
            "<h3>Hectares in the area<small>{}</small></h3>"
            '<table class="ruled" id="comparison" style="margin:6px 0">'
            "<tr><th><th>Unpainted<th>What if<th>Change<th>Outside the paint</tr>{}</table>"
            '<p class="hint">Means, with 90% intervals. A grey change is within sampling noise. '
            "This shows what tends to lie around such land on maps, not what building it would cause.</p>",
            self.state.shown_model,
            join(_line(name, values) for name, values in table.iterrows()),
        )


def _line(name: Any, values: Any) -> Markup:
    return text(
        "<tr><td>{0}"
        "<td>{baseline_ha:,.1f}<br><small>{baseline_low_ha:,.1f} to {baseline_high_ha:,.1f}</small>"
        "<td>{scenario_ha:,.1f}<br><small>{scenario_low_ha:,.1f} to {scenario_high_ha:,.1f}</small>"
        '<td class="{1}">{change_ha:+z,.1f}<td class="{2}">{elsewhere_ha:+z,.1f}',
        name,
        *(
            "hint" * bool(abs(values[column]) <= values["noise_ha"])
            for column in ("change_ha", "elsewhere_ha")
        ),
        **values,
    )
