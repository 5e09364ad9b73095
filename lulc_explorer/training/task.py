"""What a neural model tells the training loop about itself."""

import pkgutil
from collections.abc import Sequence
from typing import Protocol, runtime_checkable

import numpy as np
import torch

from lulc_explorer.errors import SettingError
from lulc_explorer.legend import Legend
from lulc_explorer.models.weights import Weights
from lulc_explorer.training.corpus import Corpus

_TASKS = {
    "neighborhood": "lulc_explorer.training.neighborhood:NeighborhoodTask",
    "pixelcnn": "lulc_explorer.training.pixelcnn:PixelCNNTask",
}


class Task(Protocol):
    """Built as ``Task(preset, start)``: a preset's name or None for the default, and weights or None."""

    network: torch.nn.Module
    steps: int
    """The default length of a run."""

    def admit(self, legend: Legend, pixel_size: float | None) -> Sequence[int]:
        """Take on a map of these classes, or raise `ModelError`. Returns the coarsenings to learn it at."""

    def batch(self, corpus: Corpus, rng: np.random.Generator) -> Sequence[torch.Tensor]: ...

    def loss(self, network: torch.nn.Module, *batch: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """What to minimise, and the nats per hidden pixel. `network` may be wrapped for several devices."""

    def optimizers(self) -> Sequence[torch.optim.Optimizer]: ...

    def schedule(self, done: float) -> float:
        """The multiple of each learning rate to use when this share of the run is done."""

    def weights(self) -> Weights: ...


@runtime_checkable
class Tiled(Protocol):
    """A task whose batches take a few fixed shapes, and whose loss never waits for the device."""

    tile_sides: Sequence[int]


def make_task(model: str, *, preset: str | None = None, start: Weights | None = None, seed: int = 0) -> Task:
    if model not in _TASKS:
        raise SettingError(f"The model {model!r} cannot be trained; choose {' or '.join(_TASKS)}.")
    if start and start.model != model:
        raise SettingError(f"The starting weights are for {start.model}, not for {model}.")
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        return pkgutil.resolve_name(_TASKS[model])(preset, start)
