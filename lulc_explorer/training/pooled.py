"""Training the default model's small networks, whose examples are slow to make and quick to learn from."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from lulc_explorer.core.files import StrPath
from lulc_explorer.legend import Legend
from lulc_explorer.models.neighborhood import Neighborhood
from lulc_explorer.models.weights import Weights
from lulc_explorer.training.corpus import Corpus
from lulc_explorer.training.muon import muon_and_adam
from lulc_explorer.training.workers import made_ahead, worker_count

Table = Sequence[NDArray]
"""Columns of equal length."""


class PooledTask(ABC):
    """A `Task` that works through `holes` problems once, and then draws every batch from their rows."""

    network: torch.nn.Module
    steps: int
    rows: Sequence[int]
    """Per table, the rows in a batch."""

    def __init__(self, start: StrPath, holes: int) -> None:
        self.model, self._holes = Neighborhood(start), holes
        self.parts = self.model.parts.requires_grad_()
        self._pools: dict[bool, list[Table]] = {}

    @abstractmethod
    def tables(self, corpus: Corpus, rng: np.random.Generator) -> Sequence[Table]:
        """The rows of one problem."""

    def admit(self, legend: Legend, pixel_size: float | None) -> Sequence[int]:
        return (1, 3)

    def batch(self, corpus: Corpus, rng: np.random.Generator) -> Sequence[Tensor]:
        if corpus.held_out not in self._pools:
            holes = self._holes // 10 + 1 if corpus.held_out else self._holes
            workers = worker_count(next(self.network.parameters()).device)
            made = made_ahead(
                lambda hole: self.tables(corpus, np.random.default_rng(hole)), range(holes), workers
            )
            self._pools[corpus.held_out] = [
                [np.concatenate(column) for column in zip(*tables, strict=True)]
                for tables in zip(*made, strict=True)
            ]
        batch = []
        for table, rows in zip(self._pools[corpus.held_out], self.rows, strict=True):
            chosen = rng.integers(len(table[0]), size=rows)
            batch += [torch.from_numpy(column[chosen]) for column in table]
        return batch

    def optimizers(self) -> Sequence[torch.optim.Optimizer]:
        return muon_and_adam(self.network, rate=6e-3, decay=0.05)

    def schedule(self, done: float) -> float:
        return min(0.05 + done * 50, 1 - done)

    def weights(self) -> Weights:
        return self.parts.config.weights(self.parts)
