"""Learning a model from two maps: where change happens, and apart from that, how much."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from lulc_explorer.change.bayes import (
    Arc,
    Constraints,
    fit_conditional,
    fit_network,
    learn_structure,
    score,
)
from lulc_explorer.change.bins import MAX_STATES, Bins
from lulc_explorer.change.evidence import map_layers, share_classes
from lulc_explorer.change.history import History
from lulc_explorer.change.model import KINDS, ChangeModel, class_states
from lulc_explorer.change.rates import with_persistence, with_rates
from lulc_explorer.core.memory import check_memory
from lulc_explorer.core.runs import check_count, check_seed
from lulc_explorer.errors import SettingError, TooLargeError
from lulc_explorer.legend import Selection
from lulc_explorer.store import MAX_COVARIATES, Covariates, Grid, loaded, on_grid, warn_notes


class Preset(NamedTuple):
    structure: str
    parameters: str
    bins: int


PRESETS = {"default": Preset("tree", "conditional", 16), "publication": Preset("mmhc", "bayes", 2)}
PARAMETERS = ("conditional", "bayes", "mle")

_RESERVED = re.compile(r"|old|new|change|target_(distance|adjacent|region)|same_adjacent|share_-?\d+")
_ROWS_PER_OUTCOME, _ROWS = 40_000, 160_000
_STRIPS = 16  # of equal area from north to south; alternate ones check each other's probabilities


def learn(
    before: xr.DataArray | None,
    after: xr.DataArray,
    covariates: Covariates | None = None,
    *,
    target: Selection | None = None,
    preset: str = "default",
    without_old: bool = False,
    structure: str | Sequence[Arc] | None = None,
    required: Sequence[Arc] = (),
    forbidden: Sequence[Arc] = (),
    parameters: str | None = None,
    bins: int | None = None,
    seed: int = 0,
) -> ChangeModel:
    """Learn how land cover changed from `before` to `after`.

    Parameters
    ----------
    before, after
        Two maps with one legend. `before` is moved onto the grid of `after`.
    covariates
        Layers by name, on any grid, as they were at the date of `before`. NaN is missing.
    target
        The classes whose gain and loss are modelled. The default is the legend's ``developed`` group, or
        where it has none, the class that grew most.
    preset
        ``"default"``, or ``"publication"`` for that recipe. It sets `structure`, `parameters` and `bins`.
    without_old
        Explain `after` by the covariates alone, such as image bands. `before` may then be None.
    structure
        One of `ALGORITHMS`, or an expert's arcs as (parent, child).
    required, forbidden
        Arcs that the graph must have, and must not.
    parameters
        ``"conditional"`` chooses tables that predict the outcome well. ``"bayes"`` and ``"mle"`` count.
    bins
        The most bins that a layer is cut into.
    seed
        Picks the three disjoint samples, for structure, scoring and fitting.
    """
    covariates = {} if covariates is None else covariates
    recipe = _recipe(preset, parameters, bins)
    constraints, rng = Constraints(required, forbidden), np.random.default_rng(check_seed(seed))
    _check_covariates(covariates, without_old)
    if before is None and not without_old:
        raise SettingError(
            "There is no earlier map, so give one, or ask for the model without the old cover."
        )
    after = loaded(after)
    check_memory(after.size * (48 + len(covariates)), "Learning from these maps", "crop or coarsen them")
    history = History(None if without_old else before, after, target, preset)
    grid, legend, is_target = history.grid, history.legend, history.is_target

    names = class_states(legend)
    by_kind = preset == "default" and not without_old
    outcome, states, truth = ("change", KINDS, history.kinds) if by_kind else ("new", names, history.new)
    parts = _balanced(truth, len(states), rng) if preset == "default" else _uniform(len(truth), rng)
    rows, fitted = np.concatenate(parts), truth[parts[2]]
    kept, cases = (np.bincount(values, minlength=len(states)) for values in (fitted, truth))
    sampled = np.where(kept, kept / cases.clip(1), 1)

    columns = {} if without_old else {"old": pd.Categorical.from_codes(history.old[rows], names)}
    columns[outcome] = pd.Categorical.from_codes(truth[rows], states)
    shares = share_classes(history.start, legend, is_target) if by_kind else []
    derived = map_layers(history.start, grid, legend, is_target, shares) if by_kind else iter(())
    cuts = {}
    for name, cut, positions in _binned(derived, covariates, grid, history.pixels, rows, recipe.bins):
        cuts[name], columns[name] = cut, pd.Categorical.from_codes(positions, cut.states)
    data, ends = pd.DataFrame(columns), np.cumsum([len(part) for part in parts])
    for_structure, for_scoring, for_fitting = data[: ends[0]], data[ends[0] : ends[1]], data[ends[1] :]

    arcs = _graph(
        for_structure, recipe.structure if structure is None else structure, outcome, constraints, seed
    )
    weights = 1 / sampled[fitted]
    network = fit_network(
        for_fitting, arcs, prior_size=recipe.parameters != "mle", weights=weights / weights.min()
    )
    patches = history.patch_sizes() if by_kind else {}
    if by_kind:
        network = with_rates(network, history.transitions, is_target)
    elif not without_old:
        network = with_persistence(network, for_fitting)
    if recipe.parameters == "conditional":
        # The pixels of a patch changed by one decision, so they count as one case between them.
        observed = (patches.get(state) or {1: 1} for state in states)
        mean_size = np.array([np.average(list(sizes), weights=list(sizes.values())) for sizes in observed])
        network = fit_conditional(
            network,
            for_fitting,
            outcome,
            sampled=sampled,
            shrinkage=np.maximum(mean_size * sampled, 1),
            ordered=[name for name, cut in cuts.items() if cut.edges],
            context="old",
            halves=parts[2] * _STRIPS // len(truth) % 2 == 0 if by_kind else None,
        )
    warn_notes(history.notes)
    return ChangeModel(
        network=network,
        legend=legend,
        target=tuple(legend.codes[is_target].tolist()),
        preset=preset,
        pixel_size=grid.pixel_size,
        bins=cuts,
        covariates=tuple(covariates),
        shares=tuple(shares),
        patches=patches,
        scores={kind: float(score(for_scoring, arcs, kind=kind).sum()) for kind in ("loglik", "bic")},
        sample=for_structure,
        notes=tuple(history.notes),
    )


def _recipe(preset: str, parameters: str | None, bins: int | None) -> Preset:
    if preset not in PRESETS:
        raise SettingError(f"There is no preset {preset!r}: choose {' or '.join(PRESETS)}.")
    if parameters not in (None, *PARAMETERS):
        raise SettingError(f"There are no parameters {parameters!r}: choose from {', '.join(PARAMETERS)}.")
    if bins is not None and check_count(bins, "number of bins", least=2) > MAX_STATES:
        raise SettingError(f"The number of bins is {bins}, and the limit is {MAX_STATES}.")
    recipe = PRESETS[preset]
    return recipe._replace(parameters=parameters or recipe.parameters, bins=bins or recipe.bins)


def _check_covariates(covariates: Covariates, without_old: bool) -> None:
    if len(covariates) > MAX_COVARIATES:
        raise TooLargeError(f"There are {len(covariates)} covariates, and the limit is {MAX_COVARIATES}.")
    if without_old and not covariates:
        raise SettingError("Without the old cover there is no evidence at all, so give a covariate.")
    for name in covariates:
        if not isinstance(name, str) or _RESERVED.fullmatch(name):
            raise SettingError(f"A covariate cannot be called {name!r}, so give it another name.")


def _balanced(truth: NDArray, states: int, rng: np.random.Generator) -> list[NDArray]:
    """Three disjoint samples that keep every case of a rare outcome, and most of them for fitting."""
    parts = []
    for state in range(states):
        cases = np.flatnonzero(truth == state)
        drawn = rng.choice(cases, min(len(cases), _ROWS_PER_OUTCOME, _ROWS // states), replace=False)
        parts.append(np.split(drawn, [len(drawn) // 10, len(drawn) // 10 + len(drawn) // 20]))
    return [np.sort(np.concatenate(part)) for part in zip(*parts, strict=True)]


def _uniform(rows: int, rng: np.random.Generator) -> list[NDArray]:
    """Three disjoint samples of just under 4% each, as in the publication, and more on a small map."""
    return np.array_split(
        rng.choice(rows, min(rows, 3 * np.clip(rows // 26, 2000, 100_000)), replace=False), 3
    )


def _binned(
    derived: Iterator[tuple[str, NDArray]],
    covariates: Covariates,
    grid: Grid,
    pixels: NDArray,
    rows: NDArray,
    count: int,
) -> Iterator[tuple[str, Bins, NDArray]]:
    """Each layer's bins and its states in the sample. A derived layer that is constant is left out."""
    for name, layer in derived:
        if (values := layer.ravel()[pixels[rows]]).min() < values.max():
            yield name, (bins := Bins.learn(values, count)), bins.positions(values)
    for name in covariates:
        layer, categories = on_grid(name, covariates[name], grid)
        values = layer.ravel()[pixels]
        low, high, sample = np.fmin.reduce(values), np.fmax.reduce(values), values[rows]
        if np.isnan(low):
            raise SettingError(f"The covariate {name} has no value anywhere that the maps have data.")
        if low == high:
            value = categories[int(low)] if categories else f"{low:g}"
            raise SettingError(f"The covariate {name} is constant ({value}) on the maps, so leave it out.")
        if categories:
            bins = Bins(categories=tuple(categories[int(i)] for i in np.unique(values[~np.isnan(values)])))
            if len(bins.states) > MAX_STATES:
                raise TooLargeError(
                    f"The covariate {name} has {len(bins.states):,} categories, "
                    f"and the limit is {MAX_STATES}."
                )
        else:
            bins = Bins.learn(np.r_[low, high, sample[~np.isnan(sample)]], count)
        yield name, bins, bins.positions(sample, categories)


