"""One model on one map: chances held to the expected amounts, and the maps that they give."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from lulc_explorer.change.allocation import in_patches, likeliest
from lulc_explorer.change.model import GAIN, KINDS, LOSS, OTHER, ChangeModel, possible_kinds
from lulc_explorer.core.land import Land
from lulc_explorer.errors import SettingError
from lulc_explorer.store import Covariates, Grid, open_mask


class Simulation:
    """A model of the new class, which draws each pixel alone. Maps are positions in the model's legend.

    `chances` is the posterior of the outcome on the flat `pixels` that may change.
    """

    def __init__(self, model: ChangeModel, cover: xr.DataArray, covariates: Covariates, exclude: Any) -> None:
        self.model, self.grid, self.start = model, Grid.from_array(cover), model.land_of(cover)
        cell = np.broadcast_to(np.nan_to_num(self.grid.cell_hectares(), nan=1), cover.shape)
        classes, free = self.start.classes, self.start.known
        self.class_area = np.bincount(classes[free], cell[free], len(model.legend))
        if exclude is not None:
            free &= ~open_mask(exclude, like=cover).values
            if not free.any():
                raise SettingError("The excluded area covers the whole map, so nothing can change.")
        self.pixels, self.area, self.old = np.flatnonzero(free), cell[free], classes[free]
        self.states = model.covariate_states(covariates, self.grid, self.pixels)
        self.chances = model.chances(self.start, self.grid, self.pixels, self.states)

    def gain_and_loss(self) -> tuple[float, float]:
        """The target's expected gain and loss, in hectares, or in pixels without a CRS."""
        ends_in, starts_in = self.chances @ self.model.is_target, self.model.is_target[self.old]
        return float(self.area @ (ends_in * ~starts_in)), float(self.area @ ((1 - ends_in) * starts_in))

    def probability(self) -> NDArray[np.float32]:
        count, known = len(self.model.legend), self.start.known
        result = np.empty((count, *known.shape), np.float32)
        for position in range(count):
            result[position] = np.where(known, self.start.classes == position, np.float32("nan"))
        for old in np.unique(self.old):
            members = np.flatnonzero(self.old == old)
            result.reshape(count, -1)[:, self.pixels[members]] = self._by_class(self.chances[members], old).T
        return result

    def best_guess(self) -> NDArray[np.uint8]:
        return self._land(self.chances.argmax(1)).classes

    def draw(self, rng: np.random.Generator) -> NDArray[np.uint8]:
        return self._land(_pick(self.chances, rng.random(len(self.pixels)))).classes

    def _by_class(self, chances: NDArray, old: int) -> NDArray:
        return chances

    def _land(self, new: NDArray) -> Land:
        classes = self.start.classes.copy()
        classes.ravel()[self.pixels] = new
        return replace(self.start, classes=classes)


