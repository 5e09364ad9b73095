"""`lulc likelihood`: map how likely a model finds each part of a landscape."""

from pathlib import Path
from typing import Annotated, Any

from rich import box
from rich.table import Table
from typer import Argument, Option

from lulc_explorer.cli import options
from lulc_explorer.cli.console import out, showing_progress
from lulc_explorer.core.files import check_output


@options.opens_maps(without=("developed", "water"))
def likelihood(
    source: Annotated[str, Argument(metavar="MAP", help="A land-cover raster.")],
    output: Annotated[Path, Option("--output", "-o", metavar="OUT.tif", help="The GeoTIFF to write.")],
    model: Annotated[
        str, Option(metavar="NAME|FILE", help="neighborhood, pixelcnn, or trained weights.")
    ] = "neighborhood",
    tiles: Annotated[int, Option(metavar="N", help="The most tiles to score.")] = 1000,
    **opening: Any,
) -> None:
    """Map the log-likelihood of 40 x 40 tiles under a model."""
    check_output(output, inputs=(source, model, opening["legend"]))

    from lulc_explorer import analysis, ensemble, store

    cover = store.open_landcover(source, **opening)
    with showing_progress("Tiles") as progress:
        result = analysis.likelihood_map(cover, model=model, tiles=tiles, progress=progress)
    ensemble.save_geotiff(result.surface, output)

    table = Table("", "x", "y", "Log-likelihood", "Bits a pixel", box=box.SIMPLE_HEAD)
    for label, ranked in (("Most likely", result.tiles[::-1]), ("Least likely", result.tiles)):
        for tile in ranked.head(3).itertuples():
            scores = f"{tile.log_likelihood:,.0f}", f"{tile.bits_per_pixel:.2f}"
            table.add_row(label, f"{tile.x:.8g}", f"{tile.y:.8g}", *scores)
    out.print(table)
    out.print(f"Scored {len(result.tiles):,} tiles. Wrote {output}", soft_wrap=True)
