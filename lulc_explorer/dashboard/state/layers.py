"""Which result lies on the map."""

from collections.abc import Callable
from dataclasses import dataclass

import param
import xarray as xr

from lulc_explorer.dashboard.state.checks import CheckState
from lulc_explorer.dashboard.state.maps import class_labels
from lulc_explorer.ensemble import most_likely, probability, uncertainty
from lulc_explorer.legend import Legend
from lulc_explorer.store import legend_of

RESULT_LAYERS = ("Completion", "Probability", "Most likely class", "Uncertainty")


@dataclass(frozen=True, eq=False)
class Layer:
    """A map to lay over the land cover. It holds class codes when it has a `legend`."""

    label: str
    title: str
    array: xr.DataArray
    within: xr.DataArray | None = None
    legend: Legend | None = None
    warning: str = ""


class LayerState(CheckState):
    layer = param.Selector(objects=["Observed", *RESULT_LAYERS, "Likelihood"])
    model = param.String("", doc="Whose results are on the map. If it has none, those of the first that has.")
    member = param.Integer(0, bounds=(0, None))
    classes = param.Parameter("developed", doc="The group, or the class code, whose probability is mapped.")
    shown = param.ClassSelector(class_=Layer)

    @property
    def shown_model(self) -> str | None:
        return self.model if self.model in self.ensembles else next(iter(self.ensembles), None)

    @property
    def ensemble(self) -> xr.Dataset | None:
        """The last run's members so far, of the model that is chosen on the map or else the first."""
        return self.ensembles.get(self.shown_model or "")

    @property
    def class_choices(self) -> dict[str, str | int]:
        """What a probability can be of, by label."""
        legend = self.legend if self.ensemble is None else legend_of(self.ensemble)
        groups = {f"All {name}": name for name, codes in legend.groups.items() if codes}
        return {**groups, **class_labels(legend)}

    @property
    def shown_classes(self) -> str | int:
        choices = list(self.class_choices.values())
        return self.classes if self.classes in choices else choices[0]

    @param.depends("likelihood", watch=True)
    def _follow_likelihood(self) -> None:
        if self.likelihood is not None:
            self.layer = "Likelihood"
            self.look_at(self.grid.bounds)
        elif self.layer == "Likelihood":
            self.layer = "Observed"

    @param.depends("layer", "model", "member", "classes", "runs", "likelihood", watch=True)
    def _choose_layer(self) -> None:
        ensemble = self.ensemble
        if self.layer in RESULT_LAYERS and ensemble is not None:
            self.work("layer", self._recipe(ensemble), lambda layer: self.param.update(shown=layer))
            return
        self.jobs.cancel("layer")
        if self.layer == "Likelihood" and self.likelihood is not None:
            surface = self.likelihood.surface
            title = f"Log-likelihood of a 40 x 40 tile under {surface.attrs['model']}"
            if self.shown is None or self.shown.array is not surface:
                self.shown = Layer("Log-likelihood", title, surface)
        else:
            self.shown = None

    def _recipe(self, ensemble: xr.Dataset) -> Callable[[], Layer]:
        kind, model, classes, legend = self.layer, self.shown_model, self.shown_classes, legend_of(ensemble)
        members = ensemble.sizes["realization"]
        member, source = min(self.member, members - 1), f"{members:,} completions by {model}"
        common = {"within": ensemble["mask"], "warning": ensemble.attrs.get("warning", "")}

        def make() -> Layer:
            if kind == "Completion":
                return Layer(
                    kind,
                    f"Number {member + 1} of {source}",
                    ensemble["landcover"][member].compute(),
                    legend=legend,
                    **common,
                )
            if kind == "Most likely class":
                return Layer(
                    "Most likely",
                    f"Most likely class in {source}",
                    most_likely(ensemble),
                    legend=legend,
                    **common,
                )
            if kind == "Uncertainty":
                return Layer(
                    kind,
                    f"Share of {source} that differ from the most likely class",
                    uncertainty(ensemble),
                    **common,
                )
            name = classes if isinstance(classes, str) else legend[classes].name
            return Layer(
                kind, f"Probability of {name}, from {source}", probability(ensemble, classes), **common
            )

        return make
