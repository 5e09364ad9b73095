"""Weighing the covariates' prior against the pixel network.

The neighbours already tell the network much of what the covariates say, so multiplying the two would count
it twice. The adviser, a small network shared by all classes, has learned how much is news. It sees the prior
here and around, and how well the prior did on the pixels that are already known.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lulc_explorer.legend import UNKNOWN
from lulc_explorer.models.neighborhood import landscape
from lulc_explorer.models.neighborhood.kernels import inner_kernel, kernel
from lulc_explorer.models.neighborhood.layout import DEEPEST, OPEN, Layout
from lulc_explorer.models.neighborhood.perceptron import WORK
from lulc_explorer.models.neighborhood.stencil import DEVELOPED, DX, DY, KINDS, NEAR, PLAIN, WATER
from lulc_explorer.models.neighborhood.walk import BODY, DRAWN, STEP, TRACING, Lines, Walk
from lulc_explorer.models.predictors import Floats
from lulc_explorer.models.prior import Prior

ADVICE_FACTS = 40
SIGHT = 7
# The 7 x 7 square, and a third of the ring around it. Each is in one of three rings.
PROBES = np.r_[:NEAR, np.flatnonzero(np.maximum(abs(DY), abs(DX)) <= SIGHT)[NEAR::3]]
RINGS = np.digitize(PROBES, [8, NEAR])
# Per ring: the prior at the known pixels, their classes, the prior at the undrawn, and unexpected classes.
EXPECTED, FOUND, AHEAD, UNEXPECTED = range(4)


class Advice(NamedTuple):
    """A prior, laid out like the canvas. Without one, every array is empty."""

    chances: Floats
    """A row for each numbered pixel, and then for the visible pixels within `SIGHT`."""
    row: NDArray[np.int32]
    """Per canvas position, its row of `chances`, or -1."""
    covered: NDArray[np.bool_]
    """Per pixel, whether every covariate has a value."""
    excess: Floats
    """Like the wide view: the log of each class's visible share over the share that the prior expects."""
    shares: Floats
    sharpness: Floats
    skill: float


class Notes(NamedTuple):
    """Room for the adviser's sums."""

    facts: Floats
    rings: Floats
    votes: Floats
    kinds: Floats
    expected: NDArray[np.float64]
    """Per class, the prior summed over the pixels drawn; and last, the surprise that they have given."""
    work: Floats