def _graph(
    data: pd.DataFrame, structure: str | Sequence[Arc], outcome: str, constraints: Constraints, seed: int
) -> list[Arc]:
    hubs = [name for name in ("old", outcome) if name in data]
    given = [] if isinstance(structure, str) else list(structure)
    fixed = [("old", outcome)] if "old" in data else []
    if outcome == "change":
        fixed += [("old", "new"), ("change", "new")]
        for arc in (*given, *constraints.required):
            if "new" in arc and tuple(arc) not in fixed:
                raise SettingError(
                    f"The arc {' -> '.join(arc)} cannot be added, because new depends on old and change "
                    "alone; join change instead, or use the publication preset."
                )
    if kept := [arc for arc in fixed if arc in constraints.forbidden]:
        raise SettingError(f"The arc {' -> '.join(kept[0])} cannot be forbidden: the model is built on it.")
    constraints = Constraints([*fixed, *given, *constraints.required], constraints.forbidden)
    constraints.check(dict.fromkeys([*data, "new"]))
    must, must_not = (
        [a for a in arcs if {*a} <= {*data}] for arcs in (constraints.required, constraints.forbidden)
    )
    if not isinstance(structure, str):
        return must
    return learn_structure(data, structure, required=must, forbidden=must_not, hubs=hubs, seed=seed)
