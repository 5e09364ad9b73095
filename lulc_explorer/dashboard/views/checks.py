"""The Model check panel: calibration on the open map, and the likelihood of its tiles."""

from typing import Any

import panel as pn
import xarray as xr
from markupsafe import Markup

from lulc_explorer.analysis import Evaluation
from lulc_explorer.dashboard.parts import (
    FULL,
    Picker,
    View,
    button,
    card,
    choice,
    column,
    download,
    html,
    join,
    on,
    row,
    text,
)
from lulc_explorer.figures import class_image, data_uri
from lulc_explorer.store import Grid, legend_of

_TILES_SHOWN = 5


class ModelCheck(View):
    """How far a model can be trusted on this map."""

    notebook_height = 780

    def layout(self) -> pn.Column:
        state = self.state
        model = choice(
            state.param.checked_model, lambda: {f"Model: {name}": name for name in state.param.models.objects}
        )
        refusal = Picker(self._refusal, self._apply_remedy, state.param.check_error)
        on(lambda: refusal.param.update(visible=state.check_error is not None), state.param.check_error)
        return column(model, refusal, self._calibration(), self._likelihood(), **FULL)

    def _refusal(self) -> Any:
        error = self.state.check_error
        remedy = self.state.check_remedy
        click = text('<button data-pick="remedy">{}</button>', remedy.label) if remedy else ""
        return text('<p class="error" role="alert">{} {}</p>', error, click) if error else ""

    def _apply_remedy(self, _: str) -> None:
        if remedy := self.state.check_remedy:
            remedy.apply()

    def _calibration(self) -> pn.Column:
        state = self.state
        shapes = {"Halves and centres of tiles": "tiles", "Sites the size of my area": "sites"}
        holes = {f"{count} holes": count for count in sorted({30, 60, 120, 300, state.holes})}
        controls = row(
            choice(state.param.protocol, lambda: shapes),
            choice(state.param.holes, lambda: holes, max_width=110),
            button("Check", state.check_calibration, color="primary"),
        )
        report = download(state, "Download the full report", self._report)
        on(lambda: report.param.update(visible=state.evaluation is not None), state.param.evaluation)
        introduction = text(
            '<h3>Do the intervals hold here?</h3><p class="hint">This hides land whose truth is known, '
            "and counts how often each interval holds it.</p>"
        )
        result = html(lambda: _coverage(state.evaluation) if state.evaluation else "", state.param.evaluation)
        return card(html(introduction), controls, result, report)

    def _report(self) -> tuple[str, Any]:
        evaluation = self.state.evaluation
        return "calibration.html", evaluation.save

    def _likelihood(self) -> pn.Column:
        introduction = text(
            '<h3>Where is the land unusual?</h3><p class="hint">This scores 40 x 40 tiles. Trust the '
            "completions less where the model finds the land unlikely.</p>"
        )
        start = button("Map likelihood", self.state.map_likelihood, color="primary", align="center")
        return card(
            row(html(introduction), start), Picker(self._extremes, self._visit, self.state.param.likelihood)
        )

    def _extremes(self) -> Any:
        found = self.state.likelihood
        if found is None:
            return ""
        self._tiles = [*found.least_likely(_TILES_SHOWN), *found.most_likely(_TILES_SHOWN)]
        pictures, half = [_tile(*numbered) for numbered in enumerate(self._tiles)], len(self._tiles) // 2
        strip = '<p class="label">{}</p><div class="tiles" style="max-width:400px">{}</div>'
        return join(
            [
                text(strip, "Least likely, in nats", join(pictures[:half])),
                text(strip, "Most likely", join(pictures[half:])),
            ]
        )

    def _visit(self, number: str) -> None:
        self.state.layer = "Observed"
        self.state.look_at(Grid.from_array(self._tiles[int(number)]).bounds)


def _tile(number: int, tile: xr.DataArray) -> Markup:
    return text(
        '<figure><button class="tile" data-pick="{}" title="Go there"><img alt="A tile" src="{}"></button>'
        "<small>{:,.0f}</small></figure>",
        number,
        data_uri(class_image(tile, legend_of(tile), size=160)),
        tile.attrs["log_likelihood"],
    )


def _coverage(evaluation: Evaluation) -> Markup:
    def cell(name: str, level: int) -> Markup:
        found = evaluation.rows[evaluation.reference, name, f"coverage_{level}"]
        template = '<td><b class="error">{:.0%}</b>' if found.flagged else "<td>{:.0%}"
        return text(template + " <small>± {:.0f}</small>", found.value, 100 * found.standard_error)

    return text(
        '<p id="verdict"><b>{}</b></p>{}'
        '<table class="ruled" style="margin:6px 0"><tr><th>Held the truth{}</tr>{}</table>'
        '<p class="hint">{model} · {samples} samples a hole · seed {seed} · ± one standard error</p>',
        evaluation.verdict,
        join(text('<p class="warning">{}</p>', finding) for finding in evaluation.findings),
        join(text("<th>{}% interval", level) for level in evaluation.levels),
        join(
            text("<tr><td>{}{}", label, join(cell(name, level) for level in evaluation.levels))
            for name, label in evaluation.labels.items()
        ),
        **evaluation.settings,
    )
