"""Text on a page. It is `markupsafe.Markup` or is escaped, so a name from a user's file is never markup."""

from collections.abc import Callable, Iterable
from typing import Any, ClassVar

import panel as pn
import param
from markupsafe import Markup, escape

from lulc_explorer.dashboard.parts.view import WIDE, on


def text(template: str, *values: Any, **named: Any) -> Markup:
    """HTML from a template of ours and values that are escaped."""
    return Markup(template).format(*values, **named)


def join(pieces: Iterable[str]) -> Markup:
    return Markup().join(pieces)


def dot(color: str) -> Markup:
    return text('<i class="dot" style="background:{}"></i>', color)


class _Html(pn.pane.HTML):
    """Panel sends a pane's styles again with each new text, and in a notebook takes them from a CDN."""

    priority = False  # so that `pn.panel` never picks it for a user's own objects

    def _update(self, ref: str, model: Any) -> None:
        model.text = self._get_properties(model.document)["text"]


def html(content: str | Callable[[], str], *changes: param.Parameter, **options: Any) -> pn.pane.HTML:
    """A pane of `content`. A function is called anew on `changes`, and the pane hides while it is empty."""
    pane = _Html(disable_math=True, **{**WIDE, **options})

    def show() -> None:
        markup = str(escape(content() if callable(content) else content))
        pane.param.update(object=markup, visible=bool(markup))

    on(show, *changes)
    return pane


class Picker(pn.reactive.ReactiveHTML):
    """Like `html`, and a click on an element with a ``data-pick`` attribute calls `pick` with its value."""

    markup = param.List([""], doc="In a list, since Panel strips the pictures from a string.")
    clicks = param.List([], doc="The latest, numbered, since Panel passes on only the last of quick changes.")

    _template = '<div id="box" onclick="${script(\'click\')}"></div>'
    _scripts: ClassVar[dict[str, str]] = {
        "render": "self.markup()",
        "markup": """
            const held = box.getRootNode().activeElement  // the keyboard keeps its place
            box.innerHTML = data.markup[0]
            if (held?.title) box.querySelector("[title=" + CSS.escape(held.title) + "]")?.focus()""",
        "click": """
            const target = event.target.closest("[data-pick]")
            const number = (data.clicks.at(-1)?.[0] ?? 0) + 1
            if (target) data.clicks = [...data.clicks.slice(-20), [number, target.dataset.pick]]""",
    }

    def __init__(self, content: Callable[[], str], pick: Callable[[str], object], *changes: Any) -> None:
        super().__init__(**WIDE)
        self._content, self._pick = content, pick
        self.param.watch(self._pass_on, "clicks")
        on(self.refresh, *changes)

    def _pass_on(self, event: param.parameterized.Event) -> None:
        for click in event.new:
            if click not in event.old:
                self._pick(click[1])

    def refresh(self) -> None:
        self.markup = [str(escape(self._content()))]
