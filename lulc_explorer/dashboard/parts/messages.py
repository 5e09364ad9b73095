"""The banner through which a page speaks and asks."""

from typing import Any

import panel as pn
from markupsafe import Markup

from lulc_explorer.dashboard.page import Question
from lulc_explorer.dashboard.parts.controls import button
from lulc_explorer.dashboard.parts.layout import card, row
from lulc_explorer.dashboard.parts.markup import html, join, text
from lulc_explorer.dashboard.parts.view import WIDE, View, on
from lulc_explorer.dashboard.style import styled


class Messages(View):
    """A page's error, note and question, and what it is waiting for."""

    def layout(self) -> pn.Column:
        state = self.state
        asking = row(align="end", visible=False)
        on(
            lambda: asking.param.update(objects=self._ask(state.question), visible=bool(state.question)),
            state.param.question,
        )
        changes = state.param.error, state.param.note, state.param.question, state.param.busy
        close = button("Dismiss", state.dismiss, css_classes=["quiet"])
        stop = button("Stop", state.stop, css_classes=["quiet"])
        banner = card(row(html(self._sentences, *changes, align="center"), stop, close), asking)

        def show() -> None:
            close.visible = bool(state.error or state.note or state.question)
            stop.visible = bool(state.busy)
            banner.visible = close.visible or stop.visible

        on(show, *changes)
        return banner

    def _sentences(self) -> Markup:
        state = self.state
        sentences = [
            ('<p class="error" role="alert">{}</p>', state.error),
            ('<p role="status">{}</p>', state.note),
            ("<p><b>{}</b></p>", state.question and state.question.text),
            ('<p class="hint" role="status">{}…</p>', state.busy),
        ]
        return join(text(template, sentence) for template, sentence in sentences if sentence)

    def _ask(self, question: Question | None) -> list[Any]:
        if question is None:
            return []
        if question.choices is None:
            answer = pn.widgets.TextInput(placeholder=question.example, **WIDE)
        elif question.ticked is None:
            answer = pn.widgets.Select(options=dict(question.choices), **WIDE)
        else:  # MultiChoice would show the labels as HTML
            options = {"options": dict(question.choices), "value": list(question.ticked)}
            answer = pn.widgets.CheckBoxGroup(**options, css_classes=["scroll"], **WIDE)

        def reply() -> None:
            self.state.dismiss()
            question.answer(answer.value)

        return [styled(answer), styled(button("Continue", reply, color="primary", align="end"))]
