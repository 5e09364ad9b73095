"""The default model's four networks in torch, for training. One weights file holds them all."""

from typing import Self

from torch import nn

from lulc_explorer.models.neighborhood.config import NeighborhoodConfig
from lulc_explorer.models.neighborhood.network import Perceptron, PixelNetwork
from lulc_explorer.models.neighborhood.stored import PERCEPTRON_FACTS, completed
from lulc_explorer.models.weights import Weights


class Parts(nn.Module):
    def __init__(self, config: NeighborhoodConfig) -> None:
        super().__init__()
        self.config = config
        self.pixels = PixelNetwork(config)
        self.links, self.steps, self.adviser = map(Perceptron, PERCEPTRON_FACTS.values())

    @classmethod
    def of(cls, weights: Weights) -> Self:
        config = NeighborhoodConfig.of(weights)
        return completed(weights, config).restore(lambda: cls(config))
