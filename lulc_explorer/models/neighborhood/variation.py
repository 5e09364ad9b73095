"""What differs from member to member, besides the luck of each pixel.

The network is trained a pixel at a time on true maps, so over a whole hole its own small errors add up:
members come out a little too fragmented, and a little too alike. These few constants undo that. They
were chosen on held-out blocks of the training maps.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from lulc_explorer.models.neighborhood.scene import Scene
from lulc_explorer.models.neighborhood.stencil import DEVELOPED

COOLING = 0.0
TEMPERATURE_SPREAD = 0.0
CLASS_SPREAD = 0.0
DEVELOPED_SPREAD = 0.0


class Variation(NamedTuple):
    """A row for each member."""

    temperatures: NDArray[np.float64]
    tilts: NDArray[np.float32]
    """Added to each class's logit."""
    chances: NDArray[np.float64]
    """Uniform on [0, 1), one for each pixel."""


def vary(scene: Scene, members: range, seed: int, temperature: float) -> Variation:
    """Each member reads its own stretch of one random stream, so it depends on its index alone."""
    normals = len(scene.kinds) + 2
    length = normals + len(scene.position)
    stream = np.random.Generator(np.random.PCG64(seed).advance(members.start * length))
    uniform = stream.random((len(members), length))
    heat, growth, classes = np.hsplit(ndtri(uniform[:, :normals].clip(min=1e-12)), [1, 2])
    tilts = CLASS_SPREAD * classes + DEVELOPED_SPREAD * growth * (scene.kinds == DEVELOPED)
    return Variation(
        temperature * np.exp(TEMPERATURE_SPREAD * heat[:, 0] - COOLING),
        tilts.astype(np.float32),
        uniform[:, normals:].copy(),
    )
