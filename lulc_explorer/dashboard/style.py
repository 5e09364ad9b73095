"""The look of the pages. It is set on each component, so a notebook around them keeps its own."""

from functools import cache
from importlib.resources import files
from typing import Any

import panel as pn

INK, MUTED, LINE, PAPER = "#1d2a2e", "#5b6b70", "#dde3e2", "#f3f5f3"
FONT = "-apple-system, BlinkMacSystemFont, 'Segoe UI', Helvetica, Arial, sans-serif"

_TOKENS = f"""
:host {{
  --ink: {INK}; --muted: {MUTED}; --line: {LINE}; --paper: {PAPER}; --accent: #14625b; --tint: #e3efec;
  --base-font: {FONT}; --font-size: 13px; font-family: var(--base-font); color: var(--ink);
}}
"""


def styled(view: Any) -> Any:
    """Give a component, and all that it holds, the pages' style."""
    view = pn.panel(view)
    for part in view.select():
        if isinstance(part, pn.widgets.Widget | pn.Card):
            sheet = _sheet("controls")
        elif isinstance(part, pn.pane.HTML | pn.reactive.ReactiveHTML):
            sheet = _sheet("text")
        else:
            continue
        if sheet not in part.stylesheets:
            part.stylesheets = [sheet, *part.stylesheets]
            if part.margin == part.param.margin.default:  # layouts space their parts with gaps
                part.margin = 0
    return view


@cache
def _sheet(name: str) -> str:
    return _TOKENS + files("lulc_explorer.dashboard").joinpath(f"css/{name}.css").read_text("utf-8")
