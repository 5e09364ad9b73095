"""The work that is sent to workers. A site and its placebos go through the same code."""

import inspect
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from threading import Event

import numpy as np
from dask.base import tokenize
from numpy.typing import NDArray

from lulc_explorer import __version__
from lulc_explorer.analysis.assessment.growth import Growth
from lulc_explorer.analysis.assessment.sites import CONTEXT, Site, Surroundings
from lulc_explorer.core.runs import derive_seed, stop_if_cancelled
from lulc_explorer.core.window import Window
from lulc_explorer.ensemble import MARGIN, PAPER_STATISTICS, Scene
from lulc_explorer.ensemble.dataset import Recorder
from lulc_explorer.ensemble.measures import CLASS_MEASURES, ClassGroup, Measure, measure_group
from lulc_explorer.ensemble.sampler import ModelDiagnostics, Sampler
from lulc_explorer.errors import MaskError
from lulc_explorer.figures import data_uri, site_images
from lulc_explorer.legend import UNKNOWN
from lulc_explorer.models import Inpainter, Trained
from lulc_explorer.store import cf, to_cover

Arrays = dict[str, NDArray]


@dataclass(frozen=True)
class StudyRules:
    """How every estimate of a study is made. The first of `groups` is the one that it is about.

    It carries the `statistics` of the ensembles, since a worker's own registry lacks the user's.
    """

    model: Inpainter | None
    keep: tuple[int, ...]
    groups: dict[str, tuple[int, ...]]
    statistics: dict[str, Measure]
    attrs: dict[str, str]

    @property
    def context(self) -> int:
        return CONTEXT if self.model is None else max(self.model.context, MARGIN)

    @property
    def registered(self) -> list[str]:
        """The statistics that the tables report beside the class measures."""
        return [name for name in self.statistics if name not in PAPER_STATISTICS]

    def digest(self) -> str:
        """`attrs` hold the hash of any weights. A model without them is known by its state and its code."""
        model = None if self.model is None or isinstance(self.model, Trained) else _state_and_code(self.model)
        code = [_source(self.statistics[name].function) for name in self.registered]
        return tokenize(__version__, list(CLASS_MEASURES), replace(self, model=None), model, code)


def _state_and_code(model: Inpainter) -> tuple:
    """Pickling the model itself would miss edits to its module, and give a plugin's class a random ID."""
    members = {
        name: value for name, value in inspect.getmembers(type(model)) if not name.startswith(("__", "_abc"))
    }
    return model.__getstate__(), members, _source(type(model))


def _source(definition: object) -> bytes | None:
    file = Path(getattr(inspect.getmodule(definition), "__file__", ""))
    return file.read_bytes() if file.is_file() else None


def complete(
    near: Surroundings, site: Site, rules: StudyRules, samples: int, files: bool, cancel: Event | None
) -> Arrays:
    """Estimate a site where it lies.

    Returns
    -------
    ``values`` (map, group, measure), where the observed map comes before the members; their ``limits``
    (2, group, measure); ``flags`` (group, map, pixel), packed into bits along the maps; which pixels were
    ``drawn``; the model's ``warning``; the registered ``statistics`` (map, statistic), if there are any; and
    with `files`, the ``ensemble`` as NetCDF and the report's ``images`` and the ``codes`` in them.
    """
    trial = _Trials(near, site, rules, cancel)
    scene, window, hectares = trial.scene(np.zeros(2, np.int32))
    drawn, diagnostics = trial.draw(scene, window, samples, site.seed)
    values, bounds, flags = trial.measure(scene, drawn, hectares)
    result = {
        "values": values,
        "limits": bounds,
        "flags": np.packbits(flags, 1),
        "drawn": scene.given == UNKNOWN,
        "warning": np.array(diagnostics.get("warning", "") if drawn.size else ""),
    }
    if not files and not rules.registered:
        return result
    attrs = {**rules.attrs, "seed": site.seed, "temperature": 1.0, "package_version": __version__}
    cover = to_cover(scene.land, near.grid[window], nodata=near.nodata, source=rules.attrs["source"])
    outlined = replace(scene, outline=site.outline)
    recorder = Recorder(outlined, cover, samples=samples, attrs=attrs, statistics=rules.statistics)
    ensemble = recorder.record(drawn, diagnostics)
    result["statistics"] = np.transpose(
        [np.append(ensemble[f"observed_{name}"], ensemble[name]) for name in rules.registered]
    )
    if files:
        result["ensemble"] = np.frombuffer(cf.to_bytes(ensemble), np.uint8)
        images = site_images(ensemble, next(iter(rules.groups.values())))
        result["images"] = np.array([data_uri(image.quantize()).encode() for image in images])
        shown = np.union1d(ensemble["observed"], ensemble["landcover"][:10])
        result["codes"] = shown[shown != near.nodata]
    return result


