"""Checks of a model on the open map: do its intervals hold, and where is the land unlike what it knows?"""

from functools import partial
from typing import Any

import param

from lulc_explorer.analysis import Evaluation, LikelihoodMap, evaluate, likelihood_map
from lulc_explorer.dashboard.state.runs import Remedy, RunState, load
from lulc_explorer.errors import LulcError
from lulc_explorer.models import DEFAULT_MODEL

LIKELIHOOD_TILES = 400


class CheckState(RunState):
    checked_model = param.String(DEFAULT_MODEL)
    holes = param.Integer(60, bounds=(2, 1000), doc="How many holes the calibration check hides.")
    protocol = param.Selector(
        objects=["tiles", "sites"], doc="Sites are as large as the area, if there is one."
    )
    evaluation = param.ClassSelector(class_=Evaluation)
    likelihood = param.ClassSelector(class_=LikelihoodMap)
    check_error = param.ClassSelector(class_=LulcError)

    @property
    def check_remedy(self) -> Remedy | None:
        return self._remedy(self.checked_model, self.check_error, {"checked_model": DEFAULT_MODEL})

    def check_calibration(self) -> None:
        """Hide holes whose truth is known, and see how often the intervals hold it."""
        temperature = "auto" if self.automatic_temperature else self.temperature
        options = {
            "protocol": self.protocol,
            "cases": self.holes,
            "temperatures": [temperature],
            "seed": self.seed or 0,
        }
        if self.protocol == "sites":
            options["hectares"] = self.hectares
        self._check("evaluation", partial(evaluate, self.cover, **options), "Filling practice holes")

    def map_likelihood(self) -> None:
        """Score the open map's tiles under the model."""
        self._check(
            "likelihood", partial(likelihood_map, self.cover, tiles=LIKELIHOOD_TILES), "Scoring tiles"
        )

    def _check(self, result: str, check: partial, label: str) -> None:
        model = self.checked_model

        def work(**watching: Any) -> Any:
            return check(model=load(model), **watching)

        self.param.update({result: None}, check_error=None)
        done, failed = (partial(setattr, self, name) for name in (result, "check_error"))
        self.track(result, work, done, label=label, failed=failed)

    @param.depends("temperature", "automatic_temperature", "protocol", "holes", watch=True)
    def _forget_calibration(self) -> None:
        self.jobs.cancel("evaluation")
        self.evaluation = None

    @param.depends("hectares", watch=True)
    def _forget_sites(self) -> None:
        if self.protocol == "sites":
            self._forget_calibration()

    @param.depends("cover", "resampling", "checked_model", watch=True)
    def _forget_checks(self) -> None:
        self.jobs.cancel("evaluation", "likelihood")
        self.param.update(evaluation=None, likelihood=None, check_error=None)
