"""Tables chosen to predict one node well.

Counting treats correlated evidence as if each piece were news, and leaves the rows of a rare outcome nearly
empty. Here each child of the outcome starts from its table with the outcome ignored. Every outcome then tilts
that table by a smooth curve over the child's bins, and the curves maximise the likelihood of the outcome
given all the rest. The result is an ordinary network.
"""

import math
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.optimize import minimize

from lulc_explorer.change.bayes.network import Network, normalized
from lulc_explorer.change.bayes.scores import cells_of, count

# Precisions of the Gaussian prior on a curve: its size and its bends, then the size and steps of its
# variation with the context.
_SIZE, _BEND, _CONTEXT_SIZE, _CONTEXT_STEP = 1.0, 40.0, 1.0, 40.0
_BACKOFF_ROWS = 20
_ITERATIONS = 80


def fit_conditional(
    network: Network,
    data: pd.DataFrame,
    outcome: str,
    *,
    sampled: NDArray,
    shrinkage: NDArray,
    ordered: Collection[str] = (),
    context: str | None = None,
) -> Network:
    """Refit the tables of the children of `outcome`. Its own table, and so its rates, stay as they are.

    Parameters
    ----------
    sampled
        For each state of the outcome, the share of its cases that are in `data`.
    shrinkage
        For each state of the outcome, how many rows count as one independent case.
    ordered
        The nodes whose states are in order, so that neighbouring states behave alike.
    context
        A node by whose state the curves of its children may differ.
    """
    truth = data[outcome].cat.codes.to_numpy()
    weights = 1 / sampled[truth]
    spread = shrinkage**-0.5
    spread[np.bincount(truth, weights).argmax()] = 0  # the others are measured against the commonest outcome
    children = [
        _Child(network, data, node, outcome, context, node in ordered, weights / weights.mean())
        for node, parents in network.parents.items()
        if outcome in parents and node in data
    ]
    if not children:
        return network
    design = sparse.hstack([child.design for child in children], format="csr")
    transposed = design.T.tocsr()
    cells, _ = cells_of(data, network.parents[outcome])
    rates = network.tables[outcome].reshape(-1, len(sampled))
    rates = np.where(cells[:, None] < 0, network.query(outcome).to_numpy(), rates[cells])
    # Sampling by outcome multiplies its odds by a known factor, so the tables describe the whole population.
    offset = np.log(np.maximum(rates * sampled, 1e-30))
    parameter_ends = np.cumsum([child.parameters * len(sampled) for child in children])
    cell_ends = np.cumsum([child.design.shape[1] for child in children])
    rows = np.arange(len(data))

    def tilted(point: NDArray) -> list[NDArray]:
        parts = np.split(point, parameter_ends[:-1])
        return [child.table(part, spread) for child, part in zip(children, parts, strict=True)]

    def loss(point: NDArray) -> tuple[float, NDArray]:
        tables = tilted(point)
        logits = offset + design @ np.log(np.concatenate([t.reshape(-1, len(sampled)) for t in tables]))
        error = np.exp(logits - logits[rows, truth, None])
        total = error @ np.ones(len(sampled))
        error /= total[:, None]
        error[rows, truth] -= 1
        parts = zip(children, tables, np.split(transposed @ error, cell_ends[:-1]), strict=True)
        slope = np.concatenate([child.slope(table, by_cell, spread) for child, table, by_cell in parts])
        return np.log(total).sum() + point @ point / 2, slope + point

    best = minimize(
        loss, np.zeros(parameter_ends[-1]), jac=True, method="L-BFGS-B", options={"maxiter": _ITERATIONS}
    )
    tables = {
        child.node: child.restored(table) for child, table in zip(children, tilted(best.x), strict=True)
    }
    return replace(network, tables={**network.tables, **tables})


class _Child:
    """One table as (context, other parents, state, outcome), and the map to it from whitened parameters."""

    def __init__(
        self,
        network: Network,
        data: pd.DataFrame,
        node: str,
        outcome: str,
        context: str | None,
        ordered: bool,
        weights: NDArray,
    ) -> None:
        parents = network.parents[node]
        given = sorted(
            (parent for parent in parents if parent != outcome), key=lambda parent: parent != context
        )
        cells, self.shape = cells_of(data, [*given, node])
        known = np.flatnonzero(cells >= 0)
        self.design = sparse.csr_array(
            (np.ones(len(known)), (known, cells[known])), (len(data), math.prod(self.shape))
        )
        self.node = node
        self.axes = [[*given, node, outcome].index(name) for name in (*parents, node)]

        # Thin rows borrow from the table with one parent fewer.
        base = normalized(count(data, [node], weights) + 1)
        for start in reversed(range(len(given))):
            base = normalized(count(data, [*given[start:], node], weights) + _BACKOFF_ROWS * base)
        states, self.contexts = self.shape[-1], self.shape[0] if context in given else 1
        self.base = base.reshape(self.contexts, -1, states, 1)
        self.parameters = (1 + self.contexts) * states
        self.shared = _prior_root(states, _SIZE, _BEND * ordered, 2)
        self.own = _prior_root(states, _CONTEXT_SIZE, _CONTEXT_STEP * ordered, 1)

    def table(self, parameters: NDArray, spread: NDArray) -> NDArray:
        curves = parameters.reshape(1 + self.contexts, -1, len(spread)) * spread
        table = self.base * np.exp(self.shared @ curves[0] + self.own @ curves[1:])[:, None]
        return table / table.sum(2, keepdims=True)

    def slope(self, table: NDArray, by_cell: NDArray, spread: NDArray) -> NDArray:
        """The gradient by parameter, from the gradient by the logarithm of each entry of `table`."""
        by_cell = by_cell.reshape(table.shape)
        by_curve = (by_cell - table * by_cell.sum(2, keepdims=True)).sum(1) * spread
        return np.concatenate([self.shared.T @ by_curve.sum(0), self.own.T @ by_curve], axis=None)

    def restored(self, table: NDArray) -> NDArray:
        return np.ascontiguousarray(table.reshape(*self.shape, -1).transpose(self.axes))


def _prior_root(states: int, size: float, roughness: float, order: int) -> NDArray:
    """A square root of the covariance whose precision penalises a curve's size and its differences."""
    differences = np.diff(np.eye(states), order, axis=0)
    return np.linalg.cholesky(np.linalg.inv(size * np.eye(states) + roughness * differences.T @ differences))
