"""The names and colours that a raster carries, and whether they are those of a published legend."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np

from lulc_explorer.legend import LARGEST_CODE, MAX_CLASSES, LandClass, Legend
from lulc_explorer.store.legends.published import BUILT_IN_LEGENDS, CORINE_GRID

_PUBLISHED = (*BUILT_IN_LEGENDS.values(), CORINE_GRID)
_parse = lru_cache(maxsize=32)(Legend.from_json)


@dataclass(frozen=True)
class ClassTable:
    """Names and ``#rrggbb`` colours by code. Files list many more codes than they use."""

    names: Mapping[int, str] = field(default_factory=dict)
    colors: Mapping[int, str] = field(default_factory=dict)

    @property
    def nodata(self) -> list[int]:
        return [code for code, name in self.names.items() if means_nodata(code, name)]

    def published(self, codes: set[int]) -> Legend | None:
        """The built-in legend whose very names, or else very colours, the table gives to a map of `codes`."""
        names = self._real_names()
        for legend in _PUBLISHED:
            official = {entry.code: entry for entry in legend.classes}
            shared = (names.keys() if names else codes) & official.keys()
            if not shared or (codes & names.keys()) - shared:
                continue
            if names:
                agreed = [_same_name(names[code], official[code].name) for code in shared]
                merged = [_stems(group) for group, members in legend.groups.items() if len(members) > 1]
                if len(agreed) > 1 and all(agreed) and not any(_stems(names[n]) in merged for n in shared):
                    return legend
            elif codes - {0} <= shared and all(self.colors.get(n) == official[n].color for n in shared):
                return legend
        return None

    def legend(self, codes: set[int]) -> Legend | None:
        """The legend that the table implies for a map of `codes`, or None if it names none of them."""
        if published := self.published(codes):
            return published
        names = self._real_names()
        if not 0 < len(codes & names.keys() if codes else names) <= MAX_CLASSES:
            return None
        kept = names.keys() if len(names.keys() | codes) <= MAX_CLASSES else names.keys() & codes
        classes = (LandClass(code, names[code], LandClass.unnamed(code).color) for code in kept)
        return self.coloured(Legend("The map's own classes", tuple(classes)))

    def coloured(self, legend: Legend) -> Legend:
        """`legend` in the table's colours, unless they would not tell its classes apart."""
        colors = [self.colors.get(entry.code, entry.color) for entry in legend.classes]
        greys = all(color[1:3] == color[3:5] == color[5:] for color in colors)
        if greys or 2 * len(set(colors)) < len(colors):
            return legend
        classes = (replace(old, color=new) for old, new in zip(legend.classes, colors, strict=True))
        return Legend(legend.name, tuple(classes), legend.groups)

    def _real_names(self) -> dict[int, str]:
        return {
            code: name
            for code, name in self.names.items()
            if not re.fullmatch(r"(class)?[\s_\d.-]*", name, re.IGNORECASE)
            and not means_nodata(code, name)
            and abs(code) <= LARGEST_CODE
        }


def means_nodata(code: int, name: str) -> bool:
    word = re.sub(r"[\W_]", "", name).casefold()
    return word in ("nodata", "nodatavalue") or (code == 0 and word in ("background", "unclassified"))


def stored_legend(attrs: Mapping) -> Legend | None:
    """The legend that this package attached to an array or wrote in a file."""
    stored = attrs.get("legend")
    if isinstance(stored, Legend):
        return stored
    return _parse(stored) if isinstance(stored, str) and stored.startswith('{"name"') else None


def flag_names(attrs: Mapping) -> dict[int, str]:
    """Class names from the CF attributes ``flag_values`` and ``flag_meanings``."""
    if "flag_meanings" not in attrs:
        return {}
    codes = re.findall(r"-?\d+(?:\.\d*)?", " ".join(map(str, np.ravel(attrs.get("flag_values", [])))))
    names = " ".join(map(str, np.ravel(attrs["flag_meanings"]))).split()
    if len(codes) != len(names):
        return {}
    return {int(float(code)): name.replace("_", " ") for code, name in zip(codes, names, strict=True)}


def _same_name(one: str, other: str) -> bool:
    """Editions reorder, shorten and misspell the names: "Hay/Pasture", "Herbaceuous"."""
    first, second = _stems(one), _stems(other)
    return bool(first) and (first <= second or second <= first)


def _stems(name: str) -> set[str]:
    return {word[:4] for word in re.findall(r"[a-z]+", name.casefold())}
