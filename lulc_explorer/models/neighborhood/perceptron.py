"""The small networks beside the pixel network: one score from a few dozen facts, in torch and compiled."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from lulc_explorer.models.neighborhood.kernels import lane_kernel, lane_sum, mine
from lulc_explorer.models.neighborhood.simd import active_dot, add_layer
from lulc_explorer.models.predictors import Floats

MOST_FACTS, FIRST, SECOND = 64, 64, 32
WORK = MOST_FACTS + FIRST + SECOND
# `add_layer` takes no negative inputs, so facts are raised by this much and the bias makes up for it.
LIFT = 8.0


class FlatPerceptron(NamedTuple):
    first: Floats
    second: Floats
    biases: Floats
    scores: Floats
    """What each fact, and then each unit of the second layer, adds to the score."""
    bias: np.float32


class Perceptron(nn.Module):
    def __init__(self, facts: int) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(facts, FIRST), nn.Linear(FIRST, SECOND)
        self.score, self.direct = nn.Linear(SECOND, 1), nn.Linear(facts, 1, bias=False)

    def forward(self, facts: Tensor) -> Tensor:
        hidden = self.second(self.first(facts.clamp(min=-LIFT)).relu()).relu()
        return (self.score(hidden) + self.direct(facts))[..., 0]

    @torch.no_grad()
    def flatten(self) -> FlatPerceptron:
        first, spare = self.first.weight, MOST_FACTS - self.first.in_features
        tensors = (
            nn.functional.pad(first, (0, spare)).T,
            self.second.weight.T,
            torch.cat([self.first.bias - LIFT * first.sum(1), self.second.bias]),
            torch.cat([nn.functional.pad(self.direct.weight[0], (0, spare)), self.score.weight[0]]),
        )
        return FlatPerceptron._make([*map(aligned, tensors), np.float32(self.score.bias.item())])


def aligned(tensor: Tensor) -> Floats:
    """torch allocates on cache lines, which the vector loads like."""
    return tensor.clone(memory_format=torch.contiguous_format).cpu().numpy()


@lane_kernel
def perceive(network: FlatPerceptron, facts: Floats, work: Floats) -> Any:
    """`Perceptron.forward` for one row. `work` has `WORK` numbers."""
    score = zero = np.float32(0)
    for index in mine(0, MOST_FACTS):
        work[index] = zero
    for index in mine(0, len(facts)):
        work[index] = facts[index] + np.float32(LIFT)
        score += facts[index] * network.scores[index]
    for index in mine(0, FIRST + SECOND):
        work[MOST_FACTS + index] = network.biases[index]
    add_layer(work[MOST_FACTS:], work, network.first, MOST_FACTS, FIRST)
    add_layer(work[MOST_FACTS + FIRST :], work[MOST_FACTS:], network.second, FIRST, SECOND)
    score += active_dot(work[MOST_FACTS + FIRST :], network.scores[MOST_FACTS:], SECOND)
    return lane_sum(score) + network.bias
