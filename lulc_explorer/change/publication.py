"""The classes, pixels and expert graph of "Bayesian networks for land cover classification"."""

from dataclasses import replace

import numpy as np
import xarray as xr
from affine import Affine

from lulc_explorer.errors import LegendError
from lulc_explorer.legend import LandClass, Legend
from lulc_explorer.store import Covariates, Grid, loaded, read_covariate, to_land

DEVELOPMENT = Legend(
    "Development",
    (
        LandClass(1, "Undeveloped", "#b5c58f"),
        LandClass(2, "Low development", "#d99282"),
        LandClass(3, "High development", "#ab0000"),
    ),
    {"developed": (2, 3), "water": ()},
)

EXPERT_GRAPH = (
    ("old", "new"),
    ("old", "parks"),
    ("males", "new"),
    ("males", "income"),
    ("income", "new"),
    ("income", "parks"),
    ("parks", "new"),
)
"""It needs covariates named ``males``, ``income`` and ``parks`` (the distance to one)."""

_METRES = 300


def development_classes(cover: xr.DataArray) -> xr.DataArray:
    """Three classes: NLCD 21 to 23 are low development, 24 is high, water is nodata, the rest is undeveloped.

    In another legend, the whole ``developed`` group is low development.
    """
    cover = loaded(cover)
    land = to_land(cover)
    legend = land.legend
    if legend.name == DEVELOPMENT.name and {*legend.classes} <= {*DEVELOPMENT.classes}:
        return cover
    if not legend.groups.get("developed"):
        raise LegendError(
            f"The publication's recipe needs to know which classes are developed, and the legend "
            f"({legend.name}) does not say, so name them with --developed."
        )
    classes = 1 + land.among(legend.groups["developed"]).astype(np.uint8)
    classes[(cover.values == 24) & (classes == 2) & legend.is_nlcd] = 3
    classes[~land.known | land.among(legend.groups.get("water", ()))] = 255
    return cover.copy(data=classes).assign_attrs(_FillValue=np.uint8(255), legend=DEVELOPMENT.to_json())


def at_300_metres(cover: xr.DataArray, covariates: Covariates) -> tuple[xr.DataArray, Covariates]:
    """Each block's central pixel, on the grid nearest to 300 m that whole pixels make.

    Covariates are not averaged, because their bins were learned on single pixels.
    """
    grid = Grid.from_array(cover)
    factor = min(max(round(_METRES / (grid.pixel_size or _METRES)), 1), *grid.shape)
    centres = (slice(factor // 2, None, factor),) * 2
    values = cover.values[centres]
    coarse = replace(grid, transform=grid.transform @ Affine.scale(factor), shape=values.shape)
    layers = {}
    for name in covariates:
        layer = read_covariate(name, covariates[name], grid)
        layers[name] = coarse.wrap(layer.values[centres].copy(), attrs={"categories": layer.categories})
    return coarse.wrap(values, name="landcover", attrs=cover.attrs), layers
