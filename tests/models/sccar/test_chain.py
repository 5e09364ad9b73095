import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats

from lulc_explorer.models.sccar.base import Lattice
from lulc_explorer.models.sccar.density import observe
from lulc_explorer.models.sccar.fast import Chain
from lulc_explorer.models.sccar.multigrid import leapfrog


def new_chain(labels, classes):
    """A chain that reports every pixel's fields, though it sees them all."""
    indices = np.arange(classes, dtype=np.uint8)
    lattice = Lattice(labels, np.ones(labels.shape, bool), indices, indices, np.ones(classes, bool))
    return Chain(lattice, observe(labels, classes), np.random.default_rng(0), lambda: False)


@given(st.integers(1, 12), st.integers(1, 12), st.integers(2, 5))
def test_leapfrog_conserves_energy_and_retraces_its_steps(height, width, classes):
    assume(height * width >= classes)
    chain = new_chain(np.resize(np.arange(classes, dtype=np.uint8), (height, width)), classes)
    start = [part.copy() for part in chain.position]
    momentum = tuple(chain.rng.standard_normal(part.shape, part.dtype) for part in chain.gradient)
    step = tuple(0.002 / np.sqrt(part) for part in chain.curvature)

    def advance():
        value = leapfrog(chain.position, momentum, chain.gradient, step, chain.seen, chain.levels, 200)
        return sum((part**2).sum() for part in momentum) / 2 - value

    energy = sum((part**2).sum() for part in momentum) / 2 - chain.log_density
    assert advance() == pytest.approx(energy, abs=0.05)
    assert np.abs(chain.position[0] - start[0]).max() > 0.05
    for part in momentum:
        part *= -1
    advance()
    for part, first in zip(chain.position, start, strict=True):
        np.testing.assert_allclose(part, first, atol=1e-3)


def test_redrawing_the_data_between_moves_recovers_the_prior():
    """Geweke's joint-distribution test, which a wrong density, acceptance rule or Gibbs step fails."""
    chain = new_chain(np.resize(np.arange(3, dtype=np.uint8), (3, 4)), 3)
    chain.step_size, draws = 0.15, []
    for _ in range(8000):
        draws.append(draw := chain.draw())
        chain.seen.labels[:] = chain.lattice.complete(chain.lattice.probabilities(draw, 1.0), chain.rng)
        chain.log_density = chain._differentiate()

    priors = {"m": stats.norm(0, np.sqrt(2)), "tau": stats.halfcauchy(scale=2), "rho": stats.uniform()}
    for name, prior in priors.items():
        assert stats.kstest(np.ravel([getattr(d, name) for d in draws]), prior.cdf).statistic < 0.04, name
    pairs = np.ravel([draw.correlation[np.triu_indices(3, 1)] for draw in draws])
    assert stats.kstest((pairs + 1) / 2, stats.beta(1.5, 1.5).cdf).statistic < 0.04
