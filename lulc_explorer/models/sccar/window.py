"""A problem as SCCAR sees it, and the completions that a draw from its posterior implies."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from lulc_explorer.errors import ModelError
from lulc_explorer.legend import UNKNOWN
from lulc_explorer.models.protocol import Problem


class Draw(NamedTuple):
    """One state of a chain. `omega` is shaped (pixel to fill, class)."""

    omega: NDArray
    m: NDArray
    tau: NDArray
    rho: NDArray
    correlation: NDArray
    diverged: bool


@dataclass(frozen=True)
class Window:
    """A problem cut down to its visible classes.

    Attributes
    ----------
    labels
        Positions in `classes`, shaped (y, x), and `UNKNOWN` where nothing is visible.
    fill
        The pixels to draw.
    classes, codes, allowed
        For each visible class: its index in the problem's legend, its code, and whether it may be drawn.
    """

    labels: NDArray[np.uint8]
    fill: NDArray[np.bool_]
    classes: NDArray[np.uint8]
    codes: NDArray[np.int64]
    allowed: NDArray[np.bool_]

    @classmethod
    def from_problem(cls, problem: Problem) -> Self:
        visible = problem.classes != UNKNOWN
        classes, positions = np.unique(problem.classes[visible], return_inverse=True)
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
        labels = problem.classes.copy()
        labels[visible] = positions
        return cls(labels, problem.fill, classes, problem.legend.codes[classes], problem.allowed[classes])

    @property
    def cells(self) -> int:
        """How many latent values the model has: pixels times classes."""
        return self.labels.size * len(self.classes)

    def probabilities(self, draw: Draw, temperature: float) -> NDArray[np.float64]:
        """The chance of each class at each pixel to fill, given one draw."""
        logits = np.where(self.allowed, draw.omega @ draw.correlation, -np.inf)
        return softmax(logits / temperature, axis=1)

    def complete(self, probabilities: NDArray, rng: np.random.Generator) -> NDArray[np.uint8]:
        """A label for each pixel to fill."""
        ladder = probabilities.cumsum(axis=1)
        return (ladder <= rng.random((len(ladder), 1)) * ladder[:, -1:]).sum(axis=1, dtype=np.uint8)

    def members(self, completions: list[NDArray[np.uint8]]) -> NDArray[np.uint8]:
        """Completions as maps of the problem's own class indices, as a `Batch` holds them."""
        maps = np.full((len(completions), *self.fill.shape), UNKNOWN, np.uint8)
        maps[:, self.fill] = self.classes[np.array(completions)]
        return maps
