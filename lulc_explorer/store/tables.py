"""Text files and tables as people, Windows and spreadsheets save them."""

import csv
import io
import re
import unicodedata
from collections import Counter
from pathlib import Path

import pandas as pd
from charset_normalizer import from_bytes

from lulc_explorer.errors import FormatError, LulcError, TooLargeError
from lulc_explorer.files import StrPath

MAX_TABLE_BYTES = 50 * 2**20

Rows = dict[int, list[str]]
"""Cells by line number."""


def read_text(path: StrPath, *, limit: int, error: type[LulcError]) -> str:
    """A file of UTF-8, UTF-16 or Windows text, of at most `limit` bytes."""
    file = Path(path).expanduser()
    try:
        if (size := file.stat().st_size) > limit:
            raise TooLargeError(
                f"{file.name} is {size / 2**20:,.1f} MB, and the limit is {limit // 2**20} MB."
            )
        content = file.read_bytes()
    except OSError as cause:
        raise error(f"Cannot read {path}: {cause.strerror}.") from cause
    text = str(from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=10).best() or "")
    if not text.strip() or "\0" in text:
        raise error(f"{file.name} is empty or is not a text file.")
    return unicodedata.normalize("NFC", text).replace("\xa0", " ")  # so that it equals what is typed


def split_rows(text: str, name: str, *, error: type[LulcError]) -> tuple[Rows, str]:
    """The rows that hold anything, and the separator: whichever divides the most lines evenly."""

    def split(text: str, separator: str) -> Rows:
        reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
        rows = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
        return {line: cells for line, cells in rows if any(cells) and not cells[0].lower().startswith("sep=")}

    def evenness(separator: str) -> tuple[int, int]:
        widths = Counter(len(cells) for cells in split(text[:50_000], separator).values() if len(cells) > 1)
        return max(((count, width) for width, count in widths.items()), default=(0, 0))

    try:
        separator = max(",;\t|", key=evenness)
        return split(text, separator), separator
    except csv.Error as cause:
        raise error(f"{name} cannot be read as a table ({cause}).") from cause


def read_table(path: StrPath) -> pd.DataFrame:
    """Read a CSV file as text, indexed by line number.

    Any of comma, semicolon, tab and bar may separate the cells. Titles above the header, empty rows and
    columns, and spaces around cells are dropped. No value is converted, so IDs keep their leading zeros.
    ``attrs["separator"]`` is the one that was found.
    """
    name = Path(path).name
    rows, separator = split_rows(
        read_text(path, limit=MAX_TABLE_BYTES, error=FormatError), name, error=FormatError
    )
    if not rows:
        raise FormatError(f"{name} holds no table.")
    first = _header_line(rows)
    header = rows[first]
    columns = {title: at for at, title in enumerate(header) if title}
    if repeated := [title for title, count in Counter(header).items() if title and count > 1]:
        raise FormatError(f"{name} has more than one column named {repeated[0]!r}.")
    body = {}
    for line, cells in rows.items():
        if line > first and cells != header:
            if any(cells[len(header) :]):
                raise FormatError(
                    f"Line {line} of {name} has more cells than the header, so check its separators."
                )
            body[line] = [cells[at] if at < len(cells) else "" for at in columns.values()]
    table = pd.DataFrame(list(body.values()), pd.Index(list(body), name="line"), list(columns), dtype=str)
    table.attrs["separator"] = separator
    return table


def _header_line(rows: Rows) -> int:
    """The first row that reaches as far right as most do, unless that is numbers under a row of titles."""
    reach = {line: max(at for at, cell in enumerate(cells, 1) if cell) for line, cells in rows.items()}
    usual = max(Counter(reach.values()).items(), key=lambda pair: pair[::-1])[0]
    first = next(line for line in rows if reach[line] >= usual)
    is_numbers = all(re.fullmatch(r"[\d\s.,$%+-]*", cell) for cell in rows[first][1:])
    return first - 1 if is_numbers and reach.get(first - 1, 0) > 1 else first
