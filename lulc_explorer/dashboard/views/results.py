"""The results of a run: hectares, completions and histograms."""

import math
from typing import Any

import panel as pn
from markupsafe import Markup

from lulc_explorer.dashboard.parts import FULL, Picker, View, card, column, dot, html, join, on, text
from lulc_explorer.dashboard.state import Run
from lulc_explorer.dashboard.views.completions import Completions
from lulc_explorer.dashboard.views.histograms import Histograms
from lulc_explorer.dashboard.views.labels import hectares, model_label, warnings_of
from lulc_explorer.ensemble import MEMBERS_FOR_90, caveats

_RULES = {"keep": "kept land", "paint": "painted land", "forbid": "forbidden classes", "hide": "hidden land"}


class Results(View):
    """All the results, or else a word on how to get some."""

    notebook_height = 780

    def layout(self) -> pn.Column:
        state = self.state
        parts = column(
            Hectares(state), Completions(state, alone=False), Histograms(state, alone=False), **FULL
        )
        on(lambda: parts.param.update(visible=bool(state.runs)), state.param.runs)
        return column(html(self._invitation, state.param.runs, state.param.mask), parts, **FULL)

    def _invitation(self) -> str:
        if self.state.runs:
            return ""
        return text(
            '<div class="empty"><h3>What would be here otherwise?</h3><p>Outline a park, a parcel or a gap '
            "in the data. The models hide it and draw it again, many times over, from the land around it."
            "</p><br><p><b>{}</b></p></div>",
            self.state.obstacle,
        )


class Hectares(View):
    """Developed land in the area, observed and expected, and the settings behind all the results."""

    def layout(self) -> pn.Column:
        asks = {"classes": self.state.ask_groups, "crs": self.state.ask_crs}
        return card(Picker(self._render, lambda what: asks[what](), self.state.param.runs))

    def _render(self) -> Markup:
        runs = list(self.state.runs.values())
        ended = [(run, run.ensemble) for run in runs if run.status != "running"]
        notes = dict.fromkeys(
            note
            for run, ensemble in ended
            if ensemble is not None
            for note in caveats(ensemble, remedies=False)
            if note != run.warning
        )
        return text(
            '<h3>Developed land in the area</h3>{}{}{}<p class="hint">{}</p>',
            self._missing() or _table(runs),
            warnings_of(runs),
            join(text('<p class="warning">{}</p>', note) for note in notes),
            self._settings(runs),
        )

    def _missing(self) -> str:
        ask = '<p>{} <button data-pick="{}">{}</button></p>'
        if self.state.cover.rio.crs is None:
            return text(ask, "Hectares need a coordinate system, and this map has none.", "crs", "Give one")
        if "developed" not in self.state.legend.groups:
            return text(ask, "The legend does not say which classes are developed.", "classes", "Choose them")
        return ""

    def _settings(self, runs: list[Run]) -> str:
        if not runs:
            return ""
        settings = runs[0].settings
        temperature = settings["temperature"]
        if temperature == "auto":
            chosen = [
                f"{one.attrs['temperature']:.3g} for {name}" for name, one in self.state.ensembles.items()
            ]
            temperature = f"{', '.join(chosen)} (automatic)"
        else:
            temperature = f"{temperature:.3g}"
        facts = [
            f"{settings['samples']:,} samples",
            f"temperature {temperature}",
            f"seed {settings['seed']}",
            f"{runs[0].pixels} pixels",
            *(f"with {words}" for rule, words in _RULES.items() if settings.get(rule) is not None),
            *["with all land around it hidden"] * settings.get("unconditional", False),
            *["patches connect diagonally"] * (settings.get("connectivity") == 8),
        ]
        return " · ".join(facts)


def _table(runs: list[Run]) -> Markup:
    rows = {run: run.summary.loc["developed_ha"] for run in runs if "developed_ha" in run.summary.index}
    truth = next((row["truth"] for row in rows.values()), math.nan)
    top = max([0.0, *(row["high"] for row in rows.values()), truth]) or 1.0

    def figure(value: float) -> str:
        return "" if math.isnan(value) else f"{hectares(value, scale=top)} ha"

    def span(low: float, high: float) -> str:
        return f"{hectares(low, scale=top)} to {figure(high)}"

    def line(name: Any, value: str, interval: str = "", marks: str = "") -> Markup:
        if not math.isnan(truth):
            marks = join([marks, text('<i class="truth" style="left:{:.1%}"></i>', truth / top)])
        cells = '<tr><td>{}<td><b>{}</b><td class="hint">{}<td class="range"><div>{}</div>'
        return text(cells, name, value, interval, marks)

    lines = [line(join([dot("var(--ink)"), "Observed"]), figure(truth) or "…" * (not rows) or "unknown")]
    for run in runs:
        name = model_label(run)
        if run not in rows:
            lines += [line(name, "…")] * (run.status == "running")
            continue
        low, mean, high = rows[run][["low", "mean", "high"]]
        marks = text(
            '<i class="interval" style="left:{1:.1%};width:{2:.1%};background:{0}"></i>'
            '<i class="mean" style="left:{3:.1%};background:{0}"></i>',
            *(run.color, low / top, (high - low) / top, mean / top),
        )
        kind = "90%" if run.members >= MEMBERS_FOR_90 else f"range of {run.members}"
        short = f", from {run.members:,}" * (run.status != "done" and run.members >= MEMBERS_FOR_90)
        lines.append(line(name, figure(mean), f"{kind}: {span(low, high)}{short}", marks))
        if "filled_developed_ha" in run.summary.index:
            low, mean, high = run.summary.loc["filled_developed_ha", ["low", "mean", "high"]]
            lines.append(
                line(text("<small>with nodata filled</small>"), figure(mean), f"{kind}: {span(low, high)}")
            )
    return text('<table style="margin:4px 0">{}</table>', join(lines))
