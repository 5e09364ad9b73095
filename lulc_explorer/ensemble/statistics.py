"""Landscape statistics of many maps at once.

Every function takes class indices shaped (map, y, x), leaves out pixels that are `UNKNOWN`, and returns
one value per map. `register_statistic` adds another.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import entr

from lulc_explorer.errors import SettingError
from lulc_explorer.legend import UNKNOWN, Legend

Maps = NDArray[np.uint8]

# What an ensemble, its summary and an evaluation already call something else.
_TAKEN = re.compile(
    "x|y|realization|class|spatial_ref|landcover|mask|keep_area|painted|hide|context_[xy]|observed(_.*)?"
    "|(filled_)?(class_area|developed_ha)|developed_share|islands"
)


def entropy(maps: Maps) -> NDArray:
    """Shannon entropy of the class shares, ``-sum(p * ln(p))``: from 0 for one class to ``ln(classes)``."""
    # Sorted, so that maps with the same shares tie exactly, whichever classes hold them.
    return entr(np.sort(_shares(maps))).sum(1)


def adjacency(maps: Maps) -> NDArray:
    """Like neighbours, summed over all pixels and their four sides, so each pair counts twice: 0 to 4N."""
    return 2 * _like_pairs(np.ascontiguousarray(maps))


def patch_count(maps: Maps, *, connectivity: int = 4) -> NDArray:
    """Connected regions of one class: 1 to N. With a `connectivity` of 8, corners connect too."""
    check_connectivity(connectivity)
    return _count_patches(np.ascontiguousarray(maps), connectivity == 8)


def modal_share(maps: Maps) -> NDArray:
    """The share of pixels in the most common class: from ``1 / classes`` to 1."""
    return _shares(maps).max(1)


class Statistic(NamedTuple):
    label: str
    function: Callable[..., ArrayLike]


STATISTICS = {
    "entropy": Statistic("Entropy", entropy),
    "adjacency": Statistic("Adjacency", adjacency),
    "patch_count": Statistic("Patch count", patch_count),
    "modal_share": Statistic("Modal share", modal_share),
}

PAPER_STATISTICS = tuple(STATISTICS)
"""The four that are always there. Whatever must compare between machines rests on these alone."""


def register_statistic(name: str, label: str, function: Callable[[Maps, Legend], ArrayLike]) -> None:
    """Measure one more statistic in every ensemble, evaluation and dashboard started afterwards.

    Parameters
    ----------
    name
        Its variable in the ensemble: lower-case letters, digits and underscores.
    label
        Its title in tables and plots.
    function
        Takes indices into ``legend.classes``, shaped (map, y, x) with 255 for nodata, and that legend.
        Returns one finite number per map.
    """
    if name in PAPER_STATISTICS or _TAKEN.fullmatch(name) or not re.fullmatch("[a-z][a-z0-9_]*", name):
        raise SettingError(
            f"A statistic needs an unused name of lower-case letters, digits and underscores, not {name!r}."
        )
    STATISTICS[name] = Statistic(label, function)


def measure(maps: Maps, legend: Legend | None = None, *, connectivity: int = 4) -> dict[str, NDArray]:
    """The paper's statistics by name and, given the `legend` that the maps index, the registered ones."""
    found = {}
    for name, (_, function) in STATISTICS.items():
        if name in PAPER_STATISTICS:
            options = {"connectivity": connectivity} if function is patch_count else {}
            found[name] = np.asarray(function(maps, **options))
        elif legend is not None:
            found[name] = values = np.asarray(function(maps.copy(), legend), float)
            if values.shape != (len(maps),) or not np.isfinite(values).all():
                raise SettingError(f"The statistic {name!r} must give one finite number for each map.")
    return found


def check_connectivity(connectivity: int) -> None:
    if connectivity not in (4, 8):
        raise SettingError(f"Patches connect through 4 or 8 neighbours, not {connectivity}.")


def tally(values: NDArray[np.uint8], classes: int, weights: ArrayLike = 1.0) -> NDArray[np.float64]:
    """Sum the pixels' `weights` by class, for class indices shaped (map, pixel). Gives (map, class)."""
    weights = np.broadcast_to(np.asarray(weights, float), values.shape[1:])
    return _tally(np.ascontiguousarray(values), weights, classes)


def _shares(maps: Maps) -> NDArray:
    counts = tally(maps.reshape(len(maps), -1), UNKNOWN)
    return counts / counts.sum(1, keepdims=True).clip(min=1)


@numba.njit(nogil=True, cache=True)
def _tally(values: NDArray, weights: NDArray, classes: int) -> NDArray:
    totals = np.zeros((len(values), classes))
    for index in range(len(values)):
        row, total = values[index], totals[index]
        for pixel in range(len(row)):
            if row[pixel] < classes:
                total[row[pixel]] += weights[pixel]
    return totals


@numba.njit(nogil=True, cache=True)
def _like_pairs(maps: NDArray) -> NDArray:
    pairs = np.zeros(len(maps), np.int64)
    for index in range(len(maps)):
        image, count = maps[index], 0
        for y in range(image.shape[0]):
            row = image[y]
            for x in range(len(row) - 1):
                count += (row[x] == row[x + 1]) & (row[x] != UNKNOWN)
            if y:
                above = image[y - 1]
                for x in range(len(row)):
                    count += (row[x] == above[x]) & (row[x] != UNKNOWN)
        pairs[index] = count
    return pairs


@numba.njit(nogil=True, cache=True)
def _count_patches(maps: NDArray, corners: bool) -> NDArray:
    """Runs of one class along each row, less the joins between them. It needs no image of labels."""
    _, height, width = maps.shape
    patches = np.zeros(len(maps), np.int64)
    parent = np.empty(height * width, np.int64)
    runs, runs_above = np.empty(width, np.int64), np.empty(width, np.int64)
    reach = 1 if corners else 0
    for index in range(len(maps)):
        image, started, joins = maps[index], 0, 0
        for y in range(height):
            runs, runs_above = runs_above, runs
            for x in range(width):
                here = image[y, x]
                if here == UNKNOWN:
                    continue
                if x == 0 or image[y, x - 1] != here:
                    parent[started] = started
                    started += 1
                    joined = -1
                # The newest run is always a root, because older ones are hung beneath it.
                run = runs[x] = started - 1
                if y == 0:
                    continue
                for near in range(max(x - reach, 0), min(x + reach + 1, width)):
                    if image[y - 1, near] == here and runs_above[near] != joined:
                        root = joined = runs_above[near]
                        while parent[root] != root:
                            parent[root] = parent[parent[root]]
                            root = parent[root]
                        joins += root != run
                        parent[root] = run
        patches[index] = started - joins
    return patches
