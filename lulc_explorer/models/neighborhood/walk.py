"""One member's way through the hole, and what it sees at each pixel. Training and sampling share it.

Pixels that touch development or water come first, so a road or river is traced to its end before the
land around it is drawn. Otherwise the order runs from the hole's edge inwards. It depends only on
pixels already drawn, so the product of the steps' probabilities is the exact probability of the map.
"""

import heapq
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lulc_explorer.legend import UNKNOWN
from lulc_explorer.models.neighborhood import stencil
from lulc_explorer.models.neighborhood.kernels import inner_kernel, kernel
from lulc_explorer.models.neighborhood.layout import DEEPEST, Layout
from lulc_explorer.models.neighborhood.stencil import BINS, KNOWN, NEAR, PLAIN, ROW, SLOT, SLOT_SIZE, VOID

# Imagined pixels that steady a class's share and clumping early in a hole.
EARLY_PIXELS, EARLY_EDGES = 30, 4

# Positions in a walk's `status`, and then rows of its `record`.
STEP, CURSOR, TRACING, UNTETHERED = range(4)
DRAWN, ALIKE, EDGES = range(3)

# What a pixel is told of the nearest road and the nearest river, each in a byte.
CLOSENESS, BODY, BREADTH, TOUCHES = range(4)
ON_LINE, LINE_REACH, BODY_MARGIN = 255, 12, 8
ANY_KIND = 7


class Lines(NamedTuple):
    """One member's roads and rivers."""

    hints: NDArray[np.uint8]
    """Per pixel and sort: `ON_LINE` less the squared distance to a line; sixteenths of a pixel within its
    half-width plus `BODY_MARGIN`; quarters of its width; and the neighbours that are on it."""
    permits: NDArray[np.uint8]
    """Per pixel, a bit for each kind that it may be."""
    planned: NDArray[np.bool_]
    """Per pixel, whether these are all the lines, so that a road without one comes to an end."""


def permitted(layout: Layout, lines: Lines, pixels: NDArray) -> NDArray[np.bool_]:
    """For each of these numbered pixels, the classes that it may be."""
    return (lines.permits[pixels, None] >> layout.kinds & 1).astype(bool) & layout.allowed


def no_lines(pixels: int) -> Lines:
    return Lines(
        np.zeros((pixels, 2, 4), np.uint8), np.full(pixels, ANY_KIND, np.uint8), np.ones(pixels, bool)
    )


class Walk(NamedTuple):
    canvas: NDArray[np.int16]
    claimed: NDArray[np.bool_]
    """Per pixel, whether it has been drawn or queued."""
    status: NDArray[np.int64]
    """Pixels drawn; the first that may be unclaimed; whether tracing now; whether tracing ever ran dry."""
    record: NDArray[np.int64]
    """Per class: pixels drawn, their edges with the same class, and their edges with any known class."""


@kernel
def begin(layout: Layout) -> tuple[Walk, list[int]]:
    """A fresh walk, and its heap of pixels to trace."""
    claimed = np.zeros(len(layout.position), np.bool_)
    claimed[layout.frontier] = True
    record = np.zeros((3, len(layout.kinds)), np.int64)
    return Walk(layout.canvas.copy(), claimed, np.zeros(4, np.int64), record), list(layout.frontier)


@kernel
def advance(claimed: NDArray[np.bool_], status: NDArray[np.int64], queue: list[int]) -> int:
    """The number of the next pixel to draw."""
    status[TRACING] = len(queue) > 0
    if queue:
        return heapq.heappop(queue)
    status[UNTETHERED] = 1
    while claimed[status[CURSOR]]:
        status[CURSOR] += 1
    claimed[status[CURSOR]] = True
    return status[CURSOR]


@inner_kernel
def settle(layout: Layout, walk: Walk, pixel: int, chosen: int, touched: NDArray[np.int64]) -> int:
    """Give a pixel its class. Lists in `touched` the neighbours that must now be traced, and counts them."""
    position = layout.position[pixel]
    walk.canvas[position] = chosen
    walk.status[STEP] += 1
    walk.record[DRAWN, chosen] += 1
    for probe in range(4):
        other = walk.canvas[position + layout.probes[probe]]
        walk.record[ALIKE, chosen] += other == chosen
        walk.record[EDGES, chosen] += other < len(layout.kinds)
    count = 0
    if layout.kinds[chosen] != PLAIN:
        for probe in range(8):
            neighbour = layout.number[position + layout.probes[probe]]
            if neighbour >= 0 and not walk.claimed[neighbour]:
                walk.claimed[neighbour] = True
                touched[count] = neighbour
                count += 1
    return count


