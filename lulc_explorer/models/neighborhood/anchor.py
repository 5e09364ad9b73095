"""What keeps the middle of a large hole like the land around it.

Far from the rim the network sees only what it drew itself, and drifts: a town thins out, or a pond grows
into a lake in a desert. On the training maps the land near a rim predicts a hole's class shares without
bias. So each member aims at shares drawn around those, and leans against whatever it has too much of.
Only totals are held, so the pattern stays the network's.
"""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import gammaincinv
from torch import Tensor

from lulc_explorer.models.neighborhood.kernels import inner_kernel
from lulc_explorer.models.neighborhood.scene import Scene
from lulc_explorer.models.neighborhood.stencil import DEVELOPED, PLAIN

KINDS = 3

# The anchor starts to hold at the first depth, in pixels, and holds fully from the second.
DEPTHS = (12, 30)
# The same for the hole's deepest pixel. In a smaller hole the network alone does better.
HOLE_DEPTHS = (30, 50)
# The weights of the wide view's scales in the expected shares.
BLEND = (0.7, 0.3, 0.0)
# A hole is purer than its rim, so the expected shares of the kinds are raised to this power.
PURITY = 1.1
# Steering falls a little short of its aim for development, so the odds of that are raised by this factor.
DEVELOPED_ODDS = 1.1
# Dirichlet concentrations of the members' aims: among the kinds, and among the classes of a kind.
KIND_CONCENTRATION, CLASS_CONCENTRATION = 10, 20
# The most that is added to a logit for a kind's shortfall, for a class's, and for being expected just here.
KIND_GAIN, CLASS_GAIN, PLACE_GAIN = 5.0, 1.0, 0.1
# A shortfall counts for little until it passes this many pixels, plus this share of those behind the front.
SLACK_PIXELS, SLACK_SHARE = 200.0, 0.02


class Anchor(NamedTuple):
    grip: NDArray[np.float32]
    """Per pixel, from 0 to 1: how firmly it is steered, and how much it counts."""
    passed: NDArray[np.float64]
    """Per pixel, the sum of `grip` from the rim to it."""
    shares: NDArray[np.float64]
    """Per class, its expected share of the gripped pixels."""
    leanings: NDArray[np.float32]
    """Per cell of the wide view and class, what is added to the logit."""


def anchor_to_rim(scene: Scene) -> Anchor:
    expected = np.square(scene.wide) @ np.array(BLEND, np.float32)
    seen = expected.sum(1, keepdims=True)
    expected /= np.where(seen > 0, seen, 1)
    firmest = np.interp(scene.depth.max(), HOLE_DEPTHS, (0, 1))
    grip = np.interp(scene.depth, DEPTHS, (0, firmest)) * (seen[scene.cell, 0] > 0)
    shares = np.bincount(scene.cell, grip, len(expected)) @ expected / max(grip.sum(), 1e-9)
    leanings = PLACE_GAIN * (expected - shares) / (expected + shares + SLACK_SHARE)
    return Anchor(grip.astype(np.float32), grip.cumsum(), shares, leanings.astype(np.float32))


def draw_aims(scene: Scene, anchor: Anchor, uniform: NDArray[np.float64]) -> NDArray[np.float64]:
    """Per member: each class's share of its kind, and then each kind's share of the hole."""
    of_kind = np.eye(KINDS)[scene.kinds]
    kinds = (anchor.shares @ of_kind) ** PURITY
    kinds[DEVELOPED] *= DEVELOPED_ODDS
    kinds /= max(kinds.sum(), 1e-9)
    shapes = np.r_[CLASS_CONCENTRATION * anchor.shares, KIND_CONCENTRATION * kinds]
    classes, kinds = np.hsplit(gammaincinv(shapes + 1e-3, uniform) + 1e-12, [len(of_kind)])
    return np.hstack([classes / (classes @ of_kind)[:, scene.kinds], kinds / kinds.sum(1, keepdims=True)])


@inner_kernel
def steer(
    scene: Scene,
    anchor: Anchor,
    aims: NDArray,
    tally: NDArray,
    pixel: int,
    front: int,
    tracing: bool,
    logits: NDArray,
) -> None:
    """Add the anchor's pull to `logits`. `tally`, laid out like `aims`, sums the grip of what was drawn.

    Development and water are drawn ahead of the land between them, so they are compared with all pixels up
    to `front`, the deepest so far. Their shortfall is made up only while `tracing`, or it would seed specks.
    """
    count, passed = len(scene.kinds), anchor.passed[front]
    slack = SLACK_PIXELS + SLACK_SHARE * passed
    for row in range(count):
        kind = count + scene.kinds[row]
        due, drawn = aims[row] * tally[kind], tally[row]
        pull = CLASS_GAIN * (due - drawn) / (due + drawn + slack) + anchor.leanings[scene.cell[pixel], row]
        due, drawn = aims[kind] * passed, tally[kind]
        if scene.kinds[row] != PLAIN and (tracing or drawn > due):
            pull += KIND_GAIN * (due - drawn) / (due + drawn + slack)
        logits[row] += anchor.grip[pixel] * pull


class Steering:
    """`steer` in torch, for many members in step. It changes its state in place, as a CUDA graph needs."""

    def __init__(self, anchor: Anchor, aims: Tensor, kinds: Tensor, cell: Tensor) -> None:
        self.grip, self.passed, _, self.leanings = (torch.tensor(part, device=aims.device) for part in anchor)
        self.aims, self.cell, self.traced, self.kind = aims, cell, kinds != PLAIN, len(kinds) + kinds
        self.tally = torch.zeros_like(aims)
        self.front = torch.zeros(len(aims), dtype=torch.long, device=aims.device)

    def pull(self, pixel: Tensor, tracing: Tensor) -> Tensor:
        self.front.copy_(torch.maximum(self.front, pixel))
        count, passed = len(self.kind), self.passed[self.front, None]
        slack = SLACK_PIXELS + SLACK_SHARE * passed
        due, drawn = self.aims[:, :count] * self.tally[:, self.kind], self.tally[:, :count]
        pull = CLASS_GAIN * (due - drawn) / (due + drawn + slack) + self.leanings[self.cell[pixel]]
        due, drawn = self.aims[:, self.kind] * passed, self.tally[:, self.kind]
        pull += self.traced * (tracing | (drawn > due)) * KIND_GAIN * (due - drawn) / (due + drawn + slack)
        return self.grip[pixel, None] * pull

    def count(self, pixel: Tensor, chosen: Tensor) -> None:
        grip = self.grip[pixel, None].double().expand(-1, 2)
        self.tally.scatter_add_(1, torch.stack([chosen, self.kind[chosen]], 1), grip)
