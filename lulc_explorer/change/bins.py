"""Turning a layer's values into a node's states, in the same way on every date."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

MAX_STATES = 100


@dataclass(frozen=True)
class Bins:
    """Either `edges`, each the top of its bin, or the names of `categories`."""

    edges: tuple[float, ...] = ()
    categories: tuple[str, ...] = ()

    @classmethod
    def learn(cls, values: NDArray, count: int) -> Self:
        """Up to `count` bins that hold equal shares of `values`, which are finite and not all equal."""
        distinct = np.unique(values)
        if len(distinct) <= count:
            return cls(tuple(distinct[:-1].tolist()))
        edges = np.quantile(values, np.arange(1, count) / count, method="lower")
        return cls(tuple(np.unique(np.minimum(edges, distinct[-2])).tolist()))

    @property
    def states(self) -> tuple[str, ...]:
        if self.categories:
            return self.categories
        for digits in range(3, 18):
            tops = [np.format_float_positional(e, digits, fractional=False, trim="-") for e in self.edges]
            if len(set(tops)) == len(tops):
                break
        return (f"up to {tops[0]}", *(f"{low} to {high}" for low, high in pairwise(tops)), f"over {tops[-1]}")

    def positions(self, values: NDArray, categories: tuple[str, ...] = ()) -> NDArray[np.int8]:
        """Each value's state, and -1 for NaN or a new category. Values may be positions in `categories`."""
        missing = np.isnan(values)
        if self.categories:
            lookup = [self.categories.index(name) if name in self.categories else -1 for name in categories]
            return np.array([*lookup, -1], np.int8)[np.where(missing, -1, values).astype(np.intp)]
        states = np.zeros(values.shape, np.int8)
        for edge in self.edges:
            states += values > edge
        states[missing] = -1
        return states
