"""Where roads and rivers reach a hole, and what they look like on their way to it.

Points and directions are complex numbers, x + iy, on the canvas. A `sort` is 0 for roads and 1 for rivers.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial import cKDTree

from lulc_explorer.core.window import Flags
from lulc_explorer.models.neighborhood.kernels import allocating_kernel, inner_kernel, kernel
from lulc_explorer.models.neighborhood.layout import GIVEN, OPEN, Layout
from lulc_explorer.models.neighborhood.lines.known import EIGHT, follow_known
from lulc_explorer.models.neighborhood.stencil import DEVELOPED, PLAIN, REACH, WATER

ROAD, RIVER = range(2)
THROUGH, JOIN = range(2)
PORT_FACTS, SETTING = 10, 9

# A longer stretch of rim is cut into several ports: it is a town's edge or a shore, and no one line.
WIDEST = (12, 90)
SMALLEST_HOLE = 40
ARM, LONGEST_RUN, HEADINGS, FLANK = 20, 40, 96, 4
COMPASS = np.exp(2j * np.pi * np.arange(HEADINGS) / HEADINGS)
NEIGHBOURS, BEST_FITS, NEAREST = 96, 4, 4


class Ports(NamedTuple):
    """All that members share about a hole's lines. Rasters have the canvas's shape, after any `sort`."""

    ground: NDArray[np.uint8]
    number: NDArray[np.int32]
    passable: NDArray[np.bool_]
    appeal: NDArray[np.float32]
    """The log of how much likelier the covariates make each sort here. Empty without covariates."""
    setting: NDArray[np.float32]
    """Per sort, what the whole landscape says."""
    sort: NDArray[np.int64]
    spot: NDArray[np.complex128]
    heading: NDArray[np.complex128]
    inward: NDArray[np.complex128]
    width: NDArray[np.float64]
    stretch: NDArray[np.int64]
    """Per port, the first port of its stretch of rim."""
    facts: NDArray[np.float32]
    turns: NDArray[np.int64]
    """The questions in order: the round, two ports, and how many better partners the two have."""
    owner: NDArray[np.int32]
    """The port that each pixel of rim or of known line belongs to, or -1."""
    known: NDArray[np.float32]
    """The pixels of known lines, one line after another: x, y, width and sort."""
    known_line: NDArray[np.int64]
    """Per port, the rows of `known` that it leads to."""


def find_ports(layout: Layout, longest: int, appeal: NDArray[np.float32] | None = None) -> Ports:
    """Ports over `longest` pixels apart are never linked."""
    ground = layout.ground
    inner = np.s_[REACH - 4 : 4 - REACH, REACH - 4 : 4 - REACH]  # lines stay near, so rays stay on the canvas
    told, fixed = np.zeros(ground.shape, bool), np.zeros(ground.shape, np.uint8)
    told.flat[layout.position] = layout.told
    fixed[inner] = np.append(layout.kinds, np.uint8(PLAIN)).take(layout.given[inner], mode="clip")
    known = [(fixed == DEVELOPED) | told, fixed == WATER]
    crossable = (ground == OPEN) | known[ROAD] | known[RIVER]
    parts, setting = np.zeros(ground.shape, np.int32), np.zeros((2, SETTING), np.float32)
    lands = np.stack([ground == DEVELOPED, ground == WATER])
    rims, sizes = np.zeros((2, *ground.shape), bool), np.zeros((2, *ground.shape), np.uint8)
    if np.count_nonzero(crossable) >= SMALLEST_HOLE:  # a smaller gap has no port, and there may be thousands
        labels, _ = ndimage.label(crossable[inner], EIGHT)
        parts[inner] = _dilated(labels * (np.bincount(labels.ravel()) >= SMALLEST_HOLE)[labels])
        for each, land in enumerate(lands):
            rims[each], sizes[each] = land & (parts > 0), _patch_sizes(land)
            setting[each] = _setting(layout, rims[each], sizes[each], parts, each)
    owner, sort, vectors, width, stretch, facts = _survey(ground, lands, rims, sizes, np.count_nonzero(rims))
    spot, heading, inward = vectors.T.copy()
    part = parts[spot.imag.astype(int), spot.real.astype(int)]
    return Ports(
        ground,
        layout.number.reshape(ground.shape),
        crossable | rims,
        np.zeros((2, 0, 0), np.float32) if appeal is None else appeal,
        setting,
        sort,
        spot,
        heading,
        inward,
        width,
        stretch,
        facts,
        _turns(ground, sort, spot, heading, width, stretch, part, longest),
        owner,
        *follow_known(known, told, owner, width),
    )


@inner_kernel
def at(raster: NDArray, point: complex) -> int:
    return raster[int(point.imag + 0.5), int(point.real + 0.5)]


@inner_kernel
def unit(vector: complex) -> complex:
    return vector * (1 / np.sqrt(dot(vector, vector) + 1e-12))


@inner_kernel
def dot(first: complex, second: complex) -> float:
    return first.real * second.real + first.imag * second.imag


@inner_kernel
def run_behind(ground: NDArray[np.uint8], start: complex, heading: complex, sort: int) -> float:
    """From 0 to 1, how long a straight line leads up to `start`. One that stands out counts for more."""
    score, hits, misses = 0.0, 0, 0
    for step in range(1, LONGEST_RUN + 1):
        point, side = start - step * heading, 1j * heading
        if sort + 1 in (at(ground, point), at(ground, point + 0.5 * side), at(ground, point - 0.5 * side)):
            flanks = (at(ground, point + FLANK * side) == PLAIN) + (at(ground, point - FLANK * side) == PLAIN)
            score += 0.3 + 0.35 * flanks
            hits += 1
        else:
            misses += 1
            if misses > 1 + hits // 8:
                break
    return score / LONGEST_RUN


def _dilated(labels: NDArray) -> NDArray:
    """The largest label in each 3 x 3 square. `ndimage.maximum_filter` is slower at it."""
    wider = np.pad(labels, 1)
    rows = np.maximum(np.maximum(wider[:-2], wider[2:]), wider[1:-1])
    return np.maximum(np.maximum(rows[:, :-2], rows[:, 2:]), rows[:, 1:-1])


def _patch_sizes(land: NDArray[np.bool_]) -> NDArray[np.uint8]:
    """Per pixel of `land`, the size of its patch, as far as a byte can say."""
    sizes, patches = np.zeros(land.shape, np.uint8), ndimage.label(land, EIGHT)[0][land]
    sizes[land] = np.bincount(patches).clip(max=255)[patches]
    return sizes


def _setting(layout: Layout, rim: NDArray, sizes: NDArray, parts: NDArray, sort: int) -> list[float]:
    """How common this sort is, whether its lines break off anyway, and what kind of map this is."""
    seen, patches = layout.ground <= WATER, sizes[sizes > 0]
    return [
        2 * (len(patches) / max(seen.sum(), 1)) ** 0.5,
        2 * (rim.sum() / max((seen & (parts > 0)).sum(), 1)) ** 0.5,
        (patches > 60).sum() / (len(patches) + 10),
        (patches < 8).sum() / (len(patches) + 10),
        layout.coarseness,
        2 * layout.roughness,
        *_brokenness(layout.ground, sizes, sort),
    ]


@kernel
def _brokenness(ground: NDArray[np.uint8], sizes: NDArray[np.uint8], sort: int) -> tuple[float, float, float]:
    """Logs, per visible pixel on a bank or verge: of loose ends, of patches, and of its patch's size."""
    verge, ends, scraps, size = 10.0, 0.5, 0.3, 35.0
    for y in range(1, ground.shape[0] - 1):
        for x in range(1, ground.shape[1] - 1):
            if ground[y, x] == sort + 1:
                alike, unseen = -1, 0
                for v in range(y - 1, y + 2):
                    for u in range(x - 1, x + 2):
                        alike += ground[v, u] == sort + 1
                        unseen += ground[v, u] > WATER
                if not unseen and alike < 7:
                    verge, ends = verge + 1, ends + (alike < 2)
                    scraps, size = scraps + 1 / sizes[y, x], size + np.log(np.float64(sizes[y, x]))
    return np.log(ends / verge) + 3, np.log(scraps / verge) + 3.5, size / verge - 4


