"""The Change page's settings, and the last fit."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from threading import Event, Lock
from typing import Any

import param
import shapely
import xarray as xr
from param.parameterized import batch_call_watchers, discard_events

from lulc_explorer import change
from lulc_explorer.change.bayes import Arc
from lulc_explorer.dashboard.change.inputs import ChangeInputs
from lulc_explorer.dashboard.state import Layer
from lulc_explorer.errors import LulcError
from lulc_explorer.store import as_landcover, legend_of, misfit_notes

LAYERS = ("Probability", "Hits and misses", "Best guess", "A drawn map", "Observed")

_SETTINGS = ("used", "preset", "structure", "required", "forbidden", "target", "hectares", "steps", "outline")
_RULES = ("required", "forbidden")
_REPLICATES = 20


@dataclass(frozen=True, eq=False)
class Fit:
    """A model and its projection, with the maps, page's settings and arguments of `learn` that made them."""

    maps: Mapping[str, xr.DataArray]
    settings: Mapping[str, Any]
    options: Mapping[str, Any]
    model: change.ChangeModel
    projection: xr.Dataset

    @property
    def algorithm(self) -> str:
        return self.options["structure"] or change.PRESETS[self.model.preset].structure

    @property
    def notes(self) -> list[str]:
        """What Python would warn of."""
        layers = [layer.note for layer in self.options["covariates"].values() if "note" in layer.attrs]
        later = misfit_notes(self.maps["later"], self.maps["after"]) if "later" in self.maps else []
        return [*self.model.notes, *layers, *later]

    def sides(self, transition: str) -> dict[str, Any]:
        return {"source": self.model.target} if transition == "loss" else {}

    def score(self, transition: str) -> change.Validation:
        if "later" in self.maps:
            return change.validate(self.projection, self.maps["later"], **self.sides(transition))
        # On half of the blocks, another class may have grown most.
        options = {**self.options, "target": self.model.target, **self.sides(transition)}
        return change.hold_out(self.maps["before"], self.maps["after"], **options)


