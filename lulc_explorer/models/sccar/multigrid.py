"""Leapfrog steps whose momentum lives on a pyramid of ever coarser grids.

A field's broad shapes are far softer than its fine ones, so momentum on the pixels alone would move them at
a crawl. Here each node of each level pushes the tent-shaped patch beneath it, at a scale of its own. That is
ordinary Hamiltonian Monte Carlo with a multilevel (BPX) inverse mass matrix, at a cost linear in the pixels.

A pyramid has a row per node, level by level from the pixels up, and a lane per class.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lulc_explorer.models.sccar.density import (
    Loadings,
    Observations,
    RowBuffers,
    conclude,
    inner,
    kernel,
    likelihood_row,
    prepare,
    prior_row,
)
from lulc_explorer.models.sccar.lanes import lane_sum, load, store, zero_row

START, HEIGHT, WIDTH = range(3)


class Coordinates(NamedTuple):
    """Arrays of one shape, for the parameters or for the fields' pyramid.

    In a pyramid the field is the lowest level of `position`, whose other levels hold a step's displacement.
    The lowest level of `force` holds one row of pixels at a time.
    """

    position: NDArray
    momentum: NDArray
    scale: NDArray  # the inverse root of the mass
    force: NDArray
    squares: NDArray  # the sum of squared forces, while tuning


def pyramid_levels(shape: tuple[int, ...]) -> NDArray[np.int64]:
    """A row per level: its first node, its height and its width. The last is a lid that never moves."""
    levels = [(0, *shape)]
    while len(levels) < 2 or max(levels[-2][1:]) > 3:
        start, height, width = levels[-1]
        levels.append((start + height * width, height // 2 + 1, width // 2 + 1))
    return np.array(levels, np.int64)


@kernel
def leapfrog(
    fields: Coordinates,
    parameters: Coordinates,
    levels: NDArray,
    seen: Observations,
    loadings: Loadings,
    buffers: RowBuffers,
    size: float,
    steps: int,
    first: int,
    stop: int,
    tuning: bool,
) -> float:
    """Go through the points `first` to `stop` of a trajectory, whose points are 0 to `steps`, in place.

    Returns their part in the trajectory's gain of energy, which is the last point's less the first's.
    Between those two the force is a cheaper one. It is still a function of position, so Metropolis's rule
    corrects for it.
    """
    position, momentum, scale, force, squares = parameters
    height, width, gain = levels[0, HEIGHT], levels[0, WIDTH], 0.0
    for point in range(first, stop):
        end = point == 0 or point == steps
        drift, kick = size if point else 0.0, size / 2 if end else size
        if point == 0:
            gain -= _kinetic(fields.momentum, momentum)
        for k in range(len(position)):
            for j in range(position.shape[1]):
                position[k, j] += drift * scale[k, j] * momentum[k, j]
        prepare(position, loadings)
        for level in range(len(levels) - 2, 0, -1):
            for y in range(levels[level, HEIGHT]):
                _drift_row(fields, levels, level, y, drift)

        # One pass moves the pixels, finds their force and kicks them, since memory is slower than arithmetic.
        value, lowest = 0.0, np.int64(0)
        for y in range(-1, height):
            if y + 1 < height:
                _drift_row(fields, levels, lowest, y + 1, drift)
            if y >= 0:
                prior_row(fields.position, fields.force, y, width, loadings)
                value += likelihood_row(fields.position, fields.force, y, width, seen, loadings, buffers, end)
                _kick_row(fields, levels, lowest, y, kick, tuning)

        for level in range(1, len(levels) - 1):
            for y in range(levels[level, HEIGHT]):
                _kick_row(fields, levels, level, y, kick, tuning)
        value += conclude(position, force, seen.log_determinants, loadings)
        for k in range(len(position)):
            for j in range(position.shape[1]):
                momentum[k, j] += kick * scale[k, j] * force[k, j]
                squares[k, j] += tuning * force[k, j] * force[k, j]
        if point == 0:
            gain += value
        elif end:
            gain += _kinetic(fields.momentum, momentum) - value
    return gain


@inner
def _kinetic(of_fields: NDArray, of_parameters: NDArray) -> float:
    total = 0.0
    for node in range(len(of_fields)):
        total += lane_sum(load(of_fields, node) * load(of_fields, node))
    for k in range(len(of_parameters)):
        for j in range(of_parameters.shape[1]):
            total += of_parameters[k, j] * of_parameters[k, j]
    return total / 2


@inner
def _rows(levels: NDArray, level: int, y: int) -> tuple[int, int, int]:
    """The first node of a row, and those of the two rows around it on the next level, which may be one."""
    start, width = levels[level + 1, START], levels[level + 1, WIDTH]
    return (
        levels[level, START] + y * levels[level, WIDTH],
        start + y // 2 * width,
        start + (y + 1) // 2 * width,
    )


@inner
def _drift_row(fields: Coordinates, levels: NDArray, level: int, y: int, size: float) -> None:
    """Displace a row by its own momentum, and by the next level's displacement, interpolated bilinearly."""
    position, momentum, scale, _, _ = fields
    start, above, below = _rows(levels, level, y)
    left = load(position, above) + load(position, below)
    for x in range(levels[level, WIDTH]):
        right = load(position, above + (x + 1 >> 1)) + load(position, below + (x + 1 >> 1))
        moved = size * load(scale, start + x) * load(momentum, start + x) + 0.25 * (left + right)
        store(position, start + x, moved if level else moved + load(position, start + x))
        left = right


@inner
def _kick_row(fields: Coordinates, levels: NDArray, level: int, y: int, size: float, tuning: bool) -> None:
    """Spend a row's force on its momentum, and pass it up by the transpose of that interpolation."""
    _, momentum, scale, force, squares = fields
    start, above, below = _rows(levels, level, y)
    width, source = levels[level, WIDTH], start if level else 0
    carried = zero_row(force)
    for x in range(2 * levels[level + 1, WIDTH]):
        push = zero_row(force)
        if x < width:
            node, push = start + x, load(force, source + x)
            store(force, source + x, 0)
            store(momentum, node, load(momentum, node) + size * load(scale, node) * push)
            if tuning:
                store(squares, node, load(squares, node) + push * push)
        if x & 1:
            share, carried = carried + 0.25 * push, 0.25 * push
            store(force, above + (x >> 1), load(force, above + (x >> 1)) + share)
            store(force, below + (x >> 1), load(force, below + (x >> 1)) + share)
        else:
            carried += 0.5 * push
