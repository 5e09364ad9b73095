"""The networks in torch. All classes share the weights of the one that scores them, so any legend fits."""

import torch
from torch import Tensor, nn
from torch.nn.functional import relu

from lulc_explorer.models.neighborhood.compiled import characterize
from lulc_explorer.models.neighborhood.config import NeighborhoodConfig
from lulc_explorer.models.neighborhood.layout import TRAITS
from lulc_explorer.models.neighborhood.perceptron import FIRST, LIFT, SECOND
from lulc_explorer.models.neighborhood.stencil import NEAR, ROW, SHARED


class Perceptron(nn.Module):
    def __init__(self, facts: int) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(facts, FIRST), nn.Linear(FIRST, SECOND)
        self.score, self.direct = nn.Linear(SECOND, 1), nn.Linear(facts, 1, bias=False)

    def forward(self, facts: Tensor) -> Tensor:
        hidden = self.second(self.first(facts.clamp(min=-LIFT)).relu()).relu()
        return (self.score(hidden) + self.direct(facts))[..., 0]


class ExchangeBlock(nn.Module):
    """The nearby classes report to the pixel's own state, and then hear back from it."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.report = nn.Linear(width, width, bias=False)
        self.reflect = nn.Linear(width, width)
        self.reply = nn.Linear(width, width)
        self.refine = nn.Linear(width, width, bias=False)

    def forward(self, tokens: Tensor, state: Tensor, pixel: Tensor, weight: float) -> tuple[Tensor, Tensor]:
        active = relu(tokens)
        pooled = torch.zeros_like(state).index_add_(0, pixel, active.to(state.dtype)) * weight
        state = state + self.report(pooled) + self.reflect(relu(state))
        return tokens + self.refine(active) + self.reply(relu(state)).index_select(0, pixel), state


class PixelNetwork(nn.Module):
    """Classes in the 7 x 7 square get a token and the deep path. The rest get one narrow layer."""

    def __init__(self, config: NeighborhoodConfig) -> None:
        super().__init__()
        self.config, width, light = config, config.width, config.light
        self.identity = nn.Parameter(torch.zeros(config.identities, width))
        self.traits = nn.Linear(TRAITS, width)
        self.mix = nn.Linear(width, width)
        self.character = nn.Linear(width, 2 * width + light + 1)
        self.own = nn.Linear(ROW, width, bias=False)
        self.shared = nn.Linear(SHARED, width)
        self.blocks = nn.ModuleList(ExchangeBlock(width) for _ in range(config.depth))
        self.score = nn.Linear(width, 1, bias=False)
        self.light_own = nn.Linear(ROW - NEAR, light, bias=False)
        self.light_state = nn.Linear(width, light, bias=False)
        self.light_score = nn.Linear(light, 1, bias=False)

    def forward(self, own: Tensor, shared: Tensor, traits: Tensor, identities: Tensor) -> Tensor:
        return self.logits(own, shared, characterize(dict(self.named_parameters()), traits, identities))

    def logits(self, own: Tensor, shared: Tensor, character: Tensor) -> Tensor:
        """Scores shaped (hole, pixel, class), from the rows of `stencil` and each hole's `character`."""
        shape = holes, pixels, classes = own.shape[:3]
        width = self.config.width
        start, key, light, bias = character.split([width, width, self.config.light, 1], -1)
        rows = own.flatten(0, 2)
        pairs = (rows[:, :NEAR].sum(1) > 0).nonzero()[:, 0]
        pixel = pairs // classes

        state = self.shared(shared.reshape(holes * pixels, SHARED))
        start = start.flatten(0, 1).index_select(0, pixel // pixels * classes + pairs % classes)
        tokens = self.own(rows.index_select(0, pairs)) + state.index_select(0, pixel) + start
        for block in self.blocks:
            tokens, state = block(tokens, state, pixel, self.config.pooling)
        state = relu(state).view(holes, pixels, width)

        light = self.light_own(rows[:, NEAR:]).view(*shape, -1) + light[:, None]
        absent = (
            self.light_score(relu(light + self.light_state(state)[:, :, None])) + bias[:, None]
        ).flatten()
        scores = absent.index_copy(0, pairs, self.score(relu(tokens))[:, 0].to(absent.dtype))
        return scores.view(shape) + width**-0.5 * state @ key.mT
