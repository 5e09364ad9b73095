"""What sampling adds to the network's logits, and how that differs from member to member.

The network is trained a pixel at a time on true maps, so over a whole hole its own small errors add up:
members come out a little too fragmented and too alike, and their roads stray. These few constants undo
that. They were chosen on the training maps.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from lulc_explorer.models.neighborhood.anchor import KINDS, Anchor, draw_aims
from lulc_explorer.models.neighborhood.guides import BRIDGES
from lulc_explorer.models.neighborhood.scene import Scene
from lulc_explorer.models.neighborhood.stencil import DEVELOPED

# The mean log of a member's temperature on smooth land and on rough, and its standard deviation.
ROUGHNESS, WARMTH, WARMTH_SPREAD = (0.15, 0.5), (-0.025, -0.007), 0.025
# The mean and standard deviation of what a member adds to the logit of each class that is rare nearby.
NOVELTY, NOVELTY_SPREAD = 0.05, 0.17
RARE_SHARE = 0.1
# The standard deviations of what it adds for each class alone, and for all developed classes together.
CLASS_SPREAD, DEVELOPED_SPREAD = 0.05, 0.045
# What all members add for a road or river, per unit by which a bridge's hint passes the second figure.
PULL, PULL_FROM = 2.0, 0.6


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


def vary(scene: Scene, anchor: Anchor, members: range, seed: int, temperature: float) -> Variation:
    """Each member reads its own stretch of one random stream, so it depends on its index alone."""
    normals = len(scene.kinds) + 3
    aims = len(scene.kinds) + KINDS
    length = normals + aims + len(scene.position)
    stream = np.random.Generator(np.random.PCG64(seed).advance(members.start * length))
    for_normals, for_aims, chances = np.hsplit(
        stream.random((len(members), length)), [normals, normals + aims]
    )
    heat, novelty, growth, classes = np.hsplit(ndtri(for_normals.clip(min=1e-12)), [1, 2, 3])
    tilts = CLASS_SPREAD * classes + DEVELOPED_SPREAD * growth * (scene.kinds == DEVELOPED)
    tilts += (NOVELTY + NOVELTY_SPREAD * novelty) * (1 - np.sqrt(scene.shares / RARE_SHARE)).clip(min=0)
    return Variation(
        temperature * np.exp(np.interp(scene.roughness, ROUGHNESS, WARMTH) + WARMTH_SPREAD * heat[:, 0]),
        tilts.astype(np.float32),
        draw_aims(scene, anchor, for_aims),
        chances.copy(),
        np.pad(PULL * (scene.guides[..., BRIDGES[0]] - PULL_FROM).clip(min=0), ((0, 0), (1, 0))),
    )
