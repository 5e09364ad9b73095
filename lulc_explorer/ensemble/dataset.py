"""The ensemble as an xarray Dataset: its variables, its attributes, and the settings that it records."""

import re
from functools import lru_cache
from typing import Any

import numpy as np
import pyproj
import xarray as xr
from numpy.typing import NDArray

from lulc_explorer.core.measures import tally
from lulc_explorer.ensemble.members import Members
from lulc_explorer.ensemble.sampler import Diagnostics
from lulc_explorer.ensemble.scene import MARGIN, Scene
from lulc_explorer.ensemble.statistics import STATISTICS, measure
from lulc_explorer.legend import UNKNOWN, Legend
from lulc_explorer.store import Grid, grid_mapping

FORMAT_VERSION = 1

CHUNK_PIXELS = 2**24
"""How many pixels of members are measured at once."""

_MAPPED = {"grid_mapping": "spatial_ref"}


def storage_type(*codes: int) -> np.dtype:
    """The smallest integer type that holds these codes."""
    types = map(np.dtype, ("u1", "i2", "u2", "i4", "u4", "i8", "u8"))
    return next(
        kind for kind in types if np.iinfo(kind).min <= min(codes) and max(codes) <= np.iinfo(kind).max
    )


class Recorder:
    """Turns drawn pixels into an ensemble. Each member is written and measured once, however it arrives.

    `land` is the map's own pixels over the whole scene.
    """

    def __init__(
        self, scene: Scene, land: xr.DataArray, *, samples: int, connectivity: int, attrs: dict[str, Any]
    ) -> None:
        self.connectivity, self.recorded = connectivity, 0
        window, legend, grid = scene.window, scene.legend, Grid.from_array(land)
        nodata = int(land.attrs["_FillValue"])
        kind = storage_type(nodata, *legend.codes.tolist())
        observed, mask = land.values[window].astype(kind), scene.mask[window]
        self.members = Members(scene, observed, samples)

        self.measured = scene.closed_up() if self.members.is_wide else scene
        truth = self.measured.truth[self.measured.window]
        self.pixels = np.flatnonzero(self.measured.mask[self.measured.window])
        known = truth.flat[self.pixels] != UNKNOWN
        # With no truth at all there is nothing to compare, so the members are measured whole.
        self.left_out = self.pixels[~known] if known.any() else self.pixels[:0]
        self.step = max(CHUNK_PIXELS // truth.size, 1)
        self.hectares = np.broadcast_to(grid[window].cell_hectares(), mask.shape)[mask]
        self.has_hectares = not np.isnan(self.hectares).any()

        true = self._measure(truth[None].copy())
        del true["filled_class_area"]
        self.measures = {
            name: np.empty((samples, *values.shape[1:]), values.dtype) for name, values in true.items()
        }
        self.measures["filled_class_area"] = np.empty_like(self.measures["class_area"])

        codes = {"long_name": "Class code", **flag_attrs(legend, None, kind)}
        self.coords = _coordinates(land, grid, scene) | {"class": ("class", self.members.codes, codes)}
        self.class_attrs = flag_attrs(legend, nodata, kind) | _MAPPED | {"legend": legend.to_json()}
        self.constants = {
            "observed": (("y", "x"), observed, {"long_name": "Observed land cover", **self.class_attrs}),
            "mask": (("y", "x"), mask, {"long_name": "Area completed", **_MAPPED}),
            **_rules(scene),
        }
        for name, values in true.items():
            dims, described = _describe(name)
            described["long_name"] += ", observed"
            self.constants[f"observed_{name}"] = (
                dims,
                values[0] if known.any() else values[0] * np.nan,
                described,
            )
        self.attrs = {
            "Conventions": "CF-1.11",
            "title": "Ensemble of land-cover completions",
            "format_version": FORMAT_VERSION,
            **attrs,
            "source": str(land.attrs.get("source", "array")),
            "legend": legend.to_json(),
            "keep": ", ".join(map(str, scene.keep)),
            "forbid": ", ".join(map(str, scene.forbid)),
            "unconditional": int(scene.unconditional),
            "connectivity": connectivity,
            "statistics_window": f"the land within {MARGIN} pixels of the mask"
            if self.members.is_wide
            else f"{truth.shape[0]} x {truth.shape[1]} pixels: "
            f"the mask's bounding box plus {MARGIN}, cut at the map's edge",
            "mask_pixels": len(known),
            "compared_pixels": int(known.sum()),
        }

    def record(self, drawn: NDArray[np.uint8], diagnostics: Diagnostics) -> xr.Dataset:
        """The ensemble of all the members `drawn` so far. It is a view of arrays that later calls extend."""
        count = len(drawn)
        for start in range(self.recorded, count, self.step):
            part = slice(start, min(start + self.step, count))
            found = self._measure(self.measured.complete(drawn[part]))
            for name, values in self.measures.items():
                values[part] = found[name]
        self.recorded = count

        described = {"long_name": "Completed land cover", **self.class_attrs}
        variables: dict[str, Any] = {
            "landcover": (("realization", "y", "x"), self.members.maps(drawn), described)
        }
        for name, values in self.measures.items():
            dims, described = _describe(name)
            variables[name] = (("realization", *dims), values[:count], described)
        numbered = {"standard_name": "realization", "units": "1"}
        realization = ("realization", np.arange(count, dtype=np.int32), numbered)
        attrs = self.attrs | {name: value for name, value in diagnostics.items() if name not in self.attrs}
        if warnings := [facts["warning"] for facts in (diagnostics, self.attrs) if "warning" in facts]:
            attrs["warning"] = " ".join(map(str, warnings))
        return xr.Dataset(variables | self.constants, {"realization": realization, **self.coords}, attrs)

    def _measure(self, maps: NDArray[np.uint8]) -> dict[str, NDArray]:
        """Statistics and hectares. It blanks in `maps` the pixels that have no truth."""
        flat = maps.reshape(len(maps), -1)
        filled = self._areas(flat)
        flat[:, self.left_out] = UNKNOWN
        compared = self._areas(flat) if self.left_out.size else filled
        statistics = measure(maps, self.measured.legend, connectivity=self.connectivity)
        return {**statistics, "class_area": compared, "filled_class_area": filled}

    def _areas(self, flat: NDArray[np.uint8]) -> NDArray:
        classes = len(self.measured.legend)
        if not self.has_hectares:
            return np.full((len(flat), classes), np.nan)
        return tally(flat[:, self.pixels], classes, self.hectares)


def statistics_of(ensemble: xr.Dataset) -> dict[str, str]:
    """The labels of the statistics that an ensemble holds, by name. They need not be registered here."""
    return {
        str(name): variable.attrs.get("long_name", name)
        for name, variable in ensemble.variables.items()
        if variable.dims == ("realization",) and f"observed_{name}" in ensemble
    }


def settings_of(ensemble: xr.Dataset) -> dict[str, Any]:
    """The options that made an ensemble: ``inpaint(cover, ensemble["mask"], **settings)`` repeats it."""
    attrs = ensemble.attrs
    legend = Legend.from_json(attrs["legend"])
    keep: list = [*legend.select(attrs["keep"])] if attrs["keep"] else []
    if "keep_area" in ensemble:
        keep.append(ensemble["keep_area"])
    paint = hide = None
    if "painted" in ensemble:
        first, painted = ensemble["landcover"].isel(realization=0, drop=True), ensemble["painted"]
        paint = {int(code): painted & (first == code) for code in np.unique(first.values[painted.values])}
    if "hide" in ensemble:
        flags = ensemble["hide"]
        hide = xr.DataArray(flags.values, {"y": flags["context_y"].values, "x": flags["context_x"].values})
    return {
        "model": attrs.get("weights_file", attrs["model"]),
        "samples": ensemble.sizes["realization"],
        "temperature": float(attrs["temperature"]),
        "seed": int(attrs["seed"]),
        "legend": legend,
        "keep": keep or None,
        "paint": paint,
        "forbid": list(legend.select(attrs["forbid"])) if attrs["forbid"] else None,
        "hide": hide,
        "unconditional": bool(attrs["unconditional"]),
        "connectivity": int(attrs["connectivity"]),
    }


def _describe(name: str) -> tuple[tuple[str, ...], dict[str, str]]:
    if name in STATISTICS:
        return (), {"long_name": STATISTICS[name].label}
    where = "the whole mask" if name == "filled_class_area" else "the compared pixels of the mask"
    return ("class",), {"long_name": f"Area of each class in {where}", "units": "ha"}


def _rules(scene: Scene) -> dict[str, tuple]:
    variables: dict[str, tuple] = {}
    if scene.keep_area is not None:
        described = {"long_name": "Where observed pixels stay", **_MAPPED}
        variables["keep_area"] = (("y", "x"), scene.keep_area[scene.window], described)
    if scene.paint is not None:
        painted = (scene.mask & (scene.paint != UNKNOWN))[scene.window]
        variables["painted"] = (("y", "x"), painted, {"long_name": "Pixels set to a chosen class", **_MAPPED})
    if scene.hide is not None:  # a model may read further than the ensemble's grid reaches
        variables["hide"] = (
            ("context_y", "context_x"),
            scene.hide,
            {"long_name": "Land that was no evidence"},
        )
    return variables


def _coordinates(land: xr.DataArray, grid: Grid, scene: Scene) -> dict[str, Any]:
    rows, columns = scene.window
    y, x = land["y"].values, land["x"].values
    axes = axis_attrs(grid.crs.wkt if grid.crs else None)
    coords: dict[str, Any] = {"y": ("y", y[rows], axes["Y"]), "x": ("x", x[columns], axes["X"])}
    coords["spatial_ref"] = grid_mapping(grid.crs, grid[scene.window].transform)
    if scene.hide is not None:
        coords |= {"context_y": ("context_y", y), "context_x": ("context_x", x)}
    return coords


@lru_cache(maxsize=32)
def axis_attrs(wkt: str | None) -> dict[str, dict]:
    """CF attributes of the axes, without which GDAL loses the transform and flips the rows."""
    axes = {axis: {"standard_name": f"projection_{axis.lower()}_coordinate", "axis": axis} for axis in "XY"}
    return axes | {axis["axis"]: axis for axis in (pyproj.CRS(wkt).cs_to_cf() if wkt else ())}


def flag_attrs(legend: Legend, nodata: int | None, kind: np.dtype) -> dict[str, Any]:
    """CF attributes that name the codes. Nodata is a flag, because a fill value would make them floats."""
    meanings = {
        entry.code: re.sub(r"[^a-z0-9]+", "_", entry.name.lower()).strip("_") or f"class_{entry.code}"
        for entry in legend.classes
    }
    stated = {}
    if nodata is not None:
        meanings[nodata], stated["nodata"] = "nodata", kind.type(nodata)
    return {
        "flag_values": np.array(list(meanings), kind),
        "flag_meanings": " ".join(meanings.values()),
        **stated,
    }
