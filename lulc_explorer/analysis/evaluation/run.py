"""Hiding many holes, completing them, and scoring the members against the truth."""

from collections.abc import Iterable
from threading import Event
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from lulc_explorer.analysis.evaluation.cases import choose_cases
from lulc_explorer.analysis.evaluation.result import Evaluation
from lulc_explorer.core.files import StrPath
from lulc_explorer.core.memory import check_memory
from lulc_explorer.core.runs import Progress, check_count, check_seed, derive_seed
from lulc_explorer.ensemble import (
    MEMBERS_FOR_90,
    PRACTICE_REACH,
    Scene,
    Temperature,
    brier,
    check_temperature,
    choose_temperature,
    class_votes,
    crps,
    describe_model,
    measure,
    rank_range,
    sample,
)
from lulc_explorer.ensemble.measures import HOLE_MEASURES
from lulc_explorer.errors import SettingError
from lulc_explorer.legend import Legend
from lulc_explorer.models import DEFAULT_MODEL, ModelChoice, load_model
from lulc_explorer.store import Grid, MapSource, as_landcover, find_maps, open_landcover

PAPER_TEMPERATURES = (0.25, 0.5, 1.0, 1.1, 1.25, 1.5)


def evaluate(
    maps: MapSource | Iterable[MapSource],
    *,
    model: ModelChoice = DEFAULT_MODEL,
    protocol: str = "tiles",
    hectares: float | None = None,
    cases: int = 100,
    samples: int = 39,
    temperatures: Temperature | Iterable[Temperature] = PAPER_TEMPERATURES,
    seed: int = 0,
    legend: Legend | StrPath | None = None,
    device: str = "auto",
    progress: Progress | None = None,
    cancel: Event | None = None,
) -> Evaluation:
    """Check whether a model's intervals hold, on land whose truth is known.

    Parameters
    ----------
    maps
        One or more maps, their paths, or folders of them. Holes are taken from each in turn.
    model
        A model's name, the path of trained weights, or a model.
    protocol
        ``"tiles"`` hides the centre, top half and bottom half of 40 x 40 tiles in turn. ``"sites"`` hides
        park-shaped holes.
    hectares
        The size of a site. The default is 2,300 pixels.
    cases
        How many holes to hide, if so many fit.
    samples
        Members per hole: 19 or more, and 39 or more for the 95% interval.
    temperatures
        Each is tried on every hole. ``"auto"`` may be one of them.
    seed
        Fixes the holes and the members. The holes do not depend on the model.
    legend
        Overrides the maps' own legends.
    device
        As in `inpaint`.
    progress
        Called with the ensembles done and their total.
    cancel
        Setting this event ends the run with `Cancelled`.
    """
    samples = check_count(samples, "sample count", least=MEMBERS_FOR_90)
    cases, seed = check_count(cases, "number of cases", least=2), check_seed(seed)
    several = isinstance(temperatures, Iterable) and not isinstance(temperatures, str)
    listed: Any = temperatures if several else [temperatures]
    tried = list(dict.fromkeys(map(check_temperature, listed)))
    if not tried:
        raise SettingError("An evaluation needs at least one temperature.")
    covers = [_open(source, number, legend) for number, source in enumerate(find_maps(maps), 1)]
    chosen = choose_cases(covers, protocol=protocol, hectares=hectares, count=cases, seed=seed)
    inpainter = load_model(model, device=device)

    rows: list[dict[str, Any]] = []
    reliability = {temperature: np.zeros((2, samples + 2)) for temperature in tried}
    for index, case in enumerate(chosen):
        scene = case.scene(inpainter.context + (PRACTICE_REACH if "auto" in tried else 0))
        needed = (8 * samples + 24 * len(scene.land.legend)) * scene.window.size
        check_memory(needed, f"{samples:,} members of one hole", "ask for fewer samples or smaller sites")
        row, column = case.square.corner
        where = {"case": index, "map": case.cover.source, "row": row, "column": column}
        options: dict[str, Any] = {"seed": derive_seed(seed, index, 0), "cancel": cancel}
        for temperature in tried:
            used = (
                choose_temperature(scene, inpainter, **options)[0] if temperature == "auto" else temperature
            )
            drawn = sample(scene, inpainter, samples=samples, temperature=used, **options)
            scores, counts = _score(scene, drawn)
            reliability[temperature] += counts
            rows.append({"temperature": temperature, "temperature_used": used, **where, **scores})
            if progress:
                progress(len(rows), len(chosen) * len(tried))

    sizes = [Grid.from_array(cover).pixel_size for cover in covers]
    settings = {
        **describe_model(model, inpainter),
        "maps": ", ".join(cover.source for cover in covers),
        "pixel_size": ", ".join(dict.fromkeys(f"{size:.4g} m" if size else "unknown" for size in sizes)),
        "protocol": protocol,
        "cases": len(chosen),
        "mean_hole_pixels": round(np.mean([case.hole.sum() for case in chosen])),
        "samples": samples,
        "seed": seed,
    }
    return Evaluation(pd.DataFrame(rows), reliability, settings)


def _open(source: MapSource, number: int, legend: Legend | StrPath | None) -> xr.DataArray:
    if isinstance(source, xr.DataArray):
        cover = as_landcover(source, legend=legend)
    else:
        cover = open_landcover(source, legend=legend)
    return cover.assign_attrs(source=str(cover.attrs.get("source", f"map {number}")))


def _score(scene: Scene, drawn: NDArray[np.uint8]) -> tuple[dict[str, float], NDArray]:
    """A hole's scores, and its part of `Evaluation.votes`."""
    truth, legend = scene.observed, scene.land.legend
    maps = scene.complete(np.vstack([truth, drawn]))
    statistics = measure(maps, legend)
    if legend.groups.get("developed"):
        developed, hole = legend.among(legend.groups["developed"])[maps], scene.mask[scene.window]
        statistics |= {
            name: np.asarray(entry.function(developed, hole)) for name, entry in HOLE_MEASURES.items()
        }

    votes = class_votes(drawn, len(legend))
    scores = {"pixels": len(truth), "brier": brier(votes, truth)}
    for name, values in statistics.items():
        true, members = values[0], values[1:]
        low, high = rank_range(members, true)
        found = {
            "truth": true,
            "mean": members.mean(),
            "rank_low": low,
            "rank_high": high,
            "crps": crps(members, true),
        }
        scores |= {f"{name}_{key}": float(value) for key, value in found.items()}
    # With the truth as one more voter, an honest model is exactly reliable for any number of members.
    votes[np.arange(len(truth)), truth] += 1
    given, right = votes.ravel(), votes[np.arange(len(truth)), truth]
    return scores, np.array([np.bincount(part, minlength=len(drawn) + 2) for part in (given, right)])
