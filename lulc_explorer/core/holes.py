"""Holes to train, practise, evaluate and run placebos on: their shapes, and the search for their places."""

import math
from collections.abc import Iterator

import numba
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lulc_explorer.core.window import Flags, Window

Shape = tuple[int, ...]

TILE = 40
"""The side of the paper's tiles."""

_TILE_HOLES = (np.s_[10:30, 10:30], np.s_[:20, :], np.s_[20:, :])
_RIPPLES, _RIPPLE_HEIGHT = (2, 3, 4, 5), 0.1


def random_hole(rng: np.random.Generator, shape: Shape) -> Flags:
    """A box, an irregular outline, one side of the window, scattered clouds or, rarely, everything."""
    makers = (_box, _outline, _side, _clouds, _everything)
    hole = makers[rng.choice(len(makers), p=(0.27, 0.4, 0.22, 0.09, 0.02))](rng, shape)
    return hole if hole.any() else _box(rng, shape)


def tile_hole(number: int) -> Flags:
    """The paper's holes by turns: the centre, the top half and the bottom half of a tile."""
    hole = np.zeros((TILE, TILE), bool)
    hole[_TILE_HOLES[number % len(_TILE_HOLES)]] = True
    return hole


def park_side(radius: float) -> int:
    """The side of the square that holds any `park_hole` of this radius."""
    return 2 * math.ceil(radius * (1 + len(_RIPPLES) * _RIPPLE_HEIGHT)) + 2


def park_hole(rng: np.random.Generator, radius: float) -> Flags:
    """A disc with a rippled edge."""
    offsets = np.arange(side := park_side(radius)) - (side - 1) / 2
    angle = np.arctan2(offsets[:, None], offsets)
    ripple = sum(
        rng.uniform(0, _RIPPLE_HEIGHT) * np.cos(k * angle + rng.uniform(0, 2 * np.pi)) for k in _RIPPLES
    )
    return np.hypot(offsets[:, None], offsets) < radius * (1 + ripple)


def random_squares(rng: np.random.Generator, shape: Shape, side: int, most: int) -> Iterator[Window]:
    """Up to `most` whole squares of a lattice, in random order."""
    rows, columns = (size // side for size in shape)
    for cell in rng.choice(rows * columns, min(rows * columns, most), replace=False):
        yield Window.at(divmod(cell, columns), (1, 1)).scaled(side)


def nearest_squares(usable: Flags, target: Flags, side: int, most: int) -> list[Window]:
    """Up to `most` squares of a lattice that are wholly `usable`, the nearest to `target` first."""

    def squares(flags: Flags) -> Flags:
        padded = np.pad(flags, [(0, -size % side) for size in flags.shape])
        return padded.reshape(len(padded) // side, side, -1, side)

    whole = squares(usable).all((1, 3))
    distance = ndimage.distance_transform_edt(~squares(target).any((1, 3)))
    cells = np.argwhere(whole)[np.argsort(distance[whole], kind="stable")[:most]]
    return [Window.at(cell, (1, 1)).scaled(side) for cell in cells]


@numba.njit(nogil=True, cache=True)
def shifted_tally(kinds: NDArray, count: int, pixels: NDArray, weights: NDArray, shifts: NDArray) -> NDArray:
    """Per shift of `pixels`, their `weights` summed by which of `count` kinds they land on, 0 off the map."""
    totals = np.zeros((len(shifts), count))
    for index in range(len(shifts)):
        for pixel in range(len(pixels)):
            row, column = pixels[pixel, 0] + shifts[index, 0], pixels[pixel, 1] + shifts[index, 1]
            on_map = 0 <= row < kinds.shape[0] and 0 <= column < kinds.shape[1]
            totals[index, kinds[row, column] if on_map else 0] += weights[pixel]
    return totals


def shifts_apart(
    rng: np.random.Generator, pixels: NDArray, shifts: NDArray, count: int, overlap: float
) -> list[int]:
    """The first `count` shifts that share at most `overlap` of `pixels` with home or an earlier choice."""
    flat = np.array([2**32, 1])
    outline, moves = np.unique(pixels @ flat), shifts @ flat
    probes = rng.choice(outline, min(len(outline), 200), replace=False)
    chosen: list[int] = []
    taken = np.zeros((1, 1), np.int64)
    for index, move in enumerate(moves):
        if len(chosen) == count:
            break
        moved = probes + move - taken
        if (outline.take(np.searchsorted(outline, moved), mode="clip") == moved).mean(1).max() <= overlap:
            chosen.append(index)
            taken = np.vstack([taken, move])
    return chosen


def _frame(rng: np.random.Generator, shape: Shape) -> tuple[NDArray, NDArray]:
    """Coordinates around a point near the middle, in window widths. Half the frames are turned."""
    y = (np.arange(shape[0], dtype=np.float32)[:, None] + 0.5) / shape[0] - rng.normal(0.5, 0.06)
    x = (np.arange(shape[1], dtype=np.float32) + 0.5) / shape[1] - rng.normal(0.5, 0.06)
    angle = rng.uniform(0, 2 * np.pi) if rng.random() < 0.5 else 0.0
    cos, sin = float(np.cos(angle)), float(np.sin(angle))
    return y * cos + x * sin, x * cos - y * sin


def _box(rng: np.random.Generator, shape: Shape) -> Flags:
    y, x = _frame(rng, shape)
    height, width = rng.uniform(0.08, 0.4, 2)
    return (abs(y) < height) & (abs(x) < width)


def _outline(rng: np.random.Generator, shape: Shape) -> Flags:
    y, x = _frame(rng, shape)
    angles, waves = np.radians(np.arange(361))[:, None], np.arange(2, 7)
    ripple = np.cos(waves * angles + rng.uniform(0, 2 * np.pi, len(waves))) @ rng.uniform(0, 0.4 / waves)
    radius = rng.uniform(0.12, 0.42) * (1 + ripple)
    return y * y + x * x < (radius**2)[(np.degrees(np.arctan2(y, x)) + 180).astype(int)]


def _side(rng: np.random.Generator, shape: Shape) -> Flags:
    y, x = _frame(rng, shape)
    return (y, -y, x, -x)[rng.integers(4)] > rng.uniform(-0.15, 0.15)


def _clouds(rng: np.random.Generator, shape: Shape) -> Flags:
    field = ndimage.gaussian_filter(rng.standard_normal(shape, np.float32), rng.uniform(1, 6))
    return field > np.quantile(field, rng.uniform(0.2, 0.9))


def _everything(_rng: np.random.Generator, shape: Shape) -> Flags:
    return np.ones(shape, bool)
