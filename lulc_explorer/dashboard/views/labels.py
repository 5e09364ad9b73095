"""Words that several views share."""

from collections.abc import Iterable

from markupsafe import Markup

from lulc_explorer.dashboard.parts import dot, join, text
from lulc_explorer.dashboard.state import Run


def hectares(value: float, *, scale: float) -> str:
    """A figure with as many decimals as suit figures of up to `scale`."""
    return f"{value:,.{0 if scale >= 100 else 1 if scale >= 1 else 2}f}"


def model_label(run: Run) -> Markup:
    """A model's colour and name, flagged when its results come with a warning."""
    flag = text('<span class="flag" title="{}">!</span>', run.warning) if run.warning else ""
    return join([dot(run.color), run.model, flag])


def warnings_of(runs: Iterable[Run]) -> Markup:
    return join(
        text('<p class="warning"><b>{}:</b> {}</p>', run.model, run.warning) for run in runs if run.warning
    )
