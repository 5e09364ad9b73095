"""What both samplers share: a problem as SCCAR sees it, and the completions that a posterior draw implies."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate
from threading import Event
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from lulc_explorer.core.window import Flags
from lulc_explorer.errors import ModelError, TooLargeError
from lulc_explorer.legend import UNKNOWN, Legend
from lulc_explorer.models.protocol import Batch, Problem, batches

_SKEWED = (
    "SCCAR has only paint, kept areas or slivers to learn from, and takes them for a sample of the land, "
    "so it expects too much of their classes."
)


class Draw(NamedTuple):
    """One state of a chain. `omega` is shaped (pixel to fill, class)."""

    omega: NDArray
    m: NDArray
    tau: NDArray
    rho: NDArray
    correlation: NDArray
    diverged: bool


@dataclass(frozen=True)
class Lattice:
    """The pixels over which the fields lie: a problem's window, cut down to its visible classes.

    Attributes
    ----------
    labels
        Positions in `classes`, shaped (y, x), and `UNKNOWN` where nothing is visible.
    fill
        The pixels to draw.
    classes, codes, allowed
        For each visible class: its index in the problem's legend, its code, and whether it may be drawn.
    is_skewed
        Whether the labels are those of paint, kept areas or slivers, for want of other land.
    """

    labels: NDArray[np.uint8]
    fill: Flags
    classes: NDArray[np.uint8]
    codes: NDArray[np.int64]
    allowed: Flags
    is_skewed: bool = False

    @classmethod
    def from_problem(cls, problem: Problem) -> Self:
        labels = problem.fair_sample
        # With no other land to learn from, what was seen by choice has to serve.
        if is_skewed := not np.isin(labels, np.flatnonzero(problem.allowed)).any():
            labels = problem.classes.copy()
        visible = labels != UNKNOWN
        classes, positions = np.unique(labels[visible], return_inverse=True)
        if not len(classes):
            raise ModelError(
                "SCCAR learns from the land around the mask and none is visible, "
                "so leave some unmasked or choose the neighborhood model."
            )
        if not problem.allowed[classes].any():
            names = ", ".join(problem.legend.classes[index].name for index in classes)
            raise ModelError(
                f"SCCAR draws only classes that it sees around the mask ({names}) and all are ruled out, "
                "so allow one or choose the neighborhood model."
            )
        labels[visible] = positions
        return cls(
            labels, problem.fill, classes, problem.legend.codes[classes], problem.allowed[classes], is_skewed
        )

    @property
    def cells(self) -> int:
        """How many latent values the model has: pixels times classes."""
        return self.labels.size * len(self.classes)

    def probabilities(self, draw: Draw, temperature: float) -> NDArray[np.float32]:
        """The chance of each class at each pixel to fill, given one draw. It is shaped (pixel, class)."""
        # Class by class, NumPy's loops are long ones. A matrix product would wake BLAS's threads.
        omega = np.ascontiguousarray(draw.omega.T, np.float32)
        logits = np.einsum("jk,ji->ki", draw.correlation.astype(np.float32), omega)
        logits[~self.allowed] = -np.inf
        logits -= logits.max(axis=0)
        logits /= np.float32(np.clip(temperature, 1e-20, 1e20))
        odds = np.exp(logits, out=logits)
        odds /= odds.sum(axis=0)
        return odds.T

    def complete(self, probabilities: NDArray, rng: np.random.Generator) -> NDArray[np.uint8]:
        """A label for each pixel to fill."""
        ladder = np.array(list(accumulate(probabilities.T)))  # several times as fast as `cumsum`
        rungs = ladder[-1] * rng.random(len(probabilities), np.float32)
        return (ladder <= rungs).sum(axis=0, dtype=np.uint8)

    def members(self, completions: list[NDArray[np.uint8]]) -> NDArray[np.uint8]:
        """Completions as maps of the problem's own class indices, as a `Batch` holds them."""
        maps = np.full((len(completions), *self.fill.shape), UNKNOWN, np.uint8)
        maps[:, self.fill] = self.classes[np.array(completions)]
        return maps


class BaseSCCAR(ABC):
    """The model, short of a way to sample it."""

    name: str
    context = 20
    max_cells: int
    """The most pixels times visible classes that a window may have."""

    def check(self, legend: Legend, pixel_size: float | None) -> None:  # noqa: B027
        """Any legend and pixel size will do, since all is learned from the window itself."""

    def sample(self, problem: Problem, seed: int, temperature: float, cancel: Event) -> Iterator[Batch]:
        lattice = Lattice.from_problem(problem)
        for batch in self._batches(problem, lattice, seed, temperature, cancel):
            if not (batch.settled or problem.previews):
                continue
            if lattice.is_skewed:
                warning = f"{_SKEWED} {batch.diagnostics.get('warning', '')}".strip()
                batch = replace(batch, diagnostics={**batch.diagnostics, "warning": warning})
            yield batch

    def _batches(
        self, problem: Problem, lattice: Lattice, seed: int, temperature: float, cancel: Event
    ) -> Iterator[Batch]:
        if lattice.allowed.sum() == 1:
            yield from _foregone(problem, lattice)
            return
        if lattice.cells > self.max_cells:
            (height, width), classes = lattice.labels.shape, len(lattice.classes)
            raise TooLargeError(
                f"The mask and its context span {width:,} x {height:,} pixels with {classes} classes, and "
                f"{self.name} fits at most {self.max_cells // classes:,} pixels with that many, "
                "so mask less, coarsen the map or choose the neighborhood model."
            )
        yield from self._sample(lattice, problem.members, seed, temperature, cancel)

    @abstractmethod
    def _sample(
        self, lattice: Lattice, members: int, seed: int, temperature: float, cancel: Event
    ) -> Iterator[Batch]: ...


def _foregone(problem: Problem, lattice: Lattice) -> Iterator[Batch]:
    """With one class on offer there is nothing to fit."""
    label = lattice.allowed.argmax()
    name = problem.legend.classes[lattice.classes[label]].name
    diagnostics = {
        "sampler": "none",
        "warning": f"SCCAR draws only classes that it sees around the mask, and {name} is the only one on "
        "offer, so its completions are all the same and say nothing of the uncertainty.",
    }
    completion = np.full(lattice.fill.sum(), label, np.uint8)
    for indices in batches(problem.members, first=100, largest=100):
        yield Batch(lattice.members([completion] * len(indices)), diagnostics)
