"""The base of every view, and how a view follows its state."""

from collections.abc import Callable
from functools import cache
from typing import Any, ClassVar

import panel as pn
import param

from lulc_explorer.dashboard.style import styled

WIDE: dict[str, Any] = {"sizing_mode": "stretch_width"}
FULL: dict[str, Any] = {"sizing_mode": "stretch_both"}


class View(pn.viewable.Viewer):
    """A part of a page. It reads and sets one state, and also shows alone in a notebook."""

    notebook_height: ClassVar[int | None] = None

    def __init__(self, state: Any, **params: Any) -> None:
        super().__init__(**params)
        self.state = state

    def layout(self) -> Any:
        raise NotImplementedError

    def __panel__(self) -> Any:
        return styled(self.layout())

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> Any:
        _load_scripts()
        framed = pn.Column(self, height=self.notebook_height, **WIDE)
        return framed._repr_mimebundle_(include, exclude)


@cache
def _load_scripts() -> None:
    pn.extension("filedropper", inline=True)


def on(update: Callable[[], object], *changes: param.Parameter) -> None:
    """Call `update` now, and once whenever any of these parameters of one object change."""

    def changed(*_: Any) -> None:
        with pn.io.hold():  # Panel's callbacks run without the lock that a change to a Bokeh model needs
            update()

    if changes:
        changes[0].owner.param.watch(changed, [change.name for change in changes])
    update()
