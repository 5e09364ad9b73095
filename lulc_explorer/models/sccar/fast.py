"""The default sampler: two compiled chains that run until their completions agree."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Event

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from lulc_explorer.core.runs import check_count
from lulc_explorer.errors import Cancelled
from lulc_explorer.legend import UNKNOWN
from lulc_explorer.models.protocol import Batch, batches
from lulc_explorer.models.sccar.base import BaseSCCAR, Draw, Lattice
from lulc_explorer.models.sccar.convergence import (
    MIN_EFFECTIVE_DRAWS,
    Record,
    diagnose,
    judge_completions,
    mixing,
)
from lulc_explorer.models.sccar.density import DIRECTIONS, LOG_TAU, LOGIT_RHO, MEAN, Observations, observe
from lulc_explorer.models.sccar.multigrid import differentiate, leapfrog, pyramid_levels
from lulc_explorer.models.sccar.prior import MEAN_VARIANCE, correlation, neighbor_counts

CHAINS = 2
DRAWS = 240
SPACING = 12
"""The fewest draws between two members from one chain."""

HUNDRED = 100 * SPACING // CHAINS
"""The fewest draws per chain that give a hundred members."""

PATIENCE = 10
"""How many times its least length a run may grow while it waits for the completions to settle."""

STEPS = 32
"""Leapfrog steps in a trajectory. Early warm-up has far to travel, and takes twice as many."""

TARGET_ACCEPTANCE = 0.85
_MEMORY = 4  # how many draws the last estimate of a curvature counts for in the next
_WORK_BETWEEN_CANCEL_CHECKS = 2e8  # pixels x classes x classes x steps: about a tenth of a second


class SCCAR(BaseSCCAR):
    """Spatial categorical conditional autoregression, sampled by multigrid Hamiltonian Monte Carlo.

    Parameters
    ----------
    draws
        The fewest draws per chain. The parameters need thousands to converge, and the completions do not.
    """

    name = "sccar"
    max_cells = 4_000_000

    def __init__(self, *, draws: int = DRAWS) -> None:
        self.draws = check_count(draws, "number of draws", least=8)

    def _sample(
        self, lattice: Lattice, members: int, seed: int, temperature: float, cancel: Event
    ) -> Iterator[Batch]:
        with suppress(Cancelled):
            yield from ChainPair(lattice, seed, temperature, cancel).batches(members, self.draws)


class Chain:
    """Hamiltonian Monte Carlo over the fields and the parameters together.

    Pairs hold the fields' array and then the parameters', as `leapfrog` takes them.
    """

    def __init__(
        self, lattice: Lattice, seen: Observations, rng: np.random.Generator, stopped: Callable[[], bool]
    ) -> None:
        self.lattice, self.seen, self.rng, self.stopped = lattice, seen, rng, stopped
        (height, width), classes = lattice.labels.shape, len(lattice.classes)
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
        hidden = field.reshape(*self.lattice.labels.shape, -1)[self.lattice.fill]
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
        labels = self.lattice.labels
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


class ChainPair:
    """The chains of one window. They work only while a batch is awaited, and no rule here reads a clock."""

    def __init__(self, lattice: Lattice, seed: int, temperature: float, cancel: Event) -> None:
        self.lattice, self.failed = lattice, Event()
        seen = observe(lattice.labels, len(lattice.classes))
        streams = np.random.default_rng(seed).spawn(CHAINS)
        self.chains = [
            Chain(lattice, seen, rng, lambda: cancel.is_set() or self.failed.is_set()) for rng in streams
        ]
        self.records = [Record(lattice, temperature, rng, SPACING) for rng in streams]

    def batches(self, members: int, draws: int = DRAWS) -> Iterator[Batch]:
        self._on_each_chain(lambda chain, _: chain.warm_up())
        # However long the completions took to settle, the first hundred members span all of that run.
        stride = math.ceil(self._settle(draws) / HUNDRED)
        for indices in batches(members, first=20, largest=200):
            places = [(index % CHAINS, (index // CHAINS + 1) * stride) for index in indices]
            self._run_to(places[-1][1] * SPACING)
            completions = [self.records[chain].completions[kept - 1] for chain, kept in places]
            judge = diagnose if indices.stop == members else judge_completions
            diagnostics = {"sampler": "multigrid HMC", **judge(self.records, mixing)}
            yield Batch(self.lattice.members(completions), diagnostics)

    def _settle(self, draws: int) -> int:
        most = PATIENCE * draws
        while True:
            self._run_to(draws)
            found = judge_completions(self.records, mixing)
            # Members cannot be taken back, so an early verdict must be a clear one.
            clear = draws >= HUNDRED or float(found["effective_sample_size"]) >= 3 * MIN_EFFECTIVE_DRAWS
            if draws == most or (clear and "warning" not in found):
                return draws
            step = HUNDRED // 5 if draws < HUNDRED else HUNDRED
            draws = min((draws // step + 1) * step, most)

    def _run_to(self, draws: int) -> None:
        def extend(chain: Chain, record: Record) -> None:
            for _ in range(len(record.statistics), draws):
                record.add(chain.draw())

        self._on_each_chain(extend)

    def _on_each_chain(self, work: Callable[[Chain, Record], None]) -> None:
        with ThreadPoolExecutor(CHAINS, thread_name_prefix="sccar") as pool:
            try:
                list(pool.map(work, self.chains, self.records))
            except BaseException:
                self.failed.set()  # or Ctrl-C would wait for the chains to finish
                raise
