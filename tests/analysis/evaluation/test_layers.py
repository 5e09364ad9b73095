import numpy as np
import pytest
import shapely

import lulc_explorer as lx
from lulc_explorer.errors import LulcWarning, MapError, ModelError
from lulc_explorer.models import Batch

QUICK = {"cases": 6, "samples": 19, "temperatures": 1.0}


class Copying:
    """Repeats the earlier map."""

    name, context, informed = "copying", 20, True

    def __init__(self):
        self.problems = []

    def check(self, legend, pixel_size):
        pass

    def sample(self, problem, seed, temperature, cancel):
        self.problems.append(problem)
        before = problem.land.covariate("before")
        copy = problem.legend.index(before.codes)[np.nan_to_num(before.values).astype(int)]
        yield Batch(np.repeat(copy[None], problem.members, 0))


@pytest.mark.parametrize("protocol", ["tiles", "sites"])
def test_layers_lie_under_each_hole_and_move_none(simulated, chains, protocol):
    model, left, bottom, right, top = Copying(), *simulated.rio.bounds()
    roads = [shapely.LineString([(left, y), (right, y)]) for y in np.arange(bottom + 15, top, 300)]
    options = {"protocol": protocol, **QUICK}
    told = lx.evaluate(simulated, model=model, before=simulated, lines={"developed": roads}, **options)
    assert told.compare(lx.evaluate(simulated, model=chains(), **options)).loc["class", "this"] == 0
    assert (told.settings["covariates"], told.settings["known_lines"]) == ("before", "developed")
    assert all(0.08 < problem.lines["developed"].mean() < 0.12 for problem in model.problems)


def test_holes_go_only_where_the_layers_have_data(simulated):
    maps = [simulated[:360].assign_attrs(source="north"), simulated[360:].assign_attrs(source="south")]
    with pytest.warns(LulcWarning, match="on south, so it is left out"):
        result = lx.evaluate(maps, model=Copying(), before=simulated[:100], **QUICK)
    assert len(result.cases) == 6 and result.cases["row"].max() <= 40 and not result.cases["brier"].any()
    with pytest.raises(MapError, match="have data in before"):
        lx.evaluate(simulated, model=Copying(), before=simulated[:20], **QUICK)


def test_a_layer_is_refused_only_if_it_is_flat_at_every_hole(simulated, chains):
    hills = simulated.where(simulated["x"] > simulated["x"][360], 0)
    model = Copying()
    lx.evaluate(simulated, model=model, before=simulated, elevation=hills, **QUICK)
    assert {bool(problem.covariates[0].values.any()) for problem in model.problems} == {True, False}
    with pytest.raises(MapError, match="The elevation is constant"):
        lx.evaluate(simulated, model=model, elevation=hills * 0, **QUICK)
    with pytest.raises(ModelError, match="'chains' cannot use the elevation"):
        lx.evaluate(simulated, model=chains(), elevation=hills, **QUICK)
