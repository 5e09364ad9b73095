"""Structure from tests of independence: the algorithms that pyAgrum lacks."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import combinations

import pandas as pd
import pyagrum as gum

from lulc_explorer.change.bayes.graphs import Arc, Constraints
from lulc_explorer.change.bayes.scores import MAX_CELLS, independence_test

Neighbours = dict[str, list[str]]


class Discovery:
    """Searches over one data set, which share their G-tests."""

    def __init__(self, data: pd.DataFrame, alpha: float) -> None:
        self.data, self.alpha = data, alpha
        self.sizes = {name: len(data[name].cat.categories) for name in data}
        self._tested: dict[tuple[frozenset[str], frozenset[str]], tuple[float, float]] = {}

    def iamb(self, constraints: Constraints) -> list[Arc]:
        """Incremental association: Markov blankets, then the neighbours within them, then directions."""
        blankets = self._mutual(self._blanket)

        def between(x: str, y: str, *besides: str) -> list[str]:
            return min(([z for z in blankets[of] if z not in (x, y, *besides)] for of in (x, y)), key=len)

        near = self._mutual(lambda x: [y for y in blankets[x] if not self._separable(x, y, between(x, y))])
        colliders = sorted(
            (max(self._weakness(x, y, (*given, z)) for given in _subsets(between(x, y, z))), x, y, z)
            for z in near
            for x, y in combinations(near[z], 2)
            if y not in near[x]
        )
        directed = [arc for (p, _), x, y, z in colliders if p <= self.alpha for arc in ((x, z), (y, z))]
        edges = [(x, y) for x in near for y in near[x]]
        one_way = [arc for arc in edges if arc[::-1] in constraints.forbidden]
        return constraints.apply([*self._extend(constraints.apply(one_way + directed), edges), *edges])

    def mmpc(self) -> Neighbours:
        """Max-min parents and children: admit the node whose weakest association is the strongest."""

        def neighbours(x: str) -> list[str]:
            found: list[str] = []
            left = self._others(x)
            while left := [y for y in left if y not in found and not self._separable(x, y, found)]:
                found.append(min(left, key=lambda y: max(self._weakness(x, y, z) for z in _subsets(found))))
            return self._pruned(x, found)

        return self._mutual(neighbours)

    def hiton(self) -> Neighbours:
        """Semi-interleaved HITON-PC: admit nodes by association, unless those admitted explain it."""

        def neighbours(x: str) -> list[str]:
            found: list[str] = []
            for y in sorted(self._others(x), key=lambda y: self._weakness(x, y, ())):
                if not self._separable(x, y, found):
                    found.append(y)
            return self._pruned(x, found)

        return self._mutual(neighbours)

    def _blanket(self, x: str) -> list[str]:
        blanket: list[str] = []
        visited = set()
        # Tests on a finite sample can contradict each other and lead the search round in a circle.
        while frozenset(blanket) not in visited:
            visited.add(frozenset(blanket))
            left = [y for y in self._others(x) if y not in blanket and not self._independent(x, y, blanket)]
            if left:
                blanket.append(min(left, key=lambda y: self._weakness(x, y, blanket)))
            for y in blanket[:-1]:
                if self._independent(x, y, [z for z in blanket if z != y]):
                    blanket.remove(y)
        return blanket

    def _pruned(self, x: str, found: list[str]) -> list[str]:
        for y in list(found):
            if self._separable(x, y, [z for z in found if z != y]):
                found.remove(y)
        return found

    def _extend(self, directed: list[Arc], edges: list[Arc]) -> list[Arc]:
        """Direct the remaining edges by Meek's rules."""
        names = list(self.sizes)
        graph = gum.MixedGraph()
        graph.addNodes(len(names))
        for x, y in directed:
            graph.addArc(names.index(x), names.index(y))
        for x, y in edges:
            if (x, y) not in directed and (y, x) not in directed:
                graph.addEdge(names.index(x), names.index(y))
        return [(names[x], names[y]) for x, y in sorted(gum.MeekRules().propagateToDAG(graph).arcs())]

    def _mutual(self, search: Callable[[str], list[str]]) -> Neighbours:
        found = {x: search(x) for x in self.sizes}
        return {x: [y for y in found[x] if x in found[y]] for x in found}

    def _others(self, x: str) -> list[str]:
        return [y for y in self.sizes if y != x]

    def _separable(self, x: str, y: str, among: Sequence[str]) -> bool:
        return any(self._independent(x, y, given) for given in _subsets(among))

    def _independent(self, x: str, y: str, given: Iterable[str]) -> bool:
        return self._weakness(x, y, given)[0] > self.alpha

    def _weakness(self, x: str, y: str, given: Iterable[str]) -> tuple[float, float]:
        """The p-value, then the negated statistic to order those that underflow to zero."""
        key = frozenset((x, y)), frozenset(given)
        if key not in self._tested:
            if math.prod(self.sizes[name] for name in key[0] | key[1]) > MAX_CELLS:
                return 1.0, 0.0  # no sample could fill such a table
            result = independence_test(self.data, x, y, sorted(key[1]))
            self._tested[key] = result.p_value, -result.statistic
        return self._tested[key]


def _subsets(names: Sequence[str]) -> Iterator[tuple[str, ...]]:
    for size in range(len(names) + 1):
        yield from combinations(names, size)
