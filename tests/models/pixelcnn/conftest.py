from threading import Event

import numpy as np
import pytest
import torch

from lulc_explorer.legend import NLCD, UNKNOWN
from lulc_explorer.models import Problem
from lulc_explorer.models.pixelcnn import PixelCNN
from lulc_explorer.models.pixelcnn.config import PixelCNNConfig
from lulc_explorer.models.pixelcnn.network import PixelConstrainedCNN


@pytest.fixture(scope="session")
def model():
    return PixelCNN()


@pytest.fixture(scope="session")
def random_network():
    def build(filters, kernel, dilations, classes=20):
        with torch.random.fork_rng():
            torch.manual_seed(0)
            config = PixelCNNConfig(filters, kernel, dilations, NLCD.only([41, 82]), 90.0, classes)
            return PixelConstrainedCNN(config).eval()

    return build


@pytest.fixture(scope="session")
def complete(model):
    """Members as class codes, with 0 for unknown, from a map of codes and a mask."""

    def run(codes, fill, *, members=4, legend=NLCD, allow=None, seed=0, temperature=1.0, cancel=None):
        classes = np.where(fill, np.uint8(UNKNOWN), legend.index(codes))
        allowed = np.isin(legend.codes, legend.codes if allow is None else allow)
        problem = Problem(classes, fill, legend, allowed, 90.0, members)
        table = np.zeros(UNKNOWN + 1, np.uint8)
        table[: len(legend)] = legend.codes
        found = model.sample(problem, seed, temperature, cancel or Event())
        return np.array([table[member] for batch in found for member in batch.members])

    return run
