"""`lulc likelihood`: map how likely a model finds each part of a landscape."""

from pathlib import Path
from typing import Annotated, Any

from rich import box
from rich.table import Table
from typer import Argument, Option

from lulc_explorer.cli import options
from lulc_explorer.cli.console import out, progress_bar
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
    with progress_bar() as bar:
        task = bar.add_task("Tiles", total=None)
        result = analysis.likelihood_map(
            cover,
            model=model,
            tiles=tiles,
            progress=lambda done, total: bar.update(task, completed=done, total=total),
        )
    ensemble.save_geotiff(result.surface, output)

    table = Table("", "x", "y", "Log-likelihood", "Bits a pixel", box=box.SIMPLE_HEAD)
    for label, extremes in (
        ("Most likely", result.tiles[::-1].head(3)),
        ("Least likely", result.tiles.head(3)),
    ):
        for tile in extremes.itertuples():
            cells = (
                f"{tile.x:.8g}",
                f"{tile.y:.8g}",
                f"{tile.log_likelihood:,.0f}",
                f"{tile.bits_per_pixel:.2f}",
            )
            table.add_row(label, *cells)
    out.print(table)
    out.print(f"Scored {len(result.tiles):,} tiles. Wrote {output}", soft_wrap=True)
