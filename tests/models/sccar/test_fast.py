import subprocess
import sys
import threading
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax

from lulc_explorer.core import memory
from lulc_explorer.errors import ModelError, SettingError, TooLargeError
from lulc_explorer.legend import UNKNOWN
from lulc_explorer.models import load_model
from lulc_explorer.models.sccar import SCCAR, convergence, fast
from lulc_explorer.models.sccar.base import Lattice

QUICK = SCCAR(draws=8)


@pytest.fixture
def small(problem, blobs):
    return problem(blobs((10, 13), 3), np.s_[3:7, 4:9])


def test_a_member_depends_on_the_seed_and_its_index_alone(small, drawn):
    few, many = (drawn(QUICK, replace(small, members=count))[0] for count in (3, 25))
    assert (len(few), len(many)) == (3, 25)
    assert (few == many[:3]).all()
    assert (few != drawn(QUICK, replace(small, members=3), seed=1)[0]).any()
    assert len(np.unique(many, axis=0)) > 20


def test_unsettled_members_come_first_if_asked_for_and_change_nothing(small, drawn):
    batches = list(QUICK.sample(replace(small, previews=True), 0, 1.0, threading.Event()))
    settled = [batch.settled for batch in batches]
    assert not settled[0]
    assert settled == sorted(settled)
    assert set(batches[0].members[:, small.fill].ravel()) <= {0, 1, 2}
    members = np.concatenate([batch.members for batch in batches if batch.settled])
    assert np.array_equal(members[:, small.fill], drawn(QUICK, small)[0])


def test_a_fit_that_outgrows_memory_is_refused(problem, drawn, monkeypatch):
    monkeypatch.setattr(memory, "free_memory", lambda: 10**8)
    with pytest.raises(TooLargeError, match=r"SCCAR fit would need 0\.7 GB"):
        drawn(QUICK, problem(np.resize([0, 1], (600, 700)), np.s_[0, 0]))


def test_a_hole_takes_after_its_neighbours_and_more_so_when_cold(problem, drawn):
    halves = np.zeros((12, 20), np.uint8)
    halves[:, 10:] = 2
    halves[np.random.default_rng(0).random(halves.shape) < 0.2] = 1
    holes = problem(halves, np.s_[4:8, [2, 3, 16, 17]], members=30)
    usual, cold, hot = (
        drawn(QUICK, holes, temperature=t)[0] == np.tile([0, 0, 2, 2], 4) for t in (1, 0.01, 99)
    )
    assert cold.mean() > usual.mean() > 0.6
    assert hot.mean() == pytest.approx(1 / 3, abs=0.1)


def test_only_visible_allowed_classes_are_drawn(problem, blobs, drawn):
    classes = 2 * blobs((9, 14), 3)
    classes[:, :2] = UNKNOWN
    members, _ = drawn(QUICK, problem(classes, np.s_[2:8, 4:11], forbid=[2]))
    assert set(members.ravel()) == {0, 4}


@pytest.mark.parametrize("shape", [(1, 9), (9, 1), (2, 2), (3, 40)])
def test_thin_and_tiny_windows(problem, drawn, shape):
    members, _ = drawn(QUICK, problem(np.resize([0, 0, 1], shape), np.s_[0, 0], members=20))
    assert set(members.ravel()) == {0, 1}


def test_a_legend_of_many_classes(problem, drawn):
    members, _ = drawn(QUICK, problem(np.resize(np.arange(200, 233), (8, 9)), np.s_[3:5, 3:7]))
    assert set(members.ravel()) <= set(range(200, 233))
    assert len(set(members.ravel())) > 10


@pytest.mark.parametrize(("classes", "forbid"), [([[1, 1, 0]], ()), ([[0, 1, 0]], [0])])
def test_one_class_on_offer_fills_all_and_says_so(problem, drawn, classes, forbid):
    members, diagnostics = drawn(QUICK, problem(classes, np.s_[0, 2], forbid=forbid))
    assert members.tolist() == [[1]] * 6
    assert "Class 101 is the only one" in diagnostics["warning"]


def test_hopeless_requests_get_a_sentence(problem, drawn):
    with pytest.raises(ModelError, match="none is visible"):
        drawn(QUICK, problem([[0, 1]], np.s_[:]))
    with pytest.raises(ModelError, match=r"\(Class 100, Class 101\) and all are ruled out"):
        drawn(QUICK, problem([[0, 1, 2]], np.s_[0, 2], forbid=[0, 1]))
    with pytest.raises(TooLargeError, match=r"700 x 600 pixels with 10 classes.* at most 400,000 pixels"):
        drawn(QUICK, problem(np.resize(np.arange(10), (600, 700)), np.s_[0, 0]))
    with pytest.raises(SettingError, match="not 3"):
        SCCAR(draws=3)


