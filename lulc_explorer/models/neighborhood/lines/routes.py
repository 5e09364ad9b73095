"""Least-cost routes over a raster. Points are complex numbers, x + iy."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lulc_explorer.models.neighborhood.kernels import inner_kernel, kernel
from lulc_explorer.models.neighborhood.walk import pop, push

FAR = 1e9


def central_price(land: NDArray[np.bool_], toll: float = 3) -> NDArray[np.float64]:
    """A price that is `toll` higher at the edge of `land`, so that routes keep to its middle."""
    return 1 + toll / np.maximum(ndimage.distance_transform_edt(land), 1)


@kernel
def travel(price: NDArray[np.float32], sources: NDArray[np.complex128]) -> tuple[NDArray, NDArray]:
    """Per pixel, the least cost from any source, or `FAR`, and the flat index of the pixel before it.

    A price of zero is a barrier.
    """
    height, width = price.shape
    cost, before = np.full(price.shape, FAR, np.float32), np.full(price.shape, -1, np.int32)
    queue, queued = np.empty(8 * price.size + len(sources), np.int64), 0
    for source in sources:
        y, x = int(source.imag), int(source.real)
        if 0 <= y < height and 0 <= x < width:
            cost[y, x] = 0
            push(queue, queued, y * width + x)
            queued += 1
    while queued:
        queued -= 1
        entry = pop(queue, queued)
        place = entry & 0xFFFFFFFF
        y, x = divmod(place, width)
        spent = cost[y, x]
        if entry > _entry(spent, place):
            continue
        for v in range(max(y - 1, 0), min(y + 2, height)):
            for u in range(max(x - 1, 0), min(x + 2, width)):
                total = np.float32(spent + price[v, u] * (1.414 if v != y and u != x else 1))
                if price[v, u] > 0 and total < cost[v, u]:
                    cost[v, u], before[v, u] = total, place
                    push(queue, queued, _entry(total, v * width + u))
                    queued += 1
    return cost, before


@inner_kernel
def _entry(cost: np.float32, place: int) -> np.int64:
    """One number that sorts by cost and then by place, since positive floats sort as their bits do."""
    return np.int64(np.float32(cost).view(np.int32)) << 32 | place


@kernel
def trace_back(before: NDArray[np.int32], end: complex) -> NDArray[np.complex128]:
    """The route from a source of `travel` to `end`."""
    y, x = int(end.imag), int(end.real)
    points = [complex(x, y)]
    while before[y, x] >= 0:
        y, x = divmod(np.int64(before[y, x]), before.shape[1])
        points.append(complex(x, y))
    return np.array(points[::-1])
