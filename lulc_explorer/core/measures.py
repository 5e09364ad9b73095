"""Landscape statistics of many maps at once, as plain arrays.

Each takes class indices shaped (map, y, x), leaves out pixels that are `UNKNOWN`, and returns one value
per map. N is the number of pixels that remain, and p the share of them in a class.
"""

import numba
import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import entr

from lulc_explorer.errors import SettingError
from lulc_explorer.legend import UNKNOWN

Maps = NDArray[np.uint8]


def entropy(maps: Maps) -> NDArray:
    """Shannon's diversity index (SHDI), ``-sum(p * ln(p))``: from 0 for one class to ``ln(classes)``."""
    return _entropy(_shares(_counts(maps)))


def adjacency(maps: Maps) -> NDArray:
    """Like adjacencies, summed over all pixels and their four sides, so each pair counts twice: 0 to 4N."""
    return 2 * _like_pairs(np.ascontiguousarray(maps))


def patch_count(maps: Maps, *, connectivity: int = 4) -> NDArray:
    """Number of patches (NP) of all classes, a patch being a connected region of one class: 1 to N.

    With a `connectivity` of 8, corners connect too.
    """
    check_connectivity(connectivity)
    return _count_patches(np.ascontiguousarray(maps), connectivity == 8)


def modal_share(maps: Maps) -> NDArray:
    """Share of the most common class, ``max(p)``: from ``1 / classes`` to 1."""
    return _shares(_counts(maps)).max(1)


class Variants:
    """Maps that differ from `common` only at the flat, rising indices `pixels`, as around scattered gaps.

    The rest is measured once, and each of its patches shrinks to one node of a graph. A map then costs only
    as much as its `pixels`.
    """

    def __init__(self, common: NDArray[np.uint8], pixels: NDArray[np.intp], connectivity: int) -> None:
        from skimage.measure import label  # slow to import

        check_connectivity(connectivity)
        rest = common.copy()
        rest.flat[pixels] = UNKNOWN
        self._counts, self._adjacency = _counts(rest[None]), adjacency(rest[None])
        labels, self._patches = label(rest, UNKNOWN, return_num=True, connectivity=connectivity // 4)

        steps = np.array([(0, 1), (1, 0), (0, -1), (-1, 0), (1, 1), (1, -1), (-1, -1), (-1, 1)])[
            :connectivity
        ]
        y, x = np.array(np.divmod(pixels, rest.shape[1]))[:, None] + steps.T[..., None]
        direction, first = np.nonzero((y >= 0) & (y < rest.shape[0]) & (x >= 0) & (x < rest.shape[1]))
        beside = (y * rest.shape[1] + x)[direction, first]
        second = pixels.searchsorted(beside).clip(max=len(pixels) - 1)
        varies = pixels[second] == beside
        _, example, patch = np.unique(labels.flat[beside], return_index=True, return_inverse=True)
        self._classes = rest.flat[beside[example]]
        links = np.column_stack([first, np.where(varies, second, len(pixels) + patch), direction < 4])
        self._links = links[~varies | (first < second)]

    def measure(self, values: NDArray[np.uint8]) -> dict[str, NDArray]:
        """The four statistics by name, from each map's classes at the pixels."""
        counts = tally(values, UNKNOWN)
        nodes = np.hstack([values, np.tile(self._classes, (len(values), 1))])
        pairs, joins = _follow_links(np.ascontiguousarray(nodes), self._links)
        shares = _shares(self._counts + counts)
        return {
            "entropy": _entropy(shares),
            "adjacency": self._adjacency + 2 * pairs,
            "patch_count": self._patches + counts.sum(1).astype(np.int64) - joins,
            "modal_share": shares.max(1),
        }


def check_connectivity(connectivity: int) -> None:
    if connectivity not in (4, 8):
        raise SettingError(f"Patches connect through 4 or 8 neighbours, not {connectivity}.")


def tally(values: NDArray[np.uint8], classes: int, weights: ArrayLike = 1.0) -> NDArray[np.float64]:
    """Sum the pixels' `weights` by class, for class indices shaped (map, pixel). Gives (map, class)."""
    weights = np.broadcast_to(np.asarray(weights, float), values.shape[1:])
    return _tally(np.ascontiguousarray(values), weights, classes)


def _counts(maps: Maps) -> NDArray:
    return tally(maps.reshape(len(maps), -1), UNKNOWN)


def _shares(counts: NDArray) -> NDArray:
    return counts / counts.sum(1, keepdims=True).clip(min=1)


def _entropy(shares: NDArray) -> NDArray:
    # Sorted, so that maps with the same shares tie exactly, whichever classes hold them. Added one by
    # one, so that it does not matter how many absent classes come first.
    return entr(np.sort(shares[:, shares.any(0)])).cumsum(1)[:, -1:].sum(1)


@numba.njit(nogil=True, cache=True)
def _follow_links(nodes: NDArray, links: NDArray) -> tuple[NDArray, NDArray]:
    """Per map: the links that are a side between like nodes, and those that join two patches."""
    pairs, joins = np.zeros(len(nodes), np.int64), np.zeros(len(nodes), np.int64)
    for index in range(len(nodes)):
        classes, parent = nodes[index], np.arange(nodes.shape[1])
        for link in range(len(links)):
            first, second = links[link, 0], links[link, 1]
            if classes[first] == classes[second] != UNKNOWN:
                first, second = _root(parent, first), _root(parent, second)
                parent[first] = second
                pairs[index] += links[link, 2]
                joins[index] += first != second
    return pairs, joins


@numba.njit(nogil=True, cache=True, inline="always")
def _root(parent: NDArray, node: int) -> int:
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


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
                        joined = runs_above[near]
                        root = _root(parent, joined)
                        joins += root != run
                        parent[root] = run
        patches[index] = started - joins
    return patches
