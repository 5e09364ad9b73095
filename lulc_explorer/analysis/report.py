"""Reports as single HTML files that work offline. Templates extend ``base.html``, and all text is escaped."""

import base64
import io
import math
from typing import TYPE_CHECKING, Any

import jinja2

from lulc_explorer import __version__
from lulc_explorer.core.files import StrPath, replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def render_report(template: str, **context: Any) -> str:
    """Fill a template from ``analysis/templates``.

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