class PatchSimulation(Simulation):
    """A model of the kind of change, which spends each kind's amount in patches.

    `amounts` has the area that changes by kind and old class, and `into` the chance of each new class by old
    class and kind.
    """

    def __init__(
        self,
        model: ChangeModel,
        cover: xr.DataArray,
        covariates: Covariates,
        exclude: Any,
        *,
        hectares: float | None,
        steps: int,
    ) -> None:
        super().__init__(model, cover, covariates, exclude)
        self.steps = steps
        self._set_amounts(hectares)

    def _set_amounts(self, hectares: float | None) -> None:
        """Multiply each class's odds of each kind of change by a factor, so that it changes at its rates."""
        network, classes = self.model.network, len(self.model.legend)
        rates = network.given("change", "old")
        moves = np.linalg.matrix_power(np.einsum("ok,okn->on", rates, network.tables["new"]), self.steps)
        moves = moves[:, None] * possible_kinds(self.model.is_target)
        rates = moves.sum(2)
        self.into = np.where(
            rates[..., None] > 0, moves / rates[..., None].clip(1e-300), network.tables["new"]
        )
        gain = float(self.class_area @ rates[:, GAIN]) if hectares is None else hectares
        if gain > (room := self.area[self.chances[:, GAIN] > 0].sum()) * (1 + 1e-9):
            unit = "ha" if self.grid.pixel_size else "pixels"
            raise SettingError(
                f"A gain of {gain:,.1f} {unit} does not fit on the {room:,.1f} {unit} that are free to "
                "change, so ask for fewer hectares or exclude less."
            )
        self.factors = np.ones((classes, len(KINDS)))
        for old in np.unique(self.old):
            members = self.old == old
            area = self.area[members]
            amounts = {kind: area.sum() * rates[old, kind] for kind in (GAIN, LOSS, OTHER)}
            self.factors[old] = _factors(self.chances[members], area, amounts)
        _tilt(self.chances, self.factors[self.old])
        # The user's hectares, and the gain that excluded land would have had, are shared by all classes.
        _tilt(self.chances, shared := _factors(self.chances, self.area, {GAIN: gain}))
        self.factors *= shared
        self.amounts = np.array([np.bincount(self.old, self.area * of, classes) for of in self.chances.T])

    def gain_and_loss(self) -> tuple[float, float]:
        by_kind = self.area @ self.chances
        return float(by_kind[GAIN]), float(by_kind[LOSS])

    def best_guess(self) -> NDArray[np.uint8]:
        new = self.old.copy()
        for kind in (GAIN, LOSS, OTHER):
            chance = self.chances[:, kind]
            chosen = likeliest(chance * (new == self.old), self.area, float(self.area @ chance))
            new[chosen] = self.into[:, kind].argmax(1)[self.old[chosen]]
        return self._land(new).classes

    def draw(self, rng: np.random.Generator) -> NDArray[np.uint8]:
        new, chances, count = self.old.copy(), self.chances, len(self.model.legend)
        amounts = self.amounts.copy()
        for step in range(1, self.steps + 1):
            if step > 1:
                chances = self.model.chances(self._land(new), self.grid, self.pixels, self.states)
                _tilt(chances, self.factors[self.old])
            for kind in (GAIN, LOSS, OTHER):
                chosen, patches = in_patches(
                    chances[:, kind] * (new == self.old),  # a pixel changes once at the most
                    self.area,
                    amounts[kind] / (self.steps - step + 1),
                    classes=self.old,
                    pixels=self.pixels,
                    shape=self.grid.shape,
                    sizes=self.model.patches[KINDS[kind]],
                    rng=rng,
                )
                amounts[kind] -= np.bincount(self.old[chosen], self.area[chosen], count)
                # One random number for a whole patch gives it one new class, and each class its due share.
                luck = rng.random(patches.max(initial=0) + 1)[patches]
                new[chosen] = _pick(self.into[self.old[chosen], kind], luck)
        return self._land(new).classes

    def _by_class(self, chances: NDArray, old: int) -> NDArray:
        return chances @ self.into[old]


def _factors(chances: NDArray, area: NDArray, amounts: dict[int, float]) -> NDArray[np.float64]:
    """What to multiply each kind's odds by, so that its chances add up to its amount."""
    factors = np.ones(len(KINDS))
    rooms = {kind: area @ (chances[:, kind] > 0) for kind in amounts}
    for _ in range(200):
        previous = factors.copy()
        for kind, room in rooms.items():
            total = factors[kind] * ((area / (chances @ factors)) @ chances[:, kind])
            amount = min(amounts[kind], room * (1 - 1e-9))
            if 0 < total < room:
                factors[kind] *= amount / total * (room - total) / (room - amount)
        if np.allclose(factors, previous, rtol=1e-6, atol=0):
            break
    return factors


def _tilt(chances: NDArray, factors: NDArray) -> None:
    chances *= factors
    chances /= (chances @ np.ones(len(KINDS)))[:, None]


def _pick(chances: NDArray, luck: NDArray) -> NDArray[np.intp]:
    return (chances.cumsum(1)[:, :-1] <= luck[:, None]).sum(1)
