"""Where to move an outline, or a whole group of them, so that it lies on ordinary land of the same kind.

The choice never looks at what an estimate has to predict: only at the ring, and at what is kept.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from lulc_explorer.analysis.assessment.estimates import CALIPER, Placement, angle
from lulc_explorer.analysis.assessment.sites import MapReader, Site
from lulc_explorer.core.holes import shifted_tally, shifts_apart
from lulc_explorer.core.window import Window

CANDIDATES = 2000
NEAREST_REACH, FARTHEST_REACH = 170, 1000

_UNUSABLE, _KEPT, _OPEN, _DEVELOPED = range(4)


def place(
    sites: Sequence[Site], reader: MapReader, keep: tuple[int, ...], *, count: int, side: float, seed: int
) -> Placement:
    """Up to `count` shifts that move all `sites` together. `side` is how wide their largest clump is.

    One site must land wholly on ordinary land. A group seldom can, so 60% of it must, and the rest is not
    counted.
    """
    rng, alone = np.random.default_rng(seed), len(sites) == 1
    reach = int(np.clip(5 * side, NEAREST_REACH, FARTHEST_REACH))
    limits = np.minimum(reach, reader.grid.shape)
    shifts = rng.integers(-limits, limits + 1, (CANDIDATES * bool(count) + 1, 2), np.int32)
    shifts[0] = 0

    surveys = (_survey(site, reader, keep, shifts, reach) for site in sites)
    usable, drawn, ring, mismatch = sum(surveys, np.zeros((4, len(shifts))))
    ring /= np.maximum(usable, 1e-12)
    fits = usable >= usable[0] * (1 - 1e-9 if alone else 0.6)
    fits &= (drawn >= drawn[0] * 0.4) & (drawn[0] > 0)
    fits &= np.abs(angle(ring) - angle(ring[0])) <= CALIPER
    mismatch = (mismatch + 0.3 * np.abs(drawn - drawn[0] * usable / usable[0])) / np.maximum(usable, 1e-12)
    ranked = np.flatnonzero(fits)[np.argsort(mismatch[fits], kind="stable")]
    pixels = np.concatenate([site.area.pixels[site.hectares >= site.hectares.max() / 2] for site in sites])
    apart = shifts_apart(rng, pixels, shifts[ranked], count, 0.05 if alone else 0.35)
    chosen = rng.permutation(ranked[apart])
    return Placement(shifts[chosen], ring[chosen], float(ring[0]))


def _survey(site: Site, reader: MapReader, keep: tuple[int, ...], shifts: NDArray, reach: int) -> NDArray:
    """Per shift: hectares usable and to be drawn, and the ring's share and mismatch times the usable ones."""
    near = reader.around(Window.union([site.area.window, site.ring.window]), reach)
    kinds = np.where(near.kept(keep), _KEPT, _OPEN).astype(np.uint8)
    around, pixels = (
        np.where(near.developed, np.uint8(_DEVELOPED), kinds),
        site.ring.within(near.window).pixels,
    )
    ring = shifted_tally(around * near.ordinary, 4, pixels, site.ring.shares, shifts)
    share = ring[:, _DEVELOPED] / np.maximum(ring[:, _OPEN] + ring[:, _DEVELOPED], 1)

    pixels = site.area.within(near.window).pixels
    inside = shifted_tally(kinds * near.ordinary, 4, pixels, site.hectares, shifts)
    inside[0] = shifted_tally(kinds, 4, pixels, site.hectares, shifts[:1])
    inside[ring[:, _UNUSABLE] > len(site.ring) / 2] = 0
    usable = inside[:, _KEPT] + inside[:, _OPEN]
    return np.array(
        [usable, inside[:, _OPEN], usable * share, usable * np.abs(angle(share) - angle(share[0]))]
    )
