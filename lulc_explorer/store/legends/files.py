"""Legends from users' files: CSV tables, and QGIS styles and colour maps."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from xml.etree import ElementTree

from PIL import ImageColor

from lulc_explorer.core.files import StrPath
from lulc_explorer.errors import LegendError
from lulc_explorer.legend import LARGEST_CODE, MAX_CLASSES, NLCD, LandClass, Legend
from lulc_explorer.store.legends.class_tables import ClassTable, means_nodata
from lulc_explorer.store.legends.published import BUILT_IN_LEGENDS
from lulc_explorer.store.messages import listed, reading
from lulc_explorer.store.tables import Rows, first_column, read_text, split_rows

LegendSource = Legend | StrPath

MAX_LEGEND_BYTES = 2 * 2**20

# What a column may be called, the likeliest first, in lower case and without spaces or punctuation.
_TITLES = {
    "code": "value code pixelvalue classvalue classcode gridcode clccode classid dn id class",
    "name": "name classname classnames label landcover landcoverclass nlcdland nlcdlandcoverclass label3 "
    "class category covertype description",
    "color": "color colour hex hexcolor hexcolour hexcode colorhex colourhex colorcode rgb",
    "red": "red r",
    "green": "green g",
    "blue": "blue b",
    "nlcd": "nlcd nearestnlcd nearestnlcdclass nlcdcode nlcdclass nlcdequivalent",
    "group": "group groups",
    "developed": "developed isdeveloped",
    "water": "water iswater",
    "wetland": "wetland iswetland",
}
_FLAGS = ("developed", "water", "wetland")
_YES, _NO = {"1", "1.0", "y", "yes", "t", "true", "x"}, {"", "0", "0.0", "n", "no", "f", "false", "-"}
_WHOLE = re.compile(r"'?([+-]?\d{1,10})(?:[.,]0*)?")
_COLOUR_MAP_LINE = re.compile(r"(-?[\d.]+)" + r"[ ,\t]+(\d+)" * 3 + r"(?:[ ,\t]+\d+)?(?:[ ,\t]+(.*))?")


def read_legend(source: LegendSource) -> Legend:
    """A legend by its built-in name, or from a CSV file or a QGIS style or colour map.

    A CSV file has the columns ``code`` and ``name``, and may have ``color``, ``nlcd`` (the nearest NLCD
    class), and either ``group`` or the yes
    and no columns ``developed``, ``water`` and ``wetland``.
    """
    if isinstance(source, Legend):
        return source
    for key, legend in BUILT_IN_LEGENDS.items():
        if isinstance(source, str) and _plain(source) in (_plain(key), _plain(legend.name)):
            return legend
    path = Path(source).expanduser()
    with reading(source, LegendError):
        if not path.suffix and not path.exists():
            raise LegendError(
                f"The legend {str(source)!r} is neither a file nor one of {listed(BUILT_IN_LEGENDS)}."
            )
    text = read_text(path, limit=MAX_LEGEND_BYTES, error=LegendError)
    if text.lstrip().startswith("<"):
        records = _style_records(text, path.name)
    elif path.suffix.lower() == ".clr" or "INTERPOLATION:" in text[:500]:
        records = _colour_map_records(text)
    else:
        records = _table_records(split_rows(text, path.name, error=LegendError)[0], path.name)
    return _legend(records, path.name)


def attribute_table(header: Sequence[str], rows: Sequence[Sequence[str]], *, first_code: int) -> ClassTable:
    """A raster attribute table. Without a column of values, its rows are the codes from `first_code`."""
    columns = _columns(header)
    if "code" in columns and _plain(header[columns["code"]]) in ("id", "class"):
        columns.setdefault("name", columns.pop("code"))
    records = [{role: row[at].strip() for role, at in columns.items() if at < len(row)} for row in rows]
    levels = [record[part] for record in records for part in ("red", "green", "blue") if part in record]
    scale = 255 if all(re.fullmatch(r"0(\.\d*)?|1(\.0*)?", level) for level in levels) else 1
    names, colors = {}, {}
    for row, record in enumerate(records, first_code):
        if whole := _WHOLE.fullmatch(record.get("code", str(row))):
            if record.get("name"):
                names[int(whole[1])] = record["name"]
            try:
                parts = [round(float(record[part]) * scale) for part in ("red", "green", "blue")]
                colors[int(whole[1])] = f"#{bytes(parts).hex()}"
            except (KeyError, ValueError, OverflowError):
                continue  # a map is still usable without its colours
    return ClassTable(names, colors)


Records = dict[str, dict[str, str]]
"""Each class's cells by role, under the words that say where in the file it is."""


def _plain(title: str) -> str:
    return re.sub(r"[\W_]", "", title).casefold()


def _columns(header: Sequence[str]) -> dict[str, int]:
    titles = [_plain(re.sub(r"\([^()]*\)", "", title)) for title in header]
    columns: dict[str, int] = {}
    for role, spellings in _TITLES.items():
        free = [title for title in titles if titles.index(title) not in columns.values()]
        if title := first_column(free, spellings.split()):
            columns[role] = titles.index(title)
    return columns


