"""Landscape statistics of many maps at once.

Every function takes class indices shaped (map, y, x), leaves out pixels that are `UNKNOWN`, and returns
one value per map. `register_statistic` adds another.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lulc_explorer.core.measures import Maps, adjacency, entropy, modal_share, patch_count
from lulc_explorer.errors import SettingError
from lulc_explorer.legend import Legend

# What an ensemble, its summary and an evaluation already call something else.
_TAKEN = re.compile(
    "x|y|realization|class|spatial_ref|landcover|mask|keep_area|painted|hide|context_[xy]|observed(_.*)?"
    "|(filled_)?(class_area|developed_ha)|developed_share|islands"
)


class Statistic(NamedTuple):
    label: str
    function: Callable[..., ArrayLike]


STATISTICS = {
    "entropy": Statistic("Entropy", entropy),
    "adjacency": Statistic("Adjacency", adjacency),
    "patch_count": Statistic("Patch count", patch_count),
    "modal_share": Statistic("Modal share", modal_share),
}

PAPER_STATISTICS = tuple(STATISTICS)
"""The four that are always there. Whatever must compare between machines rests on these alone."""


def register_statistic(name: str, label: str, function: Callable[[Maps, Legend], ArrayLike]) -> None:
    """Measure one more statistic in every ensemble, evaluation and dashboard started afterwards.

    Parameters
    ----------
    name
        Its variable in the ensemble: lower-case letters, digits and underscores.
    label
        Its title in tables and plots.
    function
        Takes indices into ``legend.classes``, shaped (map, y, x) with 255 for nodata, and that legend.
        Returns one finite number per map.
    """
    if name in PAPER_STATISTICS or _TAKEN.fullmatch(name) or not re.fullmatch("[a-z][a-z0-9_]*", name):
        raise SettingError(
            f"A statistic needs an unused name of lower-case letters, digits and underscores, not {name!r}."
        )
    STATISTICS[name] = Statistic(label, function)


def measure(maps: Maps, legend: Legend | None = None, *, connectivity: int = 4) -> dict[str, NDArray]:
    """The paper's statistics by name and, given the `legend` that the maps index, the registered ones."""
    found = {}
    for name, (_, function) in STATISTICS.items():
        if name in PAPER_STATISTICS:
            options = {"connectivity": connectivity} if function is patch_count else {}
            found[name] = np.asarray(function(maps, **options))
        elif legend is not None:
            found[name] = values = np.asarray(function(maps.copy(), legend), float)
            if values.shape != (len(maps),) or not np.isfinite(values).all():
                raise SettingError(f"The statistic {name!r} must give one finite number for each map.")
    return found
