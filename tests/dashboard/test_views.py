"""Each view alone, with no browser."""

import errno
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import panel as pn
import pytest
from bokeh.document import Document
from bokeh.models import ColumnDataSource, LassoSelectTool, Span

import lulc_explorer as lx
from lulc_explorer.dashboard import views
from lulc_explorer.dashboard.parts import Picker
from lulc_explorer.ensemble import STATISTICS, summarize
from lulc_explorer.store import sample_mask

HOSTILE = "<img src=x onerror=alert(1)>"


def markup(view):
    panes = (pane.object for pane in view.select(pn.pane.HTML))
    return " ".join([*panes, *(picker.markup[0] for picker in view.select(Picker))])


def control(view, label):
    return next(widget for widget in view.select(pn.widgets.Widget) if widget.label == label)


@pytest.mark.parametrize("name", views.__all__)
def test_a_view_renders_alone_and_follows_a_run(state, name):
    document = Document()
    document.add_root(pn.panel(getattr(views, name)(state)).get_root(document))
    state.set_area(sample_mask())
    state.layer = "Probability"
    assert state.wait().shown.label == "Probability"
    assert not state.error
    assert document.to_json(deferred=False)["roots"]


def test_the_hectares_are_those_of_the_summary(ran):
    row = summarize(ran.ensemble).loc["developed_ha"]
    words = re.sub("<[^>]+>", " ", markup(pn.panel(views.Hectares(ran))))
    figures = [f"{row[column]:.1f}" for column in ("truth", "mean", "low", "high")]
    assert re.findall(r"\d+\.\d", words)[:4] == figures
    assert "20 samples · temperature 1 · seed 1 · 28.5 m pixels" in words


def test_a_short_run_claims_no_interval(ran):
    ran.samples = 5
    shown = markup(pn.panel(views.Results(ran.wait())))
    assert "range of 5" in shown
    assert "90%:" not in shown
    assert shown.count("quick: undecided") == 4


def test_a_gap_in_the_area_is_told_of_and_given_its_own_figure(ran):
    holed = ran.cover.copy(deep=True)
    holed.values[tuple(np.argwhere(ran.mask.values)[:300].T)] = holed.rio.nodata
    explorer = lx.Explorer(holed, ran.mask, models=["quick"], samples=20).wait()
    shown = markup(pn.panel(explorer.hectares))
    assert "300 of" in shown
    assert f"{summarize(explorer.ensemble).at['filled_developed_ha', 'mean']:.1f} ha" in shown


def test_histograms_show_the_members_and_the_truth(ran):
    view = pn.panel(views.Histograms(ran))
    plot = view.select(pn.pane.Bokeh)[2].object
    bars, counts = plot.select_one({"type": ColumnDataSource}).data, ran.ensemble["patch_count"].values
    held = np.array(
        [
            ((left <= counts) & (counts < right)).sum()
            for left, right in zip(bars["left"], bars["right"], strict=True)
        ]
    )
    assert held.sum() == 20
    np.testing.assert_allclose(bars["count"] / bars["count"].max(), held / held.max())
    assert plot.select_one({"type": Span}).location == ran.ensemble["observed_patch_count"]


def test_a_warning_shows_wherever_the_results_do(ran, add_model):
    add_model("shaky", warning=f"Not converged {HOSTILE}")
    ran.param.update(models=["shaky"], layer="Uncertainty")
    for view in (views.Hectares, views.Completions, views.Histograms, views.MapView):
        shown = markup(pn.panel(view(ran.wait())))
        assert "Not converged &lt;img" in shown, view
        assert HOSTILE not in shown


def test_a_click_puts_a_completion_on_the_map(ran):
    (picker,) = pn.panel(views.Completions(ran)).select(Picker)
    picker.clicks = [[1, "page 5"]]
    picker.clicks = [*picker.clicks, [2, re.findall('data-pick="(member[^"]+)"', picker.markup[0])[1]]]
    assert ran.wait().shown.array.equals(ran.ensemble["landcover"][6])


