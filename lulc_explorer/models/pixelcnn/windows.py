"""Filling a mask of any size and shape one tile-sized window at a time, each read from its best corner."""

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor

from lulc_explorer.core.window import Flags, Window
from lulc_explorer.legend import UNKNOWN
from lulc_explorer.models.pixelcnn.cached import GROUP, OpenTiles
from lulc_explorer.models.pixelcnn.config import PixelCNNConfig

FLIPS = np.arange(4)


class TileSampler(Protocol):
    def advise(self, observed: NDArray[np.uint8], conditions: NDArray[np.float32], /) -> Tensor: ...

    def draw(self, tiles: OpenTiles, advice: Tensor) -> None: ...


class PlannedTile(NamedTuple):
    """A tile's place on the map, and the pixels of that tile which are drawn there."""

    window: Window
    fill: Flags


class Filler:
    """One problem, in the network's classes. `complete` may run in several threads at once."""

    def __init__(
        self,
        config: PixelCNNConfig,
        sampler: TileSampler,
        classes: NDArray[np.uint8],
        fill: Flags,
        allowed: NDArray[np.integer],
        conditions: NDArray[np.float32],
        seed: int,
        temperature: float,
        stopped: Callable[[], bool],
    ) -> None:
        self._config, self._sampler, self._conditions = config, sampler, conditions
        self._seed, self._temperature, self._stopped = seed, float(temperature) * config.temperature, stopped
        self._barrier = np.full(config.classes, -np.inf, np.float32)
        self._barrier[allowed] = 0
        # A map smaller than a tile is set in the middle of unknown land.
        lacking = [max(config.smallest_tile - length, 0) for length in classes.shape]
        padding = [(count // 2, count - count // 2) for count in lacking]
        self._map = Window.at([before for before, _ in padding], classes.shape)
        self._classes = np.pad(classes, padding, constant_values=UNKNOWN)
        self._plan = plan_windows(config, np.pad(fill, padding), self._classes != UNKNOWN)
        self._turns = np.random.default_rng(seed).integers(12, size=len(self._plan))
        self._first: dict[int, Tensor] = {}

    def complete(self, members: range) -> NDArray[np.uint8]:
        """These members, from the first of a group on. They are unfinished if the run is cancelled."""
        config, starts = self._config, np.array(members[::GROUP])
        rngs = [np.random.default_rng([self._seed, start, 1]) for start in starts]
        noise = np.concatenate([rng.standard_normal((GROUP, 1 + config.classes)) for rng in rngs])
        temperatures = self._temperature * np.exp(config.temperature_spread * noise[:, 0])
        offsets = (self._barrier + config.class_spread * noise[:, 1:]).astype(np.float32)
        maps = np.repeat(self._classes[None], len(noise), axis=0)
        for number, (window, core) in enumerate(self._plan):
            if self._stopped():
                break
            # The groups take the flips by turns. A group shares one, so that it can go in step.
            options = grounded_flips(config, core, maps[0][window] != UNKNOWN)
            flips = options[(starts // GROUP + self._turns[number]) % len(options)].repeat(GROUP)
            classes = flip(maps[:, *window], flips)
            if number:
                advice, sources = self._sampler.advise(classes, self._conditions), np.arange(len(maps))
            else:
                used, sources = np.unique(flips, return_inverse=True)
                advice = torch.cat([self._first_advice(each) for each in used.tolist()])
            uniforms = np.concatenate([rng.random((GROUP, np.count_nonzero(core))) for rng in rngs])
            fill = flip(core[None], FLIPS)[flips]
            self._sampler.draw(OpenTiles(classes, fill, uniforms, sources, offsets, temperatures), advice)
            maps[:, *window] = flip(classes, flips)
        return maps[: len(members), *self._map]

    def _first_advice(self, flipped: int) -> Tensor:
        """All members see the same first window, so the auxiliary network reads it once in each flip."""
        if flipped not in self._first:
            tile = flip(self._classes[None, *self._plan[0].window], np.array([flipped]))
            self._first[flipped] = self._sampler.advise(tile, self._conditions).cpu()
        return self._first[flipped]


def plan_windows(config: PixelCNNConfig, fill: Flags, visible: Flags) -> list[PlannedTile]:
    """Windows that between them draw each pixel of `fill` once, on a map no smaller than the smallest tile.

    Those nearest to visible land come first, so the land on every side of a large mask is carried inwards.
    """
    depth = ndimage.distance_transform_cdt(~visible)
    spans = itertools.product(_spans(config, fill), _spans(config, fill.T))
    planned = []
    for (rows, core_rows), (columns, core_columns) in spans:
        core = np.zeros(Window(rows, columns).shape, bool)
        core[core_rows, core_columns] = fill[rows, columns][core_rows, core_columns]
        if core.any():
            planned.append(PlannedTile(Window(rows, columns), core))
    return sorted(planned, key=lambda tile: depth[tile.window][tile.fill].mean())


def _spans(config: PixelCNNConfig, fill: Flags) -> list[tuple[slice, slice]]:
    """Along the first axis: each window on the map, and its core within the window."""
    found = np.flatnonzero(fill.any(axis=1))
    if not found.size:
        return []
    first, last = found[0], found[-1] + 1
    count = 1 if len(fill) <= config.tile else math.ceil((last - first) / config.core)
    spans = []
    for start, stop in itertools.pairwise(np.linspace(first, last, count + 1).round().astype(int).tolist()):
        length = min(
            max(stop - start + config.tile - config.core, config.smallest_tile), config.tile, len(fill)
        )
        corner = min(max((start + stop - length) // 2, 0), len(fill) - length)
        spans.append((slice(corner, corner + length), slice(start - corner, stop - corner)))
    return spans


def flip(tiles: NDArray, flips: NDArray[np.integer]) -> NDArray:
    """Mirror each tile top to bottom if bit 0 of its flip is set, and left to right if bit 1 is."""
    tiles = np.broadcast_to(tiles, (len(flips), *tiles.shape[1:])).copy()
    down, across = flips & 1 > 0, flips & 2 > 0
    tiles[down] = tiles[down, ::-1]
    tiles[across] = tiles[across, :, ::-1]
    return tiles


def grounded_flips(config: PixelCNNConfig, fill: Flags, known: Flags) -> NDArray[np.integer]:
    """The flips under which reading enters the hole from known land, or as nearly so as any.

    Started far from known land, the autoregressive network invents a landscape and then keeps to it.
    """
    fill, known = flip(fill[None], FLIPS), flip(known[None], FLIPS)
    entries = (fill[:, 1:] & known[:, :-1]).sum((1, 2)) + (fill[..., 1:] & known[..., :-1]).sum((1, 2))
    return FLIPS[entries >= config.grounded * entries.max()]  # a speck of nodata rules out no flip
