"""The model in PyMC, sampled by NUTS. `SCCARNuts` runs this module as a process of its own."""

import os
import pickle
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from threading import Thread

import numpy as np
import pytensor.tensor as pt
from filelock import FileLock
from numpy.typing import NDArray
from platformdirs import user_cache_path
from pytensor.gradient import disconnected_grad
from scipy.fft import dct

from lulc_explorer.legend import UNKNOWN
from lulc_explorer.models.protocol import Batch
from lulc_explorer.models.sccar import prior
from lulc_explorer.models.sccar.base import Draw, Lattice
from lulc_explorer.models.sccar.convergence import Record, diagnose
from lulc_explorer.models.sccar.nuts import SCCARNuts

# On its first import of a day ArviZ rewrites a stamp file, and crashes if another process is doing the same.
# PyMC and nutpie import it too, so all other code takes the three from here.
with FileLock(user_cache_path("arviz", "arviz") / "import.lock"):
    import arviz as az
import nutpie
import pymc as pm


def build_model(lattice: Lattice) -> pm.Model:
    """The paper's model, with each CAR field written as scaled cosine coefficients.

    D - rho Q is rho * Laplacian + (1 - rho) * D. Cosines diagonalise the Laplacian, and D is 4 less a term
    for each side of the border. So the coefficients are standard normal but for that term, and NUTS is
    spared the funnel between a field and its tau and rho. The density is that of `pm.CAR`.
    """
    (height, width), classes = lattice.labels.shape, len(lattice.classes)
    down, across = (dct(np.eye(length), axis=0, norm="ortho") for length in (height, width))
    laplacian = np.add.outer(*(2 - 2 * np.cos(np.pi * np.arange(n) / n) for n in (height, width)))
    visible = np.flatnonzero(lattice.labels != UNKNOWN)
    observed = (np.arange(classes)[:, None] == lattice.labels.ravel()[visible]).astype(float)

    def log_normaliser(rho: float) -> float:
        """The CAR's own, and the Jacobian of the scaling."""
        scaling = np.log(rho * laplacian + 4 * (1 - rho)).sum()
        return (prior.log_determinant((height, width), rho) - scaling) / 2

    with pm.Model(check_bounds=False) as model:
        m = pm.Normal("m", 0, np.sqrt(prior.MEAN_VARIANCE), shape=classes)
        tau = pm.HalfCauchy("tau", prior.TAU_SCALE, shape=classes, initval=np.full(classes, 0.03))
        rho = pm.Uniform("rho", 0, 1, shape=classes, initval=np.full(classes, 0.99))
        # pm.LKJCorr bounds each entry alone, so most of its proposals are no correlation matrix.
        start = np.eye(classes, classes + 1) * np.sqrt(classes)
        directions = pm.Normal("directions", shape=start.shape, initval=start)
        unit = directions / pt.sqrt(pt.sqr(directions).sum(axis=1, keepdims=True))
        mixing = pm.Deterministic("A", unit @ unit.T)

        coefficients = pm.Normal("coefficients", shape=(height * width, classes))
        scaled = coefficients / pt.sqrt(rho * laplacian.reshape(-1, 1) + 4 * (1 - rho))
        rows = scaled.reshape((height, width * classes)).T @ down
        field = (rows.reshape((width, classes * height)).T @ across).reshape((classes, height * width))
        missing = 4 - prior.neighbor_counts((height, width)).ravel()
        border = (pt.sqr(field) @ missing) * (1 - rho) / 2
        pm.Potential("car", (border + _of_rho(log_normaliser, rho)).sum())

        omega = m[:, None] + field / pt.sqrt(tau)[:, None]
        logits = mixing @ omega[:, visible]
        logits -= disconnected_grad(logits.max(axis=0))
        pm.Potential("categorical", (logits * observed).sum() - pt.log(pt.exp(logits).sum(axis=0)).sum())
        pm.Deterministic("omega", omega[:, np.flatnonzero(lattice.fill)].T)
    return model


def fit(lattice: Lattice, settings: SCCARNuts, seed: int, temperature: float) -> list[Record]:
    rng = np.random.default_rng(seed)
    compiled = nutpie.compile_pymc_model(build_model(lattice))
    trace = nutpie.sample(
        compiled,
        chains=settings.chains,
        tune=settings.tune,
        draws=settings.draws,
        target_accept=settings.target_accept,
        seed=int(rng.integers(2**32)),
        save_warmup=False,
        progress_bar=False,
    )
    columns = [trace.posterior[name].values for name in ("omega", "m", "tau", "rho", "A")]
    columns.append(trace.sample_stats["diverging"].values.tolist())
    records = [Record(lattice, temperature, stream) for stream in rng.spawn(settings.chains)]
    for record, *chain in zip(records, *columns, strict=True):
        for state in zip(*chain, strict=True):
            record.add(Draw(*state))
    return records


def arviz_mixing(values: NDArray) -> tuple[float, float]:
    return float(az.rhat(values)), float(az.ess(values))


def sample(lattice: Lattice, settings: SCCARNuts, members: int, seed: int, temperature: float) -> Batch:
    records = fit(lattice, settings, seed, temperature)
    completions = [completion for record in records for completion in record.completions]
    order = np.random.default_rng([seed, 1]).permutation(len(completions))[:members]
    diagnostics = {
        "sampler": "NUTS",
        "tune": settings.tune,
        "target_accept": settings.target_accept,
        **diagnose(records, arviz_mixing),
    }
    return Batch(lattice.members([completions[index] for index in order]), diagnostics)


def _of_rho(function: Callable[[float], float], rho: pt.TensorVariable) -> pt.TensorVariable:
    table = prior.tabulate(function)
    position = pt.clip(pt.log(rho) - pt.log1p(-rho), prior.FIRST_KNOT, prior.LAST_KNOT) - prior.FIRST_KNOT
    row = pt.clip((position / prior.KNOT_SPACING).astype("int64"), 0, len(table) - 1)
    t, (a, b, c, d) = position - row * prior.KNOT_SPACING, (pt.constant(part)[row] for part in table.T)
    return ((a * t + b) * t + c) * t + d


def _exit_with_parent() -> None:
    """The parent holds our standard input open, so it ends even if the parent is killed outright."""
    os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    # A notebook's interrupt reaches this process too, and nutpie would return its unfinished draws.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=_exit_with_parent, daemon=True).start()
    job, result = map(Path, sys.argv[1:])
    result.write_bytes(pickle.dumps(sample(*pickle.loads(job.read_bytes()))))
