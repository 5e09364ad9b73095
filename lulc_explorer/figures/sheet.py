"""A sheet of completions beside the observed map."""

import io
from typing import Any

import numpy as np
from PIL import Image

from lulc_explorer.figures.images import class_image
from lulc_explorer.figures.plots import Ensembles, by_name
from lulc_explorer.legend import LandClass
from lulc_explorer.store import legend_of

_TILE_INCHES = 1.5


def completion_sheet(ensembles: Ensembles, *, members: int = 5) -> Image.Image:
    """One row for each ensemble: the observed map, then its first `members` completions.

    Parameters
    ----------
    ensembles
        An ensemble, or several by the titles of their rows.
    members
        How many completions each row shows.

    Returns
    -------
    PIL.Image.Image
        It shows in a notebook, and has a ``save`` method.
    """
    from matplotlib.figure import Figure  # slow to import, and the dashboard does without it
    from matplotlib.patches import Patch

    rows = by_name(ensembles)
    figure = Figure((_TILE_INCHES * (members + 1), (_TILE_INCHES + 0.3) * len(rows)))
    grid = figure.subplots(len(rows), members + 1, squeeze=False)
    figure.subplots_adjust(0, 0, 1, 1, wspace=0.05, hspace=0.2)
    small: dict[str, Any] = {"fontsize": 9, "parse_math": False}
    present: dict[int, LandClass] = {}
    warnings = []
    for axes, (title, ensemble) in zip(grid, rows.items(), strict=True):
        legend = legend_of(ensemble)
        maps = [ensemble["observed"].values, *ensemble["landcover"][:members].values]
        for panel in axes:
            panel.set_axis_off()
        for panel, codes in zip(axes, maps, strict=False):
            panel.imshow(class_image(codes, legend, mask=ensemble["mask"], size=300), interpolation="nearest")
        axes[0].set_title("Observed", loc="left", **small)
        axes[1].set_title(title, loc="left", **small)
        present |= {entry.code: entry for entry in legend.only(np.unique(maps)).classes}
        if "warning" in ensemble.attrs:
            warnings.append(f"{title}: {ensemble.attrs['warning']}")
    swatches = [Patch(color=entry.color, label=entry.name) for _, entry in sorted(present.items())]
    key = figure.legend(
        handles=swatches, loc="upper left", bbox_to_anchor=(0, 0), ncols=members - 1 or 1, frameon=False
    )
    for text in key.get_texts():
        text.set(**small)
    if warnings:
        figure.text(
            0, 1 + 0.3 / figure.get_figheight(), "\n".join(warnings), color="#8d2418", wrap=True, **small
        )
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=130, bbox_inches="tight")
    return Image.open(buffer)
