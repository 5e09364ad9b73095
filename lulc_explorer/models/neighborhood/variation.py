"""What sampling adds to the network's logits, and how that differs from member to member.

The network is trained a pixel at a time on true maps, so over a whole hole its own small errors add up:
members come out a little too fragmented and too alike, and their roads stray. A few of the config's
constants undo that.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from lulc_explorer.models.neighborhood.anchor import KINDS, Anchor, draw_aims
from lulc_explorer.models.neighborhood.config import NeighborhoodConfig
from lulc_explorer.models.neighborhood.guides import BRIDGES
from lulc_explorer.models.neighborhood.scene import Layout
from lulc_explorer.models.neighborhood.stencil import DEVELOPED


class Variation(NamedTuple):
    """All but `pulls` have a row for each member."""

    temperatures: NDArray[np.float64]
    tilts: NDArray[np.float32]
    """Added to each class's logit."""
    aims: NDArray[np.float64]
    """The shares that `anchor` steers towards."""
    chances: NDArray[np.float64]
    """Uniform on [0, 1), one for each pixel."""
    pulls: NDArray[np.float32]
    """Added to the logits of each kind of class at each pixel."""


def vary(
    config: NeighborhoodConfig, scene: Layout, anchor: Anchor, members: range, seed: int, temperature: float
) -> Variation:
    """Each member reads its own stretch of one random stream, so it depends on its index alone."""
    normals = len(scene.kinds) + 3
    aims = len(scene.kinds) + KINDS
    length = normals + aims + len(scene.position)
    stream = np.random.Generator(np.random.PCG64(seed).advance(members.start * length))
    for_normals, for_aims, chances = np.hsplit(
        stream.random((len(members), length)), [normals, normals + aims]
    )
    heat, novelty, growth, classes = np.hsplit(ndtri(for_normals.clip(min=1e-12)), [1, 2, 3])
    tilts = config.class_spread * classes + config.developed_spread * growth * (scene.kinds == DEVELOPED)
    rarity = (1 - np.sqrt(scene.shares / config.rare_share)).clip(min=0)
    tilts += (config.novelty + config.novelty_spread * novelty) * rarity
    warmth = np.interp(scene.roughness, config.roughness, config.warmth) + config.warmth_spread * heat[:, 0]
    pulls = config.pull * (scene.guides[..., BRIDGES[0]] - config.pull_from).clip(min=0)
    return Variation(
        temperature * np.exp(warmth),
        tilts.astype(np.float32),
        draw_aims(config, scene, anchor, for_aims),
        chances.copy(),
        np.pad(pulls, ((0, 0), (1, 0))),
    )
