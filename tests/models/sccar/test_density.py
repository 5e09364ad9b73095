"""Both samplers' densities against the paper's model, spelled out in PyMC's own distributions."""

import numpy as np
import pytest
from scipy.fft import idctn
from scipy.special import expit, log_softmax

from lulc_explorer.legend import UNKNOWN
from lulc_explorer.models.sccar.base import Lattice
from lulc_explorer.models.sccar.density import log_density, log_likelihood, observe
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


def fast(lattice, field, parameters):
    gradient = np.empty_like(field), np.empty_like(parameters)
    return log_density(field, parameters, observe(lattice.labels, CLASSES), *gradient, True), *gradient


def test_fast_density_is_pymcs_up_to_a_constant(lattice, paper):
    assert np.ptp([fast(lattice, *state)[0] - paper(*state) for state in states(8)]) < 1e-3


def test_fast_gradient_is_the_slope_of_pymcs_density(lattice, paper):
    for state in states(2):
        gradients, point = fast(lattice, *state)[1:], [part.astype(float) for part in state]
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


@pytest.mark.parametrize(("classes", "pixels"), [(2, 1), (4, 256), (7, 300), (13, 777)])
def test_likelihood_is_right_across_blocks_and_padding(classes, pixels):
    rng = np.random.default_rng(classes)
    field = rng.normal(size=(pixels, classes)).astype(np.float32)
    loadings = rng.normal(0, 4, (classes + 1, classes)).astype(np.float32)
    labels, starts = rng.integers(classes, size=pixels, dtype=np.uint8), np.arange(pixels, dtype=np.uint32)
    d_field, d_loadings = np.zeros_like(field), np.zeros(loadings.shape)

    value = log_likelihood(
        field.ravel(), loadings, starts * classes, labels, d_field.ravel(), d_loadings, True
    )

    design = np.c_[field, np.ones(pixels)]
    log_p, observed = log_softmax(design @ loadings, axis=1), np.eye(classes)[labels]
    assert value == pytest.approx((log_p * observed).sum(), rel=1e-5, abs=1e-4)
    np.testing.assert_allclose(d_field, (observed - np.exp(log_p)) @ loadings[:-1].T, atol=1e-3)
    np.testing.assert_allclose(d_loadings, design.T @ (observed - np.exp(log_p)), atol=1e-3)
