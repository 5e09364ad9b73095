from threading import Event

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from lulc_explorer.legend import UNKNOWN, Legend
from lulc_explorer.models import Problem
from lulc_explorer.models.sccar.base import Lattice
from lulc_explorer.models.sccar.chain import Chain
from lulc_explorer.models.sccar.density import observe


@pytest.fixture(scope="session")
def blobs():
    def make(shape, classes, seed=0):
        noise = np.random.default_rng(seed).normal(size=(classes, *shape))
        return gaussian_filter(noise, (0, 1, 1)).argmax(axis=0).astype(np.uint8)

    return make


@pytest.fixture(scope="session")
def problem():
    """A problem from a map of class indices. Index i has the code 100 + i."""

    def make(classes, hidden, *, members=6, forbid=()):
        classes, fill = np.array(classes, np.uint8), np.zeros(np.shape(classes), bool)
        legend = Legend("Unnamed classes", ()).including(
            range(100, 102 + int(classes[classes != UNKNOWN].max()))
        )
        fill[hidden], classes[hidden] = True, UNKNOWN
        return Problem(classes, fill, legend, ~np.isin(range(len(legend)), forbid), None, members)

    return make


@pytest.fixture(scope="session")
def drawn():
    """The filled pixels of every member, and the last diagnostics."""

    def run(model, problem, *, seed=0, temperature=1.0):
        batches = list(model.sample(problem, seed, temperature, Event()))
        return np.concatenate([batch.members for batch in batches])[:, problem.fill], batches[-1].diagnostics

    return run


@pytest.fixture(scope="session")
def new_chain():
    """A chain whose parameters can move, and which reports every pixel's fields, even if it sees them all."""

    def make(labels, classes):
        indices = np.arange(classes, dtype=np.uint8)
        every = np.resize(indices, labels.shape)  # a chain starts from the classes' shares, so none may be 0
        lattice = Lattice(every, np.ones(labels.shape, bool), indices, indices, np.ones(classes, bool))
        seen = observe(labels)
        chain = Chain(lattice, seen, np.random.default_rng(0), lambda: False)
        chain.parameters.scale[:] = (labels.size / 20 + 1) ** -0.5
        return chain, seen

    return make


@pytest.fixture(scope="session")
def adjacency():
    """The paper's Q, written out in full."""

    def make(shape):
        y, x = np.indices(shape).reshape(2, -1)
        return (np.abs(y - y[:, None]) + np.abs(x - x[:, None]) == 1).astype(float)

    return make
