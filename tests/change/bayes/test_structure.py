import tempfile
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from lulc_explorer.change.bayes import ALGORITHMS, agreement, arc_strength, learn_structure
from lulc_explorer.change.bayes.graphs import equivalence_class, find_cycle
from lulc_explorer.errors import SettingError


@pytest.fixture(scope="module")
def collider():
    """a -> c <- b and c -> d, with e apart."""
    rng = np.random.default_rng(0)
    a, b, e = rng.random((3, 1000)) < 0.5
    c = rng.random(1000) < 0.1 + 0.4 * a + 0.4 * b
    return pd.DataFrame({"a": a, "b": b, "c": c, "d": c ^ (rng.random(1000) < 0.15), "e": e})


def reference_class(bnlearn, name, algorithm):
    rows = bnlearn("cpdags").query("data == @name and algorithm == @algorithm")
    return set(zip(rows["from"], rows["to"], strict=True))


@pytest.mark.parametrize("name", ["learning.test", "asia", "alarm"])
def test_equivalence_classes_match_bnlearn(bnlearn, bnlearn_graph, name):
    assert equivalence_class(bnlearn_graph(name, "true")) == reference_class(bnlearn, name, "cpdag_of_true")


@pytest.mark.parametrize("name", ["learning.test", "asia"])
@pytest.mark.parametrize("algorithm", ["hc", "iamb", "mmhc", "rsmax2"])
def test_learned_graphs_match_bnlearn(bnlearn, bnlearn_graph, name, algorithm):
    if algorithm == "iamb":
        expected = reference_class(bnlearn, name, algorithm)
    else:
        expected = equivalence_class(bnlearn_graph(name, "hc_bic" if algorithm == "hc" else algorithm))
    assert equivalence_class(learn_structure(bnlearn(name), algorithm)) == expected


@given(
    algorithm=st.sampled_from(ALGORITHMS),
    arcs=st.lists(st.sampled_from(list(permutations("abcde", 2))), unique=True, max_size=8),
    cut=st.integers(0, 3),
)
def test_constraints_hold_and_the_graph_is_acyclic(collider, algorithm, arcs, cut):
    required, forbidden = arcs[:cut], arcs[cut:]
    assume(not find_cycle(required))
    found = learn_structure(
        collider, algorithm, required=required, forbidden=forbidden, hubs=["c"], restarts=2
    )
    assert set(required) <= set(found)
    assert not set(forbidden) & set(found)
    assert not find_cycle(found)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"required": [("a", "b"), ("b", "c"), ("c", "a")]}, "cycle, b -> c -> a -> b"),
        ({"required": [("a", "b")], "forbidden": [("a", "b")]}, "a -> b is both"),
        ({"forbidden": [("a", "z")]}, "no node 'z'"),
        ({"algorithm": "best"}, "no algorithm 'best'"),
    ],
)
def test_impossible_requests_name_their_cause(collider, options, message):
    with pytest.raises(SettingError, match=message):
        learn_structure(collider, **options)


def test_algorithms_agree_on_the_true_arcs(collider):
    table = agreement(collider, alpha=0.01)
    assert set(table.index[table.share == 1]) == {("a", "c"), ("b", "c"), ("c", "d")}


def test_bootstrap_tells_strong_arcs_from_chance(collider):
    calls = []
    table = arc_strength(collider, replicates=10, progress=lambda *call: calls.append(call))
    assert calls == [(done, 10) for done in range(1, 11)]
    assert table.strength[[("a", "c"), ("b", "c"), ("c", "d")]].tolist() == [1, 1, 1]
    assert (table.strength[["e" in arc for arc in table.index]] < 0.5).all()


def test_the_tree_joins_the_most_dependent_and_hangs_nothing_on_a_node_with_gaps(collider):
    arcs = learn_structure(collider.assign(d=collider.d.mask(collider.index < 9)), "tree", hubs=["e"])
    assert set(arcs) == {("e", leaf) for leaf in "abcd"} | {("a", "c"), ("c", "b"), ("c", "d")}


def test_climbing_leaves_no_file_behind(collider, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    learn_structure(collider, restarts=0)
    assert not list(tmp_path.iterdir())
