"""Practice tiles for the PixelConstrainedCNN, in the arrangements that its sampler meets."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lulc_explorer.core.holes import TILE, random_hole, tile_hole
from lulc_explorer.core.land import Land
from lulc_explorer.core.window import Flags
from lulc_explorer.legend import UNKNOWN, Legend
from lulc_explorer.models.pixelcnn.config import PixelCNNConfig
from lulc_explorer.models.pixelcnn.matching import DISTINCT_GROUPS, same_classes
from lulc_explorer.training.corpus import Corpus
from lulc_explorer.training.disguises import random_merges, smooth

DISGUISED, ENLARGED, RARE = 0.22, 0.1, 0.06
RARE_CODES = (12, 24, 31, 90, 95)


class PracticeTile(NamedTuple):
    """In the network's classes. Those not `offered` are barred, as they will be on a foreign map."""

    truth: NDArray[np.uint8]
    observed: NDArray[np.uint8]
    conditions: NDArray[np.float32]
    offered: Flags


def random_tile(config: PixelCNNConfig, corpus: Corpus, side: int, rng: np.random.Generator) -> PracticeTile:
    if not config.general or corpus.held_out or rng.random() > RARE:
        return _tile(config, corpus, side, rng)
    # Chosen by what is observed alone, which brings no bias to what is hidden.
    rare = config.legend.among(RARE_CODES)
    return max(
        (_tile(config, corpus, side, rng) for _ in range(4)), key=lambda tile: rare[tile.observed].sum()
    )


def _tile(config: PixelCNNConfig, corpus: Corpus, side: int, rng: np.random.Generator) -> PracticeTile:
    while True:
        land = corpus.window(rng, side) if config.general else corpus.tile(rng, side)
        classes, offered, conditions = _dressed(
            config, land, rng, varied=config.general and not corpus.held_out
        )
        truth = np.full((side, side), UNKNOWN, np.uint8)
        truth[: len(classes), : classes.shape[1]] = classes
        hole, unknown = _hole_and_unknown(config, side, rng)
        truth[unknown] = UNKNOWN
        if (truth[hole] != UNKNOWN).any():
            return PracticeTile(truth, np.where(hole, np.uint8(UNKNOWN), truth), conditions, offered)


def _dressed(
    config: PixelCNNConfig, land: Land, rng: np.random.Generator, *, varied: bool
) -> tuple[NDArray[np.uint8], Flags, NDArray[np.float32]]:
    """The land in the network's classes and, if `varied`, perhaps finer or as another maker's map."""
    foreign, size = config.legend.is_nlcd and not land.legend.is_nlcd, land.pixel_size or config.pixel_size
    table, classes, zoom, blur = same_classes(config, land.legend).table, land.classes, 1, 0.0
    if foreign:
        nearest = land.legend.nearest_nlcd
        table[land.legend.index(list(nearest))] = config.legend.index(list(nearest.values()))
    if varied and 20 < size < 45 and rng.random() < ENLARGED:
        zoom = int(rng.integers(2, 4))
    if varied and (foreign or rng.random() < (0.8 if zoom > 1 else DISGUISED)):
        table = _stand_ins(config.legend, rng)[random_merges(config.legend, rng)[table]]
        if not foreign and (zoom > 1 or rng.random() < 0.4):
            blur = rng.uniform(0.6, 1.8) * zoom**0.5
        foreign, size = True, size * rng.lognormal(0, 0.3)
    if zoom > 1:
        rows, columns = ((np.arange(length) + rng.integers(zoom)) // zoom for length in land.shape)
        classes = classes[rows][:, columns]
    classes = smooth(table[classes], blur) if blur else table[classes]
    offered = np.full(UNKNOWN + 1, not foreign)
    offered[table] = True
    return classes, offered[: config.classes], config.conditions(size / zoom, foreign=foreign)


def _stand_ins(legend: Legend, rng: np.random.Generator) -> NDArray[np.uint8]:
    """A table that swaps classes, as matching a foreign legend does: mostly like for like, at worst any."""
    table, everything = np.arange(UNKNOWN + 1, dtype=np.uint8), np.arange(len(legend))
    distinct = legend.among([code for name in DISTINCT_GROUPS for code in legend.groups.get(name, ())])
    plain = everything[~distinct[everything]]
    groups = [legend.index(group) for group in legend.groups.values() if rng.random() < 0.5]
    for members in (*groups, rng.permutation(plain)[: rng.choice([0, 4, len(plain)])]):
        table[members] = rng.permutation(table[members])
    if rng.random() < 0.15:
        table[everything] = rng.permutation(everything)
    return table


def _hole_and_unknown(config: PixelCNNConfig, side: int, rng: np.random.Generator) -> tuple[Flags, Flags]:
    """Pixels to predict, and pixels that neither network sees."""
    shape = (side, side)
    hole, unknown = random_hole(rng, shape), np.zeros(shape, bool)
    kind = rng.random()
    if kind < (0.08 if side == TILE else 0.01):  # unconditional samples and likelihoods
        hole[:] = True
    elif kind < 0.2:  # a window of a large mask or a small map: each margin is either known or not
        hole[:] = True
        for turn in range(4):
            margin = rng.integers(min(3 * (config.tile - config.core) // 4, side // 3) + 1)
            np.rot90(hole, turn)[:margin] = False
            np.rot90(unknown, turn)[:margin] |= rng.random() < 0.4
    elif kind < 0.27:  # nodata beside the hole
        unknown = random_hole(rng, shape) & ~hole
    elif kind < 0.32:  # a kept area or a road inside it
        corner, extent = rng.integers(side, size=2), (side ** rng.random(2)).astype(int)
        unknown[corner[0] : corner[0] + extent[0], corner[1] : corner[1] + extent[1]] = True
    elif kind < 0.5 and side == TILE:
        hole = tile_hole(int(rng.integers(3)))
    return hole, unknown
