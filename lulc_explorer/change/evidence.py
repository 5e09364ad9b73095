"""The evidence that a map holds about its own future."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lulc_explorer.legend import UNKNOWN, Legend
from lulc_explorer.store import THREADS, Grid, distance_from, neighbours

_NEAR, _REGION = 3, 24  # pixels; weights fall to nothing at twice these distances
_CLASSES_PER_SIDE = 4


def share_classes(classes: NDArray[np.uint8], legend: Legend, is_target: NDArray[np.bool_]) -> list[int]:
    """The commonest codes in the target, and the commonest outside it."""
    pixels = np.bincount(classes[classes != UNKNOWN], minlength=len(legend))
    common = [position for position in np.argsort(-pixels, kind="stable") if pixels[position]]
    sides = ([c for c in common if is_target[c] == side][:_CLASSES_PER_SIDE] for side in (True, False))
    return sorted(int(legend.codes[position]) for side in sides for position in side)


def layer_names(shares: Sequence[int]) -> list[str]:
    """The names that `map_layers` gives."""
    fixed = "target_distance", "target_adjacent", "same_adjacent", "target_region"
    return [*fixed, *(f"share_{code}" for code in shares)]


def map_layers(
    classes: NDArray[np.uint8],
    grid: Grid,
    legend: Legend,
    is_target: NDArray[np.bool_],
    shares: Sequence[int],
) -> Iterator[tuple[str, NDArray]]:
    """The layers that are derived from a map of class positions, by name."""
    known = classes != UNKNOWN
    target = np.pad(is_target, (0, 256 - len(is_target)))[classes]
    yield "target_distance", distance_from(target, grid)

    around = neighbours(classes, UNKNOWN)
    count = np.maximum(_total(other != UNKNOWN for other in around), 1, dtype=np.float32)
    yield "target_adjacent", _total(neighbours(target, False)) / count
    yield "same_adjacent", _total(other == classes for other in around) / count

    yield "target_region", _share(target, _tent(known, _REGION), _REGION)
    land = _tent(known, _NEAR)
    with ThreadPoolExecutor(THREADS) as pool:
        layers = pool.map(lambda code: _share(classes == legend.index(code), land, _NEAR), shares)
        yield from zip((f"share_{code}" for code in shares), layers, strict=True)


def _total(masks: Iterator[NDArray] | list[NDArray]) -> NDArray[np.uint8]:
    return np.asarray(sum(mask.view(np.uint8) for mask in masks))


def _tent(mask: NDArray[np.bool_], radius: int) -> NDArray[np.float32]:
    """Twice a box filter, whose cost does not grow with its size."""
    smooth = mask.astype(np.float32)
    for _ in range(2):
        ndimage.uniform_filter(smooth, 2 * radius + 1, smooth, mode="constant")
    return smooth


def _share(mask: NDArray[np.bool_], land: NDArray, radius: int) -> NDArray:
    # Rounding removes the residue of the running sums, which would split true zeros among bins.
    return (_tent(mask, radius) / np.maximum(land, 1e-6)).round(4)
