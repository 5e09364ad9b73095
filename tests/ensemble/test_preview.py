"""Unsettled members are shown to whoever asks, and reach no ensemble."""

import numpy as np
import pytest
import xarray as xr

import lulc_explorer as lx
from lulc_explorer.models import Batch, batches


class Settling:
    """It fills with the last class on offer until it has settled, and with the others after that."""

    name, context = "settling", 2

    def __init__(self):
        self.has_settled = False

    def check(self, legend, pixel_size):
        pass

    def sample(self, problem, seed, temperature, cancel):
        offered, shape = np.flatnonzero(problem.allowed).astype(np.uint8), problem.fill.shape
        for _ in range((1 + seed % 3) * problem.previews):
            yield Batch(np.full((4, *shape), offered[-1]), {"unsettled": 1}, settled=False)
        self.has_settled = True
        for batch in batches(problem.members, first=2, largest=8):
            yield Batch(
                np.array([np.random.default_rng([seed, i]).choice(offered[:-1], shape) for i in batch])
            )


@pytest.mark.parametrize(("gaps", "samples"), [(1, 1), (1, 30), (3, 9), (12, 3), (12, 30)])
def test_every_gap_is_shown_before_any_settles_and_the_stream_ends_as_inpaint_does(gaps, samples):
    cover = lx.open_sample("raleigh")[100:120, 100:230]
    mask = np.zeros(cover.shape, bool)
    mask[8:11, 5 : 10 * gaps : 10] = True
    model, shown, settings = Settling(), [], {"samples": samples, "seed": 0}

    def preview(maps):
        shown.append((maps, model.has_settled, len(ensembles)))

    ensembles = []
    for ensemble in lx.stream(cover, mask, model=model, preview=preview, **settings):
        ensembles.append(ensemble)

    maps, has_settled, _ = shown[0]
    inside, last = maps["mask"].values, maps.values[:, maps["mask"].values].max()
    assert (len(maps), has_settled, inside.sum()) == (min(samples, 4), False, mask.sum())
    assert (maps.values == np.where(inside, last, maps["observed"])).all()
    assert not any(earlier for *_, earlier in shown)
    assert not any((one["landcover"].values[:, inside] == last).any() for one in ensembles)
    xr.testing.assert_identical(ensembles[-1], lx.inpaint(cover, mask, model=model, **settings))
    assert ensembles[-1].attrs["device"] == "cpu"
