"""The default sampler: two compiled chains that run until their completions agree."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Event

import numpy as np

from lulc_explorer.models.protocol import Batch, batches
from lulc_explorer.models.sccar.base import BaseSCCAR, check_count
from lulc_explorer.models.sccar.chain import Cancelled, Chain
from lulc_explorer.models.sccar.convergence import (
    MIN_EFFECTIVE_DRAWS,
    Record,
    diagnose,
    judge_completions,
    mixing,
)
from lulc_explorer.models.sccar.density import observe
from lulc_explorer.models.sccar.window import Window

CHAINS = 2
DRAWS = 240
SPACING = 12
"""The fewest draws between two members from one chain."""

HUNDRED = 100 * SPACING // CHAINS
"""The fewest draws per chain that give a hundred members."""

PATIENCE = 10
"""How many times its least length a run may grow while it waits for the completions to settle."""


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
        self.draws = check_count("draws", draws, 8)

    def _sample(
        self, window: Window, members: int, seed: int, temperature: float, cancel: Event
    ) -> Iterator[Batch]:
        with suppress(Cancelled):
            yield from Fit(window, seed, temperature, cancel).batches(members, self.draws)


class Fit:
    """The chains of one window. They work only while a batch is awaited, and no rule here reads a clock."""

    def __init__(self, window: Window, seed: int, temperature: float, cancel: Event) -> None:
        self.window, self.failed = window, Event()
        seen = observe(window.labels, len(window.classes))
        streams = np.random.default_rng(seed).spawn(CHAINS)
        self.chains = [
            Chain(window, seen, rng, lambda: cancel.is_set() or self.failed.is_set()) for rng in streams
        ]
        self.records = [Record(window, temperature, rng, SPACING) for rng in streams]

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
            yield Batch(self.window.members(completions), diagnostics)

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
