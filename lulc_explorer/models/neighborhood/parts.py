"""The default model's four networks, which one weights file holds."""

from dataclasses import replace
from pathlib import Path
from typing import Self

from torch import nn

from lulc_explorer.models.neighborhood import stencil
from lulc_explorer.models.neighborhood.adviser import ADVICE_FACTS
from lulc_explorer.models.neighborhood.config import NeighborhoodConfig
from lulc_explorer.models.neighborhood.lines.courses import STEP_FACTS
from lulc_explorer.models.neighborhood.lines.plan import LINK_FACTS
from lulc_explorer.models.neighborhood.network import PixelNetwork
from lulc_explorer.models.neighborhood.perceptron import Perceptron
from lulc_explorer.models.weights import Weights

SHIPPED_WEIGHTS = Path(__file__).with_name("weights.safetensors")


class Parts(nn.Module):
    def __init__(self, config: NeighborhoodConfig) -> None:
        super().__init__()
        self.config = config
        self.pixels = PixelNetwork(config)
        self.links, self.steps = Perceptron(LINK_FACTS), Perceptron(STEP_FACTS)
        self.adviser = Perceptron(ADVICE_FACTS)

    @classmethod
    def of(cls, weights: Weights) -> Self:
        config = NeighborhoodConfig.of(weights)
        if weights.version > 1:
            return weights.restore(lambda: cls(config))
        # Format 1 holds the pixel network alone. It never learned of lines or given pixels, so it is made
        # blind to their slots. The other parts are the shipped ones.
        borrowed = Weights.read(SHIPPED_WEIGHTS).tensors
        tensors = {name: tensor for name, tensor in borrowed.items() if not name.startswith("pixels.")}
        tensors |= {f"pixels.{name}": tensor for name, tensor in weights.tensors.items()}
        parts = replace(weights, tensors=tensors).restore(lambda: cls(config))
        shared = parts.pixels.shared.weight.data.view(-1, 4, stencil.ROW)
        shared[:, stencil.KNOWN, stencil.PLANNED :] = shared[:, stencil.KNOWN + 1 :, stencil.BINS :] = 0
        for layer in (parts.pixels.own, parts.pixels.light_own):
            layer.weight.data[:, stencil.GIVEN_BESIDE - stencil.ROW :] = 0
        return parts
