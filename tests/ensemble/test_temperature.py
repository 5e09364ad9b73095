import numpy as np
import pytest

from lulc_explorer.errors import LulcWarning
from lulc_explorer.legend import UNKNOWN
from lulc_explorer.models import Batch

CODES = np.array([21, 41, 82], np.uint8)
SHARES = np.array([0.1, 0.2, 0.7])


class Independent:
    """Knows the law of a map of independent pixels, but only at the temperature `right`."""

    name, context = "independent", 4

    def __init__(self, right):
        self.right, self.problems = right, []

    def check(self, legend, pixel_size):
        pass

    def sample(self, problem, seed, temperature, cancel):
        self.problems.append(problem)
        weights = SHARES ** (self.right / temperature)
        shape = (problem.members, *problem.fill.shape)
        yield Batch(
            np.random.default_rng(seed).choice(problem.legend.index(CODES), shape, p=weights / weights.sum())
        )


@pytest.fixture
def codes():
    return np.random.default_rng(0).choice(CODES, (90, 100), p=SHARES)


@pytest.mark.parametrize("right", [0.8, 1.0, 1.25])
def test_auto_finds_the_right_temperature(run, right):
    ensemble = run(model=Independent(right), temperature="auto")
    assert ensemble.attrs["temperature"] == right
    assert ensemble["landcover"].equals(run(model=Independent(right), temperature=right)["landcover"])


def test_practice_never_sees_or_scores_the_mask(run, codes, hole):
    model = Independent(1.25)
    ensemble = run(np.where(hole, 95, codes), model=model, temperature="auto")
    assert ensemble["class_area"].equals(run(model=Independent(1.25), temperature="auto")["class_area"])
    assert ensemble.attrs["practice_holes"] >= 8
    for problem in model.problems:
        assert 95 not in problem.legend.codes[problem.classes[problem.classes != UNKNOWN]]


def test_without_room_for_practice_the_temperature_is_one(run, codes):
    with pytest.warns(LulcWarning, match="Too little land"):
        ensemble = run(codes[:12, :12], np.eye(12, dtype=bool), temperature="auto")
    assert ensemble.attrs["temperature"] == 1
