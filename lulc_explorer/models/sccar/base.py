"""What the two samplers have in common as models."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from threading import Event

import numpy as np

from lulc_explorer.errors import SettingError, TooLargeError
from lulc_explorer.legend import Legend
from lulc_explorer.models.protocol import Batch, Problem, batches
from lulc_explorer.models.sccar.window import Window


class BaseSCCAR(ABC):
    """The model, short of a way to sample it."""

    name: str
    context = 20
    max_cells: int
    """The most pixels times visible classes that a window may have."""

    def check(self, legend: Legend, pixel_size: float | None) -> None:  # noqa: B027
        """Any legend and pixel size will do, since all is learned from the window itself."""

    def sample(self, problem: Problem, seed: int, temperature: float, cancel: Event) -> Iterator[Batch]:
        window = Window.from_problem(problem)
        if window.allowed.sum() == 1:
            yield from _foregone(problem, window)
            return
        if window.cells > self.max_cells:
            (height, width), classes = window.labels.shape, len(window.classes)
            raise TooLargeError(
                f"The mask and its context span {width:,} x {height:,} pixels with {classes} classes, and "
                f"{self.name} fits at most {self.max_cells // classes:,} pixels with that many, "
                "so mask less, coarsen the map or choose the neighborhood model."
            )
        yield from self._sample(window, problem.members, seed, temperature, cancel)

    @abstractmethod
    def _sample(
        self, window: Window, members: int, seed: int, temperature: float, cancel: Event
    ) -> Iterator[Batch]: ...


def check_count(name: str, value: int, least: int) -> int:
    if not isinstance(value, int | np.integer) or value < least:
        raise SettingError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def _foregone(problem: Problem, window: Window) -> Iterator[Batch]:
    """With one class on offer there is nothing to fit."""
    label = window.allowed.argmax()
    name = problem.legend.classes[window.classes[label]].name
    diagnostics = {
        "sampler": "none",
        "warning": f"SCCAR draws only classes that it sees around the mask, and {name} is the only one on "
        "offer, so its completions are all the same and say nothing of the uncertainty.",
    }
    completion = np.full(window.fill.sum(), label, np.uint8)
    for indices in batches(problem.members, first=100, largest=100):
        yield Batch(window.members([completion] * len(indices)), diagnostics)
