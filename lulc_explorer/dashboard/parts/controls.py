"""Buttons and menus."""

from collections.abc import Callable, Mapping
from typing import Any

import panel as pn
import param

from lulc_explorer.dashboard.parts.view import WIDE, on


def button(label: str, click: Callable[[], object], **options: Any) -> pn.widgets.Button:
    return pn.widgets.Button(label=label, on_click=lambda _: click(), **options)


def disable(control: Any, why: str) -> None:
    """Turn a button off with a tooltip that says why, or on again when there is no reason."""
    control.param.update(disabled=bool(why), description=why or None)


def choice(
    setting: param.Parameter,
    offer: Callable[[], Mapping[str, Any]],
    *changes: param.Parameter,
    **options: Any,
) -> pn.widgets.Select:
    """A menu for `setting` whose entries, by label, `offer` gives anew on `changes`. It hides while empty."""
    state, menu = setting.owner, pn.widgets.Select(**{**WIDE, **options})
    following = False

    def follow() -> None:
        nonlocal following
        entries, value = dict(offer()), getattr(state, setting.name)
        shown = value if value in entries.values() else next(iter(entries.values()), None)
        following = True  # a menu that falls back on its first entry has not been used
        menu.param.update(options=entries, value=shown, visible=bool(entries))
        following = False

    def use(event: Any) -> None:
        if not following:
            setattr(state, setting.name, event.new)

    menu.param.watch(use, "value")
    on(follow, *dict.fromkeys([setting, *changes]))
    return menu
