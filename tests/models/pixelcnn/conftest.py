from pathlib import Path
from threading import Event

import numpy as np
import pytest
import torch

from lulc_explorer.legend import ALASKA_CODES, NLCD, UNKNOWN
from lulc_explorer.models import Problem
from lulc_explorer.models.pixelcnn import PixelCNN
from lulc_explorer.models.pixelcnn.config import PixelCNNConfig
from lulc_explorer.models.pixelcnn.network import PixelConstrainedCNN


@pytest.fixture(scope="session")
def model():
    return PixelCNN()


@pytest.fixture(scope="session")
def small():
    """Weights that know NLCD at 90 m alone, as those that users train by default."""
    return PixelCNN(Path(__file__).parents[2] / "stored" / "samples" / "pixelcnn-1.safetensors")


@pytest.fixture(scope="session")
def random_network():
    def build(filters, kernel, dilations, classes=20, **more):
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            legend = NLCD.only(NLCD.codes[:classes])
            config = PixelCNNConfig(filters, kernel, dilations, legend, 90.0, classes, **more)
            return PixelConstrainedCNN(config).eval()

    return build


@pytest.fixture(scope="session")
def general(random_network, tmp_path_factory):
    """A small general model with random weights, which has met the conterminous classes."""
    sizes = {"tile": 56, "core": 32, "auxiliary_filters": 8, "auxiliary_dilations": (1, 4)}
    network = random_network(16, 3, (1, 2), general=True, class_spread=0.3, temperature_spread=0.1, **sizes)
    network.seen[:] = torch.from_numpy(~np.isin(NLCD.codes, ALASKA_CODES))
    network.config.weights(network).write(path := tmp_path_factory.mktemp("pixelcnn") / "general")
    return PixelCNN(path)


@pytest.fixture(scope="session")
def complete(model):
    """Members as class codes, with 0 for unknown, from a map of codes and a mask."""

    def run(
        codes, fill, *, members=4, legend=NLCD, allow=None, seed=0, temperature=1.0, cancel=None, by=model
    ):
        classes = np.where(fill, np.uint8(UNKNOWN), legend.index(codes))
        allowed = np.isin(legend.codes, legend.codes if allow is None else allow)
        problem = Problem(classes, fill, legend, allowed, 90.0, members)
        table = np.zeros(UNKNOWN + 1, np.uint8)
        table[: len(legend)] = legend.codes
        found = by.sample(problem, seed, temperature, cancel or Event())
        return np.array([table[member] for batch in found for member in batch.members])

    return run
