"""Reports as single HTML files that work offline, and tables safe for a spreadsheet."""

import base64
import io
import math
import re
from typing import TYPE_CHECKING, Any

import jinja2
import pandas as pd

from lulc_explorer import __version__
from lulc_explorer.core.files import StrPath, replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
_NUMBER = re.compile(r"-\d+(\.\d+)?")


def render_report(template: str, **context: Any) -> str:
    """Fill a template from ``analysis/templates``. They extend ``base.html``, and all text is escaped.

    Templates have two filters: ``figure | svg`` is a Matplotlib figure as the ``src`` of an image, and
    ``value | number(digits)`` is a number with thousands marked, or a dash when it is missing.
    """
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("lulc_explorer.analysis"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"svg": _svg, "number": _number}
    return environment.get_template(template).render(version=__version__, **context)


def write_report(path: StrPath, template: str, **context: Any) -> None:
    """Write what `render_report` gives."""
    page = render_report(template, **context)
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8")


def _svg(figure: "Figure") -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()


def _number(value: float | None, digits: int = 0) -> str:
    return "\N{EN DASH}" if value is None or math.isnan(value) else f"{value:z,.{digits}f}"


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
