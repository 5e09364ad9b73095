"""What sampling adds to the network's logits, and how that differs from member to member.

The network is trained a pixel at a time on true maps, so over a whole hole its own small errors add up:
members come out a little too fragmented and too alike, and towns spread too readily.
A few of the config's constants undo that.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from lulc_explorer.models.neighborhood.adviser import Advice
from lulc_explorer.models.neighborhood.anchor import Anchor, draw_aims, firmest_grip
from lulc_explorer.models.neighborhood.config import NeighborhoodConfig
from lulc_explorer.models.neighborhood.layout import Layout
from lulc_explorer.models.neighborhood.pace import Pace, draw_amounts
from lulc_explorer.models.neighborhood.stencil import DEVELOPED, KINDS


class Variation(NamedTuple):
    """Each has a row for each member."""

    seeds: NDArray[np.int64]
    """For the member's lines."""
    temperatures: NDArray[np.float64]
    tilts: NDArray[np.float32]
    """Added to each class's logit."""
    aims: NDArray[np.float64]
    """What `anchor` steers towards."""
    amounts: NDArray[np.float64]
    """The change since an earlier map that `pace` steers towards."""
    chances: NDArray[np.float64]
    """Uniform on [0, 1), one for each pixel."""


def vary(
    config: NeighborhoodConfig,
    layout: Layout,
    advice: Advice,
    anchor: Anchor,
    pace: Pace,
    members: range,
    seed: int,
    temperature: float,
) -> Variation:
    """Each member reads its own stretch of one random stream, so it depends on its index alone."""
    count = len(layout.kinds)
    normals = 3 + 2 * count + KINDS
    length = normals + 1 + len(layout.position)
    stream = np.random.Generator(np.random.PCG64(seed).advance(members.start * length))
    for_normals, seeds, chances = np.hsplit(stream.random((len(members), length)), [normals, normals + 1])
    heat, novelty, growth, classes, aims = np.hsplit(ndtri(for_normals.clip(min=1e-12)), [1, 2, 3, 3 + count])
    # A good earlier map keeps errors from adding up, so it needs no leanings, and growth must vary more.
    built, blind = layout.kinds == DEVELOPED, anchor.held
    spread = config.coarse_spread**layout.coarseness if layout.familiar else 1
    growth *= config.developed_spread + (1 - blind) * config.growth_spread
    growth += blind * (1 - layout.coarseness) * config.developed_leaning * (1 - layout.shares @ built)
    rarity = (1 - np.sqrt(layout.shares / config.rare_share)).clip(min=0)
    tilts = (spread if layout.familiar else config.foreign_spread) * config.class_spread * classes
    tilts += growth * built
    tilts += blind * (config.novelty + spread * config.novelty_spread * novelty) * rarity
    warmth = np.interp(layout.roughness, config.roughness, config.warmth)
    warmth += max(
        config.coarse_warmth * layout.coarseness,
        config.anchored_warmth * firmest_grip(config, layout),
        config.advised_warmth * bool(len(advice.chances)),
    )
    warmth = blind * warmth + spread * config.warmth_spread * heat[:, 0]
    return Variation(
        (seeds[:, 0] * 2**32).astype(np.int64),
        temperature * np.exp(warmth),
        tilts.astype(np.float32),
        draw_aims(config, layout, anchor, aims),
        draw_amounts(pace, built, for_normals[:, 3 : 3 + count]),
        chances.copy(),
    )
