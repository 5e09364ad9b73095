from dataclasses import replace
from threading import Event

import numpy as np
import pytest
from scipy import ndimage

from lulc_explorer.legend import ALASKA_CODES, NLCD, UNKNOWN
from lulc_explorer.models import Problem
from lulc_explorer.models.neighborhood import Neighborhood

LOWER_48 = NLCD.only(set(NLCD.codes.tolist()) - set(ALASKA_CODES))


@pytest.fixture(scope="session")
def model():
    return Neighborhood()


@pytest.fixture(scope="session")
def configured(model, tmp_path_factory):
    """The shipped network, stored with other settings and loaded again."""

    def load(**changes):
        path = tmp_path_factory.mktemp("weights") / "changed.safetensors"
        replace(model.config, **changes).weights(model.parts).write(path)
        return Neighborhood(path)

    return load


@pytest.fixture(scope="session")
def countryside():
    """NLCD codes: patches of farmland, forest and water, crossed by a road."""

    def make(shape=(40, 40), seed=0, smoothness=3):
        fields = ndimage.gaussian_filter(
            np.random.default_rng(seed).normal(size=(5, *shape)), smoothness, axes=(1, 2)
        )
        codes = np.array([11, 41, 42, 81, 82])[fields.argmax(0)]
        codes[shape[0] // 2] = 22
        return codes

    return make


@pytest.fixture(scope="session")
def pose():
    def make(codes, fill, *, legend=LOWER_48, members=4, forbid=(), pixel_size=30.0, **more):
        classes = np.where(fill, np.uint8(UNKNOWN), legend.index(codes))
        return Problem(classes, fill, legend, ~np.isin(legend.codes, forbid), pixel_size, members, **more)

    return make


@pytest.fixture(scope="session")
def complete(model):
    """All members of a problem, as codes, with -1 where the map is unknown."""

    def run(problem, *, seed=0, temperature=1.0, using=model):
        members = np.concatenate(
            [batch.members for batch in using.sample(problem, seed, temperature, Event())]
        )
        return np.r_[problem.legend.codes, np.full(256 - len(problem.legend), -1)][members]

    return run


@pytest.fixture(scope="session")
def valleys(countryside):
    """NLCD codes and heights: woods and fields on the hills, and towns in much of the low land."""

    def make(shape, seed=0):
        rng = np.random.default_rng(seed)
        hills, luck = (ndimage.gaussian_filter(rng.normal(size=shape), scale) for scale in (9, 3))
        codes = countryside(shape, seed)
        codes[np.isin(codes, (11, 22))] = 41
        codes[hills / hills.std() + 0.6 * luck / luck.std() < -0.7] = 22
        return codes, (500 + 60 * hills / hills.std()).astype(np.float32)

    return make
