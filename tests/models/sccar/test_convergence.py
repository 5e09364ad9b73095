import json

import numpy as np
import pytest
from scipy.signal import lfilter

from lulc_explorer.legend import UNKNOWN
from lulc_explorer.models.sccar.base import Draw, Lattice
from lulc_explorer.models.sccar.convergence import Record, diagnose, mixing


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(("memory", "offset", "stretch"), [(0, 0, 1), (0.9, 0, 1), (0.5, 1, 1), (0, 0, 3)])
def test_mixing_agrees_with_arviz(memory, offset, stretch):
    az = pytest.importorskip("lulc_explorer.models.sccar.reference").az
    values = lfilter([1], [1, -memory], np.random.default_rng(0).normal(size=(2, 601))).round(1)
    values[1] = stretch * values[1] + offset
    r_hat, effective = mixing(values)
    assert r_hat == pytest.approx(az.rhat(values), abs=1e-3)
    assert effective == pytest.approx(az.ess(values), rel=0.05)


@pytest.fixture
def records(problem, blobs):
    """Independent draws, but that the second chain's fields or tau are shifted."""
    lattice, rng = Lattice.from_problem(problem(blobs((8, 8), 2), np.s_[2:6, 2:6])), np.random.default_rng(0)

    def make(*, omega=0.0, tau=0.0, diverged=False):
        found = [Record(lattice, 1.0, rng) for _ in range(2)]
        for chain, record in enumerate(found):
            for _ in range(200):
                fields, (m, taus, rho) = rng.normal(size=(16, 2)), rng.random((3, 2))
                fields[:, 0] += chain * omega
                record.add(Draw(fields, m, taus + chain * tau, rho, np.eye(2), diverged))
        return found

    return make


def test_parameters_are_reported_when_all_has_converged(records):
    found = diagnose(records(), mixing)
    assert "warning" not in found
    assert json.loads(found["parameters"])["rho_101"] == pytest.approx([0.5, 0.05, 0.95], abs=0.06)


def test_unconverged_parameters_are_withheld_without_a_warning(records):
    found = diagnose(records(tau=1), mixing)
    assert found["parameter_r_hat"] > 1.5
    assert not {"warning", "parameters"} & set(found)


@pytest.mark.parametrize(("fault", "said"), [({"omega": 2}, "R-hat"), ({"diverged": True}, "400 of its 400")])
def test_a_bad_fit_warns_and_withholds_parameters(records, fault, said):
    found = diagnose(records(**fault), mixing)
    assert said in found["warning"]
    assert "parameters" not in found


def test_statistics_of_a_completion_leave_out_unknown_pixels(problem):
    lattice = Lattice.from_problem(problem([[0, 0, 1], [UNKNOWN, 0, 0], [UNKNOWN, 1, 0]], np.s_[1, 1]))
    record = Record(lattice, 1.0, np.random.default_rng(0))
    record.add(Draw(np.array([[0.0, 99.0]]), *np.ones((3, 2)), np.eye(2), False))
    entropy = -(4 / 7 * np.log(4 / 7) + 3 / 7 * np.log(3 / 7))
    assert record.statistics[0] == pytest.approx([4, 6, entropy, 4 / 7, 0, 1])
