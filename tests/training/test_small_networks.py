import numpy as np
import pytest
from scipy import ndimage

from lulc_explorer.core.land import Land
from lulc_explorer.legend import NLCD
from lulc_explorer.models.neighborhood import Neighborhood
from lulc_explorer.models.neighborhood.parts import Parts
from lulc_explorer.models.neighborhood.stencil import DEVELOPED, PLAIN
from lulc_explorer.models.neighborhood.walk import CLOSENESS, ON_LINE
from lulc_explorer.models.weights import Weights
from lulc_explorer.training import loop
from lulc_explorer.training.adviser import AdviserTask
from lulc_explorer.training.corpus import Corpus
from lulc_explorer.training.examples import random_problem
from lulc_explorer.training.lines import LinesTask
from lulc_explorer.training.true_lines import true_lines


@pytest.fixture(scope="module")
def land():
    """Fields and lakes under a grid of roads, with a winding river."""
    fields = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(4, 330, 330)), 3, axes=(1, 2))
    codes = np.array([11, 41, 81, 82])[(fields + np.array([-0.1, 0, 0, 0])[:, None, None]).argmax(0)]
    y, x = np.indices(codes.shape)
    codes[abs(y % 110 - 50 - 15 * np.sin(x / 15)) < 2] = 11
    codes[::27], codes[:, ::31] = 21, 22
    legend = NLCD.only(np.unique(codes).tolist())
    return Land(legend.index(codes), legend, 30.0)


def test_true_lines_never_rule_out_the_truth(land):
    model, corpus, on_lines = Neighborhood(), Corpus.split([land], [(1, 3)])[0], 0
    for seed in range(60):
        problem, truth = random_problem(corpus, np.random.default_rng(seed))
        hole = model.prepare(problem)
        answers = truth.ravel()[hole.layout.source]
        found = true_lines(hole.layout, hole.ports, answers, hole.planned, steps=True)
        road, river = (found.lines.hints[..., CLOSENESS] == ON_LINE).T
        kinds = hole.layout.kinds[answers]
        assert (kinds[road] == DEVELOPED).all()
        assert (kinds[river] != PLAIN).all()
        assert (found.lines.permits >> kinds & 1).all()
        assert found.legal[np.arange(len(found.taken)), found.taken].all()
        on_lines += np.count_nonzero(road | river)
    assert on_lines > 1000


@pytest.mark.parametrize(("task", "learned"), [(LinesTask, {"links", "steps"}), (AdviserTask, {"adviser"})])
def test_a_task_teaches_its_own_networks_and_leaves_the_others(land, tmp_path, monkeypatch, task, learned):
    monkeypatch.setattr(loop, "VALIDATION_BATCHES", 2)
    shipped = Neighborhood().parts
    parts = Parts(shipped.config)
    parts.pixels = shipped.pixels
    (start := parts.config.weights(parts)).write(tmp_path / "start")

    outcome = loop.fit(task(tmp_path / "start", 10), [land], tmp_path / "end", steps=60)

    assert outcome.bits_after < 0.7 * outcome.bits_before
    end = Weights.read(tmp_path / "end").tensors
    assert {name.split(".")[0] for name in end if not end[name].equal(start.tensors[name])} == learned
