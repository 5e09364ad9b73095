"""One prior for many small holes in a region, where fitting each its own would take longer than drawing it.

Every pixel is predicted by a network that never saw its block, so a hole learns nothing of its own truth.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from lulc_explorer.core.land import Land
from lulc_explorer.core.window import Flags, Window
from lulc_explorer.legend import UNKNOWN
from lulc_explorer.models.predictors import Floats, Pixels
from lulc_explorer.models.prior import ROWS, fit_to_rows, informed_pixels
from lulc_explorer.models.protocol import Problem

_TILE = 64  # chances are worked out by whole tiles, so that rounding does not follow the order of the holes


class _Fit:
    def __init__(self, land: Land, allowed: Flags) -> None:
        seen = np.where(
            np.pad(allowed, (0, 256 - len(allowed)))[land.classes], land.classes, np.uint8(UNKNOWN)
        )
        anywhere = np.ones(land.shape, bool)
        problem = Problem(land.classes, anywhere, land.legend, allowed, land.pixel_size, 0, land.covariates)
        rows = np.sort(np.random.default_rng(0).permutation(informed_pixels(problem, seen))[: 2 * ROWS])
        self.land, self.prior = land, fit_to_rows(problem, seen, rows)
        self._numbers = np.arange(seen.size).reshape(seen.shape)
        self._chances = np.empty((*land.shape, len(allowed)), np.float32)
        self._known: set[tuple[int, int]] = set()

    def chances(self, window: Window) -> Floats:
        assert self.prior
        for tile in Window(*(slice(part.start - part.start % _TILE, part.stop) for part in window)).tiles(
            _TILE
        ):
            if tile.corner not in self._known:
                whole = Window.at(tile.corner, (_TILE, _TILE)).clipped(self.land.shape)
                self._chances[whole] = self.prior.chances(self._numbers[whole].ravel()).reshape(
                    *whole.shape, -1
                )
                self._known.add(tile.corner)
        return self._chances[window]


class _Borrowed:
    """What a model asks of a `Prior`, in one problem's window and legend."""

    def __init__(self, fit: _Fit, window: Window, problem: Problem) -> None:
        assert fit.prior
        self._prior, self._numbers = fit.prior, fit._numbers[window]
        self._chances, self._allowed = fit.chances(window), problem.allowed.astype(np.float32)
        self._columns = fit.land.legend.index(problem.legend.codes)
        shares = fit.prior.shares[self._columns] * problem.allowed
        self.gains, self.skill = fit.prior.gains, fit.prior.skill
        self.shares, self.sharpness = shares / shares.sum(), fit.prior.sharpness[self._columns]

    def chances(self, pixels: Pixels) -> Floats:
        chances = self._chances[*np.divmod(pixels, self._chances.shape[1])].take(self._columns, 1)
        return chances * self._allowed / (chances @ self._allowed + 1e-30)[:, None]

    def covers(self, pixels: Pixels) -> Flags:
        return self._prior.covers(self._numbers[*np.divmod(pixels, self._numbers.shape[1])])


@dataclass(frozen=True)
class RegionalPrior:
    """A prior that was fitted to a region, as seen from a window whose first pixel lies at `corner` in it."""

    _fit: _Fit
    corner: tuple[int, int] = (0, 0)

    @classmethod
    def fit(cls, evidence: Land, allowed: Flags) -> Self:
        """`allowed` says of each class whether it may be drawn."""
        return cls(_Fit(evidence, allowed))

    def within(self, window: Window) -> Self:
        return replace(self, corner=window.shifted(*self.corner).corner)

    def __call__(self, problem: Problem) -> _Borrowed | None:
        window = Window.at(self.corner, problem.fill.shape)
        return _Borrowed(self._fit, window, problem) if self._fit.prior else None