def test_the_chosen_tool_outlasts_a_redraw(ran):
    view = views.MapView(ran)
    pn.panel(view).get_root(Document())
    ran.tool = "Lasso"
    ran.draw(sample_mask().buffer(100))
    assert ran.wait().pixels > 801
    assert isinstance(view.canvas.plot.toolbar.active_drag, LassoSelectTool)


def test_a_disabled_control_says_why(state):
    view = pn.panel(views.RunControls(state))
    assert "Draw a box" in control(view, "Run").description
    assert control(view, "Export NetCDF").disabled
    assert "waits for a finished run" in control(view, "Export NetCDF").description
    state.set_area(sample_mask())
    state.wait()
    assert not control(view, "Run").disabled
    assert not control(view, "Export NetCDF").disabled


def test_a_full_disk_gets_a_sentence_and_loses_nothing(ran, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "full")

    view = pn.panel(views.Sidebar(ran))
    monkeypatch.setattr(Path, "write_bytes", full)
    view.select(pn.widgets.FileDropper)[0].value = {"map.tif": b"pixels"}
    assert ran.error == f"Cannot write map.tif: {os.strerror(errno.ENOSPC)}."
    monkeypatch.setattr("lulc_explorer.dashboard.page.mkdtemp", lambda **_: full())
    ran.dismiss()
    control(view, "Export NetCDF").clicks += 1
    assert os.strerror(errno.ENOSPC) in ran.wait().error
    assert ran.runs["quick"].status == "done"


def test_an_export_past_the_limit_gets_a_sentence_and_leaves_no_file(ran, monkeypatch):
    monkeypatch.setattr("lulc_explorer.dashboard.parts.transfer.MAX_DOWNLOAD_BYTES", 100)
    control(pn.panel(views.RunControls(ran)), "Export NetCDF").clicks += 1
    assert ran.wait().error.startswith("quick.nc would be")
    assert not list(ran.folder.iterdir())


def test_a_statistic_that_the_results_lack_gets_an_empty_histogram(ran, monkeypatch):
    monkeypatch.setitem(STATISTICS, "later", STATISTICS["entropy"])
    histograms = views.Histograms(ran)
    pn.panel(histograms)
    assert [bool(len(plot.bars.data["count"])) for plot in histograms.plots.values()] == [True] * 4 + [False]


def test_an_emptied_or_wrong_setting_gets_a_sentence(ran):
    view = pn.panel(views.Settings(ran))
    for label, value in (("Samples", None), ("Samples", 0), ("Samples", 10**6), ("Seed", -1)):
        ran.dismiss()
        control(view, label).value = value
        assert label[:4].lower() in ran.error.lower()
        assert (control(view, "Samples").value, control(view, "Seed").value) == (20, 1)


def test_the_explorer_hands_its_ensemble_to_python(add_model):
    explorer = lx.Explorer(lx.open_sample(), sample_mask(), models=["quick"], samples=7)
    assert explorer.wait().ensemble.sizes["realization"] == 7
    assert lx.Explorer(lx.open_sample()).wait().ensemble is None


def test_the_explorer_takes_settings_as_inpaint_does_or_refuses_them():
    state = lx.Explorer(lx.open_sample(), models="sccar", temperature="auto").state
    assert (state.models, state.automatic_temperature) == (["sccar"], True)
    for wrong in ({"samples": 0}, {"samples": 10**6}, {"temperature": -1}, {"seed": 1.5}):
        with pytest.raises(lx.LulcError):
            lx.Explorer(lx.open_sample(), **wrong)
    with pytest.raises(TypeError, match="model"):
        lx.Explorer(lx.open_sample(), model="sccar")


def test_importing_the_dashboard_restyles_nothing_and_loads_no_model():
    script = (
        "import sys, panel as pn; before = pn.config.param.values(); import lulc_explorer.dashboard;"
        "assert pn.config.param.values() == before;"
        "assert not {'torch', 'pymc', 'datashader'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
