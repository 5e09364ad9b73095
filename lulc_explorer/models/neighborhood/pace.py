"""What holds the amount of change since an earlier map to that of like land around the hole.

The adviser knows from other maps how often change starts. Where it comes in specks, members can get as little
as half of it, and now and then one runs away. The prior's chances are fitted to this very
landscape, and add up to the right amount. So the smaller the visible patches of change, the more firmly each
member leans to an amount drawn around the prior's. All new development counts together.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.special import gammaincinv

from lulc_explorer.core.land import BEFORE
from lulc_explorer.core.window import Flags, Window
from lulc_explorer.legend import UNKNOWN
from lulc_explorer.models.neighborhood.adviser import Advice
from lulc_explorer.models.neighborhood.config import NeighborhoodConfig
from lulc_explorer.models.neighborhood.kernels import lane_kernel, lane_sum, mine
from lulc_explorer.models.neighborhood.layout import Layout
from lulc_explorer.models.neighborhood.stencil import DEVELOPED
from lulc_explorer.models.predictors import Floats
from lulc_explorer.models.prior import Prior
from lulc_explorer.models.protocol import Problem

# Rows of a member's tally, per class: the change that it drew, and what the prior expected of those pixels.
_DRAWN, _PASSED = 2, 3


class Pace(NamedTuple):
    earlier: NDArray[np.uint8]
    """Per pixel, its class on the earlier map, or `UNKNOWN` where change is left to the adviser."""
    expected: NDArray[np.float64]
    """Per class, the pixels that the prior expects to change to it."""
    means: NDArray[np.float64]
    """The same, given how the prior fared around the rim."""
    shapes: NDArray[np.float64]
    """Of the gamma distribution from which a member's amount is drawn."""
    firmness: NDArray[np.float64]
    """Per class, from 0 to 1."""
    constants: tuple[float, float, float]
    """The config's pace gain and limits, in a form for compiled code."""


def set_pace(
    config: NeighborhoodConfig, problem: Problem, layout: Layout, prior: Prior | None, advice: Advice
) -> Pace:
    """It holds the pixels that an earlier map shows as not developed, if the prior uses that map."""
    count, before = len(layout.kinds), problem.land.covariate(BEFORE)
    constants = config.pace_gain, *config.pace_limits
    if not (prior and before and BEFORE in prior.gains):
        ones = np.ones(count)
        return Pace(np.full(len(layout.source), UNKNOWN, np.uint8), ones, ones, ones, ones, constants)
    built = layout.kinds == DEVELOPED
    pooled = np.eye(count) + np.outer(built, built) * (1 - np.eye(count))
    classes = np.full(UNKNOWN + 1, UNKNOWN, np.uint8)
    classes[: len(before.codes)] = problem.legend.index(before.codes)
    classes[~np.isin(classes, np.flatnonzero(layout.allowed & ~built))] = UNKNOWN
    earlier = classes[np.fmin(before.values, UNKNOWN).astype(np.uint8)]

    def changes(chances: Floats, was: NDArray[np.uint8], weights: NDArray) -> NDArray[np.float64]:
        staying = np.bincount(was, weights * chances[np.arange(len(was)), was], count)
        return (weights @ chances - staying).clip(min=0) @ pooled

    own = earlier.ravel()[layout.source]
    paced = np.flatnonzero(own != UNKNOWN)
    expected = changes(advice.chances[paced], own[paced], np.ones(len(paced))) + 1e-9

    seen = (earlier != UNKNOWN) & (layout.sample != UNKNOWN)
    changed = seen & (earlier != layout.sample)
    labels, patches = ndimage.label(changed, np.ones((3, 3)))
    sizes = np.bincount(labels[changed] * count + layout.sample[changed], minlength=(patches + 1) * count)
    sizes = sizes.reshape(-1, count) @ pooled
    whole = np.bincount(labels[changed], minlength=patches + 1)
    # The mean size of a changed pixel's patch: of its own class, and of any. Unseen change is taken as broad.
    patch = ((sizes**2).sum(0) + 1) / (sizes.sum(0) + 1)
    broad = (whole @ sizes + config.pace_patches[1]) / (sizes.sum(0) + 1)

    reach = math.ceil(3 * config.pace_reach)
    box = Window.bounding(problem.fill).padded(reach, seen.shape)
    distance = ndimage.distance_transform_cdt(~problem.fill[box])
    y, x = np.nonzero(seen[box] & (distance <= reach))
    weights, y, x = np.exp(-distance[y, x] / config.pace_reach), y + box.rows.start, x + box.columns.start
    found = np.bincount(layout.sample[y, x], weights * changed[y, x], count) @ pooled
    foreseen = changes(prior.chances(y * seen.shape[1] + x), earlier[y, x], weights)
    doubt = np.sqrt((foreseen + 1) * patch)
    means = expected * (found + doubt) / (foreseen + doubt)
    lumps = 1 / (1 / patch + 4 / max(len(paced), 1))  # a small hole holds only part of a patch
    shapes = (1 / (lumps / means + config.pace_spread**2)).clip(min=1e-3)
    loosest = np.interp(len(paced), config.pace_pixels, (0, config.loosest_pace))
    firmness = np.interp(np.log(broad), np.log(config.pace_patches), (1, loosest))
    return Pace(own, expected, means, shapes, firmness, constants)


def draw_amounts(pace: Pace, built: Flags, uniform: NDArray) -> NDArray[np.float64]:
    """Per member and class, the changed pixels that it aims at. The `built` classes share one."""
    if (pace.earlier == UNKNOWN).all():
        return np.zeros(uniform.shape)
    uniform = np.where(built, uniform[:, [built.argmax()]], uniform)
    return gammaincinv(pace.shapes, uniform) * pace.means / pace.shapes


@lane_kernel
def hasten(pace: Pace, amounts: NDArray, tally: NDArray, pixel: int, logits: NDArray) -> None:
    """Add to `logits` by how much more change is still wanted than the undrawn pixels would give."""
    gain, least, most = pace.constants
    for row in mine(0, len(logits)):
        if row != pace.earlier[pixel] and pace.firmness[row] > 0:
            aim, expected, drawn = amounts[row], pace.expected[row], tally[_DRAWN, row]
            ahead, slack = max(1 - tally[_PASSED, row] / expected, 0.0), 0.1 * aim + 0.3
            lag = (max(aim - drawn, 0.0) + slack) / (aim * ahead + slack) * min((aim + 1) / (drawn + 1), 1.0)
            pull = math.log((aim / expected + 0.1) / 1.1) + gain * math.log(lag)
            logits[row] += pace.firmness[row] * min(max(pull, least), most)


@lane_kernel
def count_change(
    layout: Layout, pace: Pace, chances: Floats, tally: NDArray, pixel: int, chosen: int
) -> None:
    development = 0.0
    for row in mine(0, len(chances)):
        if layout.kinds[row] == DEVELOPED:
            development += chances[row]
    development = lane_sum(development)
    for row in mine(0, len(chances)):
        if layout.kinds[row] == DEVELOPED:
            tally[_DRAWN, row] += 1.0 if layout.kinds[chosen] == DEVELOPED else 0.0
            tally[_PASSED, row] += development
        elif row != pace.earlier[pixel]:
            tally[_DRAWN, row] += 1.0 if chosen == row else 0.0
            tally[_PASSED, row] += chances[row]
