"""Whether chains agree: first on their completions, and only then on the parameters behind them."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from lulc_explorer.core.measures import adjacency, entropy, modal_share, patch_count
from lulc_explorer.models.sccar.base import Draw, Lattice

MAX_R_HAT = 1.05
MIN_EFFECTIVE_DRAWS = 50
MAX_DIVERGENT_SHARE = 0.02
STATISTICS = (patch_count, adjacency, entropy, modal_share)
COMMON_SHARE = 0.05
"""The area of a class must settle too if it covers this much of the mask."""

ConvergenceReport = dict[str, str | int | float]
MixingTest = Callable[[NDArray], tuple[float, float]]
"""R-hat and the effective sample size of values shaped (chain, draw)."""


@dataclass
class Record:
    """One chain's draws: the parameters and a completion's statistics of each, and `every` nth completion."""

    lattice: Lattice
    temperature: float
    rng: np.random.Generator
    every: int = 1
    completions: list[NDArray[np.uint8]] = field(default_factory=list)
    statistics: list[NDArray[np.float64]] = field(default_factory=list)
    parameters: list[NDArray[np.float64]] = field(default_factory=list)
    divergences: int = 0
    probability_sum: NDArray[np.floating] | float = 0.0

    def add(self, draw: Draw) -> None:
        probabilities = self.lattice.probabilities(draw, self.temperature)
        self.probability_sum += probabilities
        completion = self.lattice.complete(probabilities, self.rng)
        self.statistics.append(_statistics(self.lattice, completion))
        if len(self.statistics) % self.every == 0:
            self.completions.append(completion)
        pairs = draw.correlation[np.triu_indices(len(draw.m), 1)]
        self.parameters.append(np.concatenate([draw.m, draw.tau, draw.rho, pairs]))
        self.divergences += draw.diverged


def judge_completions(records: Sequence[Record], test: MixingTest) -> ConvergenceReport:
    """The worst R-hat and effective sample size among the completions' statistics, and a warning if due."""
    values = np.array([record.statistics for record in records])
    watched = values.mean(axis=(0, 1)) >= COMMON_SHARE * records[0].lattice.fill.sum()
    watched[: len(STATISTICS)] = True
    r_hat, effective = _worst(values[..., watched], test)
    draws = sum(len(record.statistics) for record in records)
    divergences = sum(record.divergences for record in records)
    found: ConvergenceReport = {
        "chains": len(records),
        "draws": draws,
        "r_hat": round(r_hat, 3),
        "effective_sample_size": round(effective),
        "divergences": divergences,
    }
    if not _converged(r_hat, effective):
        found["warning"] = (
            f"The SCCAR fit has not converged (R-hat {r_hat:.3f} and {effective:.0f} effective draws, where "
            f"at most {MAX_R_HAT} and at least {MIN_EFFECTIVE_DRAWS} are needed), so its completions and "
            "their spread may be wrong."
        )
    elif divergences > MAX_DIVERGENT_SHARE * draws:
        found["warning"] = (
            f"The SCCAR fit may not have converged: {divergences} of its {draws} trajectories diverged, "
            "so its completions and their spread may be wrong."
        )
    return found


def diagnose(records: Sequence[Record], test: MixingTest) -> ConvergenceReport:
    """All that an ensemble records of a fit. Parameters are estimated only if they too have converged."""
    found = judge_completions(records, test)
    values = np.array([record.parameters for record in records])
    r_hat, effective = _worst(values, test)
    found |= {"parameter_r_hat": round(r_hat, 3), "parameter_effective_sample_size": round(effective)}
    if "warning" not in found and _converged(r_hat, effective):
        codes = records[0].lattice.codes.tolist()
        names = [f"{name}_{code}" for name in ("m", "tau", "rho") for code in codes]
        names += [f"A_{codes[i]}_{codes[j]}" for i, j in zip(*np.triu_indices(len(codes), 1), strict=True)]
        quantiles = np.quantile(values, [0.5, 0.05, 0.95], axis=(0, 1)).T.tolist()
        found["parameters"] = json.dumps(dict(zip(names, quantiles, strict=True)))
    return found


def mixing(values: NDArray) -> tuple[float, float]:
    """Rank-normalised split R-hat and bulk effective sample size, as ArviZ defines them.

    Importing ArviZ would load Matplotlib and write to the home folder, and arviz-stats takes twice as long.
    """
    half = values.shape[1] // 2
    split = np.concatenate([values[:, :half], values[:, -half:]])
    bulk, tails = (
        ndtri((_ranks(part) - 3 / 8) / (split.size + 1 / 4))
        for part in (split, np.abs(split - np.median(split)))
    )
    between = bulk.mean(axis=1).var(ddof=1)
    power = np.abs(np.fft.rfft(bulk - bulk.mean(axis=1, keepdims=True), 2 * half)) ** 2
    covariance = np.fft.irfft(power.mean(axis=0))[:half] / half
    correlation = 1 - (covariance[0] * half / (half - 1) - covariance) / (covariance[0] + between)
    correlation[0] = 1
    pairs = np.minimum.accumulate(correlation[: half // 2 * 2].reshape(-1, 2).sum(axis=1))
    time = max(2 * pairs[pairs > 0].sum() - 1, 1 / np.log10(split.size))
    return max(_r_hat(bulk), _r_hat(tails)), split.size / time


def _ranks(values: NDArray) -> NDArray[np.float64]:
    """From 1, with ties at their mean. SciPy's own takes half a second to import."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - (counts - 1) / 2)[places].reshape(values.shape)


def _r_hat(values: NDArray) -> float:
    draws, within = values.shape[1], max(values.var(axis=1, ddof=1).mean(), 1e-12)
    return float(np.sqrt((draws - 1) / draws + values.mean(axis=1).var(ddof=1) / within))


def _worst(values: NDArray, test: MixingTest) -> tuple[float, float]:
    """Over the last axis of (chain, draw, quantity). A quantity that never varies has nothing to settle."""
    found = [test(series) for series in np.moveaxis(values, 2, 0) if np.ptp(series) > 0]
    r_hats, sizes = zip((1.0, values[..., 0].size), *found, strict=True)
    return float(np.max(r_hats)), float(np.min(sizes))


def _converged(r_hat: float, effective: float) -> bool:
    return r_hat <= MAX_R_HAT and effective >= MIN_EFFECTIVE_DRAWS


def _statistics(lattice: Lattice, completion: NDArray[np.uint8]) -> NDArray[np.float64]:
    """The `STATISTICS` of the completed map, then the pixels drawn of each class."""
    labels = lattice.labels.copy()
    labels[lattice.fill] = completion
    overall = [statistic(labels[None])[0] for statistic in STATISTICS]
    return np.array([*overall, *np.bincount(completion, minlength=len(lattice.classes))])
