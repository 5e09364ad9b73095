"""The Explore page's state, and what concerns several of its parts: samples, exports, and reopening one."""

from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import param
import xarray as xr

from lulc_explorer.dashboard.explorer.checks import CheckState
from lulc_explorer.dashboard.explorer.layers import LayerState
from lulc_explorer.dashboard.explorer.runs import MAX_SAMPLES, ModelRun, RunState
from lulc_explorer.dashboard.state.area import AreaState, describe_area, shape_of
from lulc_explorer.dashboard.state.maps import MapState
from lulc_explorer.dashboard.state.page import Export, PageState, watch
from lulc_explorer.dashboard.state.uploads import Uploads
from lulc_explorer.ensemble import open_ensemble, save_ensemble, save_ensembles, save_geotiff, settings_of
from lulc_explorer.errors import FormatError, LulcError
from lulc_explorer.store import SAMPLES, as_landcover, as_mask, open_sample, sample_mask, unpack_upload

_OPTIONS = ("keep", "paint", "forbid", "hide", "unconditional", "connectivity")
_SHARED_ATTRS = ("seed", "legend", "keep", "forbid", "unconditional", "connectivity")


class _Saved(NamedTuple):
    cover: xr.DataArray
    area: dict[str, Any]
    ensembles: dict[str, xr.Dataset]
    settings: dict[str, Any]


class ExplorerState(PageState):
    """Everything on one visitor's Explore page. It opens with `cover`, and `settings` are the run's."""

    sample = param.Selector(
        objects=["", *SAMPLES], doc="The embedded map that is open. Setting it opens one."
    )

    def __init__(self, cover: xr.DataArray, *, sample: str = "", **settings: Any) -> None:
        super().__init__(sample=sample)
        self.uploads = Uploads(self)
        self.map = MapState(self.uploads)
        self.area = AreaState(self.map)
        self.run = RunState(self.area, **settings)
        self.checks = CheckState(self.run)
        self.layers = LayerState(self.run, self.checks)
        watch(self._follow_map, self.map.param.replaced)
        self.map.open(as_landcover(cover))

    @param.depends("sample", watch=True)
    def _open_sample(self) -> None:
        if name := self.sample:
            self.dismiss()
            self.jobs.cancel("map")
            self.map.open(open_sample(name))
            self.area.select(sample_mask(name), example=True)

    def _follow_map(self) -> None:
        cover = self.map.cover
        self.area.tool = "Pan" if cover.chunks else "Box"
        if not str(cover.attrs.get("source")).startswith(SAMPLES.get(self.sample, "")):
            self.sample = ""

    def export_ensembles(self) -> Export:
        """NetCDF for one model, and a zip of one such file each for several."""
        finished = self.run.finished
        if not finished:
            raise LulcError("No model has finished, so there is nothing to export.")
        if len(finished) > 1:
            return "ensembles.zip", partial(save_ensembles, finished)
        ((name, ensemble),) = finished.items()
        return f"{name}.nc", partial(save_ensemble, ensemble)

    def export_layer(self) -> Export:
        """The layer on the map as a GeoTIFF."""
        if (shown := self.map.shown) is None:
            raise LulcError("No result is on the map, so there is nothing to export.")
        return f"{shown.title}.tif", partial(save_geotiff, shown.array)

    def upload_map(self, path: Path) -> None:
        """Open a file as saved results if this package exported it, and as a map otherwise."""

        def done(saved: _Saved | None) -> None:
            if saved is None:
                self.map.upload(path)
            else:
                self._restore(saved)

        self.dismiss()
        self.work("map", partial(_read_saved, path), done, label="Opening the file")

    def _restore(self, saved: _Saved) -> None:
        run, (cover, area, ensembles, settings) = self.run, saved
        options = {name: value for name, value in settings.items() if name in _OPTIONS and value is not None}
        shared = {name: settings[name] for name in ("samples", "temperature", "seed")}
        self.sample = ""
        self.map.open(cover)
        # A file may name any model, such as a path on this machine. Only those on offer can run again.
        models = [name for name in ensembles if name in run.param.models.objects]
        run.param.update(shared, samples=min(shared["samples"], MAX_SAMPLES))
        kept = options.get("keep", [])
        others = [part for part in kept if not (isinstance(part, int) and part in run.water)]
        stays = len(kept) - len(others) == len(run.water)
        run.param.update(models=models, options=options, automatic_temperature=False, keep_water=stays)
        if stays:
            run.set_options(keep=others or None)
        with run.rerun.paused():
            self.area.param.update(area, history=[[shape_of(area["mask"])]], tool="Pan")
        chosen = "practice_holes" in next(iter(ensembles.values())).attrs
        made_with = {**shared, **options, **({"temperature": "auto"} if chosen else {})}

        def restored(name: str, ensemble: xr.Dataset) -> ModelRun:
            status: Any = "cancelled" if ensemble.sizes["realization"] < settings["samples"] else "done"
            return ModelRun(name, run.color_of(name), self.map.pixel_label(1), made_with, status, ensemble)

        run.runs = {name: restored(name, ensemble) for name, ensemble in ensembles.items()}
        self.note = (
            f"These results were made on {cover.attrs['source']}. The file holds only the land near the "
            "area, so a new run from it sees less and may differ."
        )


def _read_saved(path: Path) -> _Saved | None:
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
    return _Saved(cover, area, ensembles, settings)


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
