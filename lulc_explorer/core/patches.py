"""The patches of one class group, and FRAGSTATS' class-level metrics of them, for many maps at once.

In the formulas, a is a patch's area and A the landscape's, in hectares. Nodata is outside the landscape.
A metric that is not defined on a map, such as the mean size of no patches, is NaN there.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from lulc_explorer.core.measures import check_connectivity
from lulc_explorer.core.window import Flags


class Patches(NamedTuple):
    """What the metrics need to know of each map. Use `find_patches`."""

    number: NDArray
    hectares: NDArray
    largest: NDArray
    squares: NDArray
    """``sum(a ** 2)``."""
    core: NDArray
    edge: NDArray
    """Metres along other land."""
    nearest: NDArray
    """Metres from each patch to the next, summed."""
    sides: NDArray
    """Pixel sides around the patches, also along nodata."""
    weighted_sides: NDArray
    """The same, each times the root of its patch's pixels."""
    landscape_hectares: NDArray
    landscape_pixels: NDArray


def find_patches(
    maps: Iterable[Flags],
    landscape: Flags,
    *,
    hectares: ArrayLike,
    spacing: tuple[float, float],
    shares: ArrayLike = 1,
    connectivity: int = 8,
    edge_depth: float | None = None,
) -> Patches:
    """Measure the patches of each of `maps`, which are true where the group lies.

    Parameters
    ----------
    landscape
        The pixels that count.
    hectares
        Of each whole pixel, or anything that broadcasts to that.
    spacing
        A pixel's height and width in metres.
    shares
        How much of each pixel an outline covers. An edge counts by the less covered of its two pixels.
    edge_depth
        Metres from a patch's edge that are not core. The default is one pixel.
    """
    check_connectivity(connectivity)
    joined = ndimage.generate_binary_structure(2, connectivity // 4)
    areas = np.broadcast_to(np.multiply(hectares, shares, dtype=float), landscape.shape)
    covered = np.broadcast_to(np.asarray(shares, float), landscape.shape)
    landscape = np.ascontiguousarray(landscape)
    totals = areas.sum(where=landscape), np.count_nonzero(landscape)
    rows = []
    for flags in maps:
        labels, count = ndimage.label(flags & landscape, joined)
        size, pixels, sides, edge, core = _tally_patches(labels, count, landscape, areas, covered, *spacing)
        if edge_depth is not None:
            depths = ndimage.distance_transform_edt(np.pad(labels > 0, 1), spacing)[1:-1, 1:-1]
            core = areas.sum(where=depths > edge_depth * (1 + 1e-6))
        nearest = _nearest_patches(labels, count, *spacing).sum() if count > 1 else np.nan
        of_sizes = count, size.sum(), size.max(initial=0), size @ size
        rows.append((*of_sizes, core, edge, nearest, sides.sum(), sides @ np.sqrt(pixels), *totals))
    return Patches(*np.array(rows, float).T)


def class_area(patches: Patches) -> NDArray:
    """Total class area (CA), ``sum(a)``: 0 to A hectares."""
    return patches.hectares


def percentage_of_landscape(patches: Patches) -> NDArray:
    """Percentage of landscape (PLAND), ``100 * sum(a) / A``: 0 to 100."""
    return _ratio(100 * patches.hectares, patches.landscape_hectares)


def number_of_patches(patches: Patches) -> NDArray:
    """Number of patches (NP), n, a patch being a connected region of the group: 0 or more."""
    return patches.number


def patch_density(patches: Patches) -> NDArray:
    """Patch density (PD), ``100 * n / A``: 0 or more patches per 100 hectares."""
    return _ratio(100 * patches.number, patches.landscape_hectares)


def largest_patch_index(patches: Patches) -> NDArray:
    """Largest patch index (LPI), ``100 * max(a) / A``: 0 to 100 percent."""
    return _ratio(100 * patches.largest, patches.landscape_hectares)


def total_edge(patches: Patches) -> NDArray:
    """Total edge (TE), ``sum(e)`` over the pixel sides between the group and other land: 0 or more metres.

    Nodata and the map's border make no edge.
    """
    return patches.edge


def class_edge_density(patches: Patches) -> NDArray:
    """Edge density (ED), ``sum(e) / A``, with e as in `total_edge`: 0 or more metres per hectare."""
    return _ratio(patches.edge, patches.landscape_hectares)


def mean_patch_area(patches: Patches) -> NDArray:
    """Mean patch area (AREA_MN), ``sum(a) / n``: from one pixel to A hectares. It needs a patch."""
    return _ratio(patches.hectares, patches.number)


def effective_mesh_size(patches: Patches) -> NDArray:
    """Effective mesh size (MESH), ``sum(a ** 2) / A``: 0 to A hectares."""
    return _ratio(patches.squares, patches.landscape_hectares)


def total_core_area(patches: Patches) -> NDArray:
    """Total core area (TCA), ``sum(core of a)``: 0 to CA hectares.

    A pixel is core if its centre is further than the edge depth from that of any pixel not in the group,
    be it other land, nodata or beyond the map.
    """
    return patches.core


def mean_nearest_neighbour(patches: Patches) -> NDArray:
    """Mean Euclidean nearest-neighbour distance (ENN_MN), ``sum(h) / n``: over one pixel, in metres.

    h runs from a patch to the nearest other, between pixel centres. It needs two patches.
    """
    return _ratio(patches.nearest, patches.number)


def cohesion(patches: Patches) -> NDArray:
    """Patch cohesion index (COHESION), ``100 * (1 - sum(p) / sum(p * sqrt(c))) / (1 - 1 / sqrt(Z))``.

    It runs from 0 to 100. p counts a patch's outer pixel sides, c its pixels and Z those of the landscape.
    It needs a patch.
    """
    widest = 1 - _ratio(1, np.sqrt(patches.landscape_pixels))
    return _ratio(100 * (1 - _ratio(patches.sides, patches.weighted_sides)), widest)


def _ratio(top: ArrayLike, bottom: NDArray) -> NDArray:
    return np.divide(top, bottom, out=np.full(bottom.shape, np.nan), where=bottom > 0)


@numba.njit(nogil=True, cache=True)
def _tally_patches(
    labels: NDArray,
    count: int,
    landscape: Flags,
    areas: NDArray,
    shares: NDArray,
    height: float,
    width: float,
) -> tuple[NDArray, NDArray, NDArray, float, float]:
    """Each patch's hectares, pixels and outer sides; then the edge, and the core at a depth of one pixel."""
    size, pixels, sides = np.zeros(count), np.zeros(count), np.zeros(count)
    rows, columns = labels.shape
    edge = core = 0.0
    for y in range(rows):
        for x in range(columns):
            if not labels[y, x]:
                continue
            outer = 0
            for v, u in ((y - 1, x), (y + 1, x), (y, x - 1), (y, x + 1)):
                if not (0 <= v < rows and 0 <= u < columns and landscape[v, u]):
                    outer += 1
                elif not labels[v, u]:
                    outer += 1
                    edge += (height if v == y else width) * min(shares[y, x], shares[v, u])
            patch = labels[y, x] - 1
            size[patch] += areas[y, x]
            pixels[patch] += 1
            sides[patch] += outer
            core += 0.0 if outer else areas[y, x]
    return size, pixels, sides, edge, core


@numba.njit(nogil=True, cache=True)
def _nearest_patches(labels: NDArray, count: int, height: float, width: float) -> NDArray:
    """Per patch, the exact distance to the next, from one sweep down the map and one up.

    Each column remembers its latest patch, that patch's latest row, and the latest row of any other. So a
    pixel finds the nearest stranger behind it by looking along the columns, no further than its best so far.
    """
    rows, columns = labels.shape
    squared = np.full(count + 1, np.inf)
    for upwards in range(2):
        latest, own, other = np.zeros(columns, np.int64), np.full(columns, -np.inf), np.full(columns, -np.inf)
        for step in range(rows):
            line = labels[rows - 1 - step if upwards else step]
            inland = np.zeros(columns, np.bool_)
            for x in range(columns):
                if line[x]:
                    if line[x] != latest[x]:
                        other[x] = own[x]
                    elif 0 < x < columns - 1 and own[x] == step - 1:
                        inland[x] = line[x - 1] == line[x] == line[x + 1]  # one of these three is nearer
                    latest[x], own[x] = line[x], step
            for x in range(columns):
                patch, across = line[x], 0
                while patch and not inland[x] and across < columns and (across * width) ** 2 < squared[patch]:
                    for u in (x - across, x + across):
                        if 0 <= u < columns:
                            behind = step - (other[u] if latest[u] == patch else own[u])
                            squared[patch] = min(
                                squared[patch], (across * width) ** 2 + (behind * height) ** 2
                            )
                    across += 1
    return np.sqrt(squared[1:])