@inner_kernel
def describe(layout: Layout, lines: Lines, walk: Walk, pixel: int, own: NDArray, shared: NDArray) -> None:
    """Fill the rows that `stencil` describes. `own` has two spare rows, for undrawn pixels and for void."""
    count, position = len(layout.kinds), layout.position[pixel]
    one, zero = np.float32(1), np.float32(0)
    for row in range(count + 2):
        for slot in range(ROW):
            own[row, slot] = zero
    for probe in range(len(SLOT)):  # unsigned indices need no test for wrapping around
        seen = walk.canvas[np.uint64(position + layout.probes[probe])]
        own[np.uint64(seen), np.uint64(SLOT[probe])] += one

    for row in range(4):
        for slot in range(ROW):
            shared[row, slot] = zero
    scale = own[count]
    for slot in range(BINS):
        known = SLOT_SIZE[slot] - own[count, slot] - own[count + 1, slot]
        shared[KNOWN, slot] = known / SLOT_SIZE[slot]
        shared[VOID, slot] = own[count + 1, slot] / SLOT_SIZE[slot]
        scale[slot] = one / max(known, one)
    for row in range(count):
        kind = layout.kinds[row]
        if kind != PLAIN:
            for slot in range(BINS):
                shared[kind, slot] += own[row, slot] * scale[slot]
        for slot in range(NEAR, BINS):
            own[row, slot] = np.sqrt(own[row, slot] * scale[slot])
    for row in (stencil.DEVELOPED, stencil.WATER):
        for slot in range(NEAR, BINS):
            shared[row, slot] = np.sqrt(shared[row, slot])
        _describe_line(lines.hints[pixel, row - 1], shared[row, BINS:])
    if layout.beside_given[pixel]:
        _describe_given(layout, position, own, shared[VOID, BINS:])

    for probe in range(8):
        seen = walk.canvas[position + layout.probes[probe]]
        if seen < count:
            for row in range(count):
                own[row, stencil.AFFINITY] += layout.affinity[seen, row]
    step, record = walk.status[STEP], walk.record
    for row in range(count):
        for index in range(len(stencil.WIDE_SCALES)):
            own[row, stencil.WIDE + index] = layout.wide[layout.cell[pixel], row, index]
        own[row, stencil.AFFINITY] = np.sqrt(own[row, stencil.AFFINITY] * np.float32(0.25))
        own[row, stencil.DRAWN_SHARE] = np.sqrt(np.float32(record[DRAWN, row] / (step + EARLY_PIXELS)))
        own[row, stencil.DRAWN_CLUMPING] = record[ALIKE, row] / (record[EDGES, row] + EARLY_EDGES)
    shared[KNOWN, stencil.TRACING] = walk.status[TRACING]
    shared[KNOWN, stencil.UNTETHERED] = walk.status[UNTETHERED]
    shared[KNOWN, stencil.PROGRESS] = step / len(layout.position)
    shared[KNOWN, stencil.DEPTH] = np.sqrt(layout.depth[pixel] / DEEPEST)
    shared[KNOWN, stencil.NEARNESS] = one / layout.depth[pixel]
    shared[KNOWN, stencil.PLANNED] = lines.planned[pixel]


@inner_kernel
def _describe_line(hints: NDArray[np.uint8], slots: NDArray) -> None:
    if hints[CLOSENESS]:
        distance = np.sqrt(np.float32(ON_LINE - hints[CLOSENESS]))
        near = 1 - distance / LINE_REACH
        slots[0], slots[1], slots[2] = 2 * (distance == 0), 2 * (distance == 1), max(2 - distance / 2, 0)
        slots[3], slots[4] = 2 * near, near * np.sqrt(np.sqrt(np.float32(hints[BREADTH]))) - near
        slots[5] = hints[TOUCHES] / 2
    inside = hints[BODY] / 16 - BODY_MARGIN
    slots[6], slots[7] = min(max(inside + 1, 0), 2), (hints[BODY] / 128) ** 2


@inner_kernel
def _describe_given(layout: Layout, position: int, own: NDArray, slots: NDArray) -> None:
    """Given pixels are void on the canvas. They show only here, so they count for their neighbours alone."""
    width = layout.given.shape[1]
    for probe in range(NEAR):
        y, x = divmod(position + layout.probes[probe], width)
        row = layout.given[y, x]
        if row != UNKNOWN:
            beside = 0.5 if probe < 4 else 0.25 if probe < 8 else 0.0
            own[row, stencil.GIVEN_BESIDE] += beside
            own[row, stencil.GIVEN_NEAR] += 0.08
            slots[layout.kinds[row]] += beside
            slots[3 + layout.kinds[row]] += 0.08


@kernel
def replay(
    layout: Layout, lines: Lines, truth: NDArray, wanted: NDArray, own: NDArray, shared: NDArray
) -> NDArray:
    """Walk as if `truth` were drawn, describe the `wanted` pixels, and return their numbers in that order."""
    walk, queue = begin(layout)
    count = len(layout.kinds)
    rows, touched = np.empty((count + 2, ROW), np.float32), np.empty(8, np.int64)
    described, done = np.empty(wanted.sum(), np.int64), 0
    while done < len(described):
        pixel = advance(walk.claimed, walk.status, queue)
        if wanted[pixel]:
            describe(layout, lines, walk, pixel, rows, shared[done])
            for row in range(own.shape[1]):
                for slot in range(ROW):
                    own[done, row, slot] = rows[row, slot] if row < count else 0
            described[done] = pixel
            done += 1
        for index in range(settle(layout, walk, pixel, truth[pixel], touched)):
            heapq.heappush(queue, touched[index])
    return described