def move(
    near: Surroundings, site: Site, rules: StudyRules, samples: int, shifts: NDArray, cancel: Event | None
) -> Arrays:
    """Estimate the site's outline at each shift: ``values`` and ``limits``, with NaN where it cannot be."""
    trial, shape = _Trials(near, site, rules, cancel), (len(rules.groups), len(CLASS_MEASURES))
    values, bounds = (np.full((len(shifts), maps, *shape), np.nan) for maps in (samples + 1, 2))
    for index, shift in enumerate(shifts):
        try:
            scene, window, hectares = trial.scene(shift)
            drawn, _ = trial.draw(scene, window, samples, derive_seed(site.seed, *(shift % 2**16).tolist()))
        except MaskError:
            continue
        values[index], bounds[index], _ = trial.measure(scene, drawn, hectares)
    return {"values": values, "limits": bounds}


class _Trials:
    def __init__(self, near: Surroundings, site: Site, rules: StudyRules, cancel: Event | None) -> None:
        self.near, self.site, self.rules, self.cancel = near, site, rules, cancel

    @cached_property
    def growth(self) -> Growth:
        return Growth(self.near, self.rules.keep)

    def scene(self, shift: NDArray) -> tuple[Scene, Window, NDArray]:
        """The moved outline's scene, its window of the land, and the hectares of each pixel of its area."""
        near, offset = self.near, shift - self.near.window.corner
        area = self.site.area.shifted(*offset)
        usable = area.lies_on(near.land.shape)
        if shift.any():
            usable[usable] = near.ordinary[*area.pixels[usable].T]
        if not (area := area.only(usable)):
            raise MaskError("None of it lies on ordinary land.")
        window = area.window.padded(self.rules.context, near.land.shape)
        hide = ~near.ordinary[window] | self.site.neighbours.shifted(*offset).within(window).mask(
            window.shape
        )
        keep, keep_area = self.rules.keep, None if near.keep_area is None else near.keep_area[window]
        if self.rules.model is None:  # the first date decides what stays
            keep, keep_area = (), ~self.growth.open[window]
        scene = Scene(near.land[window], area.within(window), keep, keep_area=keep_area, hide=hide)
        return scene, window, self.site.hectares[usable]

    def draw(
        self, scene: Scene, window: Window, samples: int, seed: int
    ) -> tuple[NDArray[np.uint8], ModelDiagnostics]:
        stop_if_cancelled(self.cancel)
        if self.rules.model is None:
            return self.growth.sample(scene, window, samples=samples, seed=seed), {}
        sampler = Sampler(
            scene, self.rules.model, samples=samples, seed=seed, temperature=1.0, cancel=self.cancel
        )
        sampler.finish()
        return sampler.drawn, sampler.diagnostics

    def measure(self, scene: Scene, drawn: NDArray[np.uint8], hectares: NDArray) -> tuple[NDArray, ...]:
        land, fill = scene.land, scene.given == UNKNOWN
        maps = np.tile(scene.observed, (len(drawn) + 1, 1))
        maps[1:, fill] = drawn
        flags = np.array([land.legend.among(codes)[maps] for codes in self.rules.groups.values()])
        groups = (ClassGroup(each, scene.area.pixels, hectares, fill, land.pixel_size or 0) for each in flags)
        values, bounds = zip(*map(measure_group, groups), strict=True)
        return np.stack(values, 1), np.stack(bounds, 1), flags
