import numpy as np
import pytest

from lulc_explorer.analysis.assessment import estimates


def trials(observed, members, most=100.0):
    values = np.concatenate([observed[..., None], members], -1)[..., None, None]
    return values, np.broadcast_to([[[0.0]], [[most]]], (*observed.shape, 2, 1, 1))


@pytest.mark.parametrize("placebos", [9, 19, 39])
@pytest.mark.parametrize("bias", [0, 10])
def test_the_correction_brings_a_narrow_model_to_nine_in_ten(placebos, bias):
    rng, shape = np.random.default_rng(0), (placebos + 1, 3000)
    values, limits = trials(rng.normal(50, 10, shape), rng.normal(50 + bias, 3, (*shape, 19)))
    excess, observed = estimates.excess(values, limits), values[0, :, 0]
    low, high = estimates.widened(values[0], limits[0], estimates.margin(excess[1:]))
    assert (excess <= 0).mean() < 0.5
    assert ((low <= observed) & (observed <= high)).mean() == pytest.approx(0.9, abs=0.02)


def test_an_interval_that_is_too_wide_is_left_alone():
    rng = np.random.default_rng(0)
    values, limits = trials(rng.normal(50, 1, 20), rng.normal(50, 10, (20, 19)))
    by = estimates.margin(estimates.excess(values, limits))
    assert (estimates.widened(values, limits, by) == estimates.model_interval(values)).all()


def test_empty_land_ties_and_a_surprise_there_widens():
    observed = np.zeros(19)
    observed[0] = 4
    assert estimates.margin(estimates.excess(*trials(observed, np.zeros((19, 19))))) == 0
    observed[1] = 2
    values, limits = trials(observed, np.zeros((19, 19)))
    ends = estimates.widened(values[5], limits[5], estimates.margin(estimates.excess(values, limits)))
    assert ends.ravel() == pytest.approx([0, 2])


def test_a_rare_event_does_not_leave_the_mean_outside_its_interval():
    values, _ = trials(np.array(0.0), np.r_[np.zeros(99), 50])
    assert estimates.model_interval(values).ravel().tolist() == [0, 0.5]


def test_parts_with_few_members_add_up_to_an_honest_interval():
    rng = np.random.default_rng(0)
    parts = [trials(rng.normal(50, 5, 2000), rng.normal(50, 5, (2000, 4))) for _ in range(30)]
    held = estimates.excess(*estimates.add_placebos(parts, 19, seed=0)) <= 0
    assert held.mean() == pytest.approx(0.9, abs=0.03)
