"""The map itself: land cover, one layer over it, outlines, and the mouse."""

import itertools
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
from bokeh import models

from lulc_explorer.dashboard.parts import FULL, SHRINKS, on
from lulc_explorer.dashboard.style import FONT, INK, PAPER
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

_PLOT: dict[str, Any] = {
    "responsive": True,
    "xaxis": None,
    "yaxis": None,
    "toolbar": None,
    "default_tools": [],  # or every redraw would switch back to panning
    "title": "",
    "border": 0,
    "bgcolor": PAPER,
    "show_frame": False,
    "show_legend": False,
    "lod": {"threshold": None, "timeout": 50},
}
_SCALE_BAR = {
    "location": "bottom_left",
    "length_sizing": "adaptive",
    "bar_length": 0.18,
    "bar_line_color": INK,
    "border_line_color": None,
    "background_fill_alpha": 0.88,
    "padding": 6,
    "label_text_font": FONT,
    "label_text_font_size": "11px",
    "label_standoff": 2,
}
_requests = itertools.count()

# A responsive plot ignores data_aspect, so the ranges are widened here to keep the map's true shape.
# The plot's tags hold the bounds to show and the metres in one map unit.
_FIT = """
export default ({plot, ground, focus}, _, __, {index}) => {
  const view = index.find_one(plot)
  const {width, height} = view?.frame?.bbox ?? {}
  if (!(width > 0 && height > 0)) return
  // Bokeh misses a change of size that comes from a neighbour, such as a legend that grows by a line.
  view.resizes ??= new ResizeObserver(() => requestAnimationFrame(() => view.root.invalidate_layout()))
  if (!plot.fitted) view.resizes.observe(view.el)
  const {x_range: x, y_range: y} = plot
  const now = () => [x.start, y.start, x.end, y.end]
  const unmoved = plot.fitted == null || String(plot.fitted) == String(now())
  const [left, bottom, right, top] = focus || unmoved ? plot.tags : now()
  const half = Math.max((right - left) / width, (top - bottom) / height) / 2
  x.setv({start: (left + right) / 2 - half * width, end: (left + right) / 2 + half * width})
  y.setv({start: (bottom + top) / 2 - half * height, end: (bottom + top) / 2 + half * height})
  plot.fitted = focus || unmoved ? now() : []
  ground.setv({start: 0, end: (x.end - x.start) * plot.tags[4]})
  view.trigger_ranges_update_event()
}
"""
_SCALE = "ground.setv({start: 0, end: (plot.x_range.end - plot.x_range.start) * plot.tags[4]})"
_NAME = "const {label, names} = key.data; return `${label[0]}: ${names[0][value] ?? value.toFixed(2)}`"
_KNOWN = "export default ({key}, _, {value}) => value < (key.data.names[0].length || Infinity)"


class Canvas(param.Parameterized):
    """One display of the map. `pane` is what a page shows."""

    seen = param.Dict({}, doc="The classes that have come into view, by code.")

    def __init__(self, state: Any) -> None:
        super().__init__()
        self.state, self.plot, self._viewport = state, None, state.focus
        self._reading = Lock()
        self._keys = {
            name: models.ColumnDataSource({"label": [""], "names": [[]]}) for name in ("land", "layer")
        }
        self._pipes = {name: hv.streams.Pipe() for name in ("land", "layer", "lines")}
        self._drags = {
            "Pan": models.PanTool(),
            "Box": models.BoxSelectTool(renderers=[]),
            "Lasso": models.LassoSelectTool(renderers=[], continuous=False),
        }
        self._scale_bar = models.ScaleBar(range=models.Range1d(), unit="m", **_SCALE_BAR)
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
        self.pane.object = (land * layer * lines).opts(hooks=[_weakly(self._equip)], backend="bokeh", **_PLOT)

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
        names = [entry.name for entry in legend.classes] if legend else []
        self._keys[name].data = {"label": [label], "names": [names]}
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
        self.plot.toolbar.active_drag = self._drags[self.state.tool]
        # The land fades around a ramp, so that neither is taken for the other.
        ramp = self.state.shown is not None and self.state.shown.legend is None
        self.plot.renderers[0].glyph.global_alpha = 0.45 if ramp else 1
        pn.io.push_notebook(self.pane)

    def _focus(self) -> None:
        grid, self._viewport = self.state.grid, self.state.focus
        metres = (grid.pixel_size or 0) / math.sqrt(abs(grid.transform.determinant))
        self._scale_bar.visible = bool(metres)
        if self.plot is not None:
            self.plot.tags = [*self.state.focus, metres or 1, next(_requests)]
            pn.io.push_notebook(self.pane)

    def _equip(self, rendered: Any, _: Any) -> None:
        """HoloViews calls this after every redraw, and only the first needs it."""
        if self.plot is rendered.state:
            return
        self.plot = plot = rendered.state
        zoom = models.WheelZoomTool(maintain_focus=False)
        hovers = (
            models.HoverTool(
                renderers=[renderer],
                tooltips="@image{name}",
                formatters={"@image": models.CustomJSHover(args={"key": key}, code=_NAME)},
                filters={"@image": models.CustomJS(args={"key": key}, code=_KNOWN)},
                attachment=side,
                point_policy="follow_mouse",
            )
            for renderer, key, side in zip(
                plot.renderers, self._keys.values(), ("below", "above"), strict=False
            )
        )
        plot.update(tools=[*self._drags.values(), zoom, *hovers], output_backend="canvas", name="map")
        plot.toolbar.active_scroll = zoom
        plot.add_layout(self._scale_bar)
        links = {"plot": plot, "ground": self._scale_bar.range}
        for change in ("inner_width", "inner_height", "tags"):
            plot.js_on_change(change, models.CustomJS(args={**links, "focus": change == "tags"}, code=_FIT))
        plot.x_range.js_on_change("end", models.CustomJS(args=links, code=_SCALE))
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
