"""Choosing a temperature on practice holes: observed land near the mask, hidden one square at a time."""

import math
from numbers import Real
from threading import Event
from typing import Any, Literal

import numpy as np

from lulc_explorer.core.holes import nearest_squares
from lulc_explorer.core.runs import derive_seed
from lulc_explorer.ensemble.measures import measure
from lulc_explorer.ensemble.sampler import sample
from lulc_explorer.ensemble.scene import Scene
from lulc_explorer.ensemble.scores import brier, class_votes, crps
from lulc_explorer.errors import SettingError
from lulc_explorer.models import Inpainter

Temperature = float | Literal["auto"]

PRACTICE_REACH = 60
"""How many pixels beyond the model's context to read, so that practice holes have context of their own."""

_CANDIDATES = (1.0, 0.8, 0.9, 1.1, 1.25)
_SIDES = (20, 14, 10, 7)
_FEWEST_HOLES, _MOST_HOLES, _MEMBERS = 8, 16, 16
_PRACTICE_KEY = 2**31  # no gap has this index, so practice shares no seed with the real run


def check_temperature(value: Any) -> Temperature:
    if isinstance(value, str) and value == "auto":
        return "auto"
    if not isinstance(value, Real) or isinstance(value, bool) or not 0 < float(value) < math.inf:
        raise SettingError(f"The temperature must be a number above 0 or 'auto', not {value}.")
    return max(float(value), 1e-30)  # any colder would draw the same, but for overflow


def practice_holes(scene: Scene, *, context: int) -> list[Scene]:
    """The squares of observed land nearest to the mask, in scenes where the mask is nodata."""
    seen = Scene(scene.evidence.erased(scene.mask), scene.area, lines=scene.lines)
    for side in _SIDES:
        squares = nearest_squares(seen.land.known, scene.mask, side, _MOST_HOLES)
        if len(squares) >= _FEWEST_HOLES:
            return [seen.moved(np.ones(at.shape, bool), *at.corner, context=context) for at in squares]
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
    statistics = measure(hole.complete(np.vstack([hole.observed, drawn])))
    return [
        *(float(crps(values[1:], values[0])) for values in statistics.values()),
        brier(class_votes(drawn, len(hole.land.legend)), hole.observed),
    ]
