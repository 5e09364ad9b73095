"""`lulc serve`: the dashboard."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from lulc_explorer.cli import options
from lulc_explorer.cli.console import out, show_warning


def serve(
    source: Annotated[
        str | None, Argument(metavar="[MAP]", help="The map to open with, in place of a sample.")
    ] = None,
    mask: Annotated[str | None, Option("--mask", metavar="SHAPES", help="An area to open with.")] = None,
    weights: Annotated[
        list[str] | None,
        Option("--weights", metavar="FILE", help="Also offer these trained weights. May be repeated."),
    ] = None,
    host: Annotated[
        str,
        Option("--host", metavar="ADDRESS", help="Where to listen. The default admits this machine alone."),
    ] = "127.0.0.1",
    port: Annotated[
        int, Option("--port", metavar="PORT", min=0, max=65535, help="0 takes any that is free.")
    ] = 5006,
    origin: Annotated[
        list[str] | None,
        Option(
            "--origin",
            metavar="NAME[:PORT]",
            help="A name under which other machines reach the page. May be repeated.",
        ),
    ] = None,
    show: Annotated[bool, Option("--show", help="Open the page in a browser.")] = False,
    coarsen: options.Coarsen = 1,
    legend: options.LegendFile = None,
    band: options.Band = None,
    year: options.Year = None,
    crs: options.Crs = None,
    developed: options.Developed = None,
    water: options.Water = None,
    merge: options.Merge = None,
) -> None:
    """Serve the dashboard until Ctrl-C."""
    from lulc_explorer.dashboard import App, start_server
    from lulc_explorer.errors import SettingError
    from lulc_explorer.models import load_model, model_names, register_model
    from lulc_explorer.store import open_landcover, open_mask

    classes: dict[str, Any] = {"legend": legend, "developed": developed, "water": water, "merge": merge}
    if source is None and any((mask, coarsen != 1, band, year, crs, *classes.values())):
        raise SettingError("Options that describe a map or a mask need a MAP to apply to.")
    cover = (
        None
        if source is None
        else open_landcover(source, coarsen=coarsen, band=band, year=year, crs=crs, **classes)
    )
    area = None if mask is None or cover is None else open_mask(mask, like=cover)
    for path in weights or ():
        name = Path(path).stem
        register_model(
            Path(path).name if name in model_names() else name, partial(load_model, load_model(path))
        )

    server = start_server(partial(App, cover, area), host=host, port=port, origins=origin or ())
    local = host in ("localhost", "127.0.0.1", "::1")
    if not local:
        show_warning(f"The page has no login, so anyone who can reach {host} can use it.")
    if not local and not origin:
        show_warning(
            "Other machines get a blank page until --origin gives the name that they use for this one."
        )
    name = "localhost" if local or host == "0.0.0.0" else host
    out.print(f"LULC Explorer is at http://{name}:{server.port}/ (Ctrl-C stops it).", soft_wrap=True)
    if show:
        server.io_loop.add_callback(server.show, "/")
    with suppress(KeyboardInterrupt):
        server.io_loop.start()