def lay_out_prior(prior: Prior | None, layout: Layout) -> Advice:
    if prior is None:
        nothing = np.zeros(0, np.float32)
        rows, covered = np.zeros(0, np.int32), np.zeros(0, bool)
        return Advice(nothing.reshape(0, 1), rows, covered, nothing.reshape(0, 1, 1), nothing, nothing, 0.0)
    seen = layout.sample
    y, x = np.nonzero(ndimage.maximum_filter(layout.ground == OPEN, 2 * SIGHT + 1) & (layout.ground <= WATER))
    beside = np.ravel_multi_index((y + layout.corner[0], x + layout.corner[1]), seen.shape)
    row = layout.number.copy()
    row.reshape(layout.ground.shape)[y, x] = len(layout.source) + np.arange(len(y))

    y, x = (2 * each for each in np.nonzero(seen[::2, ::2] != UNKNOWN))
    cells = np.zeros((*(-(-size // landscape.CELL) for size in seen.shape), len(layout.kinds)))
    np.add.at(cells, (y // landscape.CELL, x // landscape.CELL), prior.chances(y * seen.shape[1] + x))
    expected = landscape.spread_out(cells).reshape(layout.wide.shape)
    return Advice(
        prior.chances(np.r_[layout.source, beside]),
        row,
        prior.covers(layout.source),
        np.log((layout.wide**2 + 0.003) / (expected**2 + 0.003)),
        prior.shares.astype(np.float32),
        prior.sharpness.astype(np.float32),
        float(prior.skill),
    )


def appeal_to_lines(advice: Advice, layout: Layout) -> Floats:
    """`Ports.appeal`."""
    sorts = np.equal.outer(layout.kinds, [DEVELOPED, WATER]).astype(np.float32)
    odds = np.log((advice.chances @ sorts + 1e-4) / (advice.shares @ sorts + 1e-4)).clip(-4, 3)
    return np.ascontiguousarray(np.pad(odds, ((0, 1), (0, 0)))[advice.row].T).reshape(2, *layout.ground.shape)


@kernel
def make_notes(classes: int) -> Notes:
    return Notes(
        np.empty((classes, ADVICE_FACTS), np.float32),
        np.empty((3, 4, classes), np.float32),
        np.empty(classes, np.float32),
        np.empty((3, KINDS), np.float32),
        np.zeros(classes + 1),
        np.empty(WORK, np.float32),
    )


@inner_kernel
def _log(share: float) -> np.floating:
    """Within 0.02 of a third of the log, plus 1. Read off the float's bits, since there are hundreds."""
    return np.float32(share + 1e-4).view(np.int32) * np.float32(np.log(2) / 3 / 2**23) - np.float32(28.333)


@inner_kernel
def note_drawn(advice: Advice, notes: Notes, pixel: int, chosen: int) -> None:
    here = advice.chances[pixel]
    for row in range(len(here)):
        notes.expected[row] += here[row]
        notes.expected[-1] += here[row] * here[row]
    notes.expected[-1] -= here[chosen]


@inner_kernel
def brief(
    layout: Layout, advice: Advice, lines: Lines, walk: Walk, pixel: int, logits: Floats, notes: Notes
) -> None:
    """Fill the facts of each class at this pixel. `logits`, the pixel network's, become its probabilities."""
    count, here, rings, votes, kinds = (
        len(logits),
        advice.chances[pixel],
        notes.rings,
        notes.votes,
        notes.kinds,
    )
    rings[:], votes[:], kinds[:] = 0, 0, 0
    for index, probe in enumerate(PROBES):
        position = layout.position[pixel] + layout.probes[probe]
        if advice.row[position] < 0:
            continue
        there, seen, ring = advice.chances[advice.row[position]], walk.canvas[position], RINGS[index]
        sums = rings[ring, EXPECTED if seen < count else AHEAD]
        for row in range(count):
            sums[row] += there[row]
        if seen < count:
            rings[ring, FOUND, seen] += 1
            rings[ring, UNEXPECTED, seen] += (1 - there[seen]) ** 4
            if ring < 2:  # a neighbour with a like prior is likely to be alike
                unlike = np.float32(0)
                for row in range(count):
                    unlike += abs(there[row] - here[row])
                votes[seen] += (3 - 2 * ring) / (1 + 30 * unlike * unlike)

    top, total, surest, voters = np.float32(-1e30), np.float32(0), np.float32(0), np.float32(0.2)
    for row in range(count):
        top = max(top, logits[row]) if layout.allowed[row] else top
    for row in range(count):
        notes.facts[row, 0] = max(logits[row] - top, -14) / 3
        logits[row] = np.exp(logits[row] - top) if layout.allowed[row] else 0
        total, surest, voters = total + logits[row], max(surest, here[row]), voters + votes[row]
    for row in range(count):
        logits[row] /= total
        kinds[0, layout.kinds[row]] += logits[row]
        kinds[1, layout.kinds[row]] += here[row]
        kinds[2, layout.kinds[row]] += rings[0, UNEXPECTED, row] + rings[1, UNEXPECTED, row] / 4

    for ring in range(3):
        known, undrawn, surprise = np.float32(0.2), np.float32(0.2), np.float32(0)
        for row in range(count):
            known, undrawn = known + rings[ring, FOUND, row], undrawn + rings[ring, AHEAD, row]
            surprise += rings[ring, UNEXPECTED, row]
        for row in range(count):
            facts, lean = notes.facts[row, 2 + 6 * ring :], np.float32(0.2) * here[row]
            facts[0] = _log((rings[ring, EXPECTED, row] + lean) / known)
            facts[1] = _log((rings[ring, FOUND, row] + lean) / known)
            facts[2] = _log((rings[ring, AHEAD, row] + lean) / undrawn)
            facts[3] = 3 * np.sqrt(rings[ring, UNEXPECTED, row] / known)
            facts[4], facts[5] = 3 * np.sqrt(surprise / known), 2 * known / (known + undrawn)

    depth = np.sqrt(layout.depth[pixel] / DEEPEST)
    for row in range(count):
        kind, facts = layout.kinds[row], notes.facts[row, 20:]
        notes.facts[row, 1] = _log(here[row])
        facts[0], facts[1], facts[2] = (
            _log((votes[row] + 0.2 * here[row]) / voters),
            2 * logits[row],
            2 * here[row],
        )
        facts[3], facts[4] = _log(advice.shares[row]), _log(advice.sharpness[row])
        facts[5] = 3 * (_log(walk.record[DRAWN, row] + 20) - _log(notes.expected[row] + 20))
        facts[6], facts[7] = (
            advice.excess[layout.cell[pixel], row, 0],
            advice.excess[layout.cell[pixel], row, 1],
        )
        facts[8], facts[9], facts[10] = _log(kinds[0, kind]), _log(kinds[1, kind]), np.sqrt(kinds[2, kind])
        facts[11], facts[12], facts[13] = kind == DEVELOPED, kind == WATER, walk.status[TRACING]
        facts[14] = lines.hints[pixel, kind - 1, BODY] / 128 if kind != PLAIN else 0
        facts[15], facts[16], facts[17] = 2 * surest, 3 * advice.skill, 2 * depth
        facts[18], facts[19] = advice.covered[pixel], 10 * notes.expected[-1] / (walk.status[STEP] + 200)
