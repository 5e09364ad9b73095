"""The classes, pixels and expert graph of "Bayesian networks for land cover classification"."""

from dataclasses import replace

import numpy as np
import xarray as xr
from affine import Affine

from lulc_explorer.errors import LegendError
from lulc_explorer.legend import LandClass, Legend
from lulc_explorer.store import Grid, has_data, legend_of, loaded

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
    legend, codes = legend_of(cover), cover.values
    if legend.name == DEVELOPMENT.name and {*legend.classes} <= {*DEVELOPMENT.classes}:
        return cover
    if not legend.groups.get("developed"):
        raise LegendError(
            f"The publication's recipe needs to know which classes are developed, and the legend "
            f"({legend.name}) does not say, so name them with --developed."
        )
    classes = np.ones(cover.shape, np.uint8)
    classes += np.isin(codes, legend.groups["developed"])
    classes[(codes == 24) & (classes == 2) & legend.is_nlcd] = 3
    classes[~has_data(cover) | np.isin(codes, legend.groups.get("water", ()))] = 255
    return cover.copy(data=classes).assign_attrs(_FillValue=np.uint8(255), legend=DEVELOPMENT.to_json())


def at_300_metres(cover: xr.DataArray) -> xr.DataArray:
    """Each block's central pixel, on the grid nearest to 300 m that whole pixels make."""
    grid = Grid.from_array(cover)
    factor = min(max(round(_METRES / (grid.pixel_size or _METRES)), 1), *grid.shape)
    values = cover.values[factor // 2 :: factor, factor // 2 :: factor]
    coarse = replace(grid, transform=grid.transform @ Affine.scale(factor), shape=values.shape)
    return coarse.wrap(values, name="landcover", attrs=cover.attrs)
