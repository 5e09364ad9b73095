import holoviews as hv
import numpy as np
import pytest
import shapely
from affine import Affine
from bokeh.models import ColumnDataSource, Div, LinearColorMapper
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import ImageColor

import lulc_explorer as lx
from lulc_explorer import figures
from lulc_explorer.ensemble import probability
from lulc_explorer.models import Batch
from lulc_explorer.store import Grid, as_landcover, legend_of, sample_mask


def on_grid(values, **attrs):
    return Grid(None, Affine(10, 0, 500, 0, -10, 900), values.shape).wrap(values, attrs=attrs)


class Uniform:
    name, context = "uniform", 2

    def check(self, legend, pixel_size):
        pass

    def sample(self, problem, seed, temperature, cancel):
        shape = (problem.members, *problem.classes.shape)
        yield Batch(np.random.default_rng(seed).integers(len(problem.legend), size=shape, dtype=np.uint8))


@pytest.fixture(scope="module")
def ensemble():
    return lx.inpaint(lx.open_sample(), sample_mask(), model=Uniform(), samples=20, seed=0)


def test_a_picture_has_only_legend_colours_north_up_and_no_colour_for_nodata():
    pixels = np.array(figures.class_image([[11, 41, 41], [250, 82, 41]], lx.NLCD, size=30))
    assert pixels.shape == (20, 30, 4)
    assert (pixels[:10, :10] == ImageColor.getcolor("#466b9f", "RGBA")).all()
    assert (pixels[10:, 10:20] == ImageColor.getcolor("#ab6c28", "RGBA")).all()
    assert not pixels[10:, :10].any()


def test_the_outline_hides_nothing_under_the_mask():
    codes, mask = np.full((5, 5), 41), np.pad([[True]], 2)
    plain, outlined = (np.array(figures.class_image(codes, lx.NLCD, mask=m, size=50)) for m in (None, mask))
    changed = (plain != outlined).any(-1)
    assert changed[19, 20:30].all()
    assert not changed[20:30, 20:30].any()


@given(arrays(bool, (6, 7)).filter(np.any))
def test_an_outline_gives_back_its_mask(flags):
    outline = figures.mask_outline(on_grid(flags))
    assert outline.area == 100 * flags.sum()
    assert (lx.open_mask(outline, like=on_grid(np.full(flags.shape, 41))).values == flags).all()


def test_lines_are_not_joined_across_rings_or_shapes():
    ring = shapely.box(0, 0, 3, 3) - shapely.box(1, 1, 2, 2)
    points = figures.line_coordinates([ring, shapely.LineString([(5, 5), (5, 7)]), None])
    assert np.nansum(np.linalg.norm(np.diff(points, axis=0), axis=1)) == 12 + 4 + 2


def test_a_thinned_map_shows_the_most_common_class_and_never_a_blend():
    codes = np.tile(np.array([[11, 82], [82, 82]], np.uint8), (20, 30))
    codes[20:] = 11
    frame = figures.class_frame(as_landcover(on_grid(codes)), lx.NLCD, size=30)
    shown = lx.NLCD.codes[frame.values]
    assert shown.shape == (20, 30)
    assert (shown[:10] == 82).all()
    assert (shown[10:] == 11).all()
    assert frame.bounds == (500, 500, 1100, 900)


def test_a_frame_holds_just_the_pixels_in_view():
    cover = as_landcover(on_grid(np.arange(1, 37, dtype=np.uint8).reshape(6, 6)))
    frame = figures.class_frame(cover, legend_of(cover), (515, 875, 528, 1000))
    assert frame.legend.codes[frame.values].tolist() == [[2, 3], [8, 9], [14, 15]]
    assert frame.bounds == (510, 870, 530, 900)
    assert not figures.class_frame(cover, legend_of(cover), (0, 0, 1, 1)).present.classes


def test_a_map_gives_each_class_its_own_colour():
    cover = lx.open_sample()
    plot = hv.render(figures.class_map(cover, mask=sample_mask()), backend="bokeh")
    (mapper,) = plot.select(LinearColorMapper)
    (image,) = (source.data["image"][0] for source in plot.select(ColumnDataSource) if "image" in source.data)
    slots = ((image[::-1] - mapper.low) / (mapper.high - mapper.low) * len(mapper.palette)).astype(int)
    for entry in legend_of(cover).classes:
        assert set(np.array(mapper.palette)[slots[cover.values == entry.code]]) == {entry.color}


def test_a_probability_is_always_coloured_from_0_to_1(ensemble):
    plot = hv.render(figures.value_map(probability(ensemble, 7) / 3), backend="bokeh")
    assert {(mapper.low, mapper.high) for mapper in plot.select(LinearColorMapper)} == {(0, 1)}


@given(st.lists(st.integers(0, 400), min_size=1), st.integers(0, 400), st.sampled_from([1, 2, 1 / 401]))
def test_bins_hold_every_member_and_the_truth(counts, truth, unit):
    values = unit * np.array(counts)
    edges = figures.shared_edges([values], unit * truth)
    assert np.histogram(values, edges)[0].sum() == len(values)
    assert edges[0] <= unit * truth <= edges[-1]
    assert len(edges) <= 26


def test_histograms_count_each_member_and_carry_a_warning(ensemble):
    layout = figures.statistic_histograms({"a": ensemble, "b": ensemble.assign_attrs(warning="Not {yet}.")})
    assert [bars["Members"].sum() for bars in layout.traverse(specs=[hv.Histogram])] == [20] * 8
    assert "b: Not {yet}." in hv.render(layout, backend="bokeh").select_one({"type": Div}).text


def test_a_sheet_has_a_row_per_ensemble_in_the_legends_colours(ensemble):
    one, two = figures.completion_sheet(ensemble), figures.completion_sheet({"$a": ensemble, "b$": ensemble})
    assert two.height > 1.5 * one.height
    common = {color[:3] for count, color in one.getcolors(10**6) if count > 2000}
    assert ImageColor.getrgb(legend_of(ensemble)[5].color) in common
