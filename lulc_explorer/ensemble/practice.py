"""Choosing a temperature on practice holes: observed land near the mask, hidden one square at a time."""

from threading import Event

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lulc_explorer.core.runs import derive_seed
from lulc_explorer.ensemble.sampler import sample
from lulc_explorer.ensemble.scene import Scene
from lulc_explorer.ensemble.scores import brier, class_votes, crps
from lulc_explorer.ensemble.statistics import measure
from lulc_explorer.legend import UNKNOWN
from lulc_explorer.models import Inpainter

PRACTICE_REACH = 60
"""How many pixels beyond the model's context to read, so that practice holes have context of their own."""

_CANDIDATES = (1.0, 0.8, 0.9, 1.1, 1.25)
_SIDES = (20, 14, 10, 7)
_FEWEST_HOLES, _MOST_HOLES, _MEMBERS = 8, 16, 16
_PRACTICE_KEY = 2**31  # no gap has this index, so practice shares no seed with the real run


def practice_holes(scene: Scene, *, context: int) -> list[Scene]:
    """The squares of observed land nearest to the mask, in scenes where the mask is nodata."""
    seen = np.where(scene.mask, np.uint8(UNKNOWN), scene.evidence)
    land = Scene(seen, scene.mask, scene.legend, scene.pixel_size)
    for side in _SIDES:
        usable = ~_blocks_with(seen == UNKNOWN, side, beyond=True)
        if usable.sum() >= _FEWEST_HOLES:
            distance = ndimage.distance_transform_edt(~_blocks_with(scene.mask, side, beyond=False))
            corners = np.argwhere(usable)[np.argsort(distance[usable], kind="stable")[:_MOST_HOLES]] * side
            square = np.ones((side, side), bool)
            return [land.moved(square, top, left, context=context) for top, left in corners]
    return []


def choose_temperature(
    scene: Scene, model: Inpainter, *, seed: int, cancel: Event | None = None
) -> tuple[float, int]:
    """The temperature that scores best on practice holes, and how many holes there were.

    The score is the CRPS of each statistic and the Brier score, each relative to its mean at a temperature
    of 1. So few holes are noisy, so another temperature must beat 1 by two standard errors.
    """
    holes = practice_holes(scene, context=model.context)
    if not holes:
        return 1.0, 0
    seeds = [derive_seed(seed, _PRACTICE_KEY, index) for index in range(len(holes))]
    scores = np.array(
        [
            [_score(hole, model, own, temperature, cancel) for hole, own in zip(holes, seeds, strict=True)]
            for temperature in _CANDIDATES
        ]
    )
    relative = (scores / scores[0].mean(0).clip(min=1e-9)).mean(2)
    gains = relative[0] - relative
    convincing = gains.mean(1) > 2 * gains.std(1, ddof=1) / np.sqrt(len(holes))
    return _CANDIDATES[np.where(convincing, gains.mean(1), 0).argmax()], len(holes)


def _score(hole: Scene, model: Inpainter, seed: int, temperature: float, cancel: Event | None) -> list[float]:
    drawn = sample(hole, model, samples=_MEMBERS, seed=seed, temperature=temperature, cancel=cancel)
    truth = hole.truth[hole.fill]
    statistics = measure(hole.complete(np.vstack([truth, drawn])))
    return [
        *(float(crps(values[1:], values[0])) for values in statistics.values()),
        brier(class_votes(drawn, len(hole.legend)), truth),
    ]


def _blocks_with(flags: NDArray[np.bool_], side: int, *, beyond: bool) -> NDArray[np.bool_]:
    """Which squares of a lattice hold a flagged pixel. Pixels past the edge count as `beyond`."""
    padded = np.pad(flags, [(0, -size % side) for size in flags.shape], constant_values=beyond)
    return np.asarray(padded.reshape(len(padded) // side, side, -1, side).any((1, 3)))
