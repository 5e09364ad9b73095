"""A network's evidence: the layers that a map holds about its own future, and the bins of any layer."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lulc_explorer.core.land import Covariate, Land
from lulc_explorer.core.window import Flags
from lulc_explorer.errors import SettingError, TooLargeError
from lulc_explorer.legend import UNKNOWN
from lulc_explorer.store import THREADS, Grid, distance_from, neighbours

MAX_STATES = 100

_NEAR, _REGION = 3, 24  # pixels; weights fall to nothing at twice these distances
_CLASSES_PER_SIDE = 4


@dataclass(frozen=True)
class Bins:
    """A layer's states, alike on every date: `edges`, each the top of its bin, or `categories`."""

    edges: tuple[float, ...] = ()
    categories: tuple[str, ...] = ()

    @classmethod
    def learn(cls, values: NDArray, count: int) -> Self:
        """Up to `count` bins that hold equal shares of `values`, which are finite and not all equal."""
        distinct = np.unique(values)
        if len(distinct) <= count:
            return cls(tuple(distinct[:-1].tolist()))
        edges = np.quantile(values, np.arange(1, count) / count, method="lower")
        return cls(tuple(np.unique(np.minimum(edges, distinct[-2])).tolist()))

    @classmethod
    def of_covariate(cls, layer: Covariate, pixels: NDArray, sampled: NDArray, count: int) -> Self:
        """Every category at the flat `pixels`, or bins over their range with equal shares of `sampled`."""
        values, name = layer.values.ravel()[pixels], f"The covariate {layer.name}"
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        if np.isnan(low):
            raise SettingError(f"{name} has no value anywhere that the maps have data.")
        if low == high:
            value = layer.categories[int(low)] if layer.categories else f"{low:g}"
            raise SettingError(f"{name} is constant ({value}) on the maps, so leave it out.")
        if not layer.categories:
            sample = layer.values.ravel()[sampled]
            return cls.learn(np.r_[low, high, sample[~np.isnan(sample)]], count)
        if len(found := np.unique(values[~np.isnan(values)])) > MAX_STATES:
            raise TooLargeError(f"{name} has {len(found):,} categories, and the limit is {MAX_STATES}.")
        return cls(categories=tuple(layer.categories[int(position)] for position in found))

    @property
    def states(self) -> tuple[str, ...]:
        if self.categories:
            return self.categories
        for digits in range(3, 18):
            tops = [np.format_float_positional(e, digits, fractional=False, trim="-") for e in self.edges]
            if len(set(tops)) == len(tops):
                break
        return (f"up to {tops[0]}", *(f"{low} to {high}" for low, high in pairwise(tops)), f"over {tops[-1]}")

    def positions(self, layer: Covariate, pixels: NDArray) -> NDArray[np.int8]:
        """The state at each of the flat `pixels`, and -1 for NaN or a new category."""
        if bool(layer.categories) != bool(self.categories):
            raise SettingError(
                f"The covariate {layer.name} is categories on one date and numbers on the other."
            )
        values = layer.values.ravel()[pixels]
        missing = np.isnan(values)
        if self.categories:
            lookup = [self.states.index(name) if name in self.states else -1 for name in layer.categories]
            return np.array([*lookup, -1], np.int8)[np.where(missing, -1, values).astype(np.intp)]
        states = np.zeros(values.shape, np.int8)
        for edge in self.edges:
            states += values > edge
        states[missing] = -1
        return states


def share_classes(land: Land, is_target: Flags) -> tuple[int, ...]:
    """The commonest codes in the target, and the commonest outside it."""
    pixels = np.bincount(land.classes[land.known], minlength=len(land.legend))
    common = [position for position in np.argsort(-pixels, kind="stable") if pixels[position]]
    sides = ([c for c in common if is_target[c] == side][:_CLASSES_PER_SIDE] for side in (True, False))
    return tuple(sorted(int(land.legend.codes[position]) for side in sides for position in side))


def layer_names(shares: Sequence[int]) -> list[str]:
    """The names that `map_layers` gives."""
    fixed = "target_distance", "target_adjacent", "same_adjacent", "target_region"
    return [*fixed, *(f"share_{code}" for code in shares)]


def map_layers(land: Land, grid: Grid, target: Sequence[int], shares: Sequence[int]) -> Iterator[Covariate]:
    """The layers that are derived from a map, one at a time. `target` and `shares` are class codes."""
    inside = land.among(target)
    yield Covariate("target_distance", distance_from(inside, grid))

    around = neighbours(land.classes, UNKNOWN)
    count = np.maximum(_total(other != UNKNOWN for other in around), 1, dtype=np.float32)
    yield Covariate("target_adjacent", _total(neighbours(inside, False)) / count)
    yield Covariate("same_adjacent", _total(other == land.classes for other in around) / count)

    yield Covariate("target_region", _share(inside, _tent(land.known, _REGION), _REGION))
    near = _tent(land.known, _NEAR)

    def share_of(code: int) -> Covariate:
        return Covariate(f"share_{code}", _share(land.classes == land.legend.index(code), near, _NEAR))

    with ThreadPoolExecutor(THREADS) as pool:
        yield from pool.map(share_of, shares)


def _total(masks: Iterable[Flags]) -> NDArray:
    return np.asarray(sum(mask.view(np.uint8) for mask in masks))


def _tent(mask: Flags, radius: int) -> NDArray[np.float32]:
    """Twice a box filter, whose cost does not grow with its size."""
    smooth = mask.astype(np.float32)
    for _ in range(2):
        ndimage.uniform_filter(smooth, 2 * radius + 1, smooth, mode="constant")
    return smooth


def _share(mask: Flags, land: NDArray, radius: int) -> NDArray:
    # Rounding removes the residue of the running sums, which would split true zeros among bins.
    return (_tent(mask, radius) / np.maximum(land, 1e-6)).round(4)
