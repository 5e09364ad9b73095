"""The settings, and one run for each ticked model."""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from threading import Event, Lock
from typing import Any, Literal

import pandas as pd
import param
import xarray as xr

from lulc_explorer.core.runs import check_seed
from lulc_explorer.dashboard.state.area import AreaState
from lulc_explorer.dashboard.state.jobs import Job, give_way
from lulc_explorer.dashboard.state.page import Rerun, watch
from lulc_explorer.ensemble import Temperature, stream, summarize
from lulc_explorer.ensemble.reading import classes_and_areas
from lulc_explorer.errors import LulcError, ModelError
from lulc_explorer.figures import model_color
from lulc_explorer.models import DEFAULT_MODEL, Inpainter, load_model, model_names

MAX_SAMPLES = 10_000
OPENING_MODELS: tuple[str, ...] = DEFAULT_MODEL, "sccar"

_SETTINGS = ("samples", "temperature", "automatic_temperature", "seed", "device", "keep_water", "options")
_SLOWEST = "sccar-nuts"  # it runs for minutes and shows nothing before the end
_loading = Lock()


def load(name: str) -> Inpainter:
    with _loading:  # torch and SciPy can each be found half imported by a second thread
        return load_model(name)


@dataclass(frozen=True, eq=False)
class ModelRun:
    """One model's results so far, with the settings that made them.

    `unsettled` maps stand in until the first members come. `seconds` is how long the members took.
    """

    model: str
    color: str
    pixels: str
    settings: Mapping[str, Any]
    status: Literal["running", "done", "cancelled", "failed"] = "running"
    ensemble: xr.Dataset | None = None
    error: LulcError | None = None
    unsettled: xr.DataArray | None = None
    seconds: float | None = None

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


