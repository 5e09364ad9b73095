"""Cutting a mask of any size and shape into tile-sized windows, and choosing which way to read each."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lulc_explorer.models.pixelcnn.network import TILE

CORE = 24
"""The most that one window fills along a side, which leaves 8 pixels of context at both ends."""

FLIPS = np.arange(4)


@dataclass(frozen=True)
class Window:
    """A tile's place on the map, and the pixels of that tile which are drawn there."""

    rows: slice
    columns: slice
    fill: NDArray[np.bool_]


def plan_windows(fill: NDArray[np.bool_], visible: NDArray[np.bool_]) -> list[Window]:
    """Windows that between them draw each pixel of `fill` once, on a map no smaller than a tile.

    Those nearest to visible land come first, so the land on every side of a large mask is carried inwards.
    """
    depth = ndimage.distance_transform_cdt(~visible)
    spans = itertools.product(_spans(fill), _spans(fill.T))
    windows = []
    for (rows, core_rows), (columns, core_columns) in spans:
        core = np.zeros((TILE, TILE), bool)
        core[core_rows, core_columns] = fill[rows, columns][core_rows, core_columns]
        if core.any():
            windows.append(Window(rows, columns, core))
    return sorted(windows, key=lambda window: depth[window.rows, window.columns][window.fill].mean())


def _spans(fill: NDArray[np.bool_]) -> list[tuple[slice, slice]]:
    """Along the first axis: each window on the map, and its core within the window."""
    found = np.flatnonzero(fill.any(axis=1))
    if not found.size:
        return []
    first, last = found[0], found[-1] + 1
    count = 1 if len(fill) == TILE else math.ceil((last - first) / CORE)
    spans = []
    for start, stop in itertools.pairwise(np.linspace(first, last, count + 1).round().astype(int).tolist()):
        corner = min(max((start + stop - TILE) // 2, 0), len(fill) - TILE)
        spans.append((slice(corner, corner + TILE), slice(start - corner, stop - corner)))
    return spans


def flip(tiles: NDArray, flips: NDArray[np.integer]) -> NDArray:
    """Mirror each tile top to bottom if bit 0 of its flip is set, and left to right if bit 1 is."""
    flips = flips[:, None, None]
    tiles = np.where(flips & 1, tiles[:, ::-1], tiles)
    return np.ascontiguousarray(np.where(flips & 2, tiles[:, :, ::-1], tiles))


def grounded_flips(fill: NDArray[np.bool_], known: NDArray[np.bool_]) -> NDArray[np.integer]:
    """The flips under which reading enters the hole from known land, or as nearly so as any.

    Started far from known land, the autoregressive network invents a landscape and then keeps to it.
    """
    fill, known = flip(fill[None], FLIPS), flip(known[None], FLIPS)
    entries = (fill[:, 1:] & known[:, :-1]).sum((1, 2)) + (fill[..., 1:] & known[..., :-1]).sum((1, 2))
    return FLIPS[entries >= 0.9 * entries.max()]  # a speck of nodata rules out no flip
