from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lulc_explorer.change.bayes import Network, fit_conditional, fit_network
from lulc_explorer.change.bayes.inference import distinct_rows
from lulc_explorer.errors import SettingError


def random_network(rng):
    states = {name: tuple("xyz"[: rng.integers(2, 4)]) for name in "abcdef"}
    arcs = [arc for arc in combinations(states, 2) if rng.random() < 0.5]
    parents = {node: tuple(parent for parent, child in arcs if child == node) for node in states}
    tables = {
        node: rng.dirichlet(np.ones(len(states[node])), [len(states[parent]) for parent in parents[node]])
        for node in states
    }
    return Network(states, parents, tables)


@pytest.mark.parametrize(("method", "prior_size"), [("mle", 0), ("bayes_iss1", 1), ("bayes_iss10", 10)])
@pytest.mark.parametrize("name", ["learning.test", "asia", "alarm"])
def test_tables_match_bnlearn(bnlearn, bnlearn_graph, name, method, prior_size):
    network = fit_network(bnlearn(name), bnlearn_graph(name, "true"), prior_size=prior_size)
    rows = bnlearn("cpts").query("data == @name and method == @method")
    assert len(rows) == sum(table.size for table in network.tables.values())
    for row in rows.itertuples():
        case = dict(zip(row.parents.split(":"), row.parent_states.split(":"), strict=True)) | {
            row.node: row.state
        }
        cell = tuple(network.states[n].index(case[n]) for n in (*network.parents[row.node], row.node))
        expected = 1 / len(network.states[row.node]) if row.p == "NA" else float(row.p)
        assert network.tables[row.node][cell] == pytest.approx(expected, abs=1e-9)


@given(seed=st.integers(0, 2**32), node=st.sampled_from("abcdef"))
def test_posteriors_equal_enumeration_whatever_is_missing(seed, node):
    rng = np.random.default_rng(seed)
    network = random_network(rng)
    worlds = pd.DataFrame(product(*network.states.values()), columns=list(network.states))
    position = {name: worlds[name].map(states.index).to_numpy() for name, states in network.states.items()}
    joint = np.prod(
        [
            table[tuple(position[n] for n in (*network.parents[of], of))]
            for of, table in network.tables.items()
        ],
        0,
    )
    evidence = worlds.sample(12, replace=True, random_state=rng).reset_index(drop=True)
    evidence = evidence.mask(rng.random(evidence.shape) < np.linspace(0, 1, 12)[:, None])
    found = network.predict(node, evidence).to_numpy()
    for row, posterior in zip(evidence.to_numpy(), found, strict=True):
        possible = ((worlds.to_numpy() == row) | pd.isna(row)).all(1)
        expected = np.bincount(position[node], joint * possible)
        np.testing.assert_allclose(posterior, expected / expected.sum(), atol=1e-12)


def test_impossible_evidence_gets_the_prior():
    data = pd.DataFrame({"a": list("xxxy"), "b": list("uuuv"), "c": list("uuuv")})
    network = fit_network(data, [("a", "b"), ("a", "c")], prior_size=0)
    assert network.query("a", {"b": "u", "c": "v"}).tolist() == [0.75, 0.25]


def test_distinct_rows_stay_distinct_past_64_bits():
    columns = np.random.default_rng(0).integers(-1, 60, (30, 50))[:, np.arange(200) % 50]
    columns[0, -1] += 1
    examples, kinds = distinct_rows(list(columns), 200)
    assert len(examples) == 51
    np.testing.assert_array_equal(columns[:, examples[kinds]], columns)


def test_an_expert_replaces_some_rows_of_a_table():
    network = fit_network(pd.DataFrame({"a": list("xxyy"), "b": list("uvuv")}), [("a", "b")])
    expert = network.with_table("b", pd.DataFrame({"v": [0.9], "u": [0.1]}, pd.Index(["y"], name="a")))
    np.testing.assert_allclose(expert.tables["b"], [[0.5, 0.5], [0.1, 0.9]])
    assert expert.query("a", {"b": "v"})["y"] == pytest.approx(0.9 / 1.4)
    assert network.with_table("a", network.table("a") * [0.4, 1.6]).query("a").tolist() == [0.2, 0.8]
    with pytest.raises(SettingError, match=r"\[0.5, 0.9\]"):
        network.with_table("b", [[0.5, 0.5], [0.5, 0.9]])
    with pytest.raises(SettingError, match="no state 'w'"):
        network.query("a", {"b": "w"})


def test_conditional_tables_stay_calibrated_after_resampling_and_with_evidence_given_twice():
    rng = np.random.default_rng(0)
    x = rng.integers(4, size=200_000)
    truth = np.array([0.005, 0.01, 0.03, 0.08])
    y = rng.random(len(x)) < truth[x]
    kept = y | (rng.random(len(x)) < 0.05)
    data = pd.DataFrame({"y": y, "x": x, "twin": x})[kept].astype("category")
    sampled = np.array([0.05, 1])
    counted = fit_network(
        data, [("y", "x"), ("y", "twin"), ("x", "twin")], weights=1 / sampled[y[kept].astype(int)]
    )
    fitted = fit_conditional(counted, data, "y", sampled=sampled, shrinkage=np.ones(2), ordered=["x"])
    cases = pd.DataFrame({"x": range(4), "twin": range(4)})
    np.testing.assert_allclose(fitted.predict("y", cases)["True"], truth, rtol=0.2)
