"""The error that all tiles share, measured on practice gaps and carried into the members' hectares.

Chance cancels in a sum over many gaps, and a model's bias does not. So copies of the gaps are laid on visible
land nearby and filled alike. An unbiased model mistakes one class for another as often as the reverse, so any
net flow is bias. Each member's hectares are moved by one bootstrap draw of those flows. The draws are widened
by the error that land as large as the real gaps would show, since real errors clump more than members do.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lulc_explorer.core.area import Area
from lulc_explorer.core.runs import derive_seed
from lulc_explorer.ensemble.filling.tiles import GappyMap

MEMBERS = 3
_FEWEST_RUNS, _MOST_RUNS, _SHIFTS = 8, 32, 12
_FEWEST_PIXELS = 500  # in fewer, chance hides any bias
# Errors run in patches, so the bootstrap takes whole squares of land, dealt to groups.
_SQUARE, _GROUPS, _FEWEST_GROUPS = 48, 41, 5
_WIDEST = 2  # small gaps have much more practice than land, and their members know them better


class Errors(NamedTuple):
    """What the practice gaps showed."""

    tables: NDArray[np.float64]
    """Shaped (group, drawn class, true class). There are none if too little land was visible."""
    pixels: int
    """How many different ones were drawn."""


def choose_blocks(counts: dict[tuple[int, int], int]) -> list[tuple[int, int]]:
    """The corners of the blocks whose gaps are copied, each as often as its share of the gaps."""
    corners, ends = list(counts), np.cumsum(list(counts.values()))
    if not corners or ends[-1] < _FEWEST_PIXELS:
        return []
    runs = int(np.clip(len(corners), _FEWEST_RUNS, _MOST_RUNS))
    return [corners[at] for at in ends.searchsorted((np.arange(runs) + 0.5) / runs * ends[-1])]


def practise(
    gappy: GappyMap, corners: list[tuple[int, int]], seed: int, advance: Callable[[int], object]
) -> Errors:
    """Fill a copy of each block's gaps. `advance` is told the gap pixels that are done."""
    classes, done, covered = len(gappy.survey.legend), 0, np.zeros(0, np.int64)
    tables = np.zeros((_GROUPS, classes, classes))
    for run, corner in enumerate(corners):
        gaps = gappy.gaps_at(corner)
        copy = _copy_nearby(gappy, gaps, np.random.default_rng(derive_seed(seed, 1, run)))
        if len(copy) and (drawn := gappy.draw(copy, MEMBERS, derive_seed(seed, 2, run), lambda _: None)):
            drawn = drawn.only(~gappy.survey.legend.among(gappy.forbid)[drawn.truth])
            groups = drawn.pixels // _SQUARE @ np.array([7, 1]) % _GROUPS
            np.add.at(tables, (groups, drawn.members, drawn.truth), 1 / len(gaps))
            covered = np.union1d(covered, drawn.pixels @ np.array([2**32, 1]))
        advance(done := done + len(gaps))
    tables = tables[tables.any((1, 2))]
    return Errors(tables if len(tables) >= _FEWEST_GROUPS else tables[:0], len(covered))


def _copy_nearby(gappy: GappyMap, gaps: Area, rng: np.random.Generator) -> Area:
    """The visible part of the gaps after whichever of a few shifts shows the most."""
    reach = max(*gaps.window.shape, 2 * _SQUARE)
    window = gaps.window.padded(reach, gappy.cover.shape)
    visible = gappy.survey.visible(window)
    copies = (gaps.shifted(*shift).within(window) for shift in rng.integers(-reach, reach + 1, (_SHIFTS, 2)))
    return max((copy.only(visible[*copy.pixels.T]) for copy in copies), key=len).shifted(*window.corner)


def corrected(hectares: NDArray[np.float64], pixels: int, errors: Errors, seed: int) -> NDArray[np.float64]:
    """The members' `hectares` in so many gap `pixels`, with their bias removed and its doubt added."""
    if not len(errors.tables) or not pixels:
        return hectares
    rng, total = np.random.default_rng(derive_seed(seed, 3)), hectares[0].sum()
    mean, widening = (
        errors.tables.sum(0) / errors.tables.sum(),
        min((1 + errors.pixels / pixels) ** 0.5, _WIDEST),
    )
    moved = hectares.copy()
    for member in moved:
        table = np.tensordot(rng.exponential(size=len(errors.tables)), errors.tables, 1)
        table = total * (mean + widening * (table / table.sum() - mean))
        # A class that is rarer in the gaps than in practice has that much less to give.
        scale = np.minimum(member / np.maximum(total * mean.sum(1), 1e-12), 1)
        flows = (table - table.T).clip(min=0) * scale[:, None]
        flows *= np.minimum(member / np.maximum(flows.sum(1), 1e-12), 1)[:, None]
        member += flows.sum(0) - flows.sum(1)
    return moved.clip(min=0)
