"""A network with its tables.

They are numpy arrays and not a pyAgrum `BayesNet`, because inference and fitting index them by whole columns
of rows, and pyAgrum's estimator refuses rows with gaps unless it runs EM.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from lulc_explorer.change.bayes.graphs import Arc, check_nodes, parents_of
from lulc_explorer.change.bayes.inference import Parents, Tables, posterior
from lulc_explorer.change.bayes.scores import count
from lulc_explorer.errors import SettingError


@dataclass(frozen=True, eq=False)
class Network:
    """A discrete Bayesian network. Each of `tables` has an axis for each parent, then one for its node."""

    states: Mapping[str, tuple[str, ...]]
    parents: Parents
    tables: Tables

    @property
    def arcs(self) -> list[Arc]:
        return [(parent, child) for child, parents in self.parents.items() for parent in parents]

    def table(self, node: str) -> pd.DataFrame:
        """The table of `node`: a row for each combination of its parents' states, a column for each state."""
        check_nodes([node], self.states)
        parents = self.parents[node]
        rows = (
            pd.MultiIndex.from_product([self.states[p] for p in parents], names=parents) if parents else None
        )
        return pd.DataFrame(
            self.tables[node].reshape(-1, len(self.states[node])), rows, list(self.states[node])
        )

    def with_table(self, node: str, table: ArrayLike | pd.DataFrame) -> Self:
        """This network with an expert's table for `node`.

        An array replaces the whole table. A data frame laid out like `table` replaces the rows that it has.
        """
        check_nodes([node], self.states)
        shape = self.tables[node].shape
        values = self._updated(node, table) if isinstance(table, pd.DataFrame) else np.asarray(table, float)
        if values.shape not in (shape, (np.prod(shape[:-1]), shape[-1])):
            raise SettingError(f"The table given for {node} has shape {values.shape}, and needs {shape}.")
        values = values.reshape(shape)
        # A spreadsheet rounds each entry, so sums are only near one.
        if (wrong := ~((values >= 0).all(-1) & np.isclose(values.sum(-1), 1, atol=0.02))).any():
            raise SettingError(
                f"The table given for {node} has the row {values[wrong][0].tolist()}, "
                "which is not a set of probabilities that sum to 1."
            )
        return replace(self, tables={**self.tables, node: normalized(values)})

    def posterior(self, node: str, evidence: Mapping[str, NDArray], rows: int) -> NDArray[np.float64]:
        """The distribution of `node` in each row, given the states of other nodes by position.

        A state of -1 is missing and is summed out. A row with no evidence gets the prior, and so does one
        that the network holds impossible.
        """
        return posterior(self.parents, self.tables, node, evidence, rows)

    def given(self, node: str, other: str) -> NDArray[np.float64]:
        """The distribution of `node` for each state of `other`, with all the rest summed out."""
        states = len(self.states[other])
        return self.posterior(node, {other: np.arange(states)}, states)

    def predict(self, node: str, evidence: pd.DataFrame) -> pd.DataFrame:
        """The exact posterior of `node` for each row of states. Missing values are summed out."""
        check_nodes(evidence, self.states)
        positions = {name: self._positions(name, evidence[name]) for name in evidence}
        found = self.posterior(node, positions, len(evidence))
        return pd.DataFrame(found, evidence.index, list(self.states[node]))

    def query(self, node: str, evidence: Mapping[str, str] | None = None) -> pd.Series:
        """The exact posterior of `node` given the states of any others."""
        return self.predict(node, pd.DataFrame(dict(evidence or {}), [node])).iloc[0]

    def _positions(self, node: str, states: pd.Series | pd.Index) -> NDArray[np.intp]:
        positions = pd.Index(self.states[node]).get_indexer(states.astype(str))
        if len(unknown := np.asarray(states)[(positions < 0) & np.asarray(states.notna())]):
            raise SettingError(
                f"The node {node} has no state {unknown[0]!r}: its states are {'; '.join(self.states[node])}."
            )
        return positions

    def _updated(self, node: str, rows: pd.DataFrame) -> NDArray[np.float64]:
        parents, values = self.parents[node], self.tables[node].copy()
        if {*rows.columns} != {*self.states[node]} or {*rows.index.names} - {None} != {*parents}:
            raise SettingError(
                f"The table given for {node} needs rows by its parents ({', '.join(parents) or 'none'}) "
                f"and the columns {'; '.join(self.states[node])}."
            )
        if rows.index.has_duplicates or (not parents and len(rows) != 1):
            raise SettingError(f"The table given for {node} has two rows for the same states of its parents.")
        where = tuple(self._positions(p, rows.index.get_level_values(p).fillna("")) for p in parents)
        values[where] = rows[list(self.states[node])].to_numpy(float)
        return values


def normalized(values: NDArray) -> NDArray[np.float64]:
    """Rows that sum to one. An empty row becomes uniform."""
    values = np.where(values.any(-1, keepdims=True), values, 1.0)
    return values / values.sum(-1, keepdims=True)


def fit_network(
    data: pd.DataFrame, arcs: Iterable[Arc], *, prior_size: float = 1, weights: NDArray | None = None
) -> Network:
    """Estimate each table from the rows that have its node and its parents.

    Parameters
    ----------
    prior_size
        The imaginary sample size of the Bayesian (BDeu) estimate. 0 gives maximum likelihood, under which
        a combination of parents that never occurs is left uniform.
    weights
        How many cases each row stands for.
    """
    if not prior_size >= 0:
        raise SettingError(f"The imaginary sample size is {prior_size}, and must be 0 or more.")
    data = data.astype("category")
    parents = parents_of(list(data), arcs)
    counts = {node: count(data, [*parents[node], node], weights) for node in data}
    return Network(
        {node: tuple(map(str, data[node].cat.categories)) for node in data},
        parents,
        {node: normalized(table + prior_size / table.size) for node, table in counts.items()},
    )
