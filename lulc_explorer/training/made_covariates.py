"""Covariates made from a true map, since real pairs of dates are few and users bring layers of every kind."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lulc_explorer.core.holes import random_hole
from lulc_explorer.core.land import BEFORE, Covariate
from lulc_explorer.core.window import Flags
from lulc_explorer.legend import UNKNOWN, Legend
from lulc_explorer.models.protocol import Problem

Classes = NDArray[np.uint8]


def with_made_covariates(problem: Problem, truth: Classes, rng: np.random.Generator) -> tuple[Covariate, ...]:
    """The problem's own covariates or, if it has none, made ones. Some get gaps."""
    layers = list(problem.covariates)
    if not layers or rng.random() < 0.05:
        makers = (_earlier_map, _imagery, _zones, _noise)[any(each.name == BEFORE for each in layers) :]
        odds = np.array((0.53, 0.33, 0.08, 0.06)[-len(makers) :])
        layers.append(makers[rng.choice(len(makers), p=odds / odds.sum())](truth, problem.legend, rng))
    if rng.random() < 0.1:
        gap = np.roll(random_hole(rng, truth.shape), rng.integers(truth.shape), (0, 1))
        layers[-1] = replace(layers[-1], values=np.where(gap, np.nan, layers[-1].values))
    return tuple(layers)


def _field(rng: np.random.Generator, shape: tuple[int, ...], scale: float) -> NDArray[np.float32]:
    """Smooth noise with a standard deviation of 1."""
    field = rng.standard_normal(shape, np.float32)
    for _ in range(3):
        field = ndimage.uniform_filter(field, 2 * int(scale) + 1, mode="wrap")
    return field / (field.std() + 1e-9)


def _spots(rng: np.random.Generator, shape: tuple[int, ...], share: float, grain: float) -> Flags:
    """Patches of several sizes, which come in clusters as change does. `grain` breaks them into specks."""
    field = _field(rng, shape, rng.uniform(1, 8)) + rng.uniform(0, 0.8) * _field(
        rng, shape, rng.uniform(8, 30)
    )
    field += rng.uniform(0.05, 0.35) * _field(rng, shape, rng.uniform(0, 2))
    if grain:
        field += grain * _field(rng, shape, rng.uniform(0, 1.5))
    return field > np.quantile(field[::3, ::3], 1 - min(share, 0.6))


def _earlier_map(truth: Classes, legend: Legend, rng: np.random.Generator) -> Covariate:
    """The truth with change undone: new building, denser building, and fields or stands that were other."""
    earlier, pace = truth.copy(), 10 ** rng.uniform(-2.3, -0.5)
    # On coarse pixels, and between some makers' maps, change comes in specks and along edges.
    grain = 10 ** rng.uniform(-0.4, 0.7) * (rng.random() < 0.45)
    fringe = grain > 0 and rng.random() < 0.5
    towns = legend.index(legend.groups.get("developed", ()))
    built, known = np.isin(truth, towns), truth != UNKNOWN
    wild = known & ~built & ~legend.among(legend.groups.get("water", ()))[truth]
    if wild.any() and rng.random() < 0.85:
        # Old roads stay, so building is undone mostly where it is broad. The land beside it takes its place.
        broad = ndimage.uniform_filter(built.astype(np.float32), 5) > rng.uniform(0.2, 0.6)
        if grain and rng.random() < 0.7:
            broad = ndimage.maximum_filter(wild, rng.choice([3, 5]) if fringe else 15)
        new = built & broad & _spots(rng, truth.shape, 2 * pace * rng.lognormal(0, 0.5), grain)
        donor = np.roll(np.where(wild, truth, UNKNOWN), rng.integers(-12, 13, 2) * (not fringe), (0, 1))
        nearest = ndimage.distance_transform_cdt(
            donor == UNKNOWN, return_distances=False, return_indices=True
        )
        earlier[new] = donor[*nearest][new]
    if len(towns) > 1 and rng.random() < 0.7:
        denser = np.isin(earlier, towns[1:]) & _spots(rng, truth.shape, 2 * pace, grain)
        denser &= rng.random(truth.shape) < rng.uniform(0.2, 0.9)
        denser |= np.isin(earlier, towns[1:]) & (rng.random(truth.shape) < pace * rng.random() ** 2)
        ranks = np.searchsorted(towns, earlier[denser]) - rng.integers(1, 3, np.count_nonzero(denser))
        earlier[denser] = towns[ranks.clip(0, len(towns) - 1)]
    for _ in range(rng.integers(6) if wild.any() else 0):
        present = np.unique(truth[wild])
        now, then = rng.choice(present, rng.integers(1, 3)), rng.choice(truth[wild])
        share = np.isin(truth, now).sum() / known.sum()
        changed = np.isin(truth, now) & _spots(rng, truth.shape, pace * rng.random() / 4 / share**0.7, grain)
        earlier[changed & (ndimage.maximum_filter(truth == then, 3) if fringe else True)] = then
    if rng.random() < 0.2:  # another survey disagrees along edges
        moved = np.roll(earlier, rng.integers(-1, 2, 2), (0, 1))
        earlier = np.where(_field(rng, truth.shape, rng.uniform(0, 2)) > rng.uniform(-0.5, 2), moved, earlier)
    values = np.where(earlier == UNKNOWN, np.nan, earlier).astype(np.float32)
    return Covariate(BEFORE, values, tuple(map(str, legend.codes)), tuple(legend.codes.tolist()))


def _imagery(truth: Classes, _legend: Legend, rng: np.random.Generator) -> Covariate:
    """Each class has a brightness, which is blurred and noisy."""
    values = ndimage.gaussian_filter(rng.standard_normal(256, np.float32)[truth], 10 * rng.random() ** 2)
    noise = _field(rng, truth.shape, 12 * rng.random() ** 2) + rng.random() * _field(rng, truth.shape, 0)
    return Covariate("imagery", values + np.float32(values.std() * 10 ** rng.uniform(-1, 0.3)) * noise)


def _zones(truth: Classes, legend: Legend, rng: np.random.Generator) -> Covariate:
    """Broad categories that go with the land cover, as soils do."""
    scores = [_imagery(truth, legend, rng).values for _ in range(rng.integers(2, 6))]
    zones = np.argmax(
        [ndimage.uniform_filter(each - each.mean(), 9) / (each.std() + 1e-9) for each in scores], 0
    )
    return Covariate("zones", zones.astype(np.float32), tuple(map(str, range(len(scores)))))


def _noise(truth: Classes, _legend: Legend, rng: np.random.Generator) -> Covariate:
    """It stands in for position, and so seems to help, but tells nothing that the neighbours do not."""
    return Covariate("noise", _field(rng, truth.shape, rng.uniform(10, 50)))
