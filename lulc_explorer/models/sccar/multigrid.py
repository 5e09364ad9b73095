"""Leapfrog steps whose momentum lives on a pyramid of ever coarser grids.

A field's broad shapes are far softer than its fine ones, so momentum on the pixels alone would move them at
a crawl. Here each node of each level pushes the tent-shaped patch beneath it, at a scale of its own. That is
ordinary Hamiltonian Monte Carlo with a multilevel (BPX) inverse mass matrix, at a cost linear in the pixels.

A pyramid is one flat array: the levels from fine to coarse, each shaped (y, x * class).
"""

import numpy as np
from numpy.typing import NDArray

from lulc_explorer.models.sccar.density import Observations, f32, kernel, log_density


def pyramid_levels(shape: tuple[int, ...], classes: int) -> NDArray[np.int64]:
    """A row per level: where it starts, where it stops, and its height."""
    (height, width), start, levels = shape, 0, []
    while True:
        levels.append((start, start := start + height * width * classes, height))
        if max(height, width) <= 3:
            return np.array(levels, np.int64)
        height, width = height // 2 + 1, width // 2 + 1


@kernel
def differentiate(
    field: NDArray,
    parameters: NDArray,
    force: NDArray,
    d_parameters: NDArray,
    seen: Observations,
    levels: NDArray,
    wanted: bool,
) -> float:
    """`log_density`, with the field's gradient summed onto every level of the pyramid `force`."""
    value = log_density(field, parameters, seen, _level(force, levels, 0), d_parameters, wanted)
    for level in range(1, len(levels)):
        _restrict(_level(force, levels, level - 1), _level(force, levels, level), len(parameters))
    return value


@kernel
def leapfrog(
    position: tuple[NDArray, NDArray],
    momentum: tuple[NDArray, NDArray],
    gradient: tuple[NDArray, NDArray],
    step: tuple[NDArray, NDArray],
    seen: Observations,
    levels: NDArray,
    steps: int,
) -> float:
    """Advance in place and return the log density reached. Each pair is the fields', then the parameters'."""
    (field, parameters), classes = position, len(position[1])
    flat, moved = field.ravel(), parameters.ravel()
    turn, d_moved, stride = momentum[1].ravel(), gradient[1].ravel(), step[1].ravel()
    velocity, value = np.empty_like(momentum[0]), 0.0
    for index in range(steps):
        share = f32(1 if index else 0.5)
        _kick(momentum[0], gradient[0], step[0], share, velocity)
        for level in range(len(levels) - 1, 0, -1):
            _prolong(_level(velocity, levels, level), _level(velocity, levels, level - 1), classes)
        for i in range(len(flat)):
            flat[i] += velocity[i]
        for i in range(len(moved)):
            turn[i] += share * stride[i] * d_moved[i]
            moved[i] += stride[i] * turn[i]
        value = differentiate(field, parameters, gradient[0], gradient[1], seen, levels, index == steps - 1)
    _kick(momentum[0], gradient[0], step[0], f32(0.5), velocity)
    for i in range(len(moved)):
        turn[i] += stride[i] * d_moved[i] / 2
    return value


@kernel
def _kick(momentum: NDArray, force: NDArray, step: NDArray, share: np.float32, velocity: NDArray) -> None:
    for i in range(len(momentum)):
        momentum[i] += share * step[i] * force[i]
        velocity[i] = step[i] * momentum[i]


@kernel
def _level(pyramid: NDArray, levels: NDArray, level: int) -> NDArray:
    return pyramid[levels[level, 0] : levels[level, 1]].reshape(levels[level, 2], -1)


@kernel
def _prolong(coarse: NDArray, fine: NDArray, classes: int) -> None:
    """Add the bilinear interpolation of `coarse` to `fine`."""
    size, count = fine.shape[1], np.uint64(classes)
    wide = np.empty((len(coarse), size), f32)
    for y in range(len(coarse)):
        for x in range(size // classes):
            here, left, right = (
                np.uint64(x * classes),
                np.uint64(x // 2 * classes),
                np.uint64((x + 1) // 2 * classes),
            )
            for k in range(count):
                wide[y, here + k] = coarse[y, left + k] + coarse[y, right + k]
    for y in range(len(fine)):
        above, below = y // 2, (y + 1) // 2
        for i in range(size):
            fine[y, i] += f32(0.25) * (wide[above, i] + wide[below, i])


@kernel
def _restrict(fine: NDArray, coarse: NDArray, classes: int) -> None:
    """Overwrite `coarse` with the transpose of that interpolation, applied to `fine`."""
    size, count = fine.shape[1], np.uint64(classes)
    wide = np.zeros(size + 3 * classes, f32)
    inner = wide[classes:]
    for y in range(len(coarse)):
        for i in range(size):
            inner[i] = 0
        for row in range(max(2 * y - 1, 0), min(2 * y + 2, len(fine))):
            weight = f32(1 if row == 2 * y else 0.5)
            for i in range(size):
                inner[i] += weight * fine[row, i]
        for x in range(coarse.shape[1] // classes):
            here, left = np.uint64(x * classes), np.uint64(2 * x * classes)
            for k in range(count):
                sides = wide[left + k] + wide[left + count + count + k]
                coarse[y, here + k] = wide[left + count + k] + f32(0.5) * sides
