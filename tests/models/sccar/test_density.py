"""Both samplers' densities against the paper's model, spelled out in PyMC's own distributions."""

import numpy as np
import pytest
from scipy.fft import idctn
from scipy.special import expit, log_softmax

from lulc_explorer.legend import UNKNOWN
from lulc_explorer.models.sccar.base import Lattice
from lulc_explorer.models.sccar.prior import correlation

reference = pytest.importorskip("lulc_explorer.models.sccar.reference")
pm = reference.pm
pytestmark = pytest.mark.filterwarnings("ignore:PyTensor could not link")

SHAPE, CLASSES = (4, 5), 3


@pytest.fixture(scope="module", autouse=True)
def uncompiled():
    import pytensor

    with pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""):
        yield


@pytest.fixture(scope="module")
def lattice(problem):
    return Lattice.from_problem(
        problem(np.random.default_rng(0).integers(CLASSES, size=SHAPE), np.s_[1, 1:4])
    )


@pytest.fixture(scope="module")
def paper(lattice, adjacency):
    """The log density over omega, m, log tau, logit rho and the normals behind A."""
    seen = np.flatnonzero(lattice.labels != UNKNOWN)
    with pm.Model() as model:
        m = pm.Normal("m", 0, tau=1 / 2, shape=CLASSES)
        tau = pm.HalfCauchy("tau", 2, shape=CLASSES)
        rho = pm.Uniform("rho", 0, 1, shape=CLASSES)
        mixing = pm.LKJCorr("A", n=CLASSES, eta=1, return_matrix=True, default_transform=None)
        omega = [
            pm.CAR(f"omega{k}", m[k] * np.ones(lattice.labels.size), adjacency(SHAPE), rho[k], tau[k])
            for k in range(CLASSES)
        ]
        logits = pm.math.stack(omega, axis=1) @ mixing
        pm.Categorical("x", logit_p=logits[seen], observed=lattice.labels.ravel()[seen])
    logp = model.compile_logp()

    def density(field, parameters):
        """At fields of unit tau and zero mean, so with that change of variables' Jacobian."""
        m, log_tau, logit_rho, directions = *parameters.T[:3], parameters[:, 3:]
        omega = m + field.reshape(-1, CLASSES) * np.exp(-log_tau / 2)
        point = {"m": m, "tau_log__": log_tau, "rho_interval__": logit_rho}
        point |= {"A": correlation(directions)[np.triu_indices(CLASSES, 1)]}
        point |= {f"omega{k}": omega[:, k] for k in range(CLASSES)}
        return float(logp(point)) - len(omega) * log_tau.sum() / 2 - (directions**2).sum() / 2

    return density


def states(count):
    rng = np.random.default_rng(1)
    for logit_rho in np.linspace(-3, 9, count):
        parameters = rng.normal(size=(CLASSES, CLASSES + 4))
        parameters[:, 2] += logit_rho
        yield rng.normal(size=(SHAPE[0], SHAPE[1] * CLASSES)).astype(np.float32), parameters


@pytest.fixture(scope="module")
def fast(new_chain):
    """The log density and its gradient, from the kick that a state at rest is given."""

    def evaluate(labels, field, parameters, point=0):
        classes = len(parameters)
        chain, _ = new_chain(labels, classes)
        chain.field[:, :classes], chain.parameters.position[:] = field.reshape(-1, classes), parameters
        chain.fields.scale[:, :classes] = chain.parameters.scale[:] = 1
        value = chain.advance(1.0 if point else 2.0, 2, range(point, point + 1))
        d_field = chain.fields.momentum[: labels.size, :classes].reshape(field.shape)
        return value, d_field, chain.parameters.momentum

    return evaluate


def test_fast_density_is_pymcs_up_to_a_constant(lattice, paper, fast):
    assert np.ptp([fast(lattice.labels, *state)[0] - paper(*state) for state in states(8)]) < 1e-3


def test_fast_gradient_is_the_slope_of_pymcs_density(lattice, paper, fast):
    for state in states(2):
        gradients, point = fast(lattice.labels, *state)[1:], [part.astype(float) for part in state]
        for part, gradient in zip(point, gradients, strict=True):
            for index in np.ndindex(part.shape):
                here = paper(*point)
                part[index] += 1e-6
                assert gradient[index] == pytest.approx((paper(*point) - here) / 1e-6, abs=1e-3)


def test_reference_density_is_pymcs_up_to_a_constant(lattice, paper):
    logp, gaps = reference.build_model(lattice).compile_logp(), []
    waves = np.add.outer(*(4 * np.sin(np.pi * np.arange(n) / (2 * n)) ** 2 for n in SHAPE))[..., None]
    for coefficients, parameters in states(8):
        m, log_tau, logit_rho = parameters.T[:3]
        scale = (expit(logit_rho) * waves + 4 * expit(-logit_rho)) ** -0.5
        field = idctn(coefficients.reshape(scale.shape) * scale, axes=(0, 1), norm="ortho")
        point = {"m": m, "tau_log__": log_tau, "rho_interval__": logit_rho, "directions": parameters[:, 3:]}
        found = logp(point | {"coefficients": coefficients.reshape(-1, CLASSES).astype(float)})
        gaps.append(found - paper(field, parameters) - np.log(scale).sum())
    assert np.ptp(gaps) < 1e-4


@pytest.mark.parametrize(("classes", "shape"), [(2, (1, 3)), (7, (9, 1)), (16, (5, 42)), (33, (6, 11))])
def test_likelihood_is_right_across_blocks_and_padding(fast, classes, shape):
    rng = np.random.default_rng(classes)
    field = rng.normal(size=(shape[0] * shape[1], classes)).astype(np.float32)
    parameters = rng.normal(size=(classes, classes + 4))
    parameters[:, 1] -= 3  # as on real maps, where some pixels are all but certain
    m, spread, mixing = parameters[:, 0], np.exp(-parameters[:, 1] / 2), correlation(parameters[:, 3:])
    log_p = log_softmax((m + field * spread) @ mixing, axis=1)
    labels = (log_p + rng.gumbel(size=log_p.shape)).argmax(axis=1).astype(np.uint8)
    labels[1::5] = UNKNOWN
    observed = labels[:, None] == np.arange(classes)
    pulls = (observed - np.exp(log_p) * observed.any(axis=1, keepdims=True)) @ mixing

    def likelihood(point):
        both = (fast(seen.reshape(shape), field, parameters, point) for seen in (labels, labels | UNKNOWN))
        return [posterior - prior for posterior, prior in zip(*both, strict=True)]

    assert likelihood(0)[0] == pytest.approx((log_p * observed).sum(), rel=1e-4, abs=1e-3)
    for point, tolerance in ((0, 1e-3), (1, 0.05)):  # inside a trajectory, certain pixels are passed over
        _, d_field, d_parameters = likelihood(point)
        np.testing.assert_allclose(d_field, pulls * spread, atol=tolerance)
        np.testing.assert_allclose(d_parameters[:, 0], pulls.sum(axis=0), atol=tolerance)
