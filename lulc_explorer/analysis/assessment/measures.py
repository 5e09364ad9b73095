"""The area and fragmentation of a class group inside an outline, for many maps at once."""

import numba
import numpy as np
from numpy.typing import NDArray

MEASURES = {
    "area": "Area (ha)",
    "patch_count": "Patch count",
    "edge_density": "Edge density (m/ha)",
    "largest_patch": "Largest patch (ha)",
}


def measure_group(flags: NDArray[np.bool_], pixels: NDArray, hectares: NDArray, side: float) -> NDArray:
    """`MEASURES`, shaped (map, measure), from flags shaped (map, pixel) for `pixels` that are in row order.

    Patches connect through 8 neighbours, as in FRAGSTATS, and end at the outline. Edge density is the
    length of edge between the group and other land, per hectare; the outline itself is no edge.
    Each pixel, and each edge, counts by the share that the outline covers. `side` is a pixel's, in metres.
    """
    flat = pixels @ np.array([2**32, 1])
    wanted = flat[:, None] - np.array([1, 2**32, 2**32 - 1, 2**32 + 1])  # left, above, and the upper corners
    found = np.searchsorted(flat, wanted)
    earlier = np.where(flat[found] == wanted, found, -1)
    values = _measure(np.ascontiguousarray(flags), earlier, hectares)
    values[:, 2] *= 1e4 / side / max(hectares.sum(), 1e-12)
    return values


def limits(flags: NDArray[np.bool_], drawn: NDArray[np.bool_], hectares: NDArray, side: float) -> NDArray:
    """What no completion can fall below or rise above, shaped (2, measure). `flags` are the observed ones."""
    fixed = hectares[flags & ~drawn].sum()
    most = fixed + hectares[drawn].sum()
    return np.array([[fixed, 0, 0, 0], [most, len(flags), 2e4 / side, most]])


@numba.njit(nogil=True, cache=True)
def _measure(flags: NDArray[np.bool_], earlier: NDArray, hectares: NDArray) -> NDArray:
    values = np.zeros((len(flags), 4))
    parent, size = np.empty(len(hectares), np.int64), np.empty(len(hectares))
    for index in range(len(flags)):
        inside, area, patches, edge, largest = flags[index], 0.0, 0, 0.0, 0.0
        for pixel in range(len(hectares)):
            parent[pixel], size[pixel] = pixel, hectares[pixel]
            for direction in range(4):
                other = earlier[pixel, direction]
                if other < 0:
                    continue
                if direction < 2 and inside[other] != inside[pixel]:
                    edge += min(hectares[pixel], hectares[other])
                if inside[other] and inside[pixel]:
                    while parent[other] != other:
                        parent[other] = parent[parent[other]]
                        other = parent[other]
                    if other != pixel:
                        parent[other] = pixel
                        size[pixel] += size[other]
                        patches -= 1
            if inside[pixel]:
                area, patches, largest = area + hectares[pixel], patches + 1, max(largest, size[pixel])
        values[index] = area, float(patches), edge, largest
    return values
