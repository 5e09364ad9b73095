"""Holes to train on, like those that users draw."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

Shape = tuple[int, ...]


def random_hole(rng: np.random.Generator, shape: Shape) -> NDArray[np.bool_]:
    """A box, an irregular outline, one side of the window, scattered clouds or, rarely, everything."""
    makers = (_box, _outline, _side, _clouds, _everything)
    hole = makers[rng.choice(len(makers), p=(0.27, 0.4, 0.22, 0.09, 0.02))](rng, shape)
    return hole if hole.any() else _box(rng, shape)


def _frame(rng: np.random.Generator, shape: Shape) -> tuple[NDArray, NDArray]:
    """Coordinates around a point near the middle, in window widths. Half the frames are turned."""
    y = (np.arange(shape[0], dtype=np.float32)[:, None] + 0.5) / shape[0] - rng.normal(0.5, 0.06)
    x = (np.arange(shape[1], dtype=np.float32) + 0.5) / shape[1] - rng.normal(0.5, 0.06)
    angle = rng.uniform(0, 2 * np.pi) if rng.random() < 0.5 else 0.0
    cos, sin = float(np.cos(angle)), float(np.sin(angle))
    return y * cos + x * sin, x * cos - y * sin


def _box(rng: np.random.Generator, shape: Shape) -> NDArray[np.bool_]:
    y, x = _frame(rng, shape)
    height, width = rng.uniform(0.08, 0.4, 2)
    return (abs(y) < height) & (abs(x) < width)


def _outline(rng: np.random.Generator, shape: Shape) -> NDArray[np.bool_]:
    y, x = _frame(rng, shape)
    angles, waves = np.radians(np.arange(361))[:, None], np.arange(2, 7)
    ripple = np.cos(waves * angles + rng.uniform(0, 2 * np.pi, len(waves))) @ rng.uniform(0, 0.4 / waves)
    radius = rng.uniform(0.12, 0.42) * (1 + ripple)
    return y * y + x * x < (radius**2)[(np.degrees(np.arctan2(y, x)) + 180).astype(int)]


def _side(rng: np.random.Generator, shape: Shape) -> NDArray[np.bool_]:
    y, x = _frame(rng, shape)
    return (y, -y, x, -x)[rng.integers(4)] > rng.uniform(-0.15, 0.15)


def _clouds(rng: np.random.Generator, shape: Shape) -> NDArray[np.bool_]:
    field = ndimage.gaussian_filter(rng.standard_normal(shape, np.float32), rng.uniform(1, 6))
    return field > np.quantile(field, rng.uniform(0.2, 0.9))


def _everything(_rng: np.random.Generator, shape: Shape) -> NDArray[np.bool_]:
    return np.ones(shape, bool)
