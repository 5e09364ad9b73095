"""Carrying a model forward from a map: probabilities, a best guess, and maps drawn from them."""

import math
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from lulc_explorer import __version__
from lulc_explorer.change.allocation import in_patches, likeliest
from lulc_explorer.change.bayes import posterior
from lulc_explorer.change.covariates import Covariates, on_grid
from lulc_explorer.change.evidence import THREADS
from lulc_explorer.change.maps import has_data, loaded
from lulc_explorer.change.model import GAIN, KINDS, LOSS, OTHER, ChangeModel, kinds_of_change
from lulc_explorer.change.publication import at_300_metres, development_classes
from lulc_explorer.ensemble import check_count, check_memory, check_seed
from lulc_explorer.ensemble.dataset import axis_attrs, flag_attrs, storage_type
from lulc_explorer.errors import LulcWarning, MapError, SettingError, TooLargeError
from lulc_explorer.legend import UNKNOWN, Selection
from lulc_explorer.store import Grid, legend_of, open_mask
from lulc_explorer.store.conventions import single_layer

FORMAT_VERSION = 1
MAX_SAMPLES, MAX_STEPS = 10_000, 100

_MAPPED = {"grid_mapping": "spatial_ref"}


def project(
    model: ChangeModel,
    cover: xr.DataArray,
    covariates: Covariates | None = None,
    *,
    samples: int = 10,
    seed: int | None = None,
    hectares: float | None = None,
    steps: int = 1,
    exclude: Any = None,
    progress: Callable[[int], object] | None = None,
) -> xr.Dataset:
    """Project from `cover` an interval as long as the one that `model` learned from.

    Parameters
    ----------
    covariates
        The model's covariates, as they are at the date of `cover`. Any that is left out is summed out.
    samples, seed
        How many maps to draw, and from what seed. Neither affects ``probability`` or ``best_guess``.
    hectares
        The target's gain over all steps, in place of the past rate.
    steps
        How many intervals to project. Drawn maps read their own neighbourhoods afresh at each.
    exclude
        Where nothing may change: anything that `open_mask` takes. The gain goes elsewhere.
    progress
        Called with the number of maps drawn so far.

    Returns
    -------
    xarray.Dataset
        ``probability (class, y, x)``, ``landcover (realization, y, x)``, and ``best_guess`` and ``observed``.
    """
    samples, steps, seed = (
        check_count(samples, "sample count"),
        check_count(steps, "number of steps"),
        check_seed(seed),
    )
    covariates = {} if covariates is None else covariates
    cover = loaded(cover)
    if model.preset == "publication":
        cover = at_300_metres(development_classes(cover))
    _check(model, cover, covariates, samples, hectares, steps)
    run = _Run(model, cover, covariates, exclude)
    if model.outcome == "change":
        run.set_amounts(hectares, steps)

    nodata = int(cover.attrs["_FillValue"])
    if nodata in model.legend.codes:  # it is a class on the other date
        nodata = int(model.legend.codes.max()) + 1
    kind = storage_type(nodata, *model.legend.codes.tolist())
    codes = np.full(256, nodata, kind)
    codes[: len(model.legend)] = model.legend.codes
    drawn = np.empty((samples, *cover.shape), kind)

    def draw(member: int) -> None:
        drawn[member] = codes[run.draw(steps, np.random.default_rng([seed, member]))]

    with ThreadPoolExecutor(THREADS) as pool:
        for done, _ in enumerate(pool.map(draw, range(samples)), 1):
            if progress:
                progress(done)

    legend, plane = model.legend.to_json(), ("y", "x")
    classes = {**flag_attrs(model.legend, nodata, kind), **_MAPPED, "legend": legend}
    variables = {
        "probability": (
            ("class", *plane),
            run.probability(),
            {"long_name": "Probability of the class", "units": "1", **_MAPPED},
        ),
        "landcover": (("realization", *plane), drawn, {"long_name": "Drawn land cover", **classes}),
        "best_guess": (plane, codes[run.best_guess()], {"long_name": "Best single guess", **classes}),
        "observed": (plane, codes[run.classes], {"long_name": "Land cover at the start", **classes}),
    }
    axes = axis_attrs(run.grid.crs.wkt if run.grid.crs else None)
    coords = {
        "class": ("class", codes[: len(model.legend)], flag_attrs(model.legend, None, kind)),
        "realization": ("realization", np.arange(samples, dtype=np.int32), {"standard_name": "realization"}),
        **{axis: (axis, cover[axis].values, axes[axis.upper()]) for axis in plane},
        "spatial_ref": cover["spatial_ref"].variable,
    }
    attrs = {
        "Conventions": "CF-1.11",
        "format_version": FORMAT_VERSION,
        "package_version": __version__,
        "preset": model.preset,
        "source": str(cover.attrs.get("source", "array")),
        "legend": legend,
        "target": ", ".join(map(str, model.target)),
        "seed": seed,
        "steps": steps,
        **run.expected(),
    }
    return xr.Dataset(variables, coords, attrs)


