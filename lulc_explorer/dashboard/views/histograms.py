"""Histograms that grow with the run. They are Bokeh figures, since HoloViews redraws too slowly to stream."""

import math

import numpy as np
import panel as pn
import param
from bokeh.models import ColumnDataSource, Label, NoOverlap, NumeralTickFormatter, Range1d, Span
from bokeh.plotting import figure
from markupsafe import Markup

from lulc_explorer.dashboard.parts import FULL, SHRINKS, View, card, column, html, join, on, row, text
from lulc_explorer.dashboard.state import Run
from lulc_explorer.dashboard.style import FONT, INK, LINE, MUTED
from lulc_explorer.dashboard.views.labels import model_label, warnings_of
from lulc_explorer.ensemble import STATISTICS
from lulc_explorer.figures import shared_edges

_MEANINGS = {
    "entropy": "How evenly the classes are mixed",
    "adjacency": "How often neighbouring pixels are alike",
    "patch_count": "How many separate patches there are",
    "modal_share": "The share of the most common class",
}


class Histograms(View):
    """Each landscape statistic, with one colour per model and the truth as a line."""

    notebook_height = 400
    alone = param.Boolean(True, doc="Whether to spell out warnings, which a view beside it would repeat.")

    def layout(self) -> pn.Column:
        self.plots = {name: Histogram(name) for name in STATISTICS}
        plots = list(self.plots.values())

        def update() -> None:
            for plot in plots:
                # A reopened file may lack a statistic that is registered here.
                plot.show([run for run in self.state.runs.values() if plot.name in run.summary.index])

        on(update, self.state.param.runs)
        title = text(
            "<h3>Landscape pattern<small>Is the truth inside each model's 90% interval?</small></h3>"
        )
        pairs = (plots[start : start + 2] for start in range(0, len(plots), 2))
        rows = [row(*(plot.view for plot in pair), gap=18, **FULL) for pair in pairs]
        notes = html(lambda: warnings_of(self.state.runs.values()) * self.alone, self.state.param.runs)
        return card(html(title), notes, *rows, min_height=50 + 120 * len(rows), **FULL)


class Histogram:
    def __init__(self, name: str) -> None:
        self.name = name
        self.bars = ColumnDataSource({"left": [], "right": [], "count": [], "color": []}, name=name)
        self.truth = Span(dimension="height", line_color=INK, line_width=2, visible=False)
        self.label = Label(
            x=0,
            y=0.93,
            text="",
            text_color=INK,
            text_font=FONT,
            text_font_size="11px",
            text_baseline="middle",
        )
        self.plot = plot = figure(
            x_range=Range1d(),
            y_range=Range1d(0, 1),
            tools="",
            toolbar_location=None,
            min_border=0,
            outline_line_color=None,
            **FULL,
        )
        plot.quad(
            "left", "right", "count", 0, source=self.bars, color="color", fill_alpha=0.62, line_color=None
        )
        plot.add_layout(self.truth)
        plot.add_layout(self.label)
        plot.grid.visible = plot.yaxis.visible = False
        plot.xaxis.ticker.desired_num_ticks = 3
        plot.xaxis.formatter = NumeralTickFormatter(format="0,0.[000000]")
        plot.xaxis[0].update(
            axis_line_color=LINE,
            major_tick_line_color=LINE,
            major_tick_in=0,
            major_label_policy=NoOverlap(min_distance=10),
            major_tick_out=3,
            minor_tick_line_color=None,
            major_label_standoff=2,
            major_label_text_color=MUTED,
            major_label_text_font=FONT,
            major_label_text_font_size="11px",
        )
        self.caption = html(self._caption([]))
        self.pane = pn.pane.Bokeh(plot, margin=0, styles=SHRINKS, **FULL)
        self.view = column(self.caption, self.pane, gap=3, styles={"min-width": "0"}, **FULL)

    def show(self, runs: list[Run]) -> None:
        samples = [run.ensemble[self.name].values for run in runs if run.ensemble is not None]
        truth = runs[0].summary.at[self.name, "truth"] if runs else math.nan
        edges = shared_edges(samples, truth)
        counts = np.array([np.histogram(values, edges)[0] for values in samples]).reshape(
            len(runs), len(edges) - 1
        )
        models, bins = np.nonzero(counts)
        self.bars.data = {
            "left": edges[bins],
            "right": edges[bins + 1],
            "count": 0.84 * counts[models, bins] / counts.max(initial=1),
            "color": [runs[model].color for model in models],
        }
        margin = 0.07 * np.ptp(edges)
        self.plot.x_range.update(start=edges[0] - margin, end=edges[-1] + margin)
        self.plot.xaxis.visible = bool(runs)
        self.truth.visible = self.label.visible = not math.isnan(truth)
        if self.truth.visible:
            side, offset = ("right", -5) if truth > edges.mean() else ("left", 5)
            number = f"{truth:,.0f}" if truth.is_integer() else f"{truth:.3f}"
            self.truth.location = truth
            self.label.update(x=truth, text=f"Truth {number}", text_align=side, x_offset=offset)
        self.caption.object = str(self._caption(runs))
        pn.io.push_notebook(self.pane)

    def _caption(self, runs: list[Run]) -> Markup:
        return text(
            '<p title="{}, in the area and the land just around it"><b style="font-size:12.5px">{}</b></p>'
            '<div class="verdicts" data-statistic="{}">{}</div>',
            _MEANINGS.get(self.name, "Measured"),
            STATISTICS[self.name].label,
            self.name,
            join(map(self._verdict, runs)) or Markup("&nbsp;"),
        )

    def _verdict(self, run: Run) -> Markup:
        inside = run.summary.at[self.name, "inside"]
        word = "undecided" if inside is None else "inside" if inside else Markup("<b>outside</b>")
        return text("<span>{}: {}</span>", model_label(run), word)
