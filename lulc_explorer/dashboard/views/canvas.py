"""The map itself: land cover, one layer over it, outlines, and the mouse."""

import math
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from threading import Event, Lock
from typing import Any
from weakref import WeakMethod

import holoviews as hv
import numpy as np
import panel as pn
import param
import shapely

from lulc_explorer.dashboard.parts import FULL, SHRINKS, on
from lulc_explorer.dashboard.style import INK
from lulc_explorer.dashboard.views.instruments import PLOT_OPTIONS, Instruments
from lulc_explorer.figures import (
    Frame,
    class_colors,
    class_frame,
    line_coordinates,
    value_colors,
    value_frame,
)
from lulc_explorer.legend import Legend

_WHOLE_PIXELS = 1_500_000
"""A map of up to this size goes to the browser once. A larger one is read anew for each view."""

_WIDE_PIXELS = 10**8


class Canvas(param.Parameterized):
    """One display of the map. `pane` is what a page shows."""

    seen = param.Dict({}, doc="The classes that have come into view, by code.")

    def __init__(self, state: Any) -> None:
        super().__init__()
        self.state, self.plot, self._viewport = state, None, state.focus
        self._reading = Lock()
        self._instruments = Instruments()
        self._pipes = {name: hv.streams.Pipe() for name in ("land", "layer", "lines")}
        land, layer, lines = (
            hv.DynamicMap(lambda data: data, streams=[pipe]) for pipe in self._pipes.values()
        )
        hv.streams.RangeXY(source=land).add_subscriber(_weakly(self._moved))
        hv.streams.BoundsXY(source=land).add_subscriber(_weakly(self._boxed))
        hv.streams.Lasso(source=land).add_subscriber(_weakly(self._lassoed))
        hv.streams.Tap(source=land).add_subscriber(_weakly(self._tapped))
        self.pane = pn.pane.HoloViews(backend="bokeh", margin=0, css_classes=["map"], styles=SHRINKS, **FULL)
        on(self._open, state.param.cover)
        on(self._draw_layer, state.param.shown)
        on(self._draw_lines, state.param.outline, state.param.overlays)
        on(self._steer, state.param.tool, state.param.shown)
        on(self._focus, state.param.focus)
        self.pane.object = (land * layer * lines).opts(
            hooks=[_weakly(self._equip)], backend="bokeh", **PLOT_OPTIONS
        )

    @pn.io.hold()
    def _moved(self, x_range: Any, y_range: Any) -> None:
        self._viewport = x_range[0], y_range[0], x_range[1], y_range[1]
        if _is_large(self.state.cover):
            self._read_view()
        if self.state.shown is not None and _is_large(self.state.shown.array):
            self._draw_layer()

    def _boxed(self, bounds: Any) -> None:
        self.state.draw(shapely.box(*bounds))

    def _lassoed(self, geometry: Any) -> None:
        if len(geometry) > 2:
            self.state.draw(shapely.Polygon(geometry))

    def _tapped(self, x: float, y: float) -> None:
        self.state.tapped = x, y

    def _open(self) -> None:
        cover, self.seen = self.state.cover, {}
        self.state.jobs.cancel(f"view {id(self)}")
        if not _is_large(cover):
            self._draw_land(class_frame(cover, self.state.legend, size=max(cover.shape)))
            return
        self._draw_land(Frame.blank(self.state.focus))
        if self.plot is not None:  # a new plot asks by itself, once it knows its size
            self._read_view()

    def _read_view(self) -> None:
        grid = self.state.grid
        read = partial(class_frame, self.state.cover, self.state.legend, self._viewport)

        def pixels(bounds: Any) -> int:
            return math.prod(grid[grid.window(bounds)].shape)

        # Without overviews a wide view is slow to read, so such views take turns and stale ones are skipped.
        turn = self._reading if pixels(self._viewport) > _WIDE_PIXELS else nullcontext()

        def frames(cancel: Event) -> Iterator[Frame]:
            for vote in (False, True):  # the first paints at once, and the second may wait for a compiler
                with turn:
                    if cancel.is_set():
                        return
                    frame = read(vote=vote)
                yield frame
                if frame.values.size >= pixels(frame.bounds) or frame.legend is None:
                    return

        self.state.follow(f"view {id(self)}", frames, self._draw_land)

    def _draw_land(self, frame: Frame) -> None:
        legend = frame.legend or self.state.legend
        self._send("land", "Observed", frame, legend, class_colors(legend))
        self.seen = self.seen | {entry.code: entry for entry in frame.present.classes}

    def _draw_layer(self) -> None:
        layer = self.state.shown
        if layer is None:
            self._send("layer", "", Frame.blank(self.state.focus), None, class_colors(self.state.legend))
            return
        view = {"bounds": self._viewport} if _is_large(layer.array) else {"size": max(layer.array.shape)}
        values = (
            layer.array if layer.legend is None else layer.array.copy(data=layer.legend.index(layer.array))
        )
        frame = value_frame(values, **view)
        if layer.within is not None:
            frame.values[value_frame(layer.within, **view).values == 0] = np.nan
        colors = value_colors(layer.array) if layer.legend is None else class_colors(layer.legend)
        self._send("layer", layer.label, frame, layer.legend, colors)

    def _send(
        self, name: str, label: str, frame: Frame, legend: Legend | None, colors: dict[str, Any]
    ) -> None:
        self._instruments.describe(name, label, legend)
        self._pipes[name].send(frame.image().opts(backend="bokeh", **colors))

    def _draw_lines(self) -> None:
        groups = [(overlay.shapes, overlay.color) for overlay in self.state.overlays.values()]
        groups.append(([self.state.outline], INK))
        lines = [
            {"x": points[:, 0], "y": points[:, 1], "color": color, "width": width}
            for shapes, ink in groups
            for points in [line_coordinates(shapes)]
            for color, width in (("#ffffff", 4.0), (ink, 1.75))
        ]
        style = {"color": "color", "line_width": "width", "line_join": "round", "show_legend": False}
        self._pipes["lines"].send(hv.Contours(lines, vdims=["color", "width"]).opts(backend="bokeh", **style))

    def _steer(self) -> None:
        if self.plot is None:
            return
        self.plot.toolbar.active_drag = self._instruments.drags[self.state.tool]
        # The land fades around a ramp, so that neither is taken for the other.
        ramp = self.state.shown is not None and self.state.shown.legend is None
        self.plot.renderers[0].glyph.global_alpha = 0.45 if ramp else 1
        pn.io.push_notebook(self.pane)

    def _focus(self) -> None:
        self._viewport = self.state.focus
        if self.plot is not None:
            self._instruments.look(self.plot, self.state.focus, self.state.grid)
            pn.io.push_notebook(self.pane)

    def _equip(self, rendered: Any, _: Any) -> None:
        """HoloViews calls this after every redraw, and only the first needs it."""
        if self.plot is rendered.state:
            return
        self.plot = rendered.state
        self._instruments.equip(self.plot)
        self._focus()
        self._steer()


def _weakly(method: Callable[..., None]) -> Callable[..., None]:
    """HoloViews holds callbacks in global tables, which would keep a closed page's maps in memory."""
    reference = WeakMethod(method)

    def call(*arguments: Any, **named: Any) -> None:
        if alive := reference():
            alive(*arguments, **named)

    return call


def _is_large(array: Any) -> bool:
    return array.size > _WHOLE_PIXELS or array.chunks is not None
