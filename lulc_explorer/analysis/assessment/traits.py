"""What makes land alike, apart from what is on it now. Placebos and pixels are matched on these traits."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import ndimage

from lulc_explorer.analysis.assessment.sites import Surroundings
from lulc_explorer.core.area import Area
from lulc_explorer.core.land import BEFORE, ELEVATION, Covariate
from lulc_explorer.store import LINE_GROUPS, distance_from

_FARTHEST = 100  # pixels; what lies further may be outside the window that was read
_NEIGHBOURHOOD = 31


class Trait(NamedTuple):
    """A raster with NaN in its gaps. Categories must match exactly, and numbers as nearly as may be."""

    label: str
    values: NDArray[np.float32]
    exact: bool = False


def traits_of(near: Surroundings, counted: tuple[int, ...]) -> list[Trait]:
    """From the covariates, the known lines, and where the `counted` classes lay at the first date."""
    traits, farthest = [], _FARTHEST * max(near.grid.ground_spacing)
    for layer in near.land.covariates:
        if layer.name == ELEVATION:
            traits += [Trait("Elevation (m)", layer.values), Trait("Slope (degrees)", _slope(layer, near))]
        elif layer.name == BEFORE:
            was = near.first.among(counted)
            edge = np.where(
                was, distance_from(~was & near.land.known, near.grid), distance_from(was, near.grid)
            )
            around = ndimage.uniform_filter(was.astype(np.float32), _NEIGHBOURHOOD)
            traits += [
                Trait("Class at the first date", layer.values, exact=True),
                Trait(
                    "First date: log10 of metres to the counted land's edge", np.log10(edge.clip(1, farthest))
                ),
                Trait("First date: counted land within 15 pixels (%)", 100 * around),
            ]
        else:
            label = f"{layer.name} ({layer.units})" if layer.units else layer.name
            traits.append(Trait(label, layer.values, exact=bool(layer.categories)))
    for group, line in near.lines.items():
        distance = distance_from(line, near.grid).clip(max=farthest)
        traits.append(Trait(f"Distance to known {LINE_GROUPS[group]} (m)", distance))
    return traits


def numbers_of(traits: list[Trait], area: Area) -> dict[str, NDArray[np.float32]]:
    """The traits as rasters to average. Categories become whether a pixel is in the commonest of `area`."""
    rasters = {}
    for label, values, exact in traits:
        if exact:
            commonest = pd.Series(values[*area.pixels.T]).mode().min()
            label = f"{label}: in the site's commonest (%)"
            values = np.where(np.isnan(values), values, np.float32(100) * (values == commonest))
        rasters[label] = values
    return rasters


def _slope(elevation: Covariate, near: Surroundings) -> NDArray[np.float32]:
    south, east = (
        ndimage.correlate1d(elevation.values, [-0.5, 0, 0.5], axis, mode="nearest") / np.float32(metres)
        for axis, metres in enumerate(near.grid.ground_spacing)
    )
    return np.degrees(np.arctan(np.hypot(south, east)))
