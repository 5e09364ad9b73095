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

from lulc_explorer.models.neighborhood.config import NeighborhoodConfig
from lulc_explorer.models.neighborhood.kernels import inner_kernel
from lulc_explorer.models.neighborhood.scene import Layout
from lulc_explorer.models.neighborhood.stencil import DEVELOPED, PLAIN

KINDS = 3


class Anchor(NamedTuple):
    grip: NDArray[np.float32]
    """Per pixel, from 0 to 1: how firmly it is steered, and how much it counts."""
    passed: NDArray[np.float64]
    """Per pixel, the sum of `grip` from the rim to it."""
    shares: NDArray[np.float64]
    """Per class, its expected share of the gripped pixels."""
    leanings: NDArray[np.float32]
    """Per cell of the wide view and class, what is added to the logit."""
    constants: tuple[float, float, float, float]
    """The config's class gain, kind gain, slack pixels and slack share, in a form for compiled code."""


def anchor_to_rim(config: NeighborhoodConfig, scene: Layout) -> Anchor:
    expected = np.square(scene.wide) @ np.array(config.blend, np.float32)
    seen = expected.sum(1, keepdims=True)
    expected /= np.where(seen > 0, seen, 1)
    firmest = np.interp(scene.depth.max(), config.hole_depths, (0, 1))
    grip = np.interp(scene.depth, config.anchor_depths, (0, firmest)) * (seen[scene.cell, 0] > 0)
    shares = np.bincount(scene.cell, grip, len(expected)) @ expected / max(grip.sum(), 1e-9)
    leanings = config.place_gain * (expected - shares) / (expected + shares + config.slack_share)
    constants = config.class_gain, config.kind_gain, config.slack_pixels, config.slack_share
    return Anchor(grip.astype(np.float32), grip.cumsum(), shares, leanings.astype(np.float32), constants)


def draw_aims(
    config: NeighborhoodConfig, scene: Layout, anchor: Anchor, uniform: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Per member: each class's share of its kind, and then each kind's share of the hole."""
    of_kind = np.eye(KINDS)[scene.kinds]
    kinds = (anchor.shares @ of_kind) ** config.purity
    kinds[DEVELOPED] *= config.developed_odds
    kinds /= max(kinds.sum(), 1e-9)
    shapes = np.r_[config.class_concentration * anchor.shares, config.kind_concentration * kinds]
    classes, kinds = np.hsplit(gammaincinv(shapes + 1e-3, uniform) + 1e-12, [len(of_kind)])
    return np.hstack([classes / (classes @ of_kind)[:, scene.kinds], kinds / kinds.sum(1, keepdims=True)])


@inner_kernel
def steer(
    scene: Layout,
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
    class_gain, kind_gain, slack_pixels, slack_share = anchor.constants
    count, passed = len(scene.kinds), anchor.passed[front]
    slack = slack_pixels + slack_share * passed
    for row in range(count):
        kind = count + scene.kinds[row]
        due, drawn = aims[row] * tally[kind], tally[row]
        pull = class_gain * (due - drawn) / (due + drawn + slack) + anchor.leanings[scene.cell[pixel], row]
        due, drawn = aims[kind] * passed, tally[kind]
        if scene.kinds[row] != PLAIN and (tracing or drawn > due):
            pull += kind_gain * (due - drawn) / (due + drawn + slack)
        logits[row] += anchor.grip[pixel] * pull


class Steering:
    """`steer` in torch, for many members in step. It changes its state in place, as a CUDA graph needs."""

    def __init__(self, anchor: Anchor, aims: Tensor, kinds: Tensor, cell: Tensor) -> None:
        *arrays, self.constants = anchor
        self.grip, self.passed, _, self.leanings = (torch.tensor(part, device=aims.device) for part in arrays)
        self.aims, self.cell, self.traced, self.kind = aims, cell, kinds != PLAIN, len(kinds) + kinds
        self.tally = torch.zeros_like(aims)
        self.front = torch.zeros(len(aims), dtype=torch.long, device=aims.device)

    def pull(self, pixel: Tensor, tracing: Tensor) -> Tensor:
        self.front.copy_(torch.maximum(self.front, pixel))
        class_gain, kind_gain, slack_pixels, slack_share = self.constants
        count, passed = len(self.kind), self.passed[self.front, None]
        slack = slack_pixels + slack_share * passed
        due, drawn = self.aims[:, :count] * self.tally[:, self.kind], self.tally[:, :count]
        pull = class_gain * (due - drawn) / (due + drawn + slack) + self.leanings[self.cell[pixel]]
        due, drawn = self.aims[:, self.kind] * passed, self.tally[:, self.kind]
        pull += self.traced * (tracing | (drawn > due)) * kind_gain * (due - drawn) / (due + drawn + slack)
        return self.grip[pixel, None] * pull

    def count(self, pixel: Tensor, chosen: Tensor) -> None:
        grip = self.grip[pixel, None].double().expand(-1, 2)
        self.tally.scatter_add_(1, torch.stack([chosen, self.kind[chosen]], 1), grip)
