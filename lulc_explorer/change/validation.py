"""Scoring a projection on land that the model never saw, beside what no model at all would score."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from lulc_explorer.change import metrics
from lulc_explorer.change.allocation import likeliest
from lulc_explorer.change.learning import learn
from lulc_explorer.change.projection import project, transition, transition_probability
from lulc_explorer.change.publication import development_classes
from lulc_explorer.core.runs import check_count
from lulc_explorer.errors import MapError
from lulc_explorer.legend import LandClass, Legend, Selection
from lulc_explorer.store import (
    Covariates,
    Grid,
    aligned,
    as_landcover,
    cf,
    has_data,
    legend_of,
    loaded,
    misfit_notes,
    open_mask,
    regridded,
    warn_notes,
)

OUTCOMES = Legend(
    "Hits and misses",
    (
        LandClass(0, "Could not change this way", "#c9ced3"),
        LandClass(1, "Rightly unchanged", "#f4f4ef"),
        LandClass(2, "False alarm", "#e69f00"),
        LandClass(3, "Miss", "#56b4e9"),
        LandClass(4, "Hit", "#1a1a1a"),
    ),
)

_BLOCKS_ACROSS = 24
_LABELS = {
    "figure_of_merit": ("Figure of merit", ".3f"),
    "low": ("Merit 2.5%", ".3f"),
    "high": ("Merit 97.5%", ".3f"),
    "hits": ("Hits (pixels)", ",.0f"),
    "misses": ("Misses", ",.0f"),
    "false_alarms": ("False alarms", ",.0f"),
    "auc": ("AUC", ".3f"),
    "quantity": ("Quantity disagreement", ".2%"),
    "allocation": ("Allocation disagreement", ".2%"),
    "kappa": ("Kappa", ".3f"),
}


@dataclass(frozen=True, eq=False)
class Validation:
    """How a projection of one transition fared.

    Attributes
    ----------
    scores
        A row each for the ranked pixels, the mean of the drawn maps, random allocation, and no change.
        ``low`` and ``high`` bound a 95% block-bootstrap interval of the figure of merit.
    reliability
        Stated probability against observed frequency.
    outcomes
        A map of the ranked pixels' hits, misses and false alarms.
    """

    scores: pd.DataFrame
    reliability: pd.DataFrame
    outcomes: xr.DataArray

    def printed(self) -> pd.DataFrame:
        """The scores as text, with a labelled row for each measure."""
        rows = {
            label: self.scores[name].map(f"{{:{style}}}".format, "ignore")
            for name, (label, style) in _LABELS.items()
        }
        return pd.DataFrame(rows).astype(object).fillna("-").T.rename(columns=str.capitalize)

    def added_to(self, projection: xr.Dataset) -> xr.Dataset:
        """The projection that was scored, with the map of outcomes and with the tables as JSON attributes."""
        attrs = cf.class_attrs(OUTCOMES.name, OUTCOMES, 255)
        tables = {
            "scores": self.scores.to_json(orient="index"),
            "reliability": self.reliability.to_json(orient="records"),
        }
        return projection.assign(outcomes=(("y", "x"), self.outcomes.values, attrs)).assign_attrs(tables)


def validate(
    projection: xr.Dataset,
    truth: xr.DataArray,
    *,
    source: Selection | None = None,
    to: Selection | None = None,
    within: Any = None,
    block: int | None = None,
) -> Validation:
    """Score a projection against the map of the date that it is for.

    Parameters
    ----------
    source, to
        The transition, as in `transition_probability`. The default is the gain of the model's target.
    within
        The area to score: anything that `open_mask` takes.
    block
        The side in pixels of the bootstrap's blocks. The default makes about 24 by 24 of them.
    """
    start = as_landcover(projection["observed"])
    if projection.attrs["preset"] == "publication":  # whose cells are the central pixels of a finer map
        truth = aligned(development_classes(truth), start, mend=False)
    else:
        warn_notes(misfit_notes(truth, start))
        truth = aligned(truth, start)
    scored = has_data(start) & has_data(truth)
    if within is not None:
        scored &= open_mask(within, like=start).values
    origins, ends = transition(projection, source, to)
    if to is None or (isinstance(to, str) and to in legend_of(truth).groups):
        ends = _with_newcomers(ends, projection, truth, source, to)
    old, new = start.values[scored], truth.values[scored]
    if not (eligible := np.isin(old, origins)).any():
        raise MapError(f"No pixel that can be scored starts as one of the classes {origins}.")
    actual, pixels = np.isin(new[eligible], ends), np.flatnonzero(scored)[eligible]
    chance = transition_probability(projection, source=source, to=to).values.ravel()[pixels]
    blocks = pd.factorize(block_numbers(scored.shape, block).ravel()[pixels])[0]

    ranked = likeliest(chance, np.ones(len(chance)), chance.sum(dtype=float))
    at_random = np.random.default_rng(0).choice(len(chance), len(ranked), replace=False)
    likely = projection["probability"].sel({"class": transition(projection, source, to)[1]})
    into = likely["class"].values[likely.values.reshape(len(likely), -1)[:, pixels[ranked]].argmax(0)]

    def changed_at(chosen: NDArray) -> NDArray:
        codes = old.copy()
        codes[np.flatnonzero(eligible)[chosen]] = into[: len(chosen)]
        return codes

    def row(maps: list[NDArray], area_under: float) -> dict[str, float]:
        by_block = np.mean(
            [metrics.tally(np.isin(codes[eligible], ends), actual, blocks) for codes in maps], 0
        )
        merit = metrics.figure_of_merit(metrics.resampled(by_block))
        low, high = pd.Series(merit).quantile([0.025, 0.975])
        counts = dict(zip(("hits", "misses", "false_alarms"), by_block.sum(0), strict=True))
        agreement = pd.DataFrame(metrics.compare_maps(codes, new) for codes in maps).mean().to_dict()
        whole = float(metrics.figure_of_merit(by_block.sum(0)))
        return {"figure_of_merit": whole, "low": low, "high": high, **counts, "auc": area_under, **agreement}

    rows = {
        "ranked": row([changed_at(ranked)], metrics.auc(chance, actual)),
        "drawn maps": row([codes[scored] for codes in projection["landcover"].values], np.nan),
        "random allocation": row([changed_at(at_random)], 0.5),
        "nothing changes": row([old], 0.5),
    }
    outcomes = np.where(scored, np.uint8(0), np.uint8(255))
    outcomes.flat[pixels] = 1 + 2 * actual + np.isin(np.arange(len(actual)), ranked)
    attrs = {"_FillValue": np.uint8(255), "legend": OUTCOMES.to_json(), "long_name": OUTCOMES.name}
    return Validation(
        pd.DataFrame.from_dict(rows, "index"),
        metrics.reliability(chance, actual),
        xr.DataArray(outcomes, start.coords, ("y", "x"), "outcomes", attrs),
    )


def _with_newcomers(
    ends: list[int], projection: xr.Dataset, truth: xr.DataArray, source: Selection | None, to: Any
) -> list[int]:
    """A class that first appears on the scored date still counts where its group is what was asked for."""
    legend = legend_of(truth)
    newcomers = {*legend.codes.tolist()} - {*projection["class"].values.tolist()}
    if to is not None:
        return [*ends, *newcomers.intersection(legend.groups[to])]
    side = {*transition(projection, source, to)[source is None]}
    groups = [name for name, codes in legend_of(projection).groups.items() if {*codes} == side]
    kin = newcomers.intersection(legend.groups.get(groups[0], ()) if groups else ())
    return [*ends, *(kin if source is None else newcomers - kin)]


def block_numbers(shape: tuple[int, ...], block: int | None) -> NDArray[np.int32]:
    """A number for each square block. Odd and even numbers make a chessboard."""
    side = (
        check_count(block, "block size")
        if block is not None
        else int((shape[0] * shape[1]) ** 0.5) // _BLOCKS_ACROSS + 1
    )
    rows, columns = (np.arange(size, dtype=np.int32) // side for size in shape)
    return rows[:, None] * ((columns[-1] + 1) | 1) + columns


def hold_out(
    before: xr.DataArray,
    after: xr.DataArray,
    covariates: Covariates | None = None,
    *,
    source: Selection | None = None,
    to: Selection | None = None,
    block: int | None = None,
    samples: int = 10,
    seed: int = 0,
    **options: Any,
) -> Validation:
    """Validate with two maps alone: learn on the white blocks of a chessboard, and score on the black.

    `options` go to `learn`, which never sees the black blocks of `after`.
    """
    after = loaded(after)
    before = aligned(before, after)
    black = block_numbers(after.shape, block) % 2 == 1
    white = after.copy(data=np.where(black, after.attrs["_FillValue"], after.values))
    model = learn(before, white, covariates, seed=seed, **options)
    projection = project(model, before, covariates, samples=samples, seed=seed)
    grid = Grid.from_array(projection)
    within = grid.wrap(regridded(after.copy(data=black.astype(np.uint8)), grid, 0) == 1)
    coarser = round(grid.transform.a / Grid.from_array(after).transform.a)
    return validate(
        projection, after, source=source, to=to, within=within, block=block and max(block // coarser, 1)
    )
