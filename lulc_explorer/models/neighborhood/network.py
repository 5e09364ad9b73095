"""The network that scores each class for one pixel. All classes share its weights, so any legend fits."""

import torch
from torch import Tensor, nn
from torch.nn.functional import relu

from lulc_explorer.models.neighborhood.scene import TRAITS
from lulc_explorer.models.neighborhood.stencil import NEAR, ROW, SHARED

WIDTH, LIGHT, DEPTH = 64, 16, 3
IDENTITIES = 320
POOLING = 0.5
KEY_GAIN = WIDTH**-0.5


def _pool(tokens: Tensor, pixel: Tensor, like: Tensor, dense: bool) -> Tensor:
    if dense:  # a GPU's index_add_ sums in any order, and a seed would not repeat
        return tokens.view(len(like), -1, WIDTH).sum(1)
    return torch.zeros_like(like).index_add_(0, pixel, tokens)


class Block(nn.Module):
    """The nearby classes report to the pixel's own state, and then hear back from it."""

    def __init__(self) -> None:
        super().__init__()
        self.report = nn.Linear(WIDTH, WIDTH, bias=False)
        self.reflect = nn.Linear(WIDTH, WIDTH)
        self.reply = nn.Linear(WIDTH, WIDTH)
        self.refine = nn.Linear(WIDTH, WIDTH, bias=False)

    def forward(
        self, tokens: Tensor, state: Tensor, pixel: Tensor, weight: Tensor, dense: bool
    ) -> tuple[Tensor, Tensor]:
        active = relu(tokens)
        pooled = _pool((active * weight).to(state.dtype), pixel, state, dense)
        state = state + self.report(pooled) + self.reflect(relu(state))
        return tokens + self.refine(active) + self.reply(relu(state)).index_select(0, pixel), state


class Network(nn.Module):
    """Classes in the 7 x 7 square get a token and the deep path. The rest get one narrow layer."""

    def __init__(self) -> None:
        super().__init__()
        self.identity = nn.Parameter(torch.zeros(IDENTITIES, WIDTH))
        self.traits = nn.Linear(TRAITS, WIDTH)
        self.mix = nn.Linear(WIDTH, WIDTH)
        self.character = nn.Linear(WIDTH, 2 * WIDTH + LIGHT + 1)
        self.own = nn.Linear(ROW, WIDTH, bias=False)
        self.shared = nn.Linear(SHARED, WIDTH)
        self.blocks = nn.ModuleList(Block() for _ in range(DEPTH))
        self.score = nn.Linear(WIDTH, 1, bias=False)
        self.light_own = nn.Linear(ROW - NEAR, LIGHT, bias=False)
        self.light_state = nn.Linear(WIDTH, LIGHT, bias=False)
        self.light_score = nn.Linear(LIGHT, 1, bias=False)

    def characterize(self, traits: Tensor, identities: Tensor) -> Tensor:
        """Per class, once per hole: its token's start, its key, its light layer's start and its bias."""
        hidden = self.traits(2 * traits - 0.5) + self.identity[identities]
        return self.character(hidden + self.mix(relu(hidden)).relu())

    def forward(self, own: Tensor, shared: Tensor, traits: Tensor, identities: Tensor) -> Tensor:
        return self.logits(own, shared, self.characterize(traits, identities))

    def logits(self, own: Tensor, shared: Tensor, character: Tensor, *, dense: bool = False) -> Tensor:
        """Scores shaped (hole, pixel, class), from the rows of `stencil` and each hole's `character`.

        `dense` gives every class a token and ignores the absent ones, which keeps shapes fixed for a GPU.
        """
        shape = holes, pixels, classes = own.shape[:3]
        start, key, light, bias = character.split([WIDTH, WIDTH, LIGHT, 1], -1)
        rows = own.flatten(0, 2)
        present = rows[:, :NEAR].sum(1) > 0
        pairs = torch.arange(len(rows), device=rows.device) if dense else present.nonzero()[:, 0]
        pixel, weight = pairs // classes, POOLING * present[pairs, None]

        state = self.shared(shared.reshape(holes * pixels, SHARED))
        start = start.flatten(0, 1).index_select(0, pixel // pixels * classes + pairs % classes)
        tokens = self.own(rows.index_select(0, pairs)) + state.index_select(0, pixel) + start
        for block in self.blocks:
            tokens, state = block(tokens, state, pixel, weight, dense)
        state = relu(state).view(holes, pixels, WIDTH)

        light = self.light_own(rows[:, NEAR:]).view(*shape, LIGHT) + light[:, None]
        absent = (
            self.light_score(relu(light + self.light_state(state)[:, :, None])) + bias[:, None]
        ).flatten()
        deep = absent.index_copy(0, pairs, self.score(relu(tokens))[:, 0].to(absent.dtype))
        return torch.where(present, deep, absent).view(shape) + KEY_GAIN * state @ key.mT