@allocating_kernel
def _flood(land: NDArray, marks: NDArray, mark: int, queue: list[tuple], steps: int) -> None:
    """Extend `queue`, whose entries are (y, x, steps taken), over `land`, the nearest pixels first."""
    for y, x, _ in queue:
        marks[y, x] = mark
    index = 0
    while index < len(queue) and queue[index][2] < steps:
        y, x, taken = queue[index]
        index += 1
        for v in range(y - 1, y + 2):
            for u in range(x - 1, x + 2):
                if land[v, u] and marks[v, u] != mark:
                    marks[v, u] = mark
                    queue.append((v, u, taken + 1))


@kernel
def _survey(
    ground: NDArray[np.uint8], lands: Flags, rims: Flags, sizes: NDArray[np.uint8], most: int
) -> tuple:
    """The rasters and columns of `Ports` from `owner` and `sort` to `facts`, for at `most` so many ports."""
    owner, marks = np.full(rims.shape, -1, np.int32), np.zeros(ground.shape, np.int32)
    sorts, stretches, widths = np.empty(most, np.int64), np.empty(most, np.int64), np.empty(most)
    vectors, facts = np.empty((most, 3), np.complex128), np.empty((most, PORT_FACTS), np.float32)
    count, mark = 0, 0
    for sort in range(2):
        for y in range(ground.shape[0]):
            for x in range(ground.shape[1]):
                if not rims[sort, y, x] or owner[sort, y, x] >= 0:
                    continue
                stretch = [(y, x, 0)]
                for _ in range(2):  # the second flood starts at one end, and so runs along the rim
                    mark += 1
                    stretch = [(stretch[-1][0], stretch[-1][1], 0)]
                    _flood(rims[sort], marks, mark, stretch, most)
                pieces, first = -(-len(stretch) // WIDEST[sort]), count
                for piece in range(pieces):
                    own = stretch[piece * len(stretch) // pieces : (piece + 1) * len(stretch) // pieces]
                    arm = [(v, u, 0) for v, u, _ in own]
                    for v, u, _ in own:
                        owner[sort, v, u] = count
                    mark += 1
                    _flood(lands[sort], marks, mark, arm, ARM)
                    v, u, _ = own[len(own) // 2]
                    widths[count] = _describe(ground, sort, complex(u, v), arm, vectors[count], facts[count])
                    facts[count, -2], facts[count, -1] = (
                        np.log(sizes[sort, v, u]) / 2,
                        np.log(len(stretch)) / 2,
                    )
                    sorts[count], stretches[count] = sort, first
                    count += 1
    return owner, sorts[:count], vectors[:count], widths[:count], stretches[:count], facts[:count]


@allocating_kernel
def _describe(
    ground: NDArray[np.uint8], sort: int, spot: complex, arm: list[tuple], vectors: NDArray, facts: NDArray
) -> float:
    """Fill a port's spot, heading and inward direction, and most of its facts. Returns its width."""
    inward, unseen = 0j, 0
    for y in range(-4, 5):
        for x in range(-4, 5):
            if OPEN <= at(ground, spot + complex(x, y)) <= GIVEN:
                inward += complex(x, y)
    inward = unit(inward)
    counts, sums, furthest = np.zeros(4), np.zeros(4, np.complex128), 0.0
    for y, x, steps in arm:
        ring = (steps > 0) + (steps > 4) + (steps > 10)
        counts[ring] += 1
        sums[ring] += complex(x, y) - spot
        furthest = max(furthest, -dot(complex(x, y) - spot, inward))
        unseen += ground[y + 1, x] > GIVEN or ground[y - 1, x] > GIVEN
        unseen += ground[y, x + 1] > GIVEN or ground[y, x - 1] > GIVEN
    middle = sums[0] / counts[0]
    near = unit(middle - (sums[1] + sums[2]) / (counts[1] + counts[2])) if counts[1] else inward
    far = unit(middle - sums[3] / counts[3]) if counts[3] else near

    runs, best, straight = np.empty(HEADINGS), 0, 0j
    for index in range(HEADINGS):
        runs[index] = run_behind(ground, spot, COMPASS[index], sort) + 0.1 * (dot(COMPASS[index], near) - 1)
        best = index if runs[index] > runs[best] else best
    # A wide road fits a fan of headings equally well, and runs along the middle of the fan.
    for index in range(best - 6, best + 7):
        straight += COMPASS[index % HEADINGS] * np.exp(15 * runs[index % HEADINGS])
    straight, run = unit(straight), max(runs[best], 0)
    heading = unit(near + (run / 0.25) ** 3.0 * straight) if sort == ROAD else unit(near + 0.3 * inward)
    width = max(min(counts[0], (counts[1] + counts[2]) / min(max(arm[-1][2], 1), 10)), 1)

    vectors[0], vectors[1], vectors[2] = spot, heading, inward
    facts[0], facts[1], facts[2] = np.log(width), np.log(counts[0]), np.log1p(counts[3] / 10)
    facts[3], facts[4], facts[5] = 2 * run, furthest / 10, arm[-1][2] / 10
    facts[6], facts[7] = dot(near, far), min(unseen, 2) / 2
    return width


def _turns(
    ground: NDArray,
    sort: NDArray,
    spot: NDArray,
    heading: NDArray,
    width: NDArray,
    stretch: NDArray,
    part: NDArray,
    longest: int,
) -> NDArray[np.int64]:
    """Each port's likeliest partners: in order of fit for the first round, and of distance for the next."""
    if len(spot) < 2 or not longest:
        return np.zeros((0, 4), np.int64)
    places = np.column_stack([spot.real, spot.imag, 2.0 * longest * (2 * part + sort)])
    others = cKDTree(places).query(places, min(NEIGHBOURS, len(spot)), distance_upper_bound=longest)[1]
    partners, misfits, ranks = _choose(ground, sort, spot, heading, width, stretch, others)
    first, column = np.nonzero(partners >= 0)
    ends = np.sort([first, partners[first, column]], axis=0)
    _, once, pair = np.unique(ends[0] * len(spot) + ends[1], return_index=True, return_inverse=True)
    # A port that did not choose the pair counts as having ranked it last.
    rank = np.bincount(pair, ranks[first, column] - 2 * BEST_FITS).astype(np.int64) + 4 * BEST_FITS
    pairs = np.column_stack([*ends[:, once], rank])
    by_fit = pairs[misfits[first, column][once].argsort(kind="stable")]
    by_fit = by_fit[(np.bincount(stretch)[stretch[by_fit[:, :2]]] == 1).all(1)]
    by_gap = pairs[abs(spot[pairs[:, 0]] - spot[pairs[:, 1]]).argsort(kind="stable")]
    turns = np.concatenate([np.insert(by_fit, 0, THROUGH, 1), np.insert(by_gap, 0, JOIN, 1)])
    return turns[np.argsort(-sort[turns[:, 1]], kind="stable")]  # rivers first, since roads heed them


@kernel
def _choose(
    ground: NDArray,
    sort: NDArray,
    spot: NDArray,
    heading: NDArray,
    width: NDArray,
    stretch: NDArray,
    others: NDArray,
) -> tuple[NDArray, NDArray, NDArray]:
    """Per port, among `others`, which are nearest first: its partners or -1, their misfit and its rank."""
    shape = len(spot), BEST_FITS + NEAREST
    partners, misfits, ranks = np.full(shape, -1), np.zeros(shape), np.zeros(shape, np.int64)
    misfit = np.empty(others.shape[1])
    for port in range(len(spot)):
        misfit[:] = 1e9
        for index, other in enumerate(others[port]):
            if other < len(spot) and stretch[other] != stretch[port]:
                chord = spot[other] - spot[port]
                ahead = unit(chord)
                turn = 2 - dot(heading[port], ahead) + dot(heading[other], ahead)
                run = run_behind(ground, spot[port], ahead, sort[port])
                run += run_behind(ground, spot[other], -ahead, sort[port])
                misfit[index] = abs(np.log(width[port] / width[other])) + abs(chord) / 60
                misfit[index] += (
                    4 * turn - 3 * run
                    if sort[port] == ROAD
                    else 1.5 * turn - np.log(min(width[port], width[other]))
                )
        count, near = 0, 0
        for index, other in enumerate(others[port]):
            rank = 0
            for rival in misfit:
                rank += rival < misfit[index]
            if misfit[index] < 1e8 and (rank < BEST_FITS or near < NEAREST) and count < shape[1]:
                partners[port, count], misfits[port, count] = other, misfit[index]
                ranks[port, count] = min(rank, 2 * BEST_FITS)
                count, near = count + 1, near + 1
    return partners, misfits, ranks
