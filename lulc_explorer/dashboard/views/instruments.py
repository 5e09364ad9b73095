"""What the map does in the browser alone: dragging, zooming, tooltips, its true shape and its scale bar."""

import itertools
import math
from importlib.resources import files
from typing import Any

from bokeh import models

from lulc_explorer.dashboard.style import FONT, INK, PAPER
from lulc_explorer.legend import Legend
from lulc_explorer.store import Grid

PLOT_OPTIONS: dict[str, Any] = {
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

_FIT = files("lulc_explorer.dashboard").joinpath("js/fit.js").read_text("utf-8")
_SCALE = "ground.setv({start: 0, end: (plot.x_range.end - plot.x_range.start) * plot.tags[4]})"
_NAME = "const {label, names} = key.data; return `${label[0]}: ${names[0][value] ?? value.toFixed(2)}`"
_KNOWN = "export default ({key}, _, {value}) => value < (key.data.names[0].length || Infinity)"


class Instruments:
    """The Bokeh tools of one plot, whose first two renderers are the land and the layer."""

    def __init__(self) -> None:
        self._keys = {
            name: models.ColumnDataSource({"label": [""], "names": [[]]}) for name in ("land", "layer")
        }
        self.drags = {
            "Pan": models.PanTool(),
            "Box": models.BoxSelectTool(renderers=[]),
            "Lasso": models.LassoSelectTool(renderers=[], continuous=False),
        }
        self._scale_bar = models.ScaleBar(range=models.Range1d(), unit="m", **_SCALE_BAR)

    def equip(self, plot: Any) -> None:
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
        plot.update(tools=[*self.drags.values(), zoom, *hovers], output_backend="canvas", name="map")
        plot.toolbar.active_scroll = zoom
        plot.add_layout(self._scale_bar)
        links = {"plot": plot, "ground": self._scale_bar.range}
        for change in ("inner_width", "inner_height", "tags"):
            plot.js_on_change(change, models.CustomJS(args={**links, "focus": change == "tags"}, code=_FIT))
        plot.x_range.js_on_change("end", models.CustomJS(args=links, code=_SCALE))

    def describe(self, name: str, label: str, legend: Legend | None) -> None:
        """Set what the tooltip says of the land or of the layer."""
        names = [entry.name for entry in legend.classes] if legend else []
        self._keys[name].data = {"label": [label], "names": [names]}

    def look(self, plot: Any, bounds: tuple[float, ...], grid: Grid) -> None:
        metres = (grid.pixel_size or 0) / math.sqrt(abs(grid.transform.determinant))
        self._scale_bar.visible = bool(metres)
        plot.tags = [*bounds, metres or 1, next(_requests)]
