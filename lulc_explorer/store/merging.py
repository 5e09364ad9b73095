"""Merging classes into fewer before modelling."""

from collections.abc import Iterable, Mapping

from numpy.typing import NDArray

from lulc_explorer.errors import LegendError
from lulc_explorer.legend import LandClass, Legend, Selection
from lulc_explorer.store.windowed import Windowed

Merges = Mapping[str, Selection] | Iterable[str]
"""New classes, as ``{"Forest": [41, 42, 43]}`` or ``["Forest=41-43"]``."""


def merge_classes(pixels: Windowed, legend: Legend, merges: Merges) -> tuple[Windowed, Legend]:
    """Each merged class takes the lowest code among its members, and that member's colour.

    A group such as ``developed`` is dropped if a merged class lies partly in it, so that it is asked for.
    """
    new_code: dict[int, int] = {}
    classes = []
    for name, selection in merge_pairs(merges):
        members = legend.select(selection)
        if not members:
            raise LegendError(f"The merged class {name!r} has no members.")
        if twice := new_code.keys() & set(members):
            raise LegendError(f"Class {min(twice)} is in two merged classes, one of them {name!r}.")
        new_code |= dict.fromkeys(members, members[0])
        classes.append(LandClass(members[0], name, legend[members[0]].color))
    classes += [entry for entry in legend.classes if entry.code not in new_code]
    groups = {
        name: tuple(new_code.get(code, code) for code in group)
        for name, group in legend.groups.items()
        if all((old in group) == (new in group) for old, new in new_code.items())
    }
    return _Merged(pixels, new_code), Legend(f"{legend.name}, merged", tuple(classes), groups)


def merge_pairs(merges: Merges) -> Iterable[tuple[str, Selection]]:
    if isinstance(merges, Mapping):
        return merges.items()
    pairs = []
    for text in [merges] if isinstance(merges, str) else merges:
        name, _, members = (part.strip() for part in text.partition("="))
        if not name or not members:
            raise LegendError(
                f"Cannot read the merge {text!r}: write a name and classes, as in Forest=41-43."
            )
        pairs.append((name, members))
    return pairs


class _Merged(Windowed):
    def __init__(self, source: Windowed, new_code: dict[int, int]) -> None:
        self.source, self.new_code = source, new_code
        self.shape, self.dtype, self.nodata = source.shape, source.dtype, source.nodata

    def read(self, rows: slice, columns: slice) -> NDArray:
        return self._recode(self.source.read(rows, columns))

    def glance(self, rows: slice, columns: slice, step: int) -> NDArray:
        return self._recode(self.source.glance(rows, columns, step))

    def _recode(self, codes: NDArray) -> NDArray:
        merged = codes.copy()
        for old, new in self.new_code.items():
            if old != new and (found := codes == old).any():
                merged[found] = new
        return merged
