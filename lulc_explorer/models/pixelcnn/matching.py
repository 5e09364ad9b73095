"""A map's classes as the network's own: the same ones, or for a foreign map the nearest."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.optimize import linear_sum_assignment
from scipy.special import logit

from lulc_explorer.core.window import Flags
from lulc_explorer.errors import ModelError
from lulc_explorer.legend import NLCD, UNKNOWN, Legend
from lulc_explorer.models.pixelcnn.config import OTHER_WAYS, PixelCNNConfig

# How often a pixel's neighbour is of its own class, in the training maps at 30 m.
COHESION = {11: 0.97, 21: 0.57, 22: 0.54, 23: 0.6, 24: 0.7, 31: 0.76, 41: 0.78, 42: 0.84}
COHESION |= {43: 0.68, 52: 0.9, 71: 0.78, 81: 0.82, 82: 0.91, 90: 0.77, 95: 0.73}
USUAL_COHESION = 0.78
# The networks draw roads and shores with these, so no other class should borrow them.
DISTINCT_GROUPS = ("developed", "water")


@dataclass(frozen=True)
class Match:
    """`table` turns indices into the map's `legend` into the network's, and the rest into `UNKNOWN`."""

    legend: Legend
    table: NDArray[np.uint8]
    foreign: bool

    @property
    def merged(self) -> int:
        """How many classes have to share with a commoner one."""
        own = self.table[self.table != UNKNOWN]
        return len(own) - len(np.unique(own))

    def diagnostics(
        self, config: PixelCNNConfig, classes: NDArray[np.uint8], allowed: Flags
    ) -> dict[str, str]:
        """The match, and a warning that names any class whose hectares the network cannot speak for."""
        own = self.table[: len(self.legend)]
        said = {"nlcd_match": self._reasons(config.legend.codes[own])} if self.foreign else {}
        counts = _counts(classes, self.legend)
        if (unmet := allowed & (own == UNKNOWN) & (counts > 0)).any():
            said["warning"] = (
                f"These pixelcnn weights never met {self._names(unmet)} in training and draw none of it, "
                "so use the neighborhood model for its hectares."
            )
        elif self.merged:
            order = np.argsort(-counts, kind="stable")
            rare = np.ones(len(own), bool)
            rare[order[np.unique(own[order], return_index=True)[1]]] = False
            said["warning"] = (
                f"pixelcnn tells {len(own) - self.merged} classes apart and there are {len(own)} here, so it "
                f"drew {self._names(rare)} together with others, and gave each pixel whichever of them is "
                "observed nearest. Their hectares may be too few, or none."
            )
        return said

    def _reasons(self, stand_ins: NDArray[np.int64]) -> str:
        named, parts = self.legend.nearest_nlcd, []
        for code, own in zip(self.legend.codes.tolist(), stand_ins, strict=True):
            grouped = any(
                code in self.legend.groups.get(name, ()) and own in group
                for name, group in NLCD.groups.items()
            )
            reason = "legend" if named.get(code) == own else "group" if grouped else "texture"
            parts.append(f"{code} as {own} by {reason}")
        return ", ".join(parts)

    def _names(self, chosen: Flags) -> str:
        codes = self.legend.codes[chosen].tolist()
        if len(codes) == 1:
            return f"class {codes[0]} ({self.legend[codes[0]].name})"
        return f"classes {', '.join(map(str, codes))}"

    def inverse(self, classes: NDArray[np.uint8], fill: Flags, allowed: Flags) -> NDArray[np.uint8]:
        """The map's class for each of the network's. If any is shared, it has a column per pixel to fill."""
        width = np.count_nonzero(fill) if self.merged else 1
        theirs = np.full((int(self.table[self.table != UNKNOWN].max()) + 1, width), UNKNOWN, np.uint8)
        for own in range(len(theirs)):
            sharing = np.flatnonzero(allowed & (self.table[: len(allowed)] == own))
            if len(sharing) > 1 and (seen := np.isin(classes, sharing)).any():
                nearest = ndimage.distance_transform_edt(~seen, return_distances=False, return_indices=True)
                theirs[own] = classes[*nearest[:, fill]]
            elif len(sharing):
                theirs[own] = sharing[0]
        return theirs


def same_classes(config: PixelCNNConfig, legend: Legend) -> Match:
    return Match(legend, _table(config.legend.index(legend.codes)), foreign=False)


def match_classes(
    config: PixelCNNConfig, seen: Flags, legend: Legend, classes: NDArray[np.uint8], allowed: Flags
) -> Match:
    """`seen` marks the network's classes that training met. A few pixels of any other count as unknown."""
    if legend.is_nlcd or not config.legend.is_nlcd:
        table = same_classes(config, legend).table
        table[~np.isin(table, np.flatnonzero(seen))] = UNKNOWN
        counts, unseen = _counts(classes, legend), table[: len(legend)] == UNKNOWN
        is_common = counts[unseen].sum() > config.most_unseen * counts.sum()
        if not is_common and (allowed & ~unseen).any():
            return Match(legend, table, foreign=False)
        if not (config.general and config.legend.is_nlcd):
            entry = legend.classes[(counts * unseen).argmax()]
            fault = (
                f"never met class {entry.code} ({entry.name}) in training, and it is common here"
                if is_common
                else "have met none of the classes allowed"
            )
            raise ModelError(f"These pixelcnn weights {fault}, so {OTHER_WAYS}.")
    return nearest_classes(config, seen, legend, classes, allowed)


