"""Counts, network scores and tests of independence, in nats.

pyAgrum has its own, but its Dirichlet scores are only good to about 1e-5, its AIC charges a bit and not a nat
for each parameter, and its tests drop the degrees of freedom of empty strata.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import chdtrc, gammaln, xlogy

from lulc_explorer.change.bayes.graphs import Arc, parents_of
from lulc_explorer.errors import SettingError, TooLargeError

MAX_CELLS = 10_000_000
"""The most entries in one probability table."""

SCORES = ("loglik", "aic", "bic", "bde", "k2")


class Independence(NamedTuple):
    statistic: float
    degrees_of_freedom: int
    p_value: float


def check_size(sizes: Mapping[str, int]) -> None:
    if (cells := math.prod(sizes.values())) > MAX_CELLS:
        raise TooLargeError(
            f"The table over {', '.join(sizes)} would have {cells:,} entries, too many to hold in memory "
            f"(the limit is {MAX_CELLS:,}), so use fewer parents or fewer bins."
        )


def cells_of(data: pd.DataFrame, names: Sequence[str]) -> tuple[NDArray[np.int64], tuple[int, ...]]:
    """Each row's flat position in the table over `names` (-1 where a value is missing), and its shape."""
    columns = [pd.Categorical(data[name]) for name in names]
    shape = tuple(len(column.categories) for column in columns)
    check_size(dict(zip(names, shape, strict=True)))
    cells, missing = np.zeros(len(data), np.int64), np.zeros(len(data), bool)
    for column, size in zip(columns, shape, strict=True):
        cells = cells * size + column.codes
        missing |= column.codes < 0
    cells[missing] = -1
    return cells, shape


def count(data: pd.DataFrame, names: Sequence[str], weights: NDArray | None = None) -> NDArray[np.float64]:
    """The contingency table over `names`, one axis each, from the rows that have all of them."""
    cells, shape = cells_of(data, names)
    return np.bincount(cells + 1, weights, math.prod(shape) + 1)[1:].reshape(shape).astype(float)


def score(data: pd.DataFrame, arcs: Iterable[Arc], *, kind: str = "bic", prior_size: float = 1) -> pd.Series:
    """Each node's share of a graph's score. Their sum is the score, and higher is better.

    Parameters
    ----------
    kind
        ``loglik``; ``aic``, which subtracts the number of parameters; ``bic``, which subtracts ln(n) / 2
        for each; or the marginal likelihoods ``bde`` (BDeu) and ``k2``.
    prior_size
        The imaginary sample size of ``bde``.
    """
    if kind not in SCORES:
        raise SettingError(f"There is no score {kind!r}: choose from {', '.join(SCORES)}.")
    data = data.astype("category")
    families = parents_of(list(data), arcs).items()
    return pd.Series({node: _family(count(data, [*of, node]), kind, prior_size) for node, of in families})


def _family(counts: NDArray, kind: str, prior_size: float) -> float:
    states, totals = counts.shape[-1], counts.sum(-1)
    if kind in ("bde", "k2"):
        prior = prior_size / counts.size if kind == "bde" else 1.0
        by_row = gammaln(prior * states) - gammaln(prior * states + totals)
        return by_row.sum() + (gammaln(prior + counts) - gammaln(prior)).sum()
    price = {"loglik": 0, "aic": 1, "bic": math.log(max(counts.sum(), 1)) / 2}[kind]
    return xlogy(counts, counts).sum() - xlogy(totals, totals).sum() - price * totals.size * (states - 1)


def independence_test(
    data: pd.DataFrame, x: str, y: str, given: Sequence[str] = (), *, test: str = "mi"
) -> Independence:
    """Test whether `x` and `y` are independent `given` others, by ``mi`` (the G-test) or Pearson's ``x2``."""
    if test not in ("mi", "x2"):
        raise SettingError(f"There is no test {test!r}: choose mi or x2.")
    counts = count(data, [*given, x, y])
    rows, columns = counts.shape[-2:]
    counts = counts.reshape(-1, rows, columns)
    freedom = len(counts) * (rows - 1) * (columns - 1)
    counts = counts[counts.any((1, 2))]
    expected = counts.sum(2, keepdims=True) * counts.sum(1, keepdims=True) / counts.sum((1, 2), keepdims=True)
    seen, expected = counts[expected > 0], expected[expected > 0]
    terms = 2 * xlogy(seen, seen / expected) if test == "mi" else (seen - expected) ** 2 / expected
    statistic = max(float(terms.sum()), 0.0)
    return Independence(statistic, freedom, float(chdtrc(freedom, statistic)) if freedom else 1.0)
