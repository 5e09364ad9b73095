"""How much land changes. It is counted on every pixel, so no sample can bias it."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lulc_explorer.change.bayes import Network, count, posterior
from lulc_explorer.change.bayes.network import normalized
from lulc_explorer.change.model import NONE, possible_kinds

_BORROWED = 10  # pixels that a class borrows from the pooled counts; they decide when it has none of its own
_UNSEEN = 0.01  # of a pixel, so that what has not yet happened is unlikely but not impossible


def with_rates(network: Network, transitions: NDArray, is_target: NDArray[np.bool_]) -> Network:
    """Make each class change at its observed rates, and add the node ``new`` to say into what."""
    possible = possible_kinds(is_target)
    counts = transitions[:, None] * possible
    by_kind, feasible = counts.sum(2), possible.max(2)
    pooled = np.array([by_kind[is_target == side].sum(0) for side in is_target])
    pooled[pooled.sum(1) == 0, NONE] = (
        1 / _UNSEEN**2
    )  # a target that is new on the later map is taken to stay
    rates = normalized(by_kind + _BORROWED * normalized((pooled + _UNSEEN) * feasible))

    destinations = normalized(counts + _BORROWED * normalized((counts.sum(0) + _UNSEEN) * possible))
    destinations = np.where(feasible[..., None], destinations, possible[:, [NONE]])

    # Where change has other parents than old, its table is raked until it implies those rates.
    axis = network.parents["change"].index("old")
    table = np.moveaxis(network.tables["change"], axis, -2) + 1e-12
    for _ in range(20):
        tables = {**network.tables, "change": np.moveaxis(table := normalized(table * feasible), -2, axis)}
        network = replace(network, tables=tables)
        implied = posterior(network, "change", {"old": np.arange(len(rates))}, len(rates))
        table = table * rates / implied.clip(1e-300) if table.ndim > 2 else rates
    return Network(
        {**network.states, "new": network.states["old"]},
        {**network.parents, "new": ("old", "change")},
        {**network.tables, "old": normalized(network.tables["old"] + 1e-12), "new": destinations},
    )


def with_persistence(network: Network, data: pd.DataFrame) -> Network:
    """Where the sample has no case of a combination of parents, keep the old class and do not guess."""
    parents, table = network.parents["new"], network.tables["new"].copy()
    unseen = np.nonzero(count(data, parents) == 0)
    table[unseen] = np.eye(table.shape[-1])[unseen[parents.index("old")]]
    return replace(network, tables={**network.tables, "new": table})
