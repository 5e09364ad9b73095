"""Filling a mask of any size and shape one tile-sized window at a time, each read from its best corner."""

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage

from lulc_explorer.core.window import Flags, Window
from lulc_explorer.legend import UNKNOWN
from lulc_explorer.models.pixelcnn import cached
from lulc_explorer.models.pixelcnn.config import PixelCNNConfig
from lulc_explorer.models.pixelcnn.network import PixelConstrainedCNN

GROUP = 4
"""Members go through the networks this many at a time, never fewer, so rounding cannot depend on a count."""

FLIPS = np.arange(4)


class PlannedTile(NamedTuple):
    """A tile's place on the map, and the pixels of that tile which are drawn there."""

    window: Window
    fill: Flags


class Filler:
    """One problem, in the network's classes. `complete` may run in several threads at once."""

    def __init__(
        self,
        network: PixelConstrainedCNN,
        layers: cached.StackedWeights,
        classes: NDArray[np.uint8],
        fill: Flags,
        allowed: NDArray[np.integer],
        seed: int,
        temperature: float,
        stopped: Callable[[], bool],
    ) -> None:
        self._network, self._layers, config = network, layers, network.config
        self._seed, self._temperature, self._stopped = seed, float(temperature), stopped
        self._barrier = np.full(config.classes, -np.inf, np.float32)
        self._barrier[allowed] = 0
        # A map smaller than a tile is set in the middle of unknown land.
        lacking = [max(config.tile - length, 0) for length in classes.shape]
        padding = [(count // 2, count - count // 2) for count in lacking]
        self._map = Window.at([before for before, _ in padding], classes.shape)
        self._classes = np.pad(classes, padding, constant_values=UNKNOWN)
        self._plan = plan_windows(config, np.pad(fill, padding), self._classes != UNKNOWN)
        # All members see the same first window, so the auxiliary network reads it once, in each flip.
        self._first = [
            self._auxiliary(flip(self._classes[None, *window], FLIPS)) for window, _ in self._plan[:1]
        ]

    def complete(self, first_member: int) -> NDArray[np.uint8]:
        """The `GROUP` members from this one on, unfinished if the run is cancelled."""
        rng = np.random.default_rng([self._seed, first_member])
        members = np.repeat(self._classes[None], GROUP, axis=0)
        for number, (window, core) in enumerate(self._plan):
            if self._stopped():
                break
            tiles = members[:, *window]
            flips = rng.choice(grounded_flips(self._network.config, core, tiles[0] != UNKNOWN), GROUP)
            tiles = flip(tiles, flips)
            logits = self._auxiliary(tiles) if number else self._first[0][flips]
            fill = flip(core[None], flips)
            cached.draw(self._layers, tiles, fill, logits, rng.random(tiles.shape), self._temperature)
            members[:, *window] = flip(tiles, flips)
        return members[:, *self._map]

    @torch.inference_mode()
    def _auxiliary(self, tiles: NDArray[np.uint8]) -> NDArray[np.float32]:
        logits = self._network.auxiliary(torch.from_numpy(tiles))
        return logits.permute(0, 2, 3, 1).contiguous().numpy() + self._barrier


def plan_windows(config: PixelCNNConfig, fill: Flags, visible: Flags) -> list[PlannedTile]:
    """Windows that between them draw each pixel of `fill` once, on a map no smaller than a tile.

    Those nearest to visible land come first, so the land on every side of a large mask is carried inwards.
    """
    depth = ndimage.distance_transform_cdt(~visible)
    spans = itertools.product(_spans(config, fill), _spans(config, fill.T))
    planned = []
    for (rows, core_rows), (columns, core_columns) in spans:
        core = np.zeros((config.tile, config.tile), bool)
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
    count = 1 if len(fill) == config.tile else math.ceil((last - first) / config.core)
    spans = []
    for start, stop in itertools.pairwise(np.linspace(first, last, count + 1).round().astype(int).tolist()):
        corner = min(max((start + stop - config.tile) // 2, 0), len(fill) - config.tile)
        spans.append((slice(corner, corner + config.tile), slice(start - corner, stop - corner)))
    return spans


def flip(tiles: NDArray, flips: NDArray[np.integer]) -> NDArray:
    """Mirror each tile top to bottom if bit 0 of its flip is set, and left to right if bit 1 is."""
    flips = flips[:, None, None]
    tiles = np.where(flips & 1, tiles[:, ::-1], tiles)
    return np.ascontiguousarray(np.where(flips & 2, tiles[:, :, ::-1], tiles))


def grounded_flips(config: PixelCNNConfig, fill: Flags, known: Flags) -> NDArray[np.integer]:
    """The flips under which reading enters the hole from known land, or as nearly so as any.

    Started far from known land, the autoregressive network invents a landscape and then keeps to it.
    """
    fill, known = flip(fill[None], FLIPS), flip(known[None], FLIPS)
    entries = (fill[:, 1:] & known[:, :-1]).sum((1, 2)) + (fill[..., 1:] & known[..., :-1]).sum((1, 2))
    return FLIPS[entries >= config.grounded * entries.max()]  # a speck of nodata rules out no flip