class ChangeState(ChangeInputs):
    """Changing any setting fits the network again."""

    preset = param.Selector(objects=list(change.PRESETS), label="Recipe")
    structure = param.Selector(objects={"The recipe's own": ""} | {name: name for name in change.ALGORITHMS})
    required, forbidden = param.List([]), param.List([])
    target = param.String(doc="A class code, or nothing for developed land.")
    hectares = param.Number(None, bounds=(0, None), allow_None=True, label="Hectares to gain")
    steps = param.Integer(1, bounds=(1, 10), label="Intervals")
    outline = param.Parameter(None, doc="Where nothing may change.")

    fit = param.ClassSelector(class_=Fit)
    outdated = param.Boolean(False, doc="Whether `fit` was made with other settings than these.")
    report = param.ClassSelector(class_=change.Validation)
    strength = param.Parameter(None, doc="The bootstrap's table of arcs, once it is asked for.")
    transition = param.Selector(objects={"Gain": "gain", "Loss": "loss"})
    layer = param.Selector(objects=list(LAYERS))
    parent, child = param.String(), param.String()
    node = param.String(doc="Whose table is shown.")
    evidence = param.Dict({}, doc="States set by hand, by node.")

    # What the map's canvas reads, beside `cover`.
    shown, focus, tapped = (param.Parameter() for _ in range(3))
    tool = param.Selector(objects=["Pan", "Box", "Lasso"])
    overlays = param.Dict({})

    def __init__(
        self, maps: Mapping[str, xr.DataArray], covariates: Mapping[str, xr.DataArray], **settings: Any
    ) -> None:
        super().__init__(**settings)
        self._turns = {"fit": Lock(), "score": Lock()}
        self._adopt(maps, covariates)
        self.param.watch(lambda *_: self.run(), ["maps", "covariates", *_SETTINGS])

    def _adopt(self, maps: Mapping[str, xr.DataArray], covariates: Mapping[str, xr.DataArray]) -> None:
        with batch_call_watchers(self):
            super()._adopt(maps, covariates)
            self.param.update(required=[], forbidden=[], target="", hectares=None, outline=None)
            self.param.update(fit=None, report=None, focus=self.grid.bounds)

    def draw(self, shape: shapely.Geometry) -> None:
        self.outline = shapely.union_all([self.outline, shapely.make_valid(shape, method="structure")])

    def constrain(self, rule: str | None, arc: Arc | None = None) -> None:
        """Make an arc ``required`` or ``forbidden``, or with None leave it to the data."""
        arc = arc or (self.parent, self.child)
        rules = {
            name: [a for a in getattr(self, name) if a != arc] + [arc] * (name == rule) for name in _RULES
        }
        self.param.update(rules)

    def run(self) -> None:
        maps, settings = self.maps, self._settings()
        covariates = {name: layer for name, layer in self.covariates.items() if name in self.used}
        options = {"covariates": covariates, "preset": self.preset, "structure": self.structure or None}
        options["target"] = self.target if self.target and self.preset == "default" else None
        # An arc waits while one of its nodes is out of the network.
        gone = self.covariates.keys() - covariates.keys()
        for rule in _RULES:
            options[rule] = [arc for arc in getattr(self, rule) if not gone.intersection(arc)]
        amounts = {"hectares": self.hectares, "steps": self.steps} if self.preset == "default" else {}
        amounts["exclude"] = self.outline

        def fitted() -> Fit:
            model = change.learn(maps["before"], maps["after"], **options)
            projection = change.project(model, maps["after"], covariates, seed=0, **amounts)
            return Fit(maps, settings, options, model, projection)

        self.dismiss()
        self.jobs.cancel("score", "strength")
        self.outdated = True
        self._in_turn("fit", fitted, self._fitted, label="Fitting the network", failed=self._refused)

    def _settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _SETTINGS}

    def _in_turn(self, key: str, function: Callable[[], Any], done: Any, **options: Any) -> None:
        """A fit cannot be interrupted, so the next waits for it, and is skipped if it is stale by then."""

        def produce(cancel: Event) -> list[Any]:
            with self._turns[key]:
                return [] if cancel.is_set() else [function()]

        self.follow(key, produce, done, **options)

    def measure_strength(self) -> None:
        if fit := self.fit:
            hubs = ["old", fit.model.outcome]
            rules: dict[str, Any] = {
                rule: [a for a in fit.options[rule] if {*a} <= {*fit.model.sample}] for rule in _RULES
            }
            rules["required"].append(tuple(hubs))
            measure = partial(
                change.arc_strength,
                fit.model.sample,
                fit.algorithm,
                hubs=hubs,
                replicates=_REPLICATES,
                **rules,
            )
            self.work(
                "strength", measure, lambda table: self.param.update(strength=table), label="Resampling"
            )

    @param.depends("preset", "target", watch=True)
    def _forget_arcs(self) -> None:
        """The nodes are others now."""
        with discard_events(self):
            self.required, self.forbidden = [], []

    def _fitted(self, fit: Fit) -> None:
        states, outcome = fit.model.network.states, fit.model.outcome
        defaults = {"node": outcome, "parent": outcome, "child": [*states][2 % len(states)]}
        kept = {name: node for name, node in defaults.items() if getattr(self, name) not in states}
        evidence = {node: state for node, state in self.evidence.items() if state in states.get(node, ())}
        self.note = self.public(" ".join(fit.notes))
        self.param.update(fit=fit, outdated=False, report=None, strength=None, evidence=evidence, **kept)

    def _refused(self, error: LulcError) -> None:
        """Take back the arcs that were not in the last good fit, so that the graph on show is the truth."""
        with discard_events(self):
            for rule in _RULES:
                good = self.fit.options[rule] if self.fit else []
                setattr(self, rule, [arc for arc in getattr(self, rule) if arc in good])
        if self.fit:
            given = self.fit.options["covariates"].items()
            replaced = any(self.covariates[name] is not layer for name, layer in given)
            self.outdated = replaced or self._settings() != self.fit.settings
        self.fail(error)

    @param.depends("fit", "transition", watch=True)
    def _score(self) -> None:
        self.report = None
        self.jobs.cancel("score")
        if self.fit:
            score = partial(self.fit.score, self.transition)
            self._in_turn("score", score, lambda report: self.param.update(report=report), label="Validating")

    @param.depends("fit", "report", "layer", "transition", watch=True)
    def _choose_layer(self) -> None:
        if not self.fit or self.layer == "Observed" or (self.layer == "Hits and misses" and not self.report):
            self.shown = None
        elif self.layer == "Probability":
            chance = change.transition_probability(self.fit.projection, **self.fit.sides(self.transition))
            title = f"Percent chance of {self.transition}"
            percent = (100 * chance).rename("percent").assign_attrs(long_name=title)
            # Where nothing is expected, the ramp would stretch the prior's traces into hot spots.
            is_expected = bool(percent.max() >= 0.005)
            warning = f"No {self.transition} is expected." * (not is_expected)
            self.shown = Layer(title, title, percent, chance.notnull() & is_expected, warning=warning)
        else:
            projection, outcomes = self.fit.projection, self.report and self.report.outcomes
            maps = {"Best guess": projection["best_guess"], "A drawn map": projection["landcover"][0]}
            codes = as_landcover(maps.get(self.layer, outcomes))
            self.shown = Layer(
                self.layer, self.layer, codes, codes != codes.attrs["_FillValue"], legend_of(codes)
            )
