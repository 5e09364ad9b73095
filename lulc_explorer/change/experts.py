"""Experts' probability tables."""

from pathlib import Path

import numpy as np
import pandas as pd

from lulc_explorer.core.files import StrPath
from lulc_explorer.errors import SettingError
from lulc_explorer.store import find_column, read_table


def read_expert_table(path: StrPath, like: pd.DataFrame) -> pd.DataFrame:
    """Rows of the probability table `like`, from a file with a column for each parent and for each state."""
    table, name = read_table(path), Path(path).name
    if table.empty:
        raise SettingError(f"{name} has a header and no rows.")
    columns = {}
    for state in like:
        text = table[find_column(table, state, name)].str.strip()
        values = pd.to_numeric(text.str.rstrip(" %").str.replace(",", "."), errors="coerce")
        if values.isna().any():
            raise SettingError(
                f"In {name}, {state} has {text[values.isna()].iloc[0]!r}, which is no probability."
            )
        columns[state] = values / np.where(text.str.endswith("%"), 100, 1)
    parents = {}
    for parent in filter(None, like.index.names):
        spelled = {state.casefold(): state for state in like.index.unique(parent)}
        text = table[find_column(table, str(parent), name)].str.strip()
        parents[parent] = text.str.casefold().map(spelled).fillna(text)
    rows = pd.DataFrame(columns)
    return rows.set_axis(pd.MultiIndex.from_frame(pd.DataFrame(parents))) if parents else rows
