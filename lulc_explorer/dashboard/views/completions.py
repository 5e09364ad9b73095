"""Thumbnails of the truth and of each model's members."""

from typing import Any

import panel as pn
import param
import xarray as xr
from markupsafe import Markup

from lulc_explorer.dashboard.parts import Picker, View, card, join, text
from lulc_explorer.dashboard.state import Run
from lulc_explorer.dashboard.views.labels import model_label, warnings_of
from lulc_explorer.ensemble import grow
from lulc_explorer.figures import class_image, data_uri
from lulc_explorer.store import legend_of, mask_window

PER_ROW = 5
_SURROUNDINGS = 7  # pixels


class Completions(View):
    """The ground truth, then one row per model. A click puts a completion on the map."""

    alone = param.Boolean(True, doc="Whether to spell out warnings, which a view beside it would repeat.")

    def layout(self) -> pn.Column:
        state, self._first = self.state, 0
        changes = state.param.runs, state.param.layer, state.param.model, state.param.member
        self._picker = Picker(self._render, self._pick, *changes)
        return card(self._picker)

    def _pick(self, choice: str) -> None:
        action, _, rest = choice.partition(" ")
        number, _, model = rest.partition(" ")
        run = self.state.runs.get(model)
        if action == "truth":
            self.state.layer = "Observed"
        elif action == "page":
            self._first = max(int(number), 0)
            self._picker.refresh()
        elif action == "member" and run:
            self.state.param.update(layer="Completion", model=model, member=int(number))
        elif action == "remedy" and run and (remedy := self.state.remedy(run)):
            remedy.apply()

    def _render(self) -> Markup:
        runs = self.state.runs.values()
        most = max((run.members for run in runs), default=0)
        if self._first >= most:
            self._first = 0
        any_one = next(iter(self.state.ensembles.values()), None)
        truth = (
            _BLANK
            if any_one is None
            else _tile(any_one, any_one["observed"].values, "truth", "Ground truth", False)
        )
        return text(
            '<div class="line"><h3>Completions<small>Click one to see it on the map</small></h3>'
            '<span class="end pager hint">{}{}{}</span></div>'
            '<div class="sheet"><div><p class="label">Ground truth</p>{}</div>'
            '<div class="rows">{}</div></div>',
            _turn("&lsaquo;", "Earlier", self._first - PER_ROW, most),
            f"{self._first + 1} to {min(self._first + PER_ROW, most)}" if most else "",
            _turn("&rsaquo;", "Later", self._first + PER_ROW, most),
            truth,
            join(map(self._row, runs)),
        )

    def _row(self, run: Run) -> Markup:
        state = self.state
        pieces = [text('<p class="label">{}</p>', model_label(run))]
        if run.members or not run.error:
            shown = state.member if state.layer == "Completion" and state.model == run.model else None
            tiles = (
                _BLANK
                if run.ensemble is None or member >= run.members
                else _tile(
                    run.ensemble,
                    run.ensemble["landcover"][member].values,
                    f"member {member} {run.model}",
                    f"Completion {member + 1} by {run.model}",
                    member == shown,
                )
                for member in range(self._first, self._first + PER_ROW)
            )
            pieces.append(text('<div class="tiles">{}</div>', join(tiles)))
        if self.alone:
            pieces.append(warnings_of([run]))
        if run.error:
            remedy = state.remedy(run)
            click = (
                text('<button data-pick="remedy 0 {}">{}</button>', run.model, remedy.label) if remedy else ""
            )
            pieces.append(text('<p class="error" role="alert">{} {}</p>', run.error, click))
        return text('<div data-model="{}">{}</div>', run.model, join(pieces))


_BLANK = Markup('<div class="tile"></div>')


def _tile(ensemble: xr.Dataset, codes: Any, pick: str, title: str, chosen: bool) -> Markup:
    near = grow(mask_window(ensemble["mask"]), _SURROUNDINGS, codes.shape)
    picture = class_image(codes[near], legend_of(ensemble), mask=ensemble["mask"].values[near], size=150)
    template = (
        '<button class="tile" data-pick="{}" title="{title}" aria-pressed="{}">'
        '<img alt="{title}" src="{}"></button>'
    )
    return text(template, pick, str(chosen).lower(), data_uri(picture), title=title)


def _turn(arrow: str, title: str, first: int, members: int) -> Markup:
    state = "" if 0 <= first < members else "disabled"
    return text(
        '<button data-pick="page {}" title="{} completions" {}>{}</button>',
        first,
        title,
        state,
        Markup(arrow),
    )