def classify(model: ChangeModel, covariates: Covariates) -> xr.DataArray:
    """The likeliest class from a model without the old cover, on the first covariate's grid.

    A pixel with no value in any covariate is nodata.
    """
    if "old" in model.network.states or not covariates:
        raise SettingError(
            "Classifying needs covariates, and a model that was learned without the old cover."
        )
    grid = Grid.from_array(single_layer(covariates[next(iter(covariates))], "covariate"))
    pixels = np.flatnonzero(np.any([~np.isnan(on_grid(n, covariates[n], grid)[0]) for n in covariates], 0))
    chances = posterior(model.network, "new", model.covariate_states(covariates, grid, pixels), len(pixels))
    nodata = max(255, int(model.legend.codes.max()) + 1)
    codes = np.full(grid.shape, nodata, storage_type(nodata, *model.legend.codes.tolist()))
    codes.flat[pixels] = model.legend.codes[chances.argmax(1)]
    return grid.wrap(codes, name="landcover", attrs={"_FillValue": nodata, "legend": model.legend.to_json()})


def transition(
    projection: xr.Dataset, source: Selection | None, to: Selection | None
) -> tuple[list[int], list[int]]:
    """The codes on each side of a transition. A side left out is all the others, and with both, the gain."""
    legend = legend_of(projection)
    sides = [None if side is None else legend.select(side) for side in (source, to)]
    if source is None and to is None:
        sides[1] = legend.select(projection.attrs["target"])
    rest = sorted({*legend.codes.tolist()} - {*(sides[0] or ()), *(sides[1] or ())})
    start, end = (rest if side is None else list(side) for side in sides)
    if not start or not end or {*start} & {*end}:
        raise SettingError(f"A transition needs classes on each side and none on both, not {start} to {end}.")
    return start, end


def transition_probability(
    projection: xr.Dataset, *, source: Selection | None = None, to: Selection | None = None
) -> xr.DataArray:
    """The probability that a pixel of the classes `source` turns into one of `to`, and NaN on all others.

    Leave one side out for all other classes, as in ``source="developed"`` for the loss of development.
    Leave both out for the gain of the model's target.
    """
    start, end = transition(projection, source, to)
    total = sum(projection["probability"].sel({"class": code}).values for code in end)
    values = np.where(np.isin(projection["observed"].values, start), np.minimum(total, 1), np.float32("nan"))
    attrs = {"long_name": "Probability of the transition"}
    return xr.DataArray(values, projection["observed"].coords, ("y", "x"), "probability", attrs)


def describe(projection: xr.Dataset) -> str:
    """A sentence on the target and the hectares that it is expected to gain and lose."""
    attrs, legend = projection.attrs, legend_of(projection)
    codes = legend.select(attrs["target"])
    target = legend[codes[0]].name if len(codes) == 1 else f"classes {attrs['target']}"
    if math.isnan(attrs["gain_hectares"]):
        return f"The target is {target}. The map has no CRS, so its hectares are unknown."
    span = "one more interval" if attrs["steps"] == 1 else f"{attrs['steps']} more intervals"
    gain, loss = attrs["gain_hectares"], attrs["loss_hectares"]
    return f"Over {span}, the target ({target}) is expected to gain {gain:,.0f} ha and lose {loss:,.0f} ha."


