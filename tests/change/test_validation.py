import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score, roc_auc_score

from lulc_explorer import change
from lulc_explorer.change import validation

DEVELOPED = (21, 22, 23, 24)


def test_kappa_and_auc_match_scikit_learn():
    rng = np.random.default_rng(0)
    one = rng.integers(4, size=500)
    other = np.where(rng.random(500) < 0.6, one, rng.integers(5, size=500))
    assert change.compare_maps(one, other)["kappa"] == pytest.approx(cohen_kappa_score(one, other))
    assert validation.auc(one, other > 1) == pytest.approx(roc_auc_score(other > 1, one))


def test_disagreement_splits_into_quantity_and_allocation():
    found = change.compare_maps(np.array([1, 1, 1, 0, 0, 0, 0, 0]), np.array([1, 0, 0, 1, 0, 0, 0, 0]))
    assert (found["quantity"], found["allocation"]) == (1 / 8, 2 / 8)


def test_scores_count_what_the_maps_show_beside_both_baselines(town, projection):
    report = change.validate(projection, town.third)
    scores, free = report.scores, ~np.isin(town.second, (*DEVELOPED, 250))
    actual, guess = (np.isin(codes, DEVELOPED) & free for codes in (town.third, projection.best_guess))
    counts = [(guess & actual).sum(), (actual & ~guess).sum(), (guess & ~actual).sum()]
    assert scores.loc["ranked", ["hits", "misses", "false_alarms"]].tolist() == counts
    assert [(report.outcomes == code).sum() for code in (4, 3, 2)] == counts
    assert scores.figure_of_merit["ranked"] == counts[0] / sum(counts)
    assert scores.low["ranked"] < scores.figure_of_merit["ranked"] < scores.high["ranked"]
    assert scores.low["ranked"] > scores.high["random allocation"]
    assert scores.loc["nothing changes", ["figure_of_merit", "misses"]].tolist() == [0, actual.sum()]
    assert scores.kappa["nothing changes"] > 0.9
    assert report.reliability.pixels.sum() == free.sum()
    assert report.reliability.observed @ report.reliability.pixels == pytest.approx(actual.sum())


@pytest.mark.parametrize("sides", [{}, {"to": "developed"}, {"source": "developed"}])
def test_a_class_that_first_appears_on_the_scored_date_counts_with_its_group(town, projection, sides):
    renamed = np.select([town.third == 21, town.third == 41], np.uint8([23, 42]), town.third)
    plain, found = (
        change.validate(projection, truth, **sides).scores for truth in (town.third, town.cover(renamed))
    )
    assert plain.misses["nothing changes"] > 0
    assert found[["hits", "misses"]].equals(plain[["hits", "misses"]])


@pytest.mark.parametrize("preset", ["default", "publication"])
def test_held_out_blocks_are_scored_and_never_learned_from(town, monkeypatch, preset):
    seen = []
    monkeypatch.setattr(validation, "learn", lambda *a, **k: seen.append(a[1]) or change.learn(*a, **k))
    report = change.hold_out(town.first, town.second, town.covariates, block=20, samples=1, preset=preset)
    scored = report.outcomes.where(report.outcomes != 255).notnull()
    assert 0.4 < scored.mean() < 0.5
    assert (seen[0].sel(x=scored.x, y=scored.y, method="nearest").values[scored] == 250).all()
    assert report.scores.auc["ranked"] > 0.6
