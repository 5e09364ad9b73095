"""Visible pixels that say what is there, and are no fair sample of the land around them.

A road left out of a mask is visible because it is a road. A model that takes it for a pixel seen by chance
expects a town around it.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lulc_explorer.core.window import Flags, Window
from lulc_explorer.legend import UNKNOWN

_SLIVER_WIDTH = 4
_ISLAND_PIXELS = 100
_KEPT_DEPTH = 8  # further than this from what is drawn, a kept area is land like any outside the mask
_MOST_CHOSEN = 1 / 3  # of the hole; more slivers and islands come of clouds or scan lines, not of a choice


def not_a_sample(
    classes: NDArray[np.uint8], fill: Flags, given: Flags | None, allowed: Flags, painted: Flags | None = None
) -> Flags:
    """Paint, kept areas, and thin slivers and small islands of visible land inside the hole.

    The arguments are those of a `Problem`. A kept class is seen wherever it lies and is drawn nowhere, so its
    pixels are fair evidence. Without `painted`, paint counts as a kept area.
    """
    flagged = np.zeros(fill.shape, bool)
    if (hole := Window.bounding(fill)).size:
        box, is_solid = hole.padded(_KEPT_DEPTH, fill.shape), fill[hole].all()
        fill, classes = fill[box], classes[box]
        chosen = (fill if is_solid else _enclosed(fill)) & (classes != UNKNOWN)
        if given is not None:
            chosen &= ~given[box]
        if np.count_nonzero(chosen) > _MOST_CHOSEN * np.count_nonzero(fill):
            chosen[:] = False
        if given is not None and given[box].any():
            chosen |= given[box] & ndimage.maximum_filter(fill, 2 * _KEPT_DEPTH + 1)
        flagged[box][chosen] = np.isin(classes[chosen], np.flatnonzero(allowed))
    return flagged if painted is None else flagged | painted


def _enclosed(fill: Flags) -> Flags:
    """`fill` with its slivers closed and its small islands taken in."""
    side = _SLIVER_WIDTH + 1
    # The margin keeps a strip along the map's edge from passing for a sliver.
    closed = ndimage.grey_closing(np.pad(fill, side), side)
    labels, _ = ndimage.label(~closed)
    small = np.bincount(labels.ravel()) <= _ISLAND_PIXELS
    return (closed | small[labels])[side:-side, side:-side]
