from dataclasses import fields, replace

import numpy as np
import pytest

from lulc_explorer.core.land import BEFORE, Covariate
from lulc_explorer.errors import ModelError
from lulc_explorer.models.neighborhood import Neighborhood
from lulc_explorer.models.neighborhood.config import NeighborhoodConfig
from lulc_explorer.models.neighborhood.parts import Parts

CONSTANTS = [field.name for field in fields(NeighborhoodConfig) if "float" in str(field.type)]


@pytest.mark.parametrize("name", CONSTANTS)
def test_every_constant_changes_the_members_and_the_hash(
    name, model, configured, pose, complete, countryside
):
    codes, fill = countryside((70, 70)), np.pad(np.ones((30, 30), bool), 20)
    codes[34:37], codes[:, 30:33] = 22, 23
    present, values = np.unique(np.where(np.arange(70) % 8, codes, 41), return_inverse=True)
    before = Covariate(BEFORE, values.astype("f4"), tuple(map(str, present)), tuple(present.tolist()))
    dated = name in ("telling_skill", "growth_spread") or "pace" in name
    problem = pose(codes, fill, covariates=(before,) * dated, pixel_size=60.0)
    if name == "advised_warmth":
        problem = replace(problem, covariates=(replace(before, name="soil", codes=()),))
    if name == "pace_reach":  # it moves a member's amount only a little
        problem = replace(problem, members=60)
    if name == "all_roads":
        problem = replace(problem, lines={"developed": np.indices(fill.shape)[0] == 25})
    if name == "foreign_spread":
        problem = replace(problem, legend=replace(problem.legend, name="Another maker's"))
    anchored = {"anchor_depths": (0.0, 9.0), "hole_depths": (0.0, 20.0)}
    anchored |= {
        "vast_pixels": (0.0, 5000.0),
        "pace_patches": (1.0, 9.0),
        "pace_pixels": (0.0, 500.0),
        "pace_limits": (-1.5, 1.0),
    }
    value = anchored.get(name, getattr(model.config, name))
    other = 4 * value + 0.1 if isinstance(value, float) else (*value[:-1], 4 * value[-1] + 0.5)
    if name == "vast_aims":
        problem = pose(countryside((190, 190)), np.pad(np.ones((170, 170), bool), 10), members=1)
    other = {
        "telling_skill": 1.0,
        "anchored_warmth": 0.2,
        "roughness": (0.0, 0.01),
        "link_leanings": (-9.0, -9.0),
    }.get(name, other)
    usual, changed = configured(**anchored), configured(**anchored | {name: other})

    assert usual.weights_hash != changed.weights_hash
    assert (complete(problem, using=usual) != complete(problem, using=changed)).any()


def test_a_width_that_the_sampler_is_not_compiled_for_is_refused(tmp_path):
    config = NeighborhoodConfig(width=32)
    config.weights(Parts(config)).write(tmp_path / "weights")
    with pytest.raises(ModelError, match=r"32 and 16 wide .* compiled for 64 and 16"):
        Neighborhood(tmp_path / "weights")
