"""What keeps the middle of a large hole like the land around it, and like its covariates.

Far from the rim the network sees only what it drew itself, and drifts: a town thins out, or a pond grows
into a lake in a desert. The land near the rim, adjusted for what the covariates say, predicts a hole's class
shares with little bias. So each member aims at shares drawn around those, and leans against whatever it has
too much of. Only totals are held, so the pattern stays the network's.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lulc_explorer.models.neighborhood.adviser import Advice
from lulc_explorer.models.neighborhood.config import NeighborhoodConfig
from lulc_explorer.models.neighborhood.kernels import lane_kernel, lane_sum, leads, mine
from lulc_explorer.models.neighborhood.layout import Layout
from lulc_explorer.models.neighborhood.stencil import KINDS, PLAIN

_RARE = 10  # what has under a tenth of the land gets less slack, or a vast hole's would exceed all its due


class Anchor(NamedTuple):
    grip: NDArray[np.float32]
    """Per pixel, from 0 to 1: how firmly it is steered, and how much it counts."""
    expected: NDArray[np.float32]
    """Per cell of the wide view, each class's expected share."""
    passed: NDArray[np.float32]
    """Per pixel and kind, the expected share times `grip`, summed from the rim to it."""
    shares: NDArray[np.float64]
    """Per class, its expected share of the gripped pixels."""
    certainty: NDArray[np.float64]
    """Per class, from 0 to 1, how well the covariates pick it out."""
    held: float
    """The share of the pixels that no good earlier map covers."""
    constants: tuple[float, float, float, float]
    """The config's class gain, kind gain, slack pixels and slack share, in a form for compiled code."""


def firmest_grip(config: NeighborhoodConfig, layout: Layout) -> float:
    """From 0 in a hole that is left to the network to 1 in one that is held fully."""
    return np.interp(layout.depth.max(), config.hole_depths, (0, 1))


def set_anchor(config: NeighborhoodConfig, layout: Layout, advice: Advice, held: NDArray[np.bool_]) -> Anchor:
    """It grips only the `held` pixels."""
    blend = np.array(config.blend, np.float32)
    expected = np.square(layout.wide) @ blend
    firmest = firmest_grip(config, layout)
    # The rim of a vast hole is so long that a town can run away along it.
    loosest = firmest * np.interp(len(held), config.vast_pixels, (0, 1))
    grip = (
        np.interp(layout.depth, config.anchor_depths, (loosest, firmest))
        * (expected.sum(1) > 0)[layout.cell]
        * held
    )
    certainty = np.zeros(len(layout.kinds))
    if len(advice.chances) and firmest:
        expected[:] = 0
        np.add.at(expected, layout.cell, advice.chances[: len(grip)])
        expected *= np.exp(advice.excess) @ blend
        certainty = ((advice.sharpness - advice.shares) / (1 - advice.shares + 1e-6)).clip(0, 1).astype(float)
    expected /= np.maximum(expected.sum(1, keepdims=True), 1e-30)
    shares = np.bincount(layout.cell, grip, len(expected)) @ expected / max(grip.sum(), 1e-9)
    passed = ((expected @ np.eye(KINDS)[layout.kinds])[layout.cell] * grip[:, None]).cumsum(0)
    constants = config.class_gain, config.kind_gain, config.slack_pixels, config.slack_share
    grip, passed = grip.astype(np.float32), passed.astype(np.float32)
    return Anchor(grip, expected, passed, shares, certainty, float(held.mean()), constants)


def draw_aims(
    config: NeighborhoodConfig, layout: Layout, anchor: Anchor, normal: NDArray
) -> NDArray[np.float64]:
    """Per member, the multiple of its expected share that each class aims at, and then each kind."""
    kinds = anchor.shares @ np.eye(KINDS)[layout.kinds]
    within = anchor.shares / np.maximum(kinds[layout.kinds], 1e-9)
    # A rare class is the less certain, in proportion.
    spreads = np.r_[
        np.interp(np.sqrt(within), (0, 1), config.class_aims),
        np.interp(np.sqrt(kinds), (0, 1), config.kind_aims),
    ]
    spreads *= np.interp(len(anchor.grip), (10_000, 70_000), (1, config.vast_aims))
    of_kinds = np.bincount(layout.kinds, within * anchor.certainty, KINDS)
    spreads *= np.sqrt(1 - np.r_[anchor.certainty, of_kinds].clip(max=1) ** 2)
    aims = np.exp(spreads * normal - spreads**2 / 2)
    aims[:, -KINDS:] /= np.maximum(aims[:, -KINDS:] @ kinds[:, None], 1e-9)
    return aims


@lane_kernel
def steer(
    layout: Layout,
    anchor: Anchor,
    aims: NDArray,
    tally: NDArray,
    pixel: int,
    front: int,
    tracing: bool,
    logits: NDArray,
) -> None:
    """Add the anchor's pull to `logits`. `tally` is kept by `count_drawn`.

    Development and water are drawn ahead of the land between them, so they are compared with all pixels up
    to `front`, the deepest so far. Their shortfall is made up only while `tracing`, or it would seed specks.
    """
    class_gain, kind_gain, slack_pixels, slack_share = anchor.constants
    count, passed = len(layout.kinds), anchor.passed[front]
    behind = passed[0] + passed[1] + passed[2]
    for row in mine(0, count):
        kind = layout.kinds[row]
        pull = class_gain * _shortfall(tally[0, row], tally[1, row], behind, slack_pixels, slack_share)
        drawn, due = tally[0, count + kind], aims[count + kind] * passed[kind]
        if kind != PLAIN and (tracing or drawn > due):
            pull += kind_gain * _shortfall(drawn, due, behind, slack_pixels, slack_share)
        logits[row] += anchor.grip[pixel] * pull


@lane_kernel
def _shortfall(drawn: float, due: float, behind: float, slack_pixels: float, slack_share: float) -> float:
    """At most 1. An excess has no bound, since no fixed pull stops a lake that is under way."""
    return (due - drawn) / (due + min(drawn, due) + slack_pixels + slack_share * min(behind, _RARE * due))


@lane_kernel
def count_drawn(
    layout: Layout, anchor: Anchor, aims: NDArray, tally: NDArray, pixel: int, chosen: int
) -> None:
    """`tally` has two rows like `aims`: the grip of what was drawn, and each class's due of its kind."""
    count, kind, grip = len(layout.kinds), layout.kinds[chosen], anchor.grip[pixel]
    expected, total = anchor.expected[layout.cell[pixel]], 1e-30
    if leads():
        tally[0, chosen] += grip
        tally[0, count + kind] += grip
    for row in mine(0, count):
        total += aims[row] * expected[row] * (layout.kinds[row] == kind)
    total = lane_sum(total)
    for row in mine(0, count):
        tally[1, row] += grip * aims[row] * expected[row] * (layout.kinds[row] == kind) / total