class RunState(param.Parameterized):
    """A new mask or setting cancels the stale runs and starts fresh ones."""

    models = param.ListSelector(list(OPENING_MODELS), objects=[], check_on_set=False)
    samples = param.Integer(100, bounds=(1, MAX_SAMPLES))
    temperature = param.Number(1.0, bounds=(0, None), inclusive_bounds=(False, True), softbounds=(0.25, 2))
    automatic_temperature = param.Boolean(False, doc="Choose it on practice holes near the mask.")
    seed = param.Integer(None, bounds=(0, None), doc="With none, each click on Run draws a new one.")
    device = param.String("auto", doc="Where the models run.")
    keep_water = param.Boolean(True, doc="Whether water and wetland stay, and are drawn nowhere else.")
    options = param.Dict({}, doc="Further options of `stream`, such as keep, paint, forbid and hide.")
    runs = param.Dict({}, doc="A `ModelRun` by the name of each model.")

    def __init__(self, area: AreaState, **settings: Any) -> None:
        super().__init__(**settings)
        self.page, self.map, self.area = area.page, area.map, area
        self._drawn_seed = check_seed(None)
        self.param.models.objects = list(dict.fromkeys([*OPENING_MODELS, *model_names(), *self.models]))
        self.rerun = Rerun(self._restart, area.param.mask, *(self.param[name] for name in _SETTINGS))
        # Options name places and classes of one map.
        watch(lambda: self.param.update(options={}), self.map.param.replaced)

    @property
    def ensembles(self) -> dict[str, xr.Dataset]:
        """Each model's members so far."""
        return {name: run.ensemble for name, run in self.runs.items() if run.ensemble is not None}

    @property
    def finished(self) -> dict[str, xr.Dataset]:
        """The ensembles that have stopped growing."""
        return {name: one for name, one in self.ensembles.items() if self.runs[name].status != "running"}

    @property
    def running(self) -> bool:
        return any(run.status == "running" for run in self.runs.values())

    @property
    def obstacle(self) -> str:
        """Why nothing can run, if so."""
        if self.area.mask is None:
            return "Draw a box or a lasso on the map to run."
        return "" if self.models else "Tick a model to run."

    @property
    def given_temperature(self) -> Temperature:
        return "auto" if self.automatic_temperature else self.temperature

    @property
    def water(self) -> tuple[int, ...]:
        """The map's classes of water and wetland."""
        return self.map.legend.water_and_wetland

    @property
    def kept(self) -> list[Any]:
        """What stays as observed on every tab: the switch's classes, and whatever `options` add."""
        classes, areas = classes_and_areas(self.options.get("keep"))
        return [*dict.fromkeys([*self.water * self.keep_water, *classes]), *areas]

    def start(self) -> None:
        """Start every ticked model afresh."""
        self._drawn_seed = check_seed(None)
        self._restart()

    def cancel(self) -> None:
        """Stop all runs, and keep the members that they have drawn."""
        self.page.jobs.cancel(*map(_key, self.runs))
        self.runs = {
            name: replace(run, status="cancelled", unsettled=None) if run.status == "running" else run
            for name, run in self.runs.items()
        }

    def set_options(self, **options: Any) -> None:
        """Change some of `options`. None removes one."""
        self.options = {name: value for name, value in (self.options | options).items() if value is not None}

    def color_of(self, model: str) -> str:
        names = self.param.models.objects
        return model_color(names.index(model) if model in names else len(names))

    def remedy(self, run: ModelRun) -> Remedy | None:
        models = list(dict.fromkeys(DEFAULT_MODEL if name == run.model else name for name in self.models))
        return self.remedy_for(run.model, run.error, lambda: self.param.update(models=models))

    def remedy_for(
        self, model: str, error: LulcError | None, use_default: Callable[[], object]
    ) -> Remedy | None:
        """The one click that gets past a model's refusal of this map."""
        if not isinstance(error, ModelError):
            return None
        if error.coarsen:
            factor = self.map.coarsen * error.coarsen
            label = f"Use {self.map.pixel_label(factor)} pixels"
            return Remedy(label, lambda: self.map.param.update(coarsen=factor))
        if model == DEFAULT_MODEL:  # it takes any legend and pixel size, so no other would do better
            return None
        return Remedy(f"Use {DEFAULT_MODEL} instead", use_default)

    def _restart(self) -> None:
        self._keep_only({})

    @param.depends("models", watch=True)
    def _retick(self) -> None:
        self._keep_only({name: run for name, run in self.runs.items() if name in self.models})

    def _keep_only(self, kept: dict[str, ModelRun]) -> None:
        self.page.jobs.cancel(*(_key(name) for name in self.runs if name not in kept))
        wanted = [] if self.obstacle else self.models
        self.runs = {name: kept.get(name) or self._start(name) for name in wanted}

    def _start(self, name: str) -> ModelRun:
        cover, mask = self.map.cover, self.area.mask
        settings = {
            "samples": self.samples,
            "temperature": self.given_temperature,
            "seed": self._drawn_seed if self.seed is None else self.seed,
            "device": self.device,
            **self.options,
            "keep": self.kept or None,
        }

        def preview(maps: xr.DataArray) -> None:
            self.page.jobs.preview(job, maps)
            give_way()  # there is something to look at now, and settling takes long

        def produce(cancel: Event) -> Iterator[tuple[xr.Dataset, float]]:
            load(name)
            if name == _SLOWEST:
                give_way()
            start = time.monotonic()
            for ensemble in stream(cover, mask, model=name, cancel=cancel, preview=preview, **settings):
                yield ensemble, time.monotonic() - start

        def revise(**changes: Any) -> None:
            self.runs = {**self.runs, name: replace(self.runs[name], **changes)}

        job = Job(
            _key(name),
            "",
            each=lambda result: revise(ensemble=result[0], seconds=result[1], unsettled=None),
            previewed=lambda maps: revise(unsettled=maps),
            failed=lambda error: revise(status="failed", error=error, unsettled=None),
            ended=lambda: revise(status="done"),
        )
        self.page.jobs.start(job, produce)
        return ModelRun(name, self.color_of(name), self.map.pixel_label(self.map.coarsen), settings)


def _key(model: str) -> str:
    return f"run {model}"
