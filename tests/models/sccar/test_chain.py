import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats

from lulc_explorer.models.sccar.chain import fill_with_normals


@given(st.integers(1, 12), st.integers(1, 12), st.integers(2, 5), st.integers(1, 200))
def test_leapfrog_conserves_energy_and_retraces_its_steps(new_chain, height, width, classes, pause):
    assume(height * width >= classes)
    chain, _ = new_chain(np.resize(np.arange(classes, dtype=np.uint8), (height, width)), classes)
    position = chain.field, chain.parameters.position
    momentum = chain.fields.momentum, chain.parameters.momentum
    start = [part.copy() for part in position]
    for part in momentum:
        part[:] = chain.rng.standard_normal(part.shape)

    gain = chain.advance(0.002, 200, range(pause)) + chain.advance(0.002, 200, range(pause, 201))
    assert gain == pytest.approx(0, abs=0.05)
    assert np.abs(chain.field - start[0]).max() > 0.05
    for part in momentum:
        part *= -1
    chain.advance(0.002, 200, range(201))
    for part, first in zip(position, start, strict=True):
        np.testing.assert_allclose(part, first, atol=1e-3)


def test_a_trajectory_that_blows_up_leaves_no_trace(new_chain, blobs):
    chain, _ = new_chain(blobs((9, 11), 3), 3)
    chain.step_size = 1e4
    assert chain.draw().diverged
    chain.step_size = 0.02
    before, draw = chain.parameters.position.copy(), chain.draw()
    assert not draw.diverged
    assert np.isfinite(draw.omega).all()
    assert (chain.parameters.position != before).all()


def test_momenta_are_independent_standard_normals():
    values = np.empty((20_000, 16), np.float32)
    fill_with_normals(values, np.random.default_rng(0))
    assert stats.kstest(values.ravel(), "norm").pvalue > 0.01
    first, second = values.reshape(2, -1)
    assert np.abs(np.corrcoef([first, second, first**2, second**2]) - np.eye(4)).max() < 0.02


def test_redrawing_the_data_between_moves_recovers_the_prior(new_chain):
    """Geweke's joint-distribution test, which a wrong density, acceptance rule or Gibbs step fails."""
    chain, seen = new_chain(np.resize(np.arange(3, dtype=np.uint8), (3, 4)), 3)
    draws = []
    for _ in range(8000):
        draws.append(draw := chain.draw())
        seen.labels[:] = chain.lattice.complete(chain.lattice.probabilities(draw, 1.0), chain.rng)

    priors = {"m": stats.norm(0, np.sqrt(2)), "tau": stats.halfcauchy(scale=2), "rho": stats.uniform()}
    for name, prior in priors.items():
        assert stats.kstest(np.ravel([getattr(d, name) for d in draws]), prior.cdf).statistic < 0.04, name
    pairs = np.ravel([draw.correlation[np.triu_indices(3, 1)] for draw in draws])
    assert stats.kstest((pairs + 1) / 2, stats.beta(1.5, 1.5).cdf).statistic < 0.04
