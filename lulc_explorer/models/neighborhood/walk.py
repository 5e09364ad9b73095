"""One member's way through the hole, and what it sees at each pixel. Training and sampling share it.

Pixels that touch development or water come first, so a road or river is traced to its end before the
land around it is drawn. Otherwise the order runs from the hole's edge inwards. It depends only on
pixels already drawn, so the product of the steps' probabilities is the exact probability of the map.
"""

import heapq
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lulc_explorer.models.neighborhood import stencil
from lulc_explorer.models.neighborhood.kernels import inner_kernel, kernel
from lulc_explorer.models.neighborhood.scene import DEEPEST, Layout
from lulc_explorer.models.neighborhood.stencil import BINS, KNOWN, NEAR, PLAIN, ROW, SLOT, SLOT_SIZE, VOID

# Imagined pixels that steady a class's share and clumping early in a hole.
EARLY_PIXELS, EARLY_EDGES = 30, 4

# Positions in a walk's `status`, and then rows of its `record`.
STEP, CURSOR, TRACING, UNTETHERED = range(4)
DRAWN, ALIKE, EDGES = range(3)


class Walk(NamedTuple):
    canvas: NDArray[np.int16]
    claimed: NDArray[np.bool_]
    """Per pixel, whether it has been drawn or queued."""
    status: NDArray[np.int64]
    """Pixels drawn; the first that may be unclaimed; whether tracing now; whether tracing ever ran dry."""
    record: NDArray[np.int64]
    """Per class: pixels drawn, their edges with the same class, and their edges with any known class."""


@kernel
def begin(scene: Layout) -> tuple[Walk, list[int]]:
    """A fresh walk, and its heap of pixels to trace."""
    claimed = np.zeros(len(scene.position), np.bool_)
    claimed[scene.frontier] = True
    record = np.zeros((3, len(scene.kinds)), np.int64)
    return Walk(scene.canvas.copy(), claimed, np.zeros(4, np.int64), record), list(scene.frontier)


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
def settle(scene: Layout, walk: Walk, pixel: int, chosen: int, touched: NDArray[np.int64]) -> int:
    """Give a pixel its class. Lists in `touched` the neighbours that must now be traced, and counts them."""
    position = scene.position[pixel]
    walk.canvas[position] = chosen
    walk.status[STEP] += 1
    walk.record[DRAWN, chosen] += 1
    for probe in range(4):
        other = walk.canvas[position + scene.probes[probe]]
        walk.record[ALIKE, chosen] += other == chosen
        walk.record[EDGES, chosen] += other < len(scene.kinds)
    count = 0
    if scene.kinds[chosen] != PLAIN:
        for probe in range(8):
            neighbour = scene.number[position + scene.probes[probe]]
            if neighbour >= 0 and not walk.claimed[neighbour]:
                walk.claimed[neighbour] = True
                touched[count] = neighbour
                count += 1
    return count


@inner_kernel
def describe(scene: Layout, walk: Walk, pixel: int, own: NDArray, shared: NDArray) -> None:
    """Fill the rows that `stencil` describes. `own` has two spare rows, for undrawn pixels and for void."""
    count, position = len(scene.kinds), scene.position[pixel]
    one, zero = np.float32(1), np.float32(0)
    for row in range(count + 2):
        for slot in range(ROW):
            own[row, slot] = zero
    for probe in range(len(SLOT)):  # unsigned indices need no test for wrapping around
        seen = walk.canvas[np.uint64(position + scene.probes[probe])]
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
        kind = scene.kinds[row]
        if kind != PLAIN:
            for slot in range(BINS):
                shared[kind, slot] += own[row, slot] * scale[slot]
        for slot in range(NEAR, BINS):
            own[row, slot] = np.sqrt(own[row, slot] * scale[slot])
    for row in (stencil.DEVELOPED, stencil.WATER):
        for slot in range(NEAR, BINS):
            shared[row, slot] = np.sqrt(shared[row, slot])
        for slot in range(stencil.GUIDE_SLOTS):
            shared[row, BINS + slot] = scene.guides[pixel, row - 1, slot]

    for probe in range(8):
        seen = walk.canvas[position + scene.probes[probe]]
        if seen < count:
            for row in range(count):
                own[row, stencil.AFFINITY] += scene.affinity[seen, row]
    step, record = walk.status[STEP], walk.record
    for row in range(count):
        for index in range(len(stencil.WIDE_SCALES)):
            own[row, stencil.WIDE + index] = scene.wide[scene.cell[pixel], row, index]
        own[row, stencil.AFFINITY] = np.sqrt(own[row, stencil.AFFINITY] * np.float32(0.25))
        own[row, stencil.DRAWN_SHARE] = np.sqrt(np.float32(record[DRAWN, row] / (step + EARLY_PIXELS)))
        own[row, stencil.DRAWN_CLUMPING] = record[ALIKE, row] / (record[EDGES, row] + EARLY_EDGES)
    shared[KNOWN, stencil.TRACING] = walk.status[TRACING]
    shared[KNOWN, stencil.UNTETHERED] = walk.status[UNTETHERED]
    shared[KNOWN, stencil.PROGRESS] = step / len(scene.position)
    shared[KNOWN, stencil.DEPTH] = np.sqrt(scene.depth[pixel] / DEEPEST)
    shared[KNOWN, stencil.NEARNESS] = one / scene.depth[pixel]


@kernel
def replay(scene: Layout, truth: NDArray, wanted: NDArray, own: NDArray, shared: NDArray) -> NDArray:
    """Walk as if `truth` were drawn, describe the `wanted` pixels, and return their numbers in that order."""
    walk, queue = begin(scene)
    count = len(scene.kinds)
    rows, touched = np.empty((count + 2, ROW), np.float32), np.empty(8, np.int64)
    described, done = np.empty(wanted.sum(), np.int64), 0
    while done < len(described):
        pixel = advance(walk.claimed, walk.status, queue)
        if wanted[pixel]:
            describe(scene, walk, pixel, rows, shared[done])
            for row in range(own.shape[1]):
                for slot in range(ROW):
                    own[done, row, slot] = rows[row, slot] if row < count else 0
            described[done] = pixel
            done += 1
        for index in range(settle(scene, walk, pixel, truth[pixel], touched)):
            heapq.heappush(queue, touched[index])
    return described
