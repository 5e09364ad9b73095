"""Choosing features by their attributes, in the same way for every file format."""

import re
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lulc_explorer.errors import MaskError
from lulc_explorer.store.messages import listed

_ALLOWED = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION)
_MAX_STEPS = 10**8
_QUOTED_FIELD = re.compile(r'"([^"`]+)"(?=\s*([=<>!]|(NOT|LIKE|IN|IS|BETWEEN)\b))', re.IGNORECASE)
_RANKED_FIELD = re.compile(r"(?:`([^`]+)`|\b(\w+))\s*(?:[<>]=?|\b(?:NOT )?BETWEEN)\s*-?[\d.]", re.IGNORECASE)
_SPELLED_FIELD = re.compile(
    r"(?:`([^`]+)`|\b(\w+))\s*(?:==?|<>|!=|\b(?:NOT\s+)?(?:LIKE|GLOB|IN\s*\())\s*'", re.IGNORECASE
)


def matching(attributes: pd.DataFrame, where: str, name: str) -> NDArray[np.bool_]:
    """The rows that pass an SQL condition such as ``NAME = 'Look Park'``, or a bare ``NAME=Look Park``."""
    table = attributes.assign(**{} if "fid" in map(str.casefold, attributes) else {"fid": attributes.index})
    fields = {field.casefold(): field for field in table}
    field, equals, value = (part.strip() for part in where.partition("="))
    column = table[fields[field.casefold()]] if equals and field.casefold() in fields else None
    if column is not None:
        found = (column.astype(str).str.strip().str.casefold() == value.casefold()).to_numpy(bool)
        if found.any():
            return found
    try:
        found = _query(table, where)
    except (sqlite3.Error, UnicodeEncodeError) as error:
        if column is None:
            raise MaskError(
                f"Cannot filter {name} by {where!r} ({error}); its fields are {listed(table, 20)}."
            ) from error
        found = np.zeros(len(table), bool)
    if not found.any():
        known = (
            f"its fields are {listed(table, 20)}"
            if column is None
            else f"it has {listed(column.dropna().unique())}"
        )
        raise MaskError(f"No feature of {name} passes the filter {where!r}; {known}.")
    return found


def _comparable(column: pd.Series, spelled: set[str]) -> pd.Series:
    """Numbers or text. KML holds numbers as text, in which "100" would come before "30".

    A field in `spelled` is matched with quoted text, so "12.10" must stay apart from "12.1".
    """
    if column.dtype.kind in "biuf":
        return column
    text = column.astype(str).where(column.notna())
    if str(column.name).casefold() in spelled:
        return text
    filled = text.str.strip().replace("", None)
    # A leading zero or a sixteenth digit marks an identifier.
    if filled.dropna().str.fullmatch(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?").all():
        return pd.to_numeric(filled, dtype_backend="numpy_nullable")
    return text


def _query(table: pd.DataFrame, where: str) -> NDArray[np.bool_]:
    """The condition runs on a copy in memory, where it can read that copy and nothing else."""
    # SQLite takes a misspelt "field" for text, which would then differ from every value.
    where = _QUOTED_FIELD.sub(r"`\1`", where)
    table = table.loc[:, ~table.columns.str.casefold().duplicated()]
    ranked, spelled = (
        {"".join(names).casefold() for names in pattern.findall(re.sub("'[^']*'", "''", where))}
        for pattern in (_RANKED_FIELD, _SPELLED_FIELD)
    )
    plain = table.apply(_comparable, spelled=spelled - ranked)
    for field in table:
        if field.casefold() in ranked and not {table[field].dtype.kind, plain[field].dtype.kind} & set(
            "biufM"
        ):
            raise MaskError(f"The field {field} holds text, so compare CAST({field} AS REAL) with a number.")
    with closing(sqlite3.connect(":memory:")) as database:
        plain.to_sql("features", database, index=False)
        database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 10**6)
        database.set_authorizer(
            lambda action, *_: sqlite3.SQLITE_OK if action in _ALLOWED else sqlite3.SQLITE_DENY
        )
        database.set_progress_handler(lambda: True, _MAX_STEPS)
        rows = database.execute(f"SELECT _rowid_ FROM features WHERE ({where}\n)").fetchmany(len(table))
    return np.isin(np.arange(1, len(table) + 1), rows)
