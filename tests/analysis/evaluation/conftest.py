"""A landscape whose true conditional law is known: each row is a Markov chain of three classes."""

import numpy as np
import pytest
import rioxarray  # noqa: F401
import xarray as xr

from lulc_explorer.legend import UNKNOWN
from lulc_explorer.models import Batch

CODES = np.array([22, 41, 82], np.uint8)
STEP = np.full((3, 3), 0.1) + 0.7 * np.eye(3)


def draw_rows(likelihood, step, chances):
    """Exact draws (member, y, x), given each pixel's likelihood (y, x, class)."""
    ahead = likelihood.copy()
    for x in range(ahead.shape[1] - 2, -1, -1):
        ahead[:, x] *= ahead[:, x + 1] @ step.T
        ahead[:, x] /= ahead[:, x].sum(1, keepdims=True)
    drawn = np.empty(chances.shape, np.intp)
    for x in range(ahead.shape[1]):
        weights = (ahead[:, x] * (step[drawn[..., x - 1]] if x else 1)).cumsum(-1)
        drawn[..., x] = (chances[..., x, None] * weights[..., -1:] > weights).sum(-1)
    return drawn


class Chains:
    """The true law. With `narrowed`, members share three rows in four: each is right, and all too alike."""

    name, context = "chains", 20

    def __init__(self, narrowed=False):
        self.narrowed = narrowed

    def check(self, legend, pixel_size):
        pass

    def sample(self, problem, seed, temperature, cancel):
        indices, rows = problem.legend.index(CODES), problem.fill.any(1)
        classes = problem.classes[rows, :, None]
        chances = np.random.default_rng(seed).random((problem.members, *classes.shape[:2]))
        if self.narrowed:
            shared = np.arange(len(classes)) % 4 > 0
            chances[:, shared] = chances[:1, shared]
        step = STEP ** (1 / temperature)
        likelihood = ((classes == indices) | (classes == UNKNOWN)).astype(float)
        members = np.zeros((problem.members, *problem.fill.shape), np.uint8)
        members[:, rows] = indices[draw_rows(likelihood, step / step.sum(1, keepdims=True), chances)]
        yield Batch(members)


@pytest.fixture(scope="session")
def chains():
    return Chains


@pytest.fixture(scope="session")
def simulated():
    side = 720
    codes = CODES[
        draw_rows(np.ones((side, side, 3)), STEP, np.random.default_rng(0).random((1, side, side)))[0]
    ]
    coords = {"y": 2_200_000 - 30.0 * np.arange(side), "x": 800_000 + 30.0 * np.arange(side)}
    return xr.DataArray(codes, coords, ("y", "x")).rio.write_crs("EPSG:5070")