def _check(
    model: ChangeModel,
    cover: xr.DataArray,
    covariates: Covariates,
    samples: int,
    hectares: float | None,
    steps: int,
) -> None:
    for value, limit, what in ((samples, MAX_SAMPLES, "samples"), (steps, MAX_STEPS, "steps")):
        if value > limit:
            raise TooLargeError(f"The limit is {limit:,} {what}, and {value:,} were asked for.")
    size = Grid.from_array(cover).pixel_size
    if model.outcome != "change" and (hectares is not None or steps > 1):
        raise SettingError("Hectares and steps need the default preset, with the old cover.")
    if hectares is not None and not 0 <= hectares < math.inf:
        raise SettingError(f"The hectares to gain must be 0 or more, not {hectares}.")
    if hectares is not None and not size:
        raise SettingError("The map has no CRS, so its hectares are unknown: give it one with --crs.")
    if model.outcome == "change" and not math.isclose(size or 0, model.pixel_size or 0, rel_tol=0.1):
        learned, given = (f"{s:.4g} m" if s else "unknown size" for s in (model.pixel_size, size))
        raise MapError(f"The network was learned on pixels of {learned}, and this map has pixels of {given}.")
    if not has_data(cover).any():
        raise MapError("The map to project from is all nodata.")
    needed = cover.size * (4 * len(model.legend) + samples * cover.dtype.itemsize + 32 + 8 * THREADS)
    needed += int(has_data(cover).sum()) * (
        100 + 40 * THREADS + 16 * len(model.network.states[model.outcome])
    )
    check_memory(needed, "This projection", "draw fewer samples, or crop or coarsen the map")
    if absent := [name for name in model.covariates if name not in covariates]:
        message = f"No layer was given for {', '.join(absent)}, so the projection does without that evidence."
        warnings.warn(message, LulcWarning, stacklevel=3)


