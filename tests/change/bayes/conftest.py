from functools import cache

import pandas as pd
import pytest


@pytest.fixture(scope="session")
def bnlearn(test_data):
    """Reads a data set, or a table of results, from R's bnlearn 5.1."""

    @cache
    def read(name):
        (path,) = (test_data / "reference" / "bnlearn").glob(f"{name}.csv*")
        return pd.read_csv(path, dtype=str, keep_default_na=False).astype("category")

    return read


@pytest.fixture(scope="session")
def bnlearn_graph(bnlearn):
    """The arcs of one of bnlearn's graphs, from a model string such as [A][B|A][C|A:B]."""

    def arcs(data, dag):
        rows = bnlearn("scores")
        text = rows[(rows.data == data) & (rows.dag == dag)].modelstring.item()
        families = (family.partition("|") for family in text[1:-1].split("]["))
        return [(parent, node) for node, _, parents in families for parent in parents.split(":") if parent]

    return arcs
