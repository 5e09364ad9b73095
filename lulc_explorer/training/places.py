"""Maps to learn from, split into blocks of land for training and for validation."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lulc_explorer.errors import MapError
from lulc_explorer.legend import UNKNOWN, Legend

HELD_OUT_EVERY = 8
LARGEST_BLOCK = 384
ATTEMPTS = 2000


@dataclass(frozen=True)
class Place:
    """One map as class indices, at each coarsening factor that a model learns from."""

    levels: Mapping[int, NDArray[np.uint8]]
    legend: Legend
    pixel_size: float | None
    """Metres, before any coarsening."""


@dataclass(frozen=True)
class Window:
    """A piece of a place. `UNKNOWN` marks nodata, and land of the other split."""

    classes: NDArray[np.uint8]
    legend: Legend
    pixel_size: float | None


class Land:
    """The training blocks of some places, or their held-out blocks. No pixel is in both."""

    def __init__(self, places: Sequence[Place], *, held_out: bool) -> None:
        self.held_out = held_out
        self._levels = [_Level(place, factor, held_out) for place in places for factor in place.levels]
        # By the root of the area, so that a few large maps do not drown the rest.
        weights = np.sqrt([level.counts.sum() * level.factor**2 for level in self._levels])
        if not weights.any():
            raise MapError("The maps are too small to set some land aside for validation.")
        self._weights = weights / weights.sum()

    def window(self, rng: np.random.Generator, size: int) -> Window:
        """A random square of at most `size` pixels, flipped and turned, and no more than half water."""
        return self._draw(rng, size, whole=False)

    def tile(self, rng: np.random.Generator, size: int) -> Window:
        """Like `window`, but of exactly `size` pixels and with none unknown."""
        return self._draw(rng, size, whole=True)

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for level in self._levels:
            digest.update(level.classes.tobytes())
        return digest.hexdigest()

    def _draw(self, rng: np.random.Generator, size: int, *, whole: bool) -> Window:
        for _ in range(ATTEMPTS):
            level = self._levels[rng.choice(len(self._levels), p=self._weights)]
            classes = level.cut(rng, size)
            known = np.count_nonzero(classes != UNKNOWN)
            water = sum(np.count_nonzero(classes == index) for index in level.water)
            if known >= (size**2 if whole else 1) and water <= known / 2:
                classes = np.rot90(classes, int(rng.integers(4)))[:: rng.choice([1, -1])]
                return Window(np.ascontiguousarray(classes), level.legend, level.pixel_size)
        raise MapError(f"The maps hold too few {size} x {size} pixel tiles of land to train and validate on.")


class _Level:
    """One place at one coarsening, with the blocks of the other split erased."""

    def __init__(self, place: Place, factor: int, held_out: bool) -> None:
        finest = min(place.levels)
        multiple = int(np.lcm.reduce(list(place.levels)))  # blocks then cover the same ground at each level
        side = min(min(place.levels[finest].shape) * finest // 3, LARGEST_BLOCK)
        side = max(side // multiple, 1) * multiple
        chosen = _held_out_blocks(_count_blocks(place.levels[finest], side // finest)) == held_out

        self.factor, self.side, self.legend = factor, side // factor, place.legend
        self.pixel_size = place.pixel_size and place.pixel_size * factor
        self.water = place.legend.index(place.legend.groups.get("water", ()))
        rows, columns = (np.arange(length) // self.side for length in place.levels[factor].shape)
        self.classes = np.where(chosen[rows][:, columns], place.levels[factor], np.uint8(UNKNOWN))
        self.counts = _count_blocks(self.classes, self.side)

    def cut(self, rng: np.random.Generator, size: int) -> NDArray[np.uint8]:
        block = rng.choice(self.counts.size, p=self.counts.ravel() / self.counts.sum())
        centre = np.array(np.unravel_index(block, self.counts.shape)) * self.side
        centre += rng.integers(self.side, size=2)
        top, left = np.minimum(centre - size // 2, np.subtract(self.classes.shape, size)).clip(min=0)
        return self.classes[top : top + size, left : left + size]


def _count_blocks(classes: NDArray[np.uint8], side: int) -> NDArray[np.int64]:
    """The known pixels of each block."""
    strips = np.array([(classes[top : top + side] != UNKNOWN).sum(0) for top in range(0, len(classes), side)])
    return np.add.reduceat(strips, np.arange(0, classes.shape[1], side), axis=1)


def _held_out_blocks(counts: NDArray[np.int64]) -> NDArray[np.bool_]:
    """An eighth of the well-filled blocks, and at least one. The choice depends on the map alone."""
    candidates = np.flatnonzero(counts >= 0.75 * counts.max())
    held_out = np.zeros(counts.shape, bool)
    held_out.flat[np.random.default_rng(0).permutation(candidates)[::HELD_OUT_EVERY]] = True
    return held_out
