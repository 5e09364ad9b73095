"""A learned model of change, and the evidence that it reads from a map."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from lulc_explorer.change.bayes import Network, posterior
from lulc_explorer.change.bins import Bins
from lulc_explorer.change.evidence import map_layers
from lulc_explorer.change.experts import read_expert_table
from lulc_explorer.core.files import StrPath
from lulc_explorer.errors import LegendError, SettingError
from lulc_explorer.legend import UNKNOWN, Legend
from lulc_explorer.store import Covariates, Grid, has_data, legend_of, legends_differ, name_of, on_grid

KINDS = ("none", "gain", "loss", "other")
"""The states of the node ``change``. Gain and loss are of the target, and other is any other new class."""

NONE, GAIN, LOSS, OTHER = range(4)


def class_states(legend: Legend) -> tuple[str, ...]:
    """The states of the nodes ``old`` and ``new``."""
    return tuple(f"{entry.code} {entry.name}" for entry in legend.classes)


def kinds_of_change(is_target: NDArray[np.bool_]) -> NDArray[np.uint8]:
    """The kind of each transition, by old class and new class."""
    old, new = is_target[:, None], is_target[None, :]
    cases = np.eye(len(is_target), dtype=bool), new & ~old, old & ~new
    return np.select(cases, (NONE, GAIN, LOSS), OTHER).astype(np.uint8)


def possible_kinds(is_target: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Whether a transition is of a kind, by old class, kind and new class."""
    return kinds_of_change(is_target)[:, None] == np.arange(len(KINDS))[:, None]


@dataclass(frozen=True, eq=False)
class ChangeModel:
    """What `learn` returns.

    Attributes
    ----------
    network
        Its nodes are ``old``, ``change``, ``new``, the layers derived from the map, and the covariates.
    legend, target
        The classes, and the codes whose gain and loss are modelled.
    bins
        How each layer's values become states.
    covariates, shares
        The user's layers by name, and the codes whose neighbourhood shares are evidence.
    patches
        For each kind of change, how many patches were observed of each size in pixels.
    scores
        The graph's log likelihood and BIC, in nats, on a sample that nothing was learned from.
    sample
        The rows that the graph was learned from, for `agreement` and `arc_strength`. They are not saved.
    notes
        What `learn` warned of. They are not saved.
    """

    network: Network
    legend: Legend
    target: tuple[int, ...]
    preset: str
    pixel_size: float | None
    bins: Mapping[str, Bins]
    covariates: tuple[str, ...]
    shares: tuple[int, ...]
    patches: Mapping[str, Mapping[int, int]]
    scores: Mapping[str, float]
    sample: pd.DataFrame | None = field(default=None, repr=False)
    notes: tuple[str, ...] = ()

    @property
    def outcome(self) -> str:
        """The node that evidence is brought to bear on."""
        return "change" if "change" in self.network.states else "new"

    @property
    def is_target(self) -> NDArray[np.bool_]:
        return np.isin(self.legend.codes, self.target)

    def with_table(self, node: str, table: ArrayLike | pd.DataFrame | StrPath) -> Self:
        """This model with an expert's table, or rows of it, from an array, a data frame or a CSV file."""
        if isinstance(table, str) or hasattr(table, "__fspath__"):
            table = read_expert_table(table, self.network.table(node))  # type: ignore[arg-type]
        network = self.network.with_table(node, table)
        return replace(self, network=network).checked()

    def checked(self) -> Self:
        """Refuse tables that contradict what the states of ``change`` mean."""
        if self.outcome == "change":
            tables, possible = self.network.tables, possible_kinds(self.is_target)
            implied = posterior(self.network, "change", {"old": np.arange(len(possible))}, len(possible))
            wrong = (implied > 0) & (~possible.any(2) | (tables["new"] * ~possible).any(2))
            wrong &= posterior(self.network, "old", {}, 1).T > 0
            for old, kind in np.argwhere(wrong):
                raise SettingError(
                    f"The tables let {self.legend.classes[old].name} undergo the change {KINDS[kind]!r} "
                    "in a way that its definition rules out, so set those entries to 0."
                )
        return self

    def classes_of(self, cover: xr.DataArray) -> NDArray[np.uint8]:
        """The position in `legend` of each pixel of a loaded map."""
        if legends_differ(self.legend, own := legend_of(cover)):
            raise LegendError(
                f"The network was learned with the legend {self.legend.name}, and the codes of "
                f"{name_of(cover)} mean other things ({own.name})."
            )
        classes = self.legend.index(cover.values)
        classes[~(known := has_data(cover))] = UNKNOWN
        if len(strays := cover.values[known & (classes == UNKNOWN)]):
            raise LegendError(
                f"Class {strays[0]} of {name_of(cover)} was on neither map that the network learned from, "
                "so learn from maps that have it, or merge it into another."
            )
        return classes

    def covariate_states(self, covariates: Covariates, grid: Grid, pixels: NDArray) -> dict[str, NDArray]:
        """The states at flat `pixels` of those covariates that are given. The others will be summed out."""
        states = {}
        for name in covariates:
            if name not in self.covariates:
                known = ", ".join(self.covariates) or "none"
                raise SettingError(f"The network has no covariate {name!r}: it was learned with {known}.")
            values, categories = on_grid(name, covariates[name], grid)
            if bool(categories) != bool(self.bins[name].categories):
                raise SettingError(
                    f"The covariate {name} is categories on one date and numbers on the other."
                )
            states[name] = self.bins[name].positions(values.ravel()[pixels], categories)
        return states

    def chances(
        self, classes: NDArray[np.uint8], grid: Grid, pixels: NDArray, covariates: Mapping[str, NDArray]
    ) -> NDArray[np.float64]:
        """The posterior of `outcome` at flat `pixels`, given a map and the covariates' states there."""
        evidence = dict(covariates)
        if "old" in self.network.states:
            evidence["old"] = classes.ravel()[pixels]
        if self.outcome == "new":
            return posterior(self.network, "new", evidence, len(pixels))
        for name, layer in map_layers(classes, grid, self.legend, self.is_target, self.shares):
            if name in self.bins:
                evidence[name] = self.bins[name].positions(layer.ravel()[pixels])
        chances = posterior(self.network, "change", evidence, len(pixels))
        # Counted tables can hold a row of evidence impossible, and the prior that it then gets ignores `old`.
        chances *= possible_kinds(self.is_target).max(2)[evidence["old"]]
        chances[:, NONE] += 1e-12
        chances /= (chances @ np.ones(len(KINDS)))[:, None]
        return chances
