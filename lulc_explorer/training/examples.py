"""Practice problems for the default model: many sizes of hole, in maps dressed up as other maps."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lulc_explorer.core.holes import random_hole
from lulc_explorer.core.land import Land
from lulc_explorer.legend import UNKNOWN, Legend
from lulc_explorer.models.protocol import Problem
from lulc_explorer.training.corpus import Corpus

# The share of holes, the range of the square that they are drawn in, and the most land added around it.
SIZES = ((0.48, 30, 60, 0), (0.31, 60, 140, 0), (0.16, 8, 100, 128), (0.05, 200, 380, 32))
DISGUISED, PLANTED = 0.27, 0.08
LARGEST_SMOOTHED = 160**2


def random_problem(corpus: Corpus, rng: np.random.Generator) -> tuple[Problem, NDArray[np.uint8]]:
    """A problem with something to fill, and the truth."""
    while True:
        _, smallest, largest, widest = SIZES[rng.choice(len(SIZES), p=[size[0] for size in SIZES])]
        side, margin = int(rng.integers(smallest, largest + 1)), int(rng.integers(widest // 4, widest + 1))
        window = corpus.window(rng, side + 2 * margin)
        if not corpus.held_out and rng.random() < PLANTED:
            window = _plant_line(window, side, rng)
        if not corpus.held_out and rng.random() < DISGUISED:
            window = _disguise(window, rng)
        truth, legend = window.classes, window.legend

        hole = np.zeros(truth.shape, bool)
        top, left = (max(length - side, 0) // 2 for length in truth.shape)
        frame = hole[top : top + side, left : left + side]
        frame[:] = random_hole(rng, frame.shape)
        allowed = np.ones(len(legend), bool)
        if legend.groups and rng.random() < 0.12:  # kept classes show through the hole
            for group in rng.choice(sorted(legend.groups), 2):
                allowed[legend.index(legend.groups[group])] = False
        fill = hole & np.r_[allowed, np.zeros(256 - len(allowed), bool)][truth]
        hidden = fill
        if rng.random() < 0.1:  # other protected land, or nodata, beside the hole
            other = np.roll(random_hole(rng, truth.shape), rng.integers(truth.shape), (0, 1))
            hidden = fill | (other & ~hole)
        if fill.any():
            seen = window.erased(hidden)
            given = hole & seen.known
            return Problem(
                seen.classes, fill, legend, allowed, seen.pixel_size, 1, seen.covariates, given
            ), truth


def _plant_line(window: Land, side: int, rng: np.random.Generator) -> Land:
    """Lay a highway or a river across the window. Real ones cross a hole too rarely to be learned."""
    river = rng.random() < 0.25
    members = window.legend.index(window.legend.groups.get("water" if river else "developed", ()))
    if not len(members):
        return window
    y, x = np.indices(window.classes.shape) - np.reshape(window.classes.shape, (2, 1, 1)) / 2
    angle, width = rng.uniform(0, np.pi), rng.uniform(1.5, 5) if river else rng.uniform(1.1, 4)
    along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    wavelength = rng.uniform(40, 160) if river else rng.uniform(150, 400)
    sway = wavelength * (rng.uniform(0.02, 0.07) if river else max(rng.uniform(-0.02, 0.035), 0))
    course = rng.normal(0, side / 8) + sway * np.sin(2 * np.pi * (along / wavelength + rng.random()))
    inward = width / 2 - abs(across - course)
    # Later classes of a group are the denser ones, and lie along the middle.
    density = rng.uniform(0, 1.6) + inward * rng.uniform(0, 1.2) + rng.normal(0, 0.3, inward.shape)
    line = members[density.astype(int).clip(0, len(members) - 1)]
    return replace(window, classes=np.where((inward > 0) & (window.classes != UNKNOWN), line, window.classes))


def _disguise(window: Land, rng: np.random.Generator) -> Land:
    """The window as another maker's map: classes unnamed, and perhaps merged, smoothed or ungrouped."""
    legend, classes = window.legend, window.classes
    merged = np.arange(256, dtype=np.uint8)
    if rng.random() < 0.55:
        pairs = [rng.choice(len(legend), 2) for _ in range(rng.integers(4))]
        groups = [legend.index(group) for group in legend.groups.values() if group and rng.random() < 0.8]
        for members in groups + pairs:
            merged[members] = merged[members[0]]
    classes = merged[classes]
    if classes.size <= LARGEST_SMOOTHED and rng.random() < 0.4:
        classes = _smooth(classes, rng.uniform(0.7, 2.2))
    groups_told = legend.groups if rng.random() < 0.55 else {}
    return replace(window, classes=classes, legend=Legend("", legend.classes, groups_told))


def _smooth(classes: NDArray[np.uint8], radius: float) -> NDArray[np.uint8]:
    """Each known pixel takes the class with the most weight around it."""
    present = np.flatnonzero(np.bincount(classes.ravel(), minlength=256)[:UNKNOWN]).astype(np.uint8)
    layers = (classes == present[:, None, None]).astype(np.float32)
    votes = ndimage.gaussian_filter(layers, radius, truncate=2, axes=(1, 2))
    return np.where(classes == UNKNOWN, classes, present[votes.argmax(0)])
