"""Where to move an outline, or a whole group of them, so that it lies on ordinary land of the same kind.

The choice never looks at what an estimate has to predict: only at the ring, and at what is kept.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numba
import numpy as np
from numpy.typing import NDArray

from lulc_explorer.analysis.assessment.intervals import angle
from lulc_explorer.analysis.assessment.land import Landscape
from lulc_explorer.analysis.assessment.sites import Pixels, Site, box_of
from lulc_explorer.ensemble import grow

CANDIDATES = 2000
NEAREST_REACH, FARTHEST_REACH = 170, 1000

CALIPER = 0.15
"""How far ring shares may differ, as angles: 0% matches up to 2%, and 20% from 10% to 33%."""

_UNUSABLE, _KEPT, _OPEN, _DEVELOPED = range(4)


@dataclass(frozen=True)
class Placement:
    """Shifts in rows and columns, in random order, and the ring share at each and at home."""

    shifts: Pixels
    rings: NDArray[np.float64]
    own_ring: float


def place(
    sites: Sequence[Site], landscape: Landscape, keep: tuple[int, ...], *, count: int, side: float, seed: int
) -> Placement:
    """Up to `count` shifts that move all `sites` together. `side` is how wide their largest clump is.

    One site must land wholly on ordinary land. A group seldom can, so 60% of it must, and the rest is not
    counted.
    """
    rng, alone = np.random.default_rng(seed), len(sites) == 1
    reach = int(np.clip(5 * side, NEAREST_REACH, FARTHEST_REACH))
    limits = np.minimum(reach, landscape.grid.shape)
    shifts = rng.integers(-limits, limits + 1, (CANDIDATES * bool(count) + 1, 2), np.int32)
    shifts[0] = 0

    surveys = (_survey(site, landscape, keep, shifts, reach) for site in sites)
    usable, drawn, ring, mismatch = sum(surveys, np.zeros((4, len(shifts))))
    ring /= np.maximum(usable, 1e-12)
    fits = usable >= usable[0] * (1 - 1e-9 if alone else 0.6)
    fits &= (drawn >= drawn[0] * 0.4) & (drawn[0] > 0)
    fits &= np.abs(angle(ring) - angle(ring[0])) <= CALIPER
    mismatch = (mismatch + 0.3 * np.abs(drawn - drawn[0] * usable / usable[0])) / np.maximum(usable, 1e-12)
    ranked = np.flatnonzero(fits)[np.argsort(mismatch[fits], kind="stable")]
    pixels = np.concatenate([site.pixels[site.hectares >= site.hectares.max() / 2] for site in sites])
    apart = _apart(pixels, shifts[ranked], count, 0.05 if alone else 0.35, rng)
    chosen = rng.permutation(ranked[apart])
    return Placement(shifts[chosen], ring[chosen], float(ring[0]))


def _survey(site: Site, landscape: Landscape, keep: tuple[int, ...], shifts: Pixels, reach: int) -> NDArray:
    """Per shift: hectares usable and to be drawn, and the ring's share and mismatch times the usable ones."""
    land = landscape.read(grow(box_of(np.vstack([site.pixels, site.ring])), reach, landscape.grid.shape))
    kinds = np.where(land.developed, _DEVELOPED, np.where(land.kept(keep), _KEPT, _OPEN)).astype(np.uint8)
    ring = _census(kinds * land.ordinary, site.ring - land.corner, np.ones(len(site.ring)), shifts)
    share = ring[:, _DEVELOPED] / np.maximum(ring[:, _OPEN] + ring[:, _DEVELOPED], 1)

    kinds, pixels = np.where(land.kept(keep), _KEPT, _OPEN).astype(np.uint8), site.pixels - land.corner
    inside = _census(kinds * land.ordinary, pixels, site.hectares, shifts)
    inside[0] = _census(kinds, pixels, site.hectares, shifts[:1])
    inside[ring[:, _UNUSABLE] > len(site.ring) / 2] = 0
    usable = inside[:, _KEPT] + inside[:, _OPEN]
    return np.array(
        [usable, inside[:, _OPEN], usable * share, usable * np.abs(angle(share) - angle(share[0]))]
    )


@numba.njit(nogil=True, cache=True)
def _census(kinds: NDArray[np.uint8], pixels: NDArray, weights: NDArray, shifts: Pixels) -> NDArray:
    totals = np.zeros((len(shifts), 4))
    for index in range(len(shifts)):
        for pixel in range(len(pixels)):
            row, column = pixels[pixel, 0] + shifts[index, 0], pixels[pixel, 1] + shifts[index, 1]
            on_map = 0 <= row < kinds.shape[0] and 0 <= column < kinds.shape[1]
            totals[index, kinds[row, column] if on_map else _UNUSABLE] += weights[pixel]
    return totals


def _apart(pixels: Pixels, shifts: Pixels, count: int, most: float, rng: np.random.Generator) -> list[int]:
    """The first shifts that overlap neither the outline nor an earlier choice by more than `most`."""
    flat = np.array([2**32, 1])
    outline, moves = np.unique(pixels @ flat), shifts @ flat
    probes = rng.choice(outline, min(len(outline), 200), replace=False)
    chosen: list[int] = []
    taken = np.zeros((1, 1), np.int64)
    for index, move in enumerate(moves):
        if len(chosen) == count:
            break
        moved = probes + move - taken
        if (outline.take(np.searchsorted(outline, moved), mode="clip") == moved).mean(1).max() <= most:
            chosen.append(index)
            taken = np.vstack([taken, move])
    return chosen
