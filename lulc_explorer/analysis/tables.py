"""Tables that are safe to open in a spreadsheet."""

import re

import pandas as pd

from lulc_explorer.core.files import StrPath, replacing

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
_NUMBER = re.compile(r"-\d+(\.\d+)?")


def write_csv(table: pd.DataFrame, path: StrPath, *, float_format: str | None = None) -> None:
    """Write `table` without its index. Text that would run as a formula gets a leading ``'``."""
    safe = table.rename(columns=_as_text).apply(
        lambda column: (
            column if pd.api.types.is_numeric_dtype(column) else column.astype(object).map(_as_text)
        )
    )
    with replacing(path) as scratch:
        # Excel needs the byte-order mark to read UTF-8, and only this line ending quotes a lone \r.
        safe.to_csv(
            scratch, index=False, encoding="utf-8-sig", lineterminator="\r\n", float_format=float_format
        )


def _as_text(value: object) -> object:
    if isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value):
        return f"'{value}"
    return value