@pytest.mark.parametrize("moves", [0, 5, 300])
def test_cancel_stops_within_a_move(small, monkeypatch, moves):
    cancel, made, move = threading.Event(), [], fast.Chain._move

    def counted(chain, **options):
        made.append(cancel.is_set())
        if len(made) > moves:
            cancel.set()
        return move(chain, **options)

    monkeypatch.setattr(fast.Chain, "_move", counted)
    assert list(SCCAR().sample(small, 0, 1.0, cancel)) == []
    assert sum(made) <= fast.CHAINS
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("sccar")]


def test_an_unsettled_fit_runs_on_and_then_warns(small, drawn, monkeypatch):
    monkeypatch.setattr(convergence, "MIN_EFFECTIVE_DRAWS", 10**6)
    _, diagnostics = drawn(SCCAR(draws=20), replace(small, members=2))
    assert diagnostics["draws"] == fast.CHAINS * 12 * 20  # the patience of a small window
    assert "has not converged" in diagnostics["warning"]


def test_the_default_settles_and_records_how(small, drawn):
    _, diagnostics = drawn(load_model("sccar"), small)
    assert diagnostics["sampler"] == "multigrid HMC"
    assert diagnostics["r_hat"] <= 1.05
    assert "warning" not in diagnostics


def simulate_field(side, tau, rho, rng):
    """An exact draw with mean zero. The precision is the Kronecker sum of one line's with itself."""
    joined = np.eye(side, k=1) + np.eye(side, k=-1)
    values, vectors = np.linalg.eigh(np.diag(joined.sum(axis=1)) - rho * joined)
    return vectors @ (rng.normal(size=(side, side)) / np.sqrt(tau * np.add.outer(values, values))) @ vectors.T


def test_known_parameters_are_recovered(problem):
    rng = np.random.default_rng(0)
    m, tau, rho = np.array([0.5, 0.0, -0.5]), np.array([0.2, 0.3, 0.5]), np.array([0.995, 0.99, 0.98])
    mixing = np.array([[1, 0.3, -0.4], [0.3, 1, 0.1], [-0.4, 0.1, 1]])
    omega = m + np.dstack([simulate_field(72, *pair, rng) for pair in zip(tau, rho, strict=True)])
    labels = rng.multinomial(1, softmax(omega @ mixing, axis=-1)).argmax(axis=-1)

    fit = fast.ChainPair(Lattice.from_problem(problem(labels, np.s_[:2, :2])), 0, 1.0, threading.Event())
    list(fit.batches(2, draws=600))

    draws = np.concatenate([record.parameters for record in fit.records])
    truth = np.r_[m, tau, rho, mixing[np.triu_indices(3, 1)]]
    low, high = np.quantile(draws, [0.01, 0.99], axis=0)
    assert ((low < truth) & (truth < high)).sum() >= 10  # of 12 intervals, each of which may miss by chance

    # The fields can trade roles, and a spare one with a low rho passes for the likelihood's own noise, so
    # those intervals are wide. The data pin down the log odds of each pair of classes better: their variance
    # given the neighbours, and the rho of the fields that make their broad shapes.
    def log_odds(parameters):
        _, tau, rho, (a, b, c) = parameters.reshape(4, 3)
        pairs = [[1, -1, 0], [1, 0, -1], [0, 1, -1]] @ np.array([[1, a, b], [a, 1, c], [b, c, 1]])
        local = pairs**2 / (4 * tau)
        broad = local / (1 - rho)
        return np.r_[local.sum(axis=1), broad @ rho / broad.sum(axis=1)]

    low, median, high = np.quantile([log_odds(draw) for draw in draws], [0.01, 0.5, 0.99], axis=0)
    assert ((low < log_odds(truth)) & (log_odds(truth) < high)).all()
    assert median[:3] == pytest.approx(log_odds(truth)[:3], rel=0.5)
    assert median[3:] == pytest.approx(log_odds(truth)[3:], abs=0.02)


def test_sampling_loads_no_heavy_library():
    script = """
import sys, threading, numpy as np
from lulc_explorer.legend import NLCD
from lulc_explorer.models import Problem, load_model
classes = np.array([[0, 255, 1]], np.uint8)
problem = Problem(classes, classes == 255, NLCD, np.ones(len(NLCD), bool), None, 1)
print(len(list(load_model("sccar").sample(problem, 0, 1.0, threading.Event()))))
print(*{"pymc", "pytensor", "arviz", "torch"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["1"]
