import numpy as np
import pandas as pd
import pytest

from lulc_explorer.change.bayes import count, score
from lulc_explorer.change.bayes.scores import independence_test
from lulc_explorer.errors import TooLargeError

KINDS = {"loglik": ("loglik", 1), "aic": ("aic", 1), "bic": ("bic", 1), "k2": ("k2", 1)}
KINDS |= {"bde_iss1": ("bde", 1), "bde_iss10": ("bde", 10)}


def test_every_score_of_every_graph_matches_bnlearn(bnlearn, bnlearn_graph):
    rows = bnlearn("scores").to_dict("records")
    assert len(rows) == 21
    for row in rows:
        arcs = bnlearn_graph(row["data"], row["dag"])
        for column, (kind, size) in KINDS.items():
            found = score(bnlearn(row["data"]), arcs, kind=kind, prior_size=size).sum()
            assert found == pytest.approx(float(row[column]), abs=1e-6, rel=0)


@pytest.mark.parametrize("name", ["learning.test", "asia", "alarm"])
def test_node_scores_match_bnlearn(bnlearn, bnlearn_graph, name):
    expected = bnlearn("node_scores").astype(str).query("data == @name").set_index("node")
    for column in ("bic", "bde_iss1"):
        found = score(bnlearn(name), bnlearn_graph(name, "true"), kind=KINDS[column][0])
        np.testing.assert_allclose(found[expected.index], expected[column].astype(float), atol=1e-6, rtol=0)


def test_independence_tests_match_bnlearn(bnlearn):
    for row in bnlearn("ci_tests").itertuples():
        given = row.given.split(":") if row.given else []
        found = independence_test(bnlearn(row.data), row.x, row.y, given, test=row.test)
        assert found.statistic == pytest.approx(float(row.statistic), abs=1e-6, rel=0)
        assert found.degrees_of_freedom == int(row.df)
        assert found.p_value == pytest.approx(float(row.p_value), rel=1e-6, abs=1e-300)


def test_counts_use_weights_and_skip_rows_with_gaps():
    data = pd.DataFrame({"a": ["x", "y", None, "y"], "b": ["u", "v", "v", None]})
    assert count(data, ["a", "b"], np.array([2, 3, 5, 7])).tolist() == [[2, 0], [0, 3]]


def test_a_table_too_large_is_refused_before_it_is_made():
    data = pd.DataFrame({name: np.arange(100) for name in "abcdefghijkl"})
    with pytest.raises(TooLargeError, match=r"table over a, b, .* too many to hold in memory"):
        count(data, list(data))
