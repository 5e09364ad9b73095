"""One Markov chain of the fast sampler."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from lulc_explorer.legend import UNKNOWN
from lulc_explorer.models.sccar.density import DIRECTIONS, LOG_TAU, LOGIT_RHO, MEAN, Observations
from lulc_explorer.models.sccar.multigrid import differentiate, leapfrog, pyramid_levels
from lulc_explorer.models.sccar.prior import MEAN_VARIANCE, correlation, neighbor_counts
from lulc_explorer.models.sccar.window import Draw, Window

STEPS = 32
"""Leapfrog steps in a trajectory. Early warm-up has far to travel, and takes twice as many."""

TARGET_ACCEPTANCE = 0.85
_MEMORY = 4  # how many draws the last estimate of a curvature counts for in the next
_WORK_BETWEEN_CANCEL_CHECKS = 2e8  # pixels x classes x classes x steps: about a tenth of a second


class Cancelled(Exception):
    """The user no longer wants the result."""


class Chain:
    """Hamiltonian Monte Carlo over the fields and the parameters together.

    Pairs hold the fields' array and then the parameters', as `leapfrog` takes them.
    """

    def __init__(
        self, window: Window, seen: Observations, rng: np.random.Generator, stopped: Callable[[], bool]
    ) -> None:
        self.window, self.seen, self.rng, self.stopped = window, seen, rng, stopped
        (height, width), classes = window.labels.shape, len(window.classes)
        self.levels = pyramid_levels((height, width), classes)
        self.neighbors = neighbor_counts((height, width)).astype(np.float32)
        self.position = np.zeros((height, width * classes), np.float32), self._scattered_start()
        self.gradient = np.empty(self.levels[-1, 1], np.float32), np.empty_like(self.position[1])
        self.log_density = self._differentiate()
        self.step_size = 0.1
        self.diverged = False
        # The mean squared gradient of a coordinate equals its mean curvature. These are first guesses.
        by_level = (3 + 0.1 * 4.0 ** np.arange(len(self.levels))).astype(np.float32)
        self.curvature: tuple[NDArray, NDArray] = (
            np.repeat(by_level, self.levels[:, 1] - self.levels[:, 0]),
            np.full_like(self.position[1], height * width / 20 + 1),
        )

    def warm_up(self) -> None:
        """Travel from the start to the bulk of the posterior, and tune there."""
        # The fields start flat, which would drag free parameters far astray.
        accepted = 0.0
        for _ in range(40):
            chance = self._move(lenient=True, frozen=True)
            self._adapt_step(chance, 0.5)
            if (accepted := accepted + chance) > 3.5:
                break
        for iterations in (4, 4, 8, 8, 16, 16):
            self._adapt_scales(iterations, lenient=True)
        self._adapt_scales(40)
        for index in range(40):
            self._adapt_step(self._move(), 1 / (index + 4) ** 0.75)

    def draw(self) -> Draw:
        """The next state of the chain."""
        self._move()
        field, parameters = self.position
        mean, tau = parameters[:, MEAN].copy(), np.exp(parameters[:, LOG_TAU])
        hidden = field.reshape(*self.window.labels.shape, -1)[self.window.fill]
        rho, mixing = expit(parameters[:, LOGIT_RHO]), correlation(parameters[:, DIRECTIONS:])
        return Draw(mean + hidden / np.sqrt(tau), mean, tau, rho, mixing, self.diverged)

    def _move(self, *, lenient: bool = False, frozen: bool = False) -> float:
        """One trajectory, accepted or not by Metropolis's rule. Returns the chance that it had.

        Far from equilibrium the energy errs upwards in every cell at once, and a large window would reject
        every step. So early warm-up is `lenient`: it overlooks an error that is small per cell.
        """
        field, parameters = self.position
        size = self.step_size * self.rng.uniform(0.6, 1.2)
        step = size / np.sqrt(self.curvature[0]), (not frozen) * size / np.sqrt(self.curvature[1])
        position = field.copy(), parameters.copy()
        gradient = self.gradient[0].copy(), self.gradient[1].copy()
        momentum = tuple(self.rng.standard_normal(part.shape, part.dtype) for part in gradient)
        energy = _kinetic(momentum) - self.log_density
        chunk = math.ceil(_WORK_BETWEEN_CANCEL_CHECKS / (field.size * max(len(parameters), 12)))
        steps = 2 * STEPS if lenient and not frozen else STEPS
        for done in range(0, steps, chunk):
            if self.stopped():
                raise Cancelled
            count = min(chunk, steps - done)
            reached = leapfrog(position, momentum, gradient, step, self.seen, self.levels, count)
        error = _kinetic(momentum) - reached - energy - lenient * 1e-3 * field.size
        self.diverged = not error < 1000
        chance = math.exp(min(-error, 0)) if math.isfinite(error) else 0.0
        if self.rng.random() < chance:
            self.position, self.gradient, self.log_density = position, gradient, reached
        if not frozen:
            self._trade_means()
        return chance

    def _trade_means(self) -> None:
        """Draw each m given its field omega: a long, narrow ridge that trajectories follow only slowly."""
        field, parameters = self.position
        field = field.reshape(*self.neighbors.shape, -1)
        root_tau, slack = np.exp(parameters[:, LOG_TAU] / 2), expit(-parameters[:, LOGIT_RHO])
        precision = 1 / MEAN_VARIANCE + root_tau**2 * slack * self.neighbors.sum()
        level = np.einsum("yx,yxk->k", self.neighbors, field)
        pull = root_tau * slack * level - parameters[:, MEAN] / MEAN_VARIANCE
        shift = self.rng.normal(pull / precision, precision**-0.5)
        parameters[:, MEAN] += shift
        field -= (shift * root_tau).astype(np.float32)
        self.log_density = self._differentiate()

    def _adapt_scales(self, iterations: int, *, lenient: bool = False) -> None:
        sums = [_MEMORY * curvature for curvature in self.curvature]
        # The scales change only afterwards: ones that follow the current state bias the energy error.
        for _ in range(iterations):
            self._adapt_step(self._move(lenient=lenient), 0.3)
            for total, gradient in zip(sums, self.gradient, strict=True):
                total += gradient**2
        self.curvature = sums[0] / (iterations + _MEMORY), sums[1] / (iterations + _MEMORY)

    def _adapt_step(self, chance: float, rate: float) -> None:
        self.step_size *= math.exp(rate * (chance - TARGET_ACCEPTANCE))

    def _differentiate(self) -> float:
        return differentiate(*self.position, *self.gradient, self.seen, self.levels, True)

    def _scattered_start(self) -> NDArray[np.float64]:
        """Plausible parameters, different for each chain so that their agreement means something."""
        labels = self.window.labels
        shares = np.log(np.bincount(labels[labels != UNKNOWN]))
        classes = len(shares)
        start = self.rng.normal(0, 0.5, (classes, DIRECTIONS + classes + 1))
        start[:, MEAN] += (shares - shares.mean()) / 2
        start[:, LOG_TAU] -= 3.5
        start[:, LOGIT_RHO] += 5
        start[:, DIRECTIONS:] += np.eye(classes, classes + 1) * math.sqrt(classes)
        return start


def _kinetic(momentum: tuple[NDArray, ...]) -> float:
    with np.errstate(over="ignore"):
        return sum(float(np.square(part).sum(dtype=np.float64)) for part in momentum) / 2
