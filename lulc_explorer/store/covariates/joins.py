"""Users' CSV files: census tables to join to polygons, and experts' probability tables."""

from pathlib import Path

import pandas as pd

from lulc_explorer.core.files import StrPath
from lulc_explorer.errors import SettingError
from lulc_explorer.store.tables import find_column, read_table

# How the Census Bureau, R and spreadsheets write that there is no value.
_ABSENT = r"(?i)|[-–.*]+|\(X\)|N|#?N/?A|#\S+[!?]|NaN|null|-(2{9}|3{9}|5{9}|6{9}|8{9}|9{9})(\.0+)?"  # noqa: RUF001


def numbers(column: pd.Series, source: str, *, separator: str = ",", strict: bool = True) -> pd.Series:
    """A column of text as numbers, with either decimal mark. One that is mostly words stays text.

    A mixture of both is refused if `strict`, and otherwise also stays text.
    """
    if pd.api.types.is_numeric_dtype(column):
        column = column.astype(float)
        return column.mask(column.astype(str).str.fullmatch(_ABSENT, na=True))
    written = column.astype("str").str.strip()
    text = written.mask(written.str.fullmatch(_ABSENT, na=True))
    bare = text.str.replace("(?<=\\d)[+-]$|[\\s\u00a0\u202f$€£%'\u2019]", "", regex=True)
    bare = bare.str.replace("\u2212", "-").str.replace(r"^\((.+)\)$", r"-\1", regex=True)
    point, comma = _read(bare, ".", ","), _read(bare, ",", ".")
    readings = [values for values in (point, comma) if values.count() == text.count()]
    if len(readings) == 2 and separator == ";" and not point.equals(comma):
        raise SettingError(
            f"In {source}, {column.name} has {text[point.notna() & (point != comma)].iloc[0]!r}, "
            "whose mark may be for decimals or for thousands, so save it in another number format."
        )
    if readings:
        return _signed(readings[0], text, source)
    best = max(point, comma, key=pd.Series.count)
    if strict and best.count() >= text.count() / 2:
        raise SettingError(
            f"In {source}, {column.name} has {text[best.isna()].dropna().iloc[0]!r} among its numbers."
        )
    return text.mask(written.isin(["N", "n", "NA"]), written)  # among words these are words


def _signed(values: pd.Series, text: pd.Series, source: str) -> pd.Series:
    """A trailing minus is a sign, except in the census's ``2,500-``: a round floor under all values."""
    trailing = text.str.endswith("-", na=False)
    marked = values[trailing]
    if marked.nunique() != 1 or marked.iloc[0] % 1:
        return values.mask(trailing, -values)
    if marked.iloc[0] > values.min():
        raise SettingError(
            f"In {source}, {text.name} has {text[trailing].iloc[0]!r}, which may be a negative number or "
            "a floor, so put the minus in front or remove it."
        )
    return values


def _read(text: pd.Series, decimal: str, thousands: str) -> pd.Series:
    pattern = rf"[-+]?([1-9]\d{{0,2}}([{thousands}]\d{{3}})+|\d*)([{decimal}]\d*)?([eE][-+]?\d+)?"
    plain = (
        text.where(text.str.fullmatch(pattern, na=False)).str.replace(thousands, "").str.replace(decimal, ".")
    )
    return pd.to_numeric(plain, errors="coerce").astype(float)


def joined(
    features: pd.DataFrame, source: str, path: StrPath, column: str, key: str
) -> tuple[pd.Series, list[str]]:
    """Each feature's value of `column` in a CSV file, and a note if any has no row."""
    table, name = read_table(path), Path(path).name
    own, _, other = key.partition("=")
    left, right = _keys(features, own, source), _keys(table, other or own, name)
    if table.empty:
        raise SettingError(f"{name} has a header and no rows.")
    column, examples = find_column(table, column, name), (left.iloc[-1], right.iloc[-1])
    # Spreadsheets drop leading zeros. They are ignored only where that confuses no two keys.
    short = [keys.str.replace(r"^0+(\d+)$", r"\1", regex=True) for keys in (left, right)]
    if [keys.nunique() for keys in short] == [left.nunique(), right.nunique()]:
        left, right = short
    matches = right.isin(left) & (right != "")
    if not matches.any():
        raise SettingError(
            f"The join matches nothing: {source} has keys such as {examples[0]!r}, "
            f"and {name} has keys such as {examples[1]!r}."
        )
    values = numbers(table.loc[matches, column], name, separator=table.attrs.get("separator", ","))
    rows = pd.DataFrame({"key": right[matches], "value": values}).drop_duplicates()
    if rows["key"].duplicated().any():
        repeated = rows["key"][rows["key"].duplicated()].iloc[0]
        raise SettingError(f"{name} gives the key {repeated} more than one value of {column}.")
    unmatched = int((~left.isin(rows["key"])).sum())
    note = f"{unmatched:,} of the {len(left):,} shapes in {source} have no row in {name}, so lack {column}."
    return left.map(rows.set_index("key")["value"]), [note] * bool(unmatched)


def _keys(table: pd.DataFrame, names: str, source: str) -> pd.Series:
    parts = [
        table[find_column(table, name, source)].astype("str").fillna("").str.strip()
        for name in names.split("+")
    ]
    # A whole number may have become a float, and the Census Bureau's long identifiers have a prefix.
    parts = [part.str.replace(r"^(?:\w{7}US)?(\d+)(?:\.0)?$", r"\1", regex=True) for part in parts]
    return parts[0].str.cat(parts[1:]) if parts[1:] else parts[0]
