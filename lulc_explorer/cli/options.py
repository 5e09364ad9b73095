"""Options shared by several commands.

Those of maps and outlines are passed on as they are, to the argument of `open_landcover` or `open_mask`
that each is named after.
"""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

from typer import Option

Model = Annotated[str, Option(metavar="NAME|FILE", help="neighborhood, pixelcnn, sccar, or trained weights.")]
Device = Annotated[str, Option(metavar="D", help="Where the model samples: auto, cpu, cuda or cuda:N.")]

Coarsen = Annotated[
    int, Option("--coarsen", metavar="F", help="Merge F by F pixels into their most common class.")
]
LegendFile = Annotated[
    str | None,
    Option(
        "--legend",
        metavar="NAME|FILE",
        help="nlcd, nlcd-1992, worldcover, corine, dynamic-world, or a CSV or QGIS style file.",
    ),
]
Band = Annotated[
    str | None,
    Option("--band", metavar="BAND", help="Which band, variable or zipped map, by number or name."),
]
Year = Annotated[int | None, Option("--year", metavar="YEAR", help="Which year, if the map holds several.")]
Crs = Annotated[
    str | None,
    Option("--crs", metavar="CRS", help="The map's CRS, such as EPSG:4326, if its file lacks one."),
]
Developed = Annotated[
    str | None,
    Option("--developed", metavar="CLASSES", help="Which classes are developed, such as 22-24 or none."),
]
Water = Annotated[
    str | None, Option("--water", metavar="CLASSES", help="Which classes are water, such as 11 or none.")
]
Merge = Annotated[
    list[str] | None,
    Option("--merge", metavar="NAME=CLASSES", help="Merge classes, as in Forest=41-43. May be repeated."),
]

Layer = Annotated[str | None, Option("--layer", metavar="NAME", help="Which layer of the outline file.")]
Where = Annotated[
    str | None,
    Option("--where", metavar="FILTER", help="Keep only some features, as in \"NAME = 'Look Park'\"."),
]
Buffer = Annotated[
    float | None,
    Option("--buffer", metavar="METRES", help="Grow the outline by this much. Points and lines need it."),
]
MaskCrs = Annotated[
    str | None, Option("--mask-crs", metavar="CRS", help="The outline's CRS, if its file lacks one.")
]

_MAP_OPTIONS = {
    "coarsen": (Coarsen, 1),
    "legend": (LegendFile, None),
    "band": (Band, None),
    "year": (Year, None),
    "crs": (Crs, None),
    "developed": (Developed, None),
    "water": (Water, None),
    "merge": (Merge, None),
}


def opens_maps(*, without: tuple[str, ...] = ()) -> Callable[[Callable], Callable]:
    """Give a command the options of `open_landcover`. They arrive in its last parameter, ``**opening``."""

    def decorate(command: Any) -> Callable:
        *own, _opening = inspect.signature(command).parameters.values()
        shared = (
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=kind, default=default)
            for name, (kind, default) in _MAP_OPTIONS.items()
            if name not in without
        )
        command.__signature__ = inspect.Signature([*own, *shared])
        return command

    return decorate


def parse_temperature(text: str) -> Any:
    """A number where the text is one. Anything else is left for the library to accept or refuse."""
    try:
        return float(text)
    except ValueError:
        return text.strip().lower()
