"""One chain of Hamiltonian Monte Carlo over the fields and the parameters together, and its tuning."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from lulc_explorer.errors import Cancelled
from lulc_explorer.legend import UNKNOWN
from lulc_explorer.models.sccar.base import Draw, Lattice
from lulc_explorer.models.sccar.density import (
    DIRECTIONS,
    LOG_TAU,
    LOGIT_RHO,
    MEAN,
    Observations,
    new_buffers,
    new_loadings,
)
from lulc_explorer.models.sccar.lanes import lane_zeros, packed
from lulc_explorer.models.sccar.multigrid import START, Coordinates, leapfrog, pyramid_levels
from lulc_explorer.models.sccar.prior import MEAN_VARIANCE, correlation, neighbor_counts

STEPS = 40
"""Leapfrog steps in a trajectory. Longer ones are rejected more often, and mix no better for their cost."""

TARGET_ACCEPTANCE = 0.75
_MEMORY = 4  # how many trajectories the last estimate of a curvature counts for in the next
_WORK_BETWEEN_CANCEL_CHECKS = 1e9  # pixels x lanes x lanes x steps: about a tenth of a second


class Chain:
    """Call `set_out` and `tune`, and then each `draw` is one of the posterior."""

    def __init__(
        self, lattice: Lattice, seen: Observations, rng: np.random.Generator, stopped: Callable[[], bool]
    ) -> None:
        self.lattice, self.rng, self.stopped = lattice, rng, stopped
        (height, width), classes = lattice.labels.shape, len(lattice.classes)
        levels = pyramid_levels((height, width))
        sizes = levels[:, START + 1 :].prod(axis=1)
        self.fields = Coordinates(*(lane_zeros(sizes.sum(), classes) for _ in Coordinates._fields))
        self.field = self.fields.position[: height * width]
        start = self._scattered_start()
        self.parameters = Coordinates(start, *np.zeros((4, *start.shape)))
        self._arrays = (
            *(Coordinates(*map(packed, self.fields)), self.parameters, levels, seen),
            *(new_loadings(height, classes), new_buffers(width, classes)),
        )
        self._neighbors = neighbor_counts((height, width)).astype(np.float32).ravel()
        self._hidden = np.flatnonzero(lattice.fill)
        self.step_size, self.diverged, self._drawn = 0.1, False, 0
        # A first guess. The lid, the padding and, for now, the parameters have no scale, and stay still.
        curvature = np.repeat(3 + 0.1 * 4.0 ** np.arange(len(sizes) - 1), sizes[:-1])
        self.fields.scale[: len(curvature), :classes] = curvature[:, None] ** -0.5

    def set_out(self) -> None:
        """Travel from the start most of the way to the bulk of the posterior."""
        # The fields start flat, which would drag free parameters far astray.
        accepted = 0.0
        for _ in range(40):
            chance = self._move(lenient=True)
            self._adapt_step(chance, 0.5)
            if (accepted := accepted + chance) > 3.5:
                break
        self.parameters.scale[:] = (len(self.field) / 20 + 1) ** -0.5
        for iterations in (4, 4, 8, 8):
            self._adapt_scales(iterations, lenient=True)

    def glimpse(self) -> Draw:
        """The next state on the way, which is not yet a draw of the posterior."""
        self._move(lenient=True)
        return self._state()

    def tune(self) -> None:
        """Go the rest of the way, and choose the scales and the step size there."""
        for iterations in (16, 24):
            self._adapt_scales(iterations, lenient=True)
        self.step_size /= 2  # the lenient step is about twice too long
        for iterations in (20, 30):
            self._adapt_scales(iterations)
        self.parameters.scale[:] *= 2  # they mix slowest, and are too few to add much to the energy's error

    def draw(self) -> Draw:
        """The next state of the chain. The step size goes on adapting, ever more gently."""
        self._drawn += 1
        self._adapt_step(self._move(), (self._drawn + 4) ** -0.6)
        return self._state()

    def advance(self, size: float, steps: int, points: range, *, tuning: bool = False) -> float:
        """`leapfrog`, on this chain's arrays."""
        return leapfrog(*self._arrays, size, steps, points.start, points.stop, tuning)

    def _state(self) -> Draw:
        parameters = self.parameters.position
        mean, tau = parameters[:, MEAN].copy(), np.exp(parameters[:, LOG_TAU])
        omega = np.ascontiguousarray(self.field.take(self._hidden, axis=0).T[: len(mean)])
        omega *= (tau**-0.5).astype(np.float32)[:, None]
        omega += mean.astype(np.float32)[:, None]
        rho, mixing = expit(parameters[:, LOGIT_RHO]), correlation(parameters[:, DIRECTIONS:])
        return Draw(omega.T, mean, tau, rho, mixing, self.diverged)

    def _move(self, *, lenient: bool = False, tuning: bool = False) -> float:
        """One trajectory, accepted or not by Metropolis's rule. Returns the chance that it had.

        Far from equilibrium the energy errs upwards in every cell at once, and a large window would reject
        every step. So early warm-up is `lenient`: it overlooks an error that is small per cell.
        """
        size = self.step_size * self.rng.uniform(0.6, 1.2)
        before = self.field.copy(), self.parameters.position.copy()
        fill_with_normals(self.fields.momentum, self.rng)
        self.rng.standard_normal(out=self.parameters.momentum)
        error, points = -1e-3 * self.lattice.cells * lenient, range(STEPS + 1)
        chunk = math.ceil(_WORK_BETWEEN_CANCEL_CHECKS / (self.field.size * self.field.shape[1]))
        for first in points[::chunk]:
            if self.stopped():
                raise Cancelled
            error += self.advance(size, STEPS, points[first : first + chunk], tuning=tuning)
        self.diverged = not error < 1000
        chance = math.exp(min(-error, 0)) if math.isfinite(error) else 0.0
        if self.rng.random() >= chance:
            self.field[:], self.parameters.position[:] = before
        if self.parameters.scale.any():
            self._trade_means()
        return chance

    def _trade_means(self) -> None:
        """Draw each m given its field omega: a long, narrow ridge that trajectories follow only slowly."""
        parameters = self.parameters.position
        root_tau, slack = np.exp(parameters[:, LOG_TAU] / 2), expit(-parameters[:, LOGIT_RHO])
        precision = 1 / MEAN_VARIANCE + root_tau**2 * slack * self._neighbors.sum()
        level = np.einsum("i,ik->k", self._neighbors, self.field)[: len(parameters)]
        pull = root_tau * slack * level - parameters[:, MEAN] / MEAN_VARIANCE
        shift = self.rng.normal(pull / precision, precision**-0.5)
        parameters[:, MEAN] += shift
        lanes = np.zeros_like(self.field[0])
        lanes[: len(shift)] = shift * root_tau
        self.field -= lanes

    def _adapt_scales(self, iterations: int, *, lenient: bool = False) -> None:
        """Set each coordinate's mass to its mean curvature, which equals its mean squared gradient."""
        parts, counted = (self.fields, self.parameters), 0
        sums = [np.zeros_like(part.squares) for part in parts]
        # The scales change only afterwards: ones that follow the current state bias the energy error.
        for _ in range(iterations):
            chance = self._move(lenient=lenient, tuning=True)
            self._adapt_step(chance, 0.3)
            sound = chance > 1e-3  # the forces along a trajectory that went astray say nothing
            counted += sound
            for total, part in zip(sums, parts, strict=True):
                if sound:
                    total += part.squares
                part.squares[:] = 0
        for total, part in zip(sums, parts, strict=True):
            part.scale[:] *= np.sqrt((_MEMORY + counted) / (_MEMORY + total / (STEPS + 1) * part.scale**2))

    def _adapt_step(self, chance: float, rate: float) -> None:
        self.step_size *= math.exp(rate * (chance - TARGET_ACCEPTANCE))

    def _scattered_start(self) -> NDArray[np.float64]:
        """Plausible parameters, different for each chain so that their agreement means something."""
        labels = self.lattice.labels
        shares = np.log(np.bincount(labels[labels != UNKNOWN]))
        classes = len(shares)
        start = self.rng.normal(0, 0.5, (classes, DIRECTIONS + classes + 1))
        start[:, MEAN] += (shares - shares.mean()) / 2
        start[:, LOG_TAU] -= 3.5
        start[:, LOGIT_RHO] += 5
        start[:, DIRECTIONS:] += np.eye(classes, classes + 1) * math.sqrt(classes)
        return start


def fill_with_normals(array: NDArray[np.float32], rng: np.random.Generator) -> None:
    """Box and Muller's transform, which vectorises and so takes half the time of `standard_normal`."""
    first, second = rng.random(dtype=np.float32, out=array).reshape(2, -1)
    radius, angle = np.sqrt(-2 * np.log(1 - first)), 2 * np.pi * second
    np.multiply(radius, np.cos(angle), out=first)
    np.multiply(radius, np.sin(angle), out=second)
