"""The work that is sent to workers. A site and its placebos go through the same code."""

import inspect
import tempfile
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from threading import Event

import numpy as np
from dask.base import tokenize
from numpy.typing import NDArray

from lulc_explorer import __version__
from lulc_explorer.analysis.assessment.growth import Growth
from lulc_explorer.analysis.assessment.land import Land
from lulc_explorer.analysis.assessment.measures import MEASURES, limits, measure_group
from lulc_explorer.analysis.assessment.sites import CONTEXT, Pixels, Site, box_of, within
from lulc_explorer.core.runs import derive_seed
from lulc_explorer.ensemble import MARGIN, Scene, grow, save_ensemble
from lulc_explorer.ensemble.dataset import Recorder
from lulc_explorer.ensemble.sampler import Diagnostics, Sampler
from lulc_explorer.ensemble.scene import Window
from lulc_explorer.errors import Cancelled, MaskError
from lulc_explorer.figures import data_uri, site_images
from lulc_explorer.legend import UNKNOWN
from lulc_explorer.models import Inpainter, Trained

Arrays = dict[str, NDArray]


@dataclass(frozen=True)
class Rules:
    """How every estimate of a study is made. The first of `groups` is the one that it is about."""

    model: Inpainter | None
    keep: tuple[int, ...]
    groups: dict[str, tuple[int, ...]]
    attrs: dict[str, str]

    @property
    def context(self) -> int:
        return CONTEXT if self.model is None else max(self.model.context, MARGIN)

    def digest(self) -> str:
        """`attrs` hold the hash of any weights. A model without them is known by its state and its code."""
        model = None if self.model is None or isinstance(self.model, Trained) else _state_and_code(self.model)
        return tokenize(__version__, replace(self, model=None), model)


def _state_and_code(model: Inpainter) -> tuple:
    """Pickling the model itself would miss edits to its module, and give a plugin's class a random ID."""
    members = {
        name: value for name, value in inspect.getmembers(type(model)) if not name.startswith(("__", "_abc"))
    }
    file = Path(getattr(inspect.getmodule(type(model)), "__file__", ""))
    return model.__getstate__(), members, file.read_bytes() if file.is_file() else None


def complete(land: Land, site: Site, rules: Rules, samples: int, files: bool, cancel: Event | None) -> Arrays:
    """Estimate a site where it lies.

    Returns
    -------
    ``values`` (map, group, measure), where the observed map comes before the members; their ``limits``
    (2, group, measure); ``flags`` (group, map, pixel), packed into bits along the maps; which pixels were
    ``drawn``; the model's ``warning``; and with `files`, the ``ensemble`` as NetCDF and the report's
    ``images`` and the ``codes`` in them.
    """
    trial = _Trials(land, site, rules, cancel)
    scene, window, hectares = trial.scene(np.zeros(2, np.int32))
    drawn, diagnostics = trial.draw(scene, window, samples, site.seed)
    values, bounds, flags = trial.measure(scene, drawn, hectares)
    result = {
        "values": values,
        "limits": bounds,
        "flags": np.packbits(flags, 1),
        "drawn": scene.fill[scene.mask],
        "warning": np.array(diagnostics.get("warning", "") if drawn.size else ""),
    }
    if files:
        attrs = {**rules.attrs, "seed": site.seed, "temperature": 1.0, "package_version": __version__}
        cover = land[window].as_cover(rules.attrs["source"])
        ensemble = Recorder(scene, cover, samples=samples, connectivity=4, attrs=attrs).record(
            drawn, diagnostics
        )
        with tempfile.TemporaryDirectory() as folder:
            save_ensemble(ensemble, path := Path(folder) / "site.nc")
            result["ensemble"] = np.fromfile(path, np.uint8)
        images = site_images(ensemble, next(iter(rules.groups.values())))
        result["images"] = np.array([data_uri(image.quantize()).encode() for image in images])
        result["codes"] = np.setdiff1d(
            np.union1d(ensemble["observed"], ensemble["landcover"][:10]), land.nodata
        )
    return result


def move(land: Land, site: Site, rules: Rules, samples: int, shifts: Pixels, cancel: Event | None) -> Arrays:
    """Estimate the site's outline at each shift: ``values`` and ``limits``, with NaN where it cannot be."""
    trial, shape = _Trials(land, site, rules, cancel), (len(rules.groups), len(MEASURES))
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
    def __init__(self, land: Land, site: Site, rules: Rules, cancel: Event | None) -> None:
        self.land, self.site, self.rules, self.cancel = land, site, rules, cancel
        self.hidden, self.side = ~land.ordinary, land.grid.pixel_size or 0.0

    @cached_property
    def growth(self) -> Growth:
        return Growth(self.land, self.rules.keep)

    def scene(self, shift: Pixels) -> tuple[Scene, Window, NDArray]:
        """The moved outline's scene, its window of the land, and the hectares of each pixel of its mask."""
        land, site, offset = self.land, self.site, shift - self.land.corner
        pixels = site.pixels + offset
        usable = within(pixels, land.truth.shape)
        if shift.any():
            usable[usable] = ~self.hidden[*pixels[usable].T]
        if not usable.any():
            raise MaskError("None of it lies on ordinary land.")
        window = grow(box_of(pixels[usable]), self.rules.context, land.truth.shape)
        corner, hide = (window[0].start, window[1].start), self.hidden[window].copy()
        neighbours = site.neighbours + offset - corner
        hide[*neighbours[within(neighbours, hide.shape)].T] = True
        mask = np.zeros_like(hide)
        mask[*(pixels[usable] - corner).T] = True
        keep, keep_area = self.rules.keep, land[window].keep_area
        if self.rules.model is None:  # the first date decides what stays
            keep, keep_area = (), ~self.growth.open[window]
        scene = Scene(land.truth[window], mask, land.legend, self.side, keep, keep_area=keep_area, hide=hide)
        return scene, window, site.hectares[usable]

    def draw(
        self, scene: Scene, window: Window, samples: int, seed: int
    ) -> tuple[NDArray[np.uint8], Diagnostics]:
        if self.cancel and self.cancel.is_set():
            raise Cancelled
        if self.rules.model is None:
            return self.growth.sample(scene, window, samples=samples, seed=seed), {}
        sampler = Sampler(
            scene, self.rules.model, samples=samples, seed=seed, temperature=1.0, cancel=self.cancel
        )
        sampler.finish()
        return sampler.drawn, sampler.diagnostics

    def measure(self, scene: Scene, drawn: NDArray[np.uint8], hectares: NDArray) -> tuple[NDArray, ...]:
        pixels, fill = np.argwhere(scene.mask), scene.fill[scene.mask]
        maps = np.tile(scene.truth[scene.mask], (len(drawn) + 1, 1))
        maps[1:, fill] = drawn
        assert (maps != UNKNOWN).all()
        flags = np.array([self.land.among(codes)[maps] for codes in self.rules.groups.values()])
        values = [measure_group(group, pixels, hectares, self.side) for group in flags]
        bounds = [limits(group[0], fill, hectares, self.side) for group in flags]
        return np.stack(values, 1), np.stack(bounds, 1), flags
