"""Spending an amount of change: on the likeliest pixels, or in patches like those observed."""

import heapq
from collections.abc import Mapping

import numba
import numpy as np
from numpy.typing import NDArray


def likeliest(chance: NDArray, area: NDArray, amount: float) -> NDArray[np.intp]:
    """The positions with the highest `chance` whose areas come nearest to `amount`. Ties fall at random."""
    candidates = np.flatnonzero(chance > 0)
    if not (most := _most(amount, area, len(candidates))):
        return candidates[:0]
    values = chance[candidates]
    best = np.random.default_rng(0).permutation(candidates[values >= np.partition(values, -most)[-most]])
    best = best[np.argsort(-chance[best], kind="stable")]
    return best[np.cumsum(area[best], dtype=float) - area[best] / 2 <= amount]


def in_patches(
    chance: NDArray,
    area: NDArray,
    amounts: NDArray,
    *,
    classes: NDArray[np.uint8],
    pixels: NDArray[np.intp],
    shape: tuple[int, int],
    sizes: Mapping[int, int],
    rng: np.random.Generator,
) -> tuple[NDArray[np.intp], NDArray[np.int64]]:
    """Positions whose areas come nearest to the `amounts` of their `classes`, and the patch that each is in.

    Patches start, and then spread across pixel edges, in proportion to `chance`. Each aims for a size drawn
    from `sizes`, which counts the observed patches by size. `pixels` places each position on the flat grid.
    """
    candidates = np.flatnonzero(chance > 0)
    if not _most(amounts.sum(), area, len(candidates)):
        return candidates[:0], np.zeros(0, np.int64)
    waits, of = rng.standard_exponential(len(candidates)) / chance[candidates], classes[candidates]
    earliest = []
    for each in np.flatnonzero(amounts > 0):
        members = np.flatnonzero(of == each)
        most = _most(amounts[each], area, len(members)) + 1
        earliest.append(
            members[np.argpartition(waits[members], most)[:most]] if most < len(members) else members
        )
    first = np.concatenate(earliest)
    seeds = candidates[first[np.argsort(waits[first])]]
    frequency = np.array(list(sizes.values()) or [1])
    aims = rng.choice(list(sizes) or [1], len(seeds), p=frequency / frequency.sum())
    position = np.full(shape[0] * shape[1], -1, np.int32)
    position[pixels[candidates]] = candidates
    return _grow(
        seeds,
        aims,
        np.ascontiguousarray(chance),
        area,
        amounts.copy(),
        classes,
        pixels,
        position,
        shape[1],
        rng,
    )


def _most(amount: float, area: NDArray, available: int) -> int:
    return min(int(max(amount, 0) / area.min() + 0.5), available)


@numba.njit(nogil=True, cache=True)
def _grow(
    seeds: NDArray,
    aims: NDArray,
    chance: NDArray,
    area: NDArray,
    amounts: NDArray,
    classes: NDArray,
    pixels: NDArray,
    position: NDArray,
    width: int,
    rng: np.random.Generator,
) -> tuple[NDArray, NDArray]:
    chosen, patches, count = np.empty(len(seeds), np.intp), np.empty(len(seeds), np.int64), 0
    total = amounts.sum()
    for patch in range(len(seeds)):
        front, size = [(0.0, pixels[seeds[patch]])], 0
        while front and size < aims[patch]:
            time, pixel = heapq.heappop(front)
            here = position[pixel]
            if here < 0 or amounts[classes[here]] <= 0:
                continue
            if area[here] / 2 > total or count == len(seeds):
                return chosen[:count], patches[:count]
            position[pixel], chosen[count], patches[count] = -1, here, patch
            amounts[classes[here]] -= area[here]
            total, count, size = total - area[here], count + 1, size + 1
            column = pixel % width
            for other in (pixel - width, pixel + width, pixel - (column > 0), pixel + (column < width - 1)):
                if 0 <= other < len(position) and position[other] >= 0:
                    heapq.heappush(
                        front, (time + rng.standard_exponential() / chance[position[other]], other)
                    )
    return chosen[:count], patches[:count]