def nearest_classes(
    config: PixelCNNConfig, seen: Flags, legend: Legend, classes: NDArray[np.uint8], allowed: Flags
) -> Match:
    """Each class gets one of the network's to itself while they last, and the commoner have first choice."""
    # General networks have met every class of theirs as a stand-in.
    usable = np.flatnonzero(seen[: len(config.legend)] | config.general)
    counts = _counts(classes, legend)
    costs = _costs(legend, classes, counts, config.legend.codes[usable])
    order = np.argsort(-counts, kind="stable")
    common, rare = order[: len(usable)], order[len(usable) :]
    chosen = np.empty(len(legend), int)
    chosen[common] = linear_sum_assignment(costs[common] * np.sqrt(counts[common, None] + 1))[1]
    for index in rare:
        chosen[index] = chosen[common][
            (costs[index, chosen[common]] + 20 * (allowed[common] != allowed[index])).argmin()
        ]
    return Match(legend, _table(usable[chosen]), foreign=True)


def _costs(legend: Legend, classes: NDArray[np.uint8], counts: NDArray, codes: NDArray) -> NDArray:
    """How badly each of the NLCD `codes` stands in for each class: by the legend, by group, by texture."""
    costs = 0.3 * _texture_gaps(legend, classes, counts, codes) + 0.3 * ~np.isin(codes, list(COHESION))
    nearest = legend.nearest_nlcd
    named = np.array([nearest.get(code, 0) for code in legend.codes.tolist()])[:, None]
    costs += (named > 0) * (2 * (codes != named) + (codes // 10 != named // 10))
    for name, group in NLCD.groups.items():
        theirs, weight = np.isin(codes, group), 4 if name in DISTINCT_GROUPS else 1
        stated = np.isin(legend.codes, legend.groups.get(name, ()))[:, None]
        ours = np.where(named > 0, np.isin(named, group), stated)
        costs += (
            weight
            * (ours != theirs)
            * np.where((named > 0) | (name in legend.groups), 1, 0.05 * (weight > 1))
        )
    return costs


def _texture_gaps(legend: Legend, classes: NDArray[np.uint8], counts: NDArray, codes: NDArray) -> NDArray:
    """Cohesion counts against the map's own mean, since makers and pixel sizes shift it for every class."""
    pairs = [(classes[..., 1:], classes[..., :-1]), (classes[..., 1:, :], classes[..., :-1, :])]
    alike = sum(_counts(one[one == other], legend) for one, other in pairs)
    beside = sum(_counts(one[other != UNKNOWN], legend) for one, other in pairs)
    cohesion = logit((alike + USUAL_COHESION) / (beside + 1))
    cohesion -= np.average(cohesion, weights=counts + 1e-9)
    usual = logit([COHESION.get(code, USUAL_COHESION) for code in codes.tolist()]) - logit(USUAL_COHESION)
    return np.log1p(abs(cohesion[:, None] - usual))


def _counts(classes: NDArray[np.uint8], legend: Legend) -> NDArray[np.int64]:
    return np.bincount(classes.ravel(), minlength=UNKNOWN + 1)[: len(legend)]


def _table(own: NDArray[np.integer]) -> NDArray[np.uint8]:
    table = np.full(UNKNOWN + 1, UNKNOWN, np.uint8)
    table[: len(own)] = own
    return table
