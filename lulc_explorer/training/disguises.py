"""Training maps dressed up as other makers' maps."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lulc_explorer.core.land import Land
from lulc_explorer.legend import UNKNOWN, Legend

LARGEST_SMOOTHED = 160**2


def disguise(window: Land, rng: np.random.Generator) -> Land:
    """The window as another maker's map: classes unnamed, and perhaps merged, smoothed or ungrouped."""
    legend = window.legend
    classes = random_merges(legend, rng)[window.classes]
    if classes.size <= LARGEST_SMOOTHED and rng.random() < 0.4:
        classes = smooth(classes, rng.uniform(0.7, 2.2))
    groups_told = legend.groups if rng.random() < 0.55 else {}
    return replace(window, classes=classes, legend=Legend("", legend.classes, groups_told))


def random_merges(legend: Legend, rng: np.random.Generator) -> NDArray[np.uint8]:
    """A table from class index to class index. Often it merges most groups, and a few pairs."""
    merged = np.arange(256, dtype=np.uint8)
    if rng.random() < 0.55:
        pairs = [rng.choice(len(legend), 2) for _ in range(rng.integers(4))]
        groups = [legend.index(group) for group in legend.groups.values() if group and rng.random() < 0.8]
        for members in groups + pairs:
            merged[members] = merged[members[0]]
    return merged


def smooth(classes: NDArray[np.uint8], radius: float) -> NDArray[np.uint8]:
    """Each known pixel takes the class with the most weight around it."""
    present = np.flatnonzero(np.bincount(classes.ravel(), minlength=256)[:UNKNOWN]).astype(np.uint8)
    if not len(present):
        return classes
    layers = (classes == present[:, None, None]).astype(np.float32)
    votes = ndimage.gaussian_filter(layers, radius, truncate=2, axes=(1, 2))
    return np.where(classes == UNKNOWN, classes, present[votes.argmax(0)])
