"""The settings, and one run for each ticked model."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from threading import Event, Lock
from typing import Any, Literal

import pandas as pd
import param
import xarray as xr

from lulc_explorer.core.runs import check_seed
from lulc_explorer.dashboard.jobs import Job
from lulc_explorer.dashboard.state.area import AreaState
from lulc_explorer.ensemble import stream, summarize
from lulc_explorer.errors import LulcError, ModelError
from lulc_explorer.figures import model_color
from lulc_explorer.models import DEFAULT_MODEL, Inpainter, load_model, model_names

MAX_SAMPLES = 10_000
OPENING_MODELS: tuple[str, ...] = DEFAULT_MODEL, "sccar"

_loading = Lock()


def load(name: str) -> Inpainter:
    with _loading:  # torch and SciPy can each be found half imported by a second thread
        return load_model(name)


@dataclass(frozen=True, eq=False)
class Run:
    """One model's results so far, with the settings that made them."""

    model: str
    color: str
    pixels: str
    settings: Mapping[str, Any]
    status: Literal["running", "done", "cancelled", "failed"] = "running"
    ensemble: xr.Dataset | None = None
    error: LulcError | None = None

    @property
    def members(self) -> int:
        return 0 if self.ensemble is None else self.ensemble.sizes["realization"]

    @property
    def warning(self) -> str:
        return "" if self.ensemble is None else self.ensemble.attrs.get("warning", "")

    @cached_property
    def summary(self) -> pd.DataFrame:
        return pd.DataFrame() if self.ensemble is None else summarize(self.ensemble)


@dataclass(frozen=True)
class Remedy:
    label: str
    apply: Callable[[], object]


class RunState(AreaState):
    """A new mask or setting cancels the stale runs and starts fresh ones."""

    models = param.ListSelector(list(OPENING_MODELS), objects=[], check_on_set=False)
    samples = param.Integer(100, bounds=(1, MAX_SAMPLES))
    temperature = param.Number(1.0, bounds=(0, None), inclusive_bounds=(False, True), softbounds=(0.25, 2))
    automatic_temperature = param.Boolean(False, doc="Choose it on practice holes near the mask.")
    seed = param.Integer(None, bounds=(0, None), doc="With none, each click on Run draws a new one.")
    options = param.Dict({}, doc="Further options of `stream`, such as keep, paint, forbid and hide.")
    runs = param.Dict({}, doc="A `Run` by the name of each model.")

    _restoring = False

    def __init__(self, cover: xr.DataArray, **params: Any) -> None:
        super().__init__(cover, **params)
        self._drawn_seed = check_seed(None)
        self.param.models.objects = list(dict.fromkeys([*OPENING_MODELS, *model_names(), *self.models]))

    @property
    def ensembles(self) -> dict[str, xr.Dataset]:
        """Each model's members so far."""
        return {name: run.ensemble for name, run in self.runs.items() if run.ensemble is not None}

    @property
    def running(self) -> bool:
        return any(run.status == "running" for run in self.runs.values())

    @property
    def obstacle(self) -> str:
        """Why nothing can run, if so."""
        if self.mask is None:
            return "Draw a box or a lasso on the map to run."
        return "" if self.models else "Tick a model to run."

    def run(self) -> None:
        """Start every ticked model afresh."""
        self._drawn_seed = check_seed(None)
        self._restart()

    def cancel(self) -> None:
        """Stop all runs, and keep the members that they have drawn."""
        self.jobs.cancel(*map(_key, self.runs))
        self.runs = {
            name: replace(run, status="cancelled") if run.status == "running" else run
            for name, run in self.runs.items()
        }

    def color_of(self, model: str) -> str:
        names = self.param.models.objects
        return model_color(names.index(model) if model in names else len(names))

    def remedy(self, run: Run) -> Remedy | None:
        """The one click that gets past a model's refusal of this map."""
        models = list(dict.fromkeys(DEFAULT_MODEL if name == run.model else name for name in self.models))
        return self._remedy(run.model, run.error, {"models": models})

    def _remedy(self, model: str, error: LulcError | None, switch: dict[str, Any]) -> Remedy | None:
        if not isinstance(error, ModelError):
            return None
        if error.coarsen:
            factor = self.coarsen * error.coarsen
            return Remedy(f"Use {self.pixel_label(factor)} pixels", lambda: self.param.update(coarsen=factor))
        if model == DEFAULT_MODEL:  # it takes any legend and pixel size, so no other would do better
            return None
        return Remedy(f"Use {DEFAULT_MODEL} instead", lambda: self.param.update(switch))

    def _show(self, cover: xr.DataArray, again: Callable[..., xr.DataArray] | None = None) -> None:
        super()._show(cover, again)
        self.options = {}  # they name places and classes of the last map

    @param.depends("mask", "samples", "temperature", "automatic_temperature", "seed", "options", watch=True)
    def _restart(self) -> None:
        self._keep_only({})

    @param.depends("models", watch=True)
    def _retick(self) -> None:
        self._keep_only({name: run for name, run in self.runs.items() if name in self.models})

    def _keep_only(self, kept: dict[str, Run]) -> None:
        self.jobs.cancel(*(_key(name) for name in self.runs if name not in kept))
        if not self._restoring:
            wanted = [] if self.obstacle else self.models
            self.runs = {name: kept.get(name) or self._start(name) for name in wanted}

    def _start(self, name: str) -> Run:
        cover, mask = self.cover, self.mask
        settings = {
            "samples": self.samples,
            "temperature": "auto" if self.automatic_temperature else self.temperature,
            "seed": self._drawn_seed if self.seed is None else self.seed,
            **self.options,
        }

        def produce(cancel: Event) -> Iterator[xr.Dataset]:
            load(name)
            return stream(cover, mask, model=name, cancel=cancel, **settings)

        def revise(**changes: Any) -> None:
            self.runs = {**self.runs, name: replace(self.runs[name], **changes)}

        def ended(error: LulcError | None) -> None:
            revise(status="failed" if error else "done", error=error)

        self.jobs.start(Job(_key(name), "", lambda ensemble: revise(ensemble=ensemble), ended), produce)
        return Run(name, self.color_of(name), self.pixel_label(self.coarsen), settings)


def _key(model: str) -> str:
    return f"run {model}"
