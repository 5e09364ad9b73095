"""Measures of a predicted change against the observed one."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import rankdata

_REPLICATES = 2000
_RELIABILITY_BINS = 10


def tally(predicted: NDArray[np.bool_], actual: NDArray[np.bool_], blocks: NDArray) -> NDArray[np.float64]:
    """Hits, misses and false alarms in each block. `blocks` numbers them from 0, leaving none out."""
    cases = predicted & actual, actual & ~predicted, predicted & ~actual
    return np.stack([np.bincount(blocks[case], minlength=blocks.max() + 1) for case in cases], 1).astype(
        float
    )


def figure_of_merit(counts: NDArray) -> NDArray[np.float64]:
    """Hits / (hits + misses + false alarms), from 0 to 1, over the last axis. NaN when all three are 0."""
    with np.errstate(invalid="ignore"):
        return counts[..., 0] / counts.sum(-1)


def resampled(by_block: NDArray) -> NDArray[np.float64]:
    """Totals of a `tally` over block-bootstrap samples. They are the same samples at every call."""
    blocks = len(by_block)
    return np.random.default_rng(0).multinomial(blocks, np.full(blocks, 1 / blocks), _REPLICATES) @ by_block


def auc(chance: NDArray, actual: NDArray[np.bool_]) -> float:
    """The area under the ROC curve: how often a changed pixel outranks an unchanged one. Ties count half."""
    changed, unchanged = int(actual.sum()), int((~actual).sum())
    if not changed or not unchanged:
        return np.nan
    return float((rankdata(chance)[actual].sum(dtype=float) / changed - (changed + 1) / 2) / unchanged)


def compare_maps(predicted: NDArray, actual: NDArray) -> dict[str, float]:
    """Quantity and allocation disagreement, which sum to the share that differs, and Cohen's kappa.

    Quantity is half the summed difference of the class shares. Kappa is (agreement - chance) / (1 - chance).
    """
    classes, codes = pd.factorize(np.concatenate([np.ravel(predicted), np.ravel(actual)]))
    one, other = classes.reshape(2, -1)
    shares = [np.bincount(side, minlength=len(codes)) / len(side) for side in (one, other)]
    differ, quantity = float(np.mean(one != other)), float(np.abs(shares[0] - shares[1]).sum() / 2)
    chance = float(shares[0] @ shares[1])
    kappa = 1 - differ / (1 - chance) if chance < 1 else np.nan
    return {"quantity": quantity, "allocation": max(differ - quantity, 0), "kappa": kappa}


def reliability(chance: NDArray, actual: NDArray[np.bool_]) -> pd.DataFrame:
    """Stated probability and observed frequency, in bins that each hold a tenth of the expected change."""
    ordered = np.sort(chance)
    total = np.cumsum(ordered, dtype=float)
    edges = ordered[np.searchsorted(total, total[-1] * np.arange(1, _RELIABILITY_BINS) / _RELIABILITY_BINS)]
    groups = pd.DataFrame({"stated": chance, "observed": actual}).groupby(np.searchsorted(edges, chance))
    return groups.mean().assign(pixels=groups.size()).reset_index(drop=True)
