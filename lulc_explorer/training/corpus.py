"""Maps to learn from, split into blocks of land for training and for validation."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from lulc_explorer.core.land import Land
from lulc_explorer.core.window import Flags, Window
from lulc_explorer.errors import MapError

HELD_OUT_EVERY = 8
LARGEST_BLOCK = 384
ATTEMPTS = 2000
# Coarser levels than this are too small to be worth their shifts, and to be drawn from as often.
LARGEST_SHIFTED, COARSER_WEIGHT = 3, 0.25


class Corpus:
    """The training blocks of some lands, or their held-out blocks. No pixel's class is in both."""

    def __init__(self, levels: Sequence["_Level"], *, held_out: bool) -> None:
        self.held_out, self._levels = held_out, levels
        # By the root of the area, so that a few large maps do not drown the rest.
        weights = np.sqrt([level.counts.sum() * level.factor**2 for level in levels])
        weights *= [level.weight for level in levels]
        if not weights.any():
            raise MapError("The maps are too small to set some land aside for validation.")
        self._weights = weights / weights.sum()

    @classmethod
    def split(
        cls, lands: Iterable[Land], factors: Iterable[Sequence[int]], *, shifted: bool = False
    ) -> tuple["Corpus", "Corpus"]:
        """The training and the held-out corpus, with each land at each of its own coarsening factors.

        If `shifted`, the training land is coarsened from every corner of a cell, which gives more examples.
        """
        pairs = [pair for each in zip(lands, factors, strict=True) for pair in _split(*each, shifted)]
        return cls([pair[0] for pair in pairs], held_out=False), cls(
            [pair[1] for pair in pairs], held_out=True
        )

    def window(self, rng: np.random.Generator, size: int) -> Land:
        """A random square of at most `size` pixels, flipped and turned, and no more than half water.

        Land of the other corpus is unknown in it.
        """
        return self._draw(rng, size, least_known=1)

    def tile(self, rng: np.random.Generator, size: int) -> Land:
        """Like `window`, but of exactly `size` pixels and with none unknown."""
        return self._draw(rng, size, least_known=size**2)

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for level in self._levels:
            digest.update(level.land.classes.tobytes())
            for layer in level.land.covariates:
                digest.update(layer.values.tobytes())
        return digest.hexdigest()

    def _draw(self, rng: np.random.Generator, size: int, *, least_known: int) -> Land:
        for _ in range(ATTEMPTS):
            land = self._levels[rng.choice(len(self._levels), p=self._weights)].cut(rng, size)
            known = np.count_nonzero(land.known)
            water = np.count_nonzero(land.among(land.legend.groups.get("water", ())))
            if known >= least_known and water <= known / 2:
                return land.turned(int(rng.integers(4)), flip=bool(rng.integers(2)))
        raise MapError(f"The maps hold too few {size} x {size} pixel tiles of land to train and validate on.")


class _Level:
    """One land, already coarsened by `factor`, with all but the `chosen` blocks of `side` pixels erased."""

    def __init__(self, land: Land, factor: int, side: int, chosen: Flags) -> None:
        self.land, self.factor, self.side = _only_blocks(land, side, chosen), factor, side
        self.counts, self.shifts = _count_blocks(self.land, side), [self.land]
        self.weight = 1.0 if factor <= LARGEST_SHIFTED else COARSER_WEIGHT

    def add_shifts(self, land: Land, chosen: Flags) -> None:
        """Coarsen the original `land` from the other corners, its other blocks erased first."""
        fine = _only_blocks(land, self.side * self.factor, chosen)
        corners = list(np.ndindex(self.factor, self.factor))[1:]
        with ThreadPoolExecutor(4) as pool:
            self.shifts += pool.map(lambda at: fine[at[0] :, at[1] :].coarsened(self.factor), corners)

    def cut(self, rng: np.random.Generator, size: int) -> Land:
        block = rng.choice(self.counts.size, p=self.counts.ravel() / self.counts.sum())
        centre = np.array(np.unravel_index(block, self.counts.shape)) * self.side
        centre += rng.integers(self.side, size=2)
        corner = np.minimum(centre - size // 2, np.subtract(self.land.shape, size)).clip(min=0)
        return self.shifts[rng.integers(len(self.shifts))][Window.at(corner, (size, size))]


def _only_blocks(land: Land, side: int, chosen: Flags) -> Land:
    rows, columns = (np.arange(length) // side for length in land.shape)
    return land.erased(~chosen.take(rows, 0, mode="clip").take(columns, 1, mode="clip"))


def _split(land: Land, factors: Sequence[int], shifted: bool) -> Iterator[tuple[_Level, _Level]]:
    """At each coarsening, the blocks to train on and those held out."""
    if min(land.shape) < max(factors):
        raise MapError(f"A map is under {max(factors)} pixels across, which is too small to train on.")
    levels, finest = {factor: land.coarsened(factor) for factor in factors}, min(factors)
    multiple = int(np.lcm.reduce(factors))  # blocks then cover the same ground at each level
    side = min(min(levels[finest].shape) * finest // 3, LARGEST_BLOCK)
    side = max(side // multiple, 1) * multiple
    held_out = _held_out_blocks(_count_blocks(levels[finest], side // finest))
    for factor, level in levels.items():
        training = _Level(level, factor, side // factor, ~held_out)
        if shifted and 1 < factor <= LARGEST_SHIFTED and min(level.shape) > 1:
            training.add_shifts(land, ~held_out)
        yield training, _Level(level, factor, side // factor, held_out)


def _count_blocks(land: Land, side: int) -> NDArray[np.int64]:
    """The known pixels of each block."""
    strips = np.array([land[top : top + side, :].known.sum(0) for top in range(0, land.shape[0], side)])
    return np.add.reduceat(strips, np.arange(0, land.shape[1], side), axis=1)


def _held_out_blocks(counts: NDArray[np.int64]) -> Flags:
    """An eighth of the well-filled blocks, and at least one. The choice depends on the map alone."""
    candidates = np.flatnonzero(counts >= 0.75 * counts.max())
    held_out = np.zeros(counts.shape, bool)
    held_out.flat[np.random.default_rng(0).permutation(candidates)[::HELD_OUT_EVERY]] = True
    return held_out