def _table_records(rows: Rows, name: str) -> Records:
    top = islice(rows.items(), 100)
    headers = (line for line, cells in top if "code" in (found := _columns(cells)) and len(found) > 1)
    if first := next(headers, 0):
        header = rows[first]
        columns = _columns(header)
    elif rows and _WHOLE.fullmatch(next(iter(rows.values()))[0]):
        header, columns = [""] * 3, {"code": 0, "name": 1, "color": 2}
    else:
        raise LegendError(f"{name} has no header with the columns code and name.")
    records = {}
    for line, cells in rows.items():
        record = {role: cells[at] if at < len(cells) else "" for role, at in columns.items()}
        is_remark = sum(map(bool, cells)) == 1 and not _WHOLE.fullmatch(record["code"])
        if line > first and cells != header and not is_remark and not cells[0].startswith("# "):
            if any(cells[len(header) :]):
                raise LegendError(
                    f"Line {line} of {name} has too many cells, so quote any name that holds a comma."
                )
            records[f"Line {line}"] = record
    return records


def _style_records(text: str, name: str) -> Records:
    try:
        root = ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        raise LegendError(f"{name} cannot be read as a QGIS style ({error}).") from error
    paths = (".//paletteEntry", ".//colorrampshader/item", ".//{*}ColorMapEntry")
    entries = next((found for path in paths if (found := root.findall(path))), [])
    return {
        f"Entry {number}": {
            "code": entry.get("value") or entry.get("quantity", ""),
            "name": entry.get("label", "").strip(),
            "color": entry.get("color", ""),
        }
        for number, entry in enumerate(entries, 1)
    }


def _colour_map_records(text: str) -> Records:
    lines = enumerate((_COLOUR_MAP_LINE.fullmatch(line.strip()) for line in text.splitlines()), 1)
    roles = ("code", "red", "green", "blue", "name")
    return {f"Line {line}": dict(zip(roles, found.groups(""), strict=True)) for line, found in lines if found}


def _legend(records: Records, name: str) -> Legend:
    if not 0 < len(records) <= MAX_CLASSES + 1:
        raise LegendError(
            f"{name} lists {len(records):,} classes, and a legend needs from 1 to {MAX_CLASSES}."
        )
    classes: dict[int, LandClass] = {}
    coloured = set()
    groups: dict[str, list[int]] = {}
    for place, record in records.items():
        where = f"{place} of {name}"
        if not (whole := _WHOLE.fullmatch(record["code"])):
            raise LegendError(f"{where} has the code {record['code']!r}, which is not a whole number.")
        if abs(code := int(whole[1])) > LARGEST_CODE and means_nodata(code, record.get("name", "")):
            continue  # such values are always nodata
        default, color = LandClass.unnamed(code), _color(record, where)
        entry = LandClass(
            code,
            " ".join(record.get("name", "").split()) or default.name,
            color or default.color,
            _nearest(record, where),
        )
        if classes.setdefault(code, entry) != entry:
            raise LegendError(f"{where} lists code {code} a second time.")
        coloured |= {code} if color else set()
        for group, is_member in _memberships(record, where):
            groups.setdefault(group, []).extend([code] * is_member)
    stated = {group: tuple(codes) for group, codes in groups.items()}
    table = ClassTable({code: entry.name for code, entry in classes.items()})
    published = table.published(
        {code for code, entry in classes.items() if not means_nodata(code, entry.name)}
    )
    if not published:
        return Legend(name, tuple(classes.values()), stated)
    for official in published.classes:
        own = classes.get(official.code, official)
        own = replace(own, nlcd=own.nlcd or official.nlcd)
        classes[official.code] = own if official.code in coloured else replace(own, color=official.color)
    return Legend(published.name, tuple(classes.values()), {**published.groups, **stated})


def _color(record: dict[str, str], where: str) -> str | None:
    text = record.get("color") or " ".join(record.get(part, "") for part in ("red", "green", "blue")).strip()
    if not text:
        return None
    try:
        if levels := re.fullmatch(r"\(?(\d+)[ ,;-]+(\d+)[ ,;-]+(\d+)(?:[ ,;-]+\d+)?\)?", text):
            return "#" + bytes(map(int, levels.groups())).hex()
        return "#" + bytes(ImageColor.getrgb(re.sub(r"(?i)^(?=[0-9a-f]{6}$)", "#", text))[:3]).hex()
    except ValueError as error:
        raise LegendError(f"{where} has the colour {text!r}, so write it as #rrggbb.") from error


def _nearest(record: dict[str, str], where: str) -> int | None:
    text = " ".join(record.get("nlcd", "").split())
    if text.casefold() in {*_NO, "na", "n/a", "nan", "none", "null"}:
        return None
    whole = _WHOLE.fullmatch(text)
    for entry in NLCD.classes:
        if int(whole[1]) == entry.code if whole else _plain(text) == _plain(entry.name):
            return entry.code
    raise LegendError(f"{where} has {text!r} under nlcd, so write the code of an NLCD class, or nothing.")


def _memberships(record: dict[str, str], where: str) -> Iterable[tuple[str, bool]]:
    for group in re.split(r"[,;|]", record.get("group", "")):
        if group.strip():
            yield group.strip().casefold(), True
    for flag in _FLAGS:
        if flag in record:
            if record[flag].casefold() not in _YES | _NO:
                raise LegendError(f"{where} has {record[flag]!r} under {flag}, so write yes or no.")
            yield flag, record[flag].casefold() in _YES