class _Run:
    """One model on one map. `chances` is the posterior of the outcome on the `pixels` that may change."""

    def __init__(self, model: ChangeModel, cover: xr.DataArray, covariates: Covariates, exclude: Any) -> None:
        self.model, self.grid, self.classes = model, Grid.from_array(cover), model.classes_of(cover)
        cell = np.broadcast_to(np.nan_to_num(self.grid.cell_hectares(), nan=1), cover.shape)
        free = self.classes != UNKNOWN
        self.class_area = np.bincount(self.classes[free], cell[free], len(model.legend))
        if exclude is not None:
            free &= ~open_mask(exclude, like=cover).values
            if not free.any():
                raise SettingError("The excluded area covers the whole map, so nothing can change.")
        self.pixels, self.area, self.old = np.flatnonzero(free), cell[free], self.classes[free]
        self.states = model.covariate_states(covariates, self.grid, self.pixels)
        self.chances = model.chances(self.classes, self.grid, self.pixels, self.states)

    def set_amounts(self, hectares: float | None, steps: int) -> None:
        """Multiply each kind's odds by one factor, so that the probabilities add up to its amount."""
        network, classes = self.model.network, len(self.model.legend)
        rates = posterior(network, "change", {"old": np.arange(classes)}, classes)
        moves = np.linalg.matrix_power(np.einsum("ok,okn->on", rates, network.tables["new"]), steps)
        kinds = kinds_of_change(self.model.is_target)
        rates = np.stack([(moves * (kinds == kind)).sum(1) for kind in range(len(KINDS))], 1)
        amounts = np.bincount(self.old, self.area, classes) @ rates
        gain = float(self.class_area @ rates[:, GAIN]) if hectares is None else hectares
        if gain > (room := self.area[self.chances[:, GAIN] > 0].sum()) * (1 + 1e-9):
            unit = "ha" if self.grid.pixel_size else "pixels"
            raise SettingError(
                f"A gain of {gain:,.1f} {unit} does not fit on the {room:,.1f} {unit} that are free to "
                "change, so ask for fewer hectares or exclude less."
            )
        self._scale({kind: amounts[kind] for kind in (GAIN, LOSS, OTHER)})
        self._scale({GAIN: gain})

    def _scale(self, amounts: dict[int, float]) -> None:
        factors = np.ones(len(KINDS))
        rooms = {kind: self.area @ (self.chances[:, kind] > 0) for kind in amounts}
        for _ in range(200):
            previous = factors.copy()
            for kind, room in rooms.items():
                total = factors[kind] * ((self.area / (self.chances @ factors)) @ self.chances[:, kind])
                amount = min(amounts[kind], room * (1 - 1e-9))
                if 0 < total < room:
                    factors[kind] *= amount / total * (room - total) / (room - amount)
            if np.allclose(factors, previous, rtol=1e-6, atol=0):
                break
        self.chances *= factors
        self.chances /= (self.chances @ np.ones(len(KINDS)))[:, None]

    def expected(self) -> dict[str, float]:
        """The expected hectares of the target's gain and loss."""
        is_target, cell = self.model.is_target, 1.0 if self.grid.pixel_size else np.nan
        if self.model.outcome == "change":
            gain, loss = (self.area @ self.chances)[[GAIN, LOSS]]
        else:
            ends_in, starts_in = self.chances @ is_target, is_target[self.old]
            gain, loss = self.area @ (ends_in * ~starts_in), self.area @ ((1 - ends_in) * starts_in)
        return {"gain_hectares": float(gain * cell), "loss_hectares": float(loss * cell)}

    def probability(self) -> NDArray[np.float32]:
        count, known = len(self.model.legend), self.classes != UNKNOWN
        result = np.empty((count, *self.classes.shape), np.float32)
        for position in range(count):
            result[position] = np.where(known, self.classes == position, np.float32("nan"))
        for old in np.unique(self.old):
            members = np.flatnonzero(self.old == old)
            chances = self.chances[members]
            if self.model.outcome == "change":
                chances = chances @ self.model.network.tables["new"][old]
            result.reshape(count, -1)[:, self.pixels[members]] = chances.T
        return result

    def best_guess(self) -> NDArray[np.uint8]:
        new = self.old.copy() if self.model.outcome == "change" else self.chances.argmax(1)
        if self.model.outcome == "change":
            for kind in (GAIN, LOSS, OTHER):
                chance = self.chances[:, kind]
                chosen = likeliest(chance * (new == self.old), self.area, self.area @ chance)
                new[chosen] = self.model.network.tables["new"][:, kind].argmax(1)[self.old[chosen]]
        return self._map(new)

    def draw(self, steps: int, rng: np.random.Generator) -> NDArray[np.uint8]:
        if self.model.outcome != "change":
            return self._map(_pick(self.chances, rng.random(len(self.pixels))))
        new, chances, amounts = self.old.copy(), self.chances, self.area @ self.chances
        for step in range(1, steps + 1):
            if step > 1:
                chances = self.model.chances(self._map(new), self.grid, self.pixels, self.states)
            for kind in (GAIN, LOSS, OTHER):
                chosen, patches = in_patches(
                    chances[:, kind] * (new == self.old),  # a pixel changes once at the most
                    self.area,
                    amounts[kind] / (steps - step + 1),
                    pixels=self.pixels,
                    shape=self.grid.shape,
                    sizes=self.model.patches[KINDS[kind]],
                    rng=rng,
                )
                amounts[kind] = max(amounts[kind] - self.area[chosen].sum(), 0)
                # One random number for a whole patch gives it one new class, and each class its due share.
                luck = rng.random(patches.max(initial=0) + 1)[patches]
                new[chosen] = _pick(self.model.network.tables["new"][self.old[chosen], kind], luck)
        return self._map(new)

    def _map(self, new: NDArray) -> NDArray[np.uint8]:
        classes = self.classes.copy()
        classes.ravel()[self.pixels] = new
        return classes


def _pick(chances: NDArray, luck: NDArray) -> NDArray[np.intp]:
    return (chances.cumsum(1)[:, :-1] <= luck[:, None]).sum(1)
