"""Exact posteriors for millions of rows, by variable elimination over all rows at once.

pyAgrum's engines take one row of evidence at a time, and a map has nearly as many distinct rows as pixels.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lulc_explorer.change.bayes.graphs import check_nodes
from lulc_explorer.change.bayes.scores import check_size

_WORKING_CELLS = 500_000

Parents = Mapping[str, tuple[str, ...]]
Tables = Mapping[str, NDArray[np.float64]]

Factor = tuple[list[str], NDArray[np.float64]]
"""Nodes, and an array with an axis for the rows and then one for each node."""


def distinct_rows(columns: Sequence[NDArray], rows: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """One row of each kind, and every row's kind. Values are small integers from -1 up."""
    key, span = np.zeros(rows, np.int64), 1
    for column in columns:
        size = int(column.max(initial=0)) + 2
        if span * size >= 2**62:
            key, span = pd.factorize(key)[0], rows
        key *= size
        key += column
        span *= size
    kinds, distinct = pd.factorize(key)
    examples = np.empty(len(distinct), np.intp)
    examples[kinds] = np.arange(rows)
    return examples, kinds


def posterior(
    parents: Parents, tables: Tables, node: str, evidence: Mapping[str, NDArray], rows: int
) -> NDArray[np.float64]:
    """What `Network.posterior` returns."""
    check_nodes([node, *evidence], tables)
    examples, kinds = distinct_rows(list(evidence.values()), rows)
    evidence = {name: column[examples] for name, column in evidence.items()}
    result = np.empty((len(examples), tables[node].shape[-1]))
    _, patterns = distinct_rows(
        [column < 0 for column in evidence.values() if column.min(initial=0) < 0], len(examples)
    )
    for members in pd.Series(patterns).groupby(patterns).indices.values():
        seen = [name for name, column in evidence.items() if column[members[0]] >= 0 and name != node]
        needed, order, largest = _plan(parents, tables, node, seen)
        for batch in np.array_split(members, min(len(members), -(-len(members) * largest // _WORKING_CELLS))):
            states = {name: evidence[name][batch] for name in seen}
            factors = [_reduced([*parents[name], name], tables[name], states) for name in needed]
            result[batch] = _eliminate(factors, order, node)
    if node in evidence:
        known = evidence[node] >= 0
        result[known] = np.eye(result.shape[1])[evidence[node][known]]
    if (impossible := ~result.any(1)).any():
        result[impossible] = posterior(parents, tables, node, {}, 1)
    result /= result.sum(1, keepdims=True)
    return result[kinds]


def _plan(parents: Parents, tables: Tables, node: str, seen: list[str]) -> tuple[list[str], list[str], int]:
    """The tables that matter, an order for summing out hidden nodes, and the largest product on the way."""
    relevant = [node, *seen]
    for name in relevant:  # the tables of all but these and their ancestors sum to one
        relevant += [parent for parent in parents[name] if parent not in relevant]
    hidden = {name: {*parents[name], name} - {*seen} for name in relevant}
    needed = [name for name in relevant if hidden[name]]
    scopes = [hidden[name] for name in needed]

    def joined(name: str) -> dict[str, int]:
        return {other: tables[other].shape[-1] for scope in scopes if name in scope for other in scope}

    order, largest = [], tables[node].shape[-1]
    left = [name for name in relevant[1:] if name not in seen]
    while left:
        name = min(left, key=lambda candidate: math.prod(joined(candidate).values()))
        check_size(sizes := joined(name))
        scopes = [*(scope for scope in scopes if name not in scope), set(sizes) - {name}]
        largest = max(largest, math.prod(sizes.values()))
        left.remove(name)
        order.append(name)
    return needed, order, largest


def _reduced(family: list[str], table: NDArray, states: Mapping[str, NDArray]) -> Factor:
    seen, hidden = [n for n in family if n in states], [n for n in family if n not in states]
    table = table.transpose([family.index(n) for n in seen + hidden])
    cells = np.ravel_multi_index([states[n] for n in seen], table.shape[: len(seen)]) if seen else [0]
    return hidden, table.reshape(-1, *table.shape[len(seen) :]).take(cells, axis=0)


def _eliminate(factors: list[Factor], order: list[str], node: str) -> NDArray[np.float64]:
    for name in order:
        names, product = _product([factor for factor in factors if name in factor[0]])
        factors = [factor for factor in factors if name not in factor[0]]
        factors.append(([other for other in names if other != name], product.sum(1 + names.index(name))))
    return _product([factor for factor in factors if node in factor[0]])[1]


def _product(factors: list[Factor]) -> Factor:
    names = list(dict.fromkeys(name for scope, _ in factors for name in scope))
    product = np.ones(1)
    for scope, values in factors:
        values = values.transpose(0, *(1 + scope.index(name) for name in names if name in scope))
        product = product * np.expand_dims(
            values, [1 + i for i, name in enumerate(names) if name not in scope]
        )
    return names, product
