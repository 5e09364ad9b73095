"""Drawing members: the walk and the networks in compiled loops that release the GIL."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lulc_explorer.legend import UNKNOWN
from lulc_explorer.models.neighborhood.adviser import Advice, Notes, brief, make_notes, note_drawn
from lulc_explorer.models.neighborhood.anchor import Anchor, count_drawn, steer
from lulc_explorer.models.neighborhood.compiled import FlatWeights, Scratch, make_scratch, score
from lulc_explorer.models.neighborhood.kernels import kernel, lane_kernel, lane_max, lane_sum, meet, mine
from lulc_explorer.models.neighborhood.layout import Layout
from lulc_explorer.models.neighborhood.pace import Pace, count_change, hasten
from lulc_explorer.models.neighborhood.perceptron import FlatPerceptron, perceive
from lulc_explorer.models.neighborhood.stencil import KINDS
from lulc_explorer.models.neighborhood.variation import Variation
from lulc_explorer.models.neighborhood.walk import (
    FRONT,
    STEP,
    TRACING,
    Lines,
    Sight,
    Walk,
    advance,
    begin,
    describe,
    settle,
)
from lulc_explorer.models.predictors import Floats


class Studio(NamedTuple):
    """All that the members of one hole share."""

    layout: Layout
    layers: FlatWeights
    character: Floats
    advice: Advice
    adviser: FlatPerceptron
    anchor: Anchor
    pace: Pace


class Draft(NamedTuple):
    """One member under way."""

    walk: Walk
    sight: Sight
    scratch: Scratch
    notes: Notes
    tally: NDArray[np.float64]
    """Two rows for the anchor, and two for the pace."""


@kernel
def begin_draft(layout: Layout) -> Draft:
    count, (walk, sight) = len(layout.kinds), begin(layout)
    return Draft(walk, sight, make_scratch(count), make_notes(count), np.zeros((4, count + KINDS)))


@lane_kernel
def draw_pixel(
    studio: Studio, lines: Lines, variation: Variation, member: int, draft: Draft, drawn: NDArray[np.uint8]
) -> float:
    """Put the class of a member's next pixel in `drawn`, and return the chance that it had.

    `lines` and `variation` have a row for each member.
    """
    layout, layers, character, advice, adviser, anchor, pace = studio
    walk, sight, scratch, notes, tally = draft
    own_lines = Lines(lines.hints[member], lines.permits[member], lines.planned)
    count, logits, aims = len(layout.kinds), scratch.logits, variation.aims[member]
    pixel = advance(walk)
    describe(layout, own_lines, walk, pixel, sight)
    score(layers, character, sight, scratch)
    if len(advice.chances):
        brief(layout, advice, own_lines, walk, pixel, logits, notes)
        for row in range(count):
            logits[row] = perceive(adviser, notes.facts[row], notes.work) if layout.allowed[row] else 0
        meet()
    for row in mine(0, count):
        logits[row] += variation.tilts[member, row]
    if anchor.grip[pixel] > 0:
        steer(layout, anchor, aims, tally, pixel, walk.status[FRONT], walk.status[TRACING], logits)
    if pace.earlier[pixel] != UNKNOWN:
        hasten(pace, variation.amounts[member], tally, pixel, logits)
    total = _weigh(layout, own_lines.permits[pixel], logits, variation.temperatures[member])
    chosen, left = 0, variation.chances[member, pixel] * total
    for row in range(count):
        if left >= 0 and logits[row] > 0:
            chosen, left = row, left - logits[row]
    drawn[member, pixel], chance = chosen, logits[chosen] / total
    if len(advice.chances):
        note_drawn(advice, notes, pixel, chosen)
    if anchor.grip[pixel] > 0:
        count_drawn(layout, anchor, aims, tally, pixel, chosen)
    if pace.earlier[pixel] != UNKNOWN:
        count_change(layout, pace, advice.chances[pixel], tally, pixel, chosen)
    settle(layout, walk, pixel, chosen)
    return chance


@lane_kernel
def _weigh(layout: Layout, permits: int, logits: Floats, temperature: float) -> float:
    """Turn logits into unnormalised probabilities in place, and return their sum."""
    top, total = np.float32(-1e30), 0.0
    for row in mine(0, len(logits)):
        if layout.allowed[row] and permits >> layout.kinds[row] & 1:
            top = max(top, logits[row])
    top, coldness = lane_max(top), np.float32(1 / temperature)
    for row in mine(0, len(logits)):
        if layout.allowed[row] and permits >> layout.kinds[row] & 1:
            logits[row] = math.exp(max((logits[row] - top) * coldness, np.float32(-80)))
        else:
            logits[row] = 0
        total += logits[row]
    meet()
    return lane_sum(total)


@kernel
def draw(
    studio: Studio, lines: Lines, variation: Variation, stop: NDArray[np.bool_]
) -> tuple[NDArray[np.uint8], NDArray[np.float64]]:
    """Per member, its class at each pixel and the sum of their chances. Setting ``stop[0]`` ends it."""
    drawn, sums = np.zeros(variation.chances.shape, np.uint8), np.zeros(len(variation.chances))
    for member in range(len(drawn)):
        sums[member] = _draw_member(studio, lines, variation, member, begin_draft(studio.layout), drawn, stop)
    return drawn, sums


@lane_kernel
def _draw_member(
    studio: Studio,
    lines: Lines,
    variation: Variation,
    member: int,
    draft: Draft,
    drawn: NDArray,
    stop: NDArray,
) -> float:
    total = 0.0
    while draft.walk.status[STEP] < drawn.shape[1] and not stop[0]:
        total += draw_pixel(studio, lines, variation, member, draft, drawn)
    return total


@kernel
def probabilities(
    layout: Layout, lines: Lines, layers: FlatWeights, character: Floats, truth: NDArray[np.uint8]
) -> Floats:
    """Each numbered pixel's class probabilities by the pixel network, on the walk that draws `truth`."""
    result = np.empty((len(truth), len(layout.kinds)), np.float32)
    walk, sight, scratch, _, _ = begin_draft(layout)
    for _ in range(len(truth)):
        pixel = advance(walk)
        describe(layout, lines, walk, pixel, sight)
        score(layers, character, sight, scratch)
        total = _weigh(layout, lines.permits[pixel], scratch.logits, 1.0)
        for row in range(len(layout.kinds)):
            result[pixel, row] = scratch.logits[row] / total
        settle(layout, walk, pixel, truth[pixel])
    return result
