"""The pixels that a network is learned from, as rows of states, and the fitting of tables to them."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lulc_explorer.change.bayes import Arc, Network, fit_conditional, fit_network
from lulc_explorer.change.evidence import Bins
from lulc_explorer.change.history import History
from lulc_explorer.core.land import Covariate
from lulc_explorer.store import Covariates, read_covariate

SamplingDesign = Callable[[NDArray, int, np.random.Generator], list[NDArray]]
"""From each pixel's outcome and the number of outcomes, to three disjoint sets of positions."""

_ROWS_PER_OUTCOME, _ROWS = 40_000, 160_000
_STRIPS = 16  # of equal area from north to south; alternate ones check each other's probabilities


def stratified(truth: NDArray, states: int, rng: np.random.Generator) -> list[NDArray]:
    """Three disjoint samples that keep every case of a rare outcome, and most of them for fitting."""
    parts = []
    for state in range(states):
        cases = np.flatnonzero(truth == state)
        drawn = rng.choice(cases, min(len(cases), _ROWS_PER_OUTCOME, _ROWS // states), replace=False)
        parts.append(np.split(drawn, [len(drawn) // 10, len(drawn) // 10 + len(drawn) // 20]))
    return [np.sort(np.concatenate(part)) for part in zip(*parts, strict=True)]


def uniform(truth: NDArray, _states: int, rng: np.random.Generator) -> list[NDArray]:
    """Three disjoint samples of just under 4% each, as in the publication, and more on a small map."""
    size = min(len(truth), 3 * np.clip(len(truth) // 26, 2000, 100_000))
    return np.array_split(rng.choice(len(truth), size, replace=False), 3)


class PixelSample:
    """Three disjoint samples of a history's pixels: to find the graph, to score it, and to fit its tables.

    Parameters
    ----------
    classes
        The columns that are not layers, over all the history's pixels. The last is the outcome.
    derived
        Layers from the map. One that is constant is left out, whereas a constant covariate is refused.
    """

    def __init__(
        self,
        history: History,
        classes: dict[str, pd.Categorical],
        derived: Iterable[Covariate],
        covariates: Covariates,
        *,
        design: SamplingDesign,
        bins: int,
        seed: int,
    ) -> None:
        self.outcome, truth = [*classes.items()][-1]
        states = len(truth.categories)
        parts = design(truth.codes, states, np.random.default_rng(seed))
        rows = np.concatenate(parts)
        pixels = history.pixels[rows]
        columns = {name: column[rows] for name, column in classes.items()}
        self.bins: dict[str, Bins] = {}

        def add(layer: Covariate, cut: Bins) -> None:
            self.bins[layer.name] = cut
            columns[layer.name] = pd.Categorical.from_codes(cut.positions(layer, pixels), cut.states)

        for layer in derived:
            if (values := layer.values.ravel()[pixels]).min() < values.max():
                add(layer, Bins.learn(values, bins))
        for name in covariates:
            layer = read_covariate(name, covariates[name], history.grid)
            add(layer, Bins.of_covariate(layer, history.pixels, pixels, bins))

        data, (first, second, _) = pd.DataFrame(columns), np.cumsum([len(part) for part in parts])
        self.for_structure, self.for_scoring = data[:first], data[first:second]
        self.for_fitting = data[second:]
        self._fitted = truth.codes[parts[2]]
        kept, cases = (np.bincount(codes, minlength=states) for codes in (self._fitted, truth.codes))
        self._share_kept = np.where(kept, kept / cases.clip(1), 1)
        self.alternate_strips = parts[2] * _STRIPS // len(truth) % 2 == 0

    def counted(self, arcs: Sequence[Arc], *, prior: bool) -> Network:
        """Tables by counting, with each row weighted by the pixels that it stands for."""
        weights = 1 / self._share_kept[self._fitted]
        return fit_network(self.for_fitting, arcs, prior_size=prior, weights=weights / weights.min())

    def conditional(
        self, network: Network, *, patch_pixels: NDArray | float = 1, halves: NDArray | None = None
    ) -> Network:
        """`network` refitted to predict the outcome. `patch_pixels` is each outcome's mean patch size."""
        return fit_conditional(
            network,
            self.for_fitting,
            self.outcome,
            sampled=self._share_kept,
            # The pixels of a patch changed by one decision, so they count as one case between them.
            shrinkage=np.maximum(patch_pixels * self._share_kept, 1),
            ordered=[name for name, cut in self.bins.items() if cut.edges],
            context="old",
            halves=halves,
        )
