"""Exporting results, and opening what visitors upload, their own exports included."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import xarray as xr

from lulc_explorer.dashboard.state.area import describe_area
from lulc_explorer.dashboard.state.layers import LayerState
from lulc_explorer.dashboard.state.runs import MAX_SAMPLES, Run
from lulc_explorer.ensemble import open_ensemble, save_ensemble, save_ensembles, save_geotiff, settings_of
from lulc_explorer.errors import FormatError, LulcError
from lulc_explorer.store import as_landcover, as_mask, open_upload, unpack_upload

Export = tuple[str, Callable[[Path], object]]
"""A file name, and a function that writes that file."""

_OPTIONS = ("keep", "paint", "forbid", "hide", "unconditional", "connectivity")
_SHARED_ATTRS = ("seed", "legend", "keep", "forbid", "unconditional", "connectivity")


class ExplorerState(LayerState):
    """Everything on one visitor's Explorer page. The views only read and set it.

    Parameters
    ----------
    cover
        The map to open with.
    **params
        Settings such as ``models``, ``samples``, ``temperature`` and ``seed``.
    """

    @property
    def finished(self) -> dict[str, xr.Dataset]:
        """The ensembles that have stopped growing."""
        return {name: one for name, one in self.ensembles.items() if self.runs[name].status != "running"}

    def export_ensembles(self) -> Export:
        """NetCDF for one model, and a zip of one such file each for several."""
        finished = self.finished
        if not finished:
            raise LulcError("No model has finished, so there is nothing to export.")
        if len(finished) > 1:
            return "ensembles.zip", partial(save_ensembles, finished)
        ((name, ensemble),) = finished.items()
        return f"{name}.nc", partial(save_ensemble, ensemble)

    def export_layer(self) -> Export:
        """The layer on the map as a GeoTIFF."""
        if self.shown is None:
            raise LulcError("No result is on the map, so there is nothing to export.")
        return f"{self.shown.title}.tif", partial(save_geotiff, self.shown.array)

    def upload_map(self, path: Path) -> None:
        """Open a file as saved results if this package exported it, and as a map otherwise."""

        def done(saved: dict[str, Any] | None) -> None:
            if saved is None:
                self.open_map(partial(open_upload, path, kind="map"))
            else:
                self._restore(**saved)

        self.dismiss()
        self.work("map", partial(_read_saved, path), done, label="Opening the file")

    def _restore(
        self,
        cover: xr.DataArray,
        area: dict[str, Any],
        ensembles: dict[str, xr.Dataset],
        settings: dict[str, Any],
    ) -> None:
        options = {name: value for name, value in settings.items() if name in _OPTIONS and value is not None}
        shared = {name: settings[name] for name in ("samples", "temperature", "seed")}
        self.sample = ""
        self._show(cover)
        self._restoring = True
        try:
            # A file may name any model, such as a path on this machine. Only those on offer can run again.
            models = [name for name in ensembles if name in self.param.models.objects]
            self.param.update(shared, samples=min(shared["samples"], MAX_SAMPLES))
            self.param.update(models=models, options=options, automatic_temperature=False, tool="Pan")
            self.param.update(history=[[area["outline"]]], **area)
        finally:
            self._restoring = False
        chosen = "practice_holes" in next(iter(ensembles.values())).attrs
        made_with = {**shared, **options, **({"temperature": "auto"} if chosen else {})}
        runs = (
            Run(name, self.color_of(name), self.pixel_label(1), made_with, "done", ensemble)
            for name, ensemble in ensembles.items()
        )
        self.runs = {
            run.model: replace(run, status="cancelled") if run.members < settings["samples"] else run
            for run in runs
        }
        self.note = (
            f"These results were made on {cover.attrs['source']}. The file holds only the land near the "
            "area, so a new run from it sees less and may differ."
        )


def _read_saved(path: Path) -> dict[str, Any] | None:
    parts = unpack_upload(path) if path.suffix.lower() in (".nc", ".zip") else []
    if not parts or not all(map(_is_ensemble, parts)):
        return None
    opened = [open_ensemble(part) for part in parts]
    ensembles = {_model_of(ensemble): ensemble for ensemble in opened}
    first = opened[0]
    if len(ensembles) < len(opened) or not all(_same_run(one, first) for one in opened[1:]):
        raise FormatError(
            f"{path.name} does not hold one ensemble per model with the same area and settings, "
            "so open one at a time."
        )
    cover = as_landcover(first["observed"].assign_attrs(source=first.attrs["source"]))
    settings = settings_of(max(opened, key=lambda one: one.sizes["realization"]))
    area = describe_area(as_mask(first["mask"], like=cover))
    return {"cover": cover, "area": area, "ensembles": ensembles, "settings": settings}


def _model_of(ensemble: xr.Dataset) -> str:
    """Results from a weights file go by its name, lest they be taken for those of the shipped weights."""
    return str(ensemble.attrs.get("weights_file", ensemble.attrs["model"]))


def _same_run(one: xr.Dataset, other: xr.Dataset) -> bool:
    """Whether one line of settings is true of both."""

    def facts(ensemble: xr.Dataset) -> list[Any]:
        attrs = ensemble.attrs
        temperature = "auto" if "practice_holes" in attrs else attrs["temperature"]
        rules = [name in ensemble for name in ("keep_area", "painted", "hide")]
        return [temperature, rules, *(attrs[name] for name in _SHARED_ATTRS)]

    return facts(one) == facts(other) and all(one[name].equals(other[name]) for name in ("observed", "mask"))


def _is_ensemble(path: Path) -> bool:
    if not h5py.is_hdf5(path):
        return False
    with h5py.File(path) as file:
        return "format_version" in file.attrs
