"""`lulc fetch`: Annual NLCD for a place, as paletted GeoTIFFs."""

from pathlib import Path
from typing import Annotated

from typer import Option

from lulc_explorer.cli.console import out, progress_bar
from lulc_explorer.cli.options import LayerName, MaskCrs, Where
from lulc_explorer.core.files import check_output
from lulc_explorer.errors import SettingError


def fetch(
    output: Annotated[
        Path, Option("--output", "-o", help="The GeoTIFF. With several years, each is added to its name.")
    ],
    lon: Annotated[float | None, Option(help="Longitude of the centre; west is negative.")] = None,
    lat: Annotated[float | None, Option(help="Latitude of the centre.")] = None,
    size_km: Annotated[float, Option(help="Side of the square around the centre.")] = 20,
    bbox: Annotated[
        tuple[float, float, float, float] | None, Option(metavar="W S E N", help="Or a box in degrees.")
    ] = None,
    outline: Annotated[Path | None, Option(help="Or a file of outlines.")] = None,
    margin_km: Annotated[float, Option(help="Land to add around the outline.")] = 5,
    layer: LayerName = None,
    where: Where = None,
    mask_crs: MaskCrs = None,
    year: Annotated[list[int] | None, Option(help="May be repeated. The default is the latest.")] = None,
    refresh: Annotated[bool, Option("--refresh", help="Download again what is in the cache.")] = False,
    base_url: Annotated[str | None, Option(help="Another address for the service.")] = None,
    cache_dir: Annotated[Path | None, Option(help="Where tiles are kept.")] = None,
) -> None:
    """Download Annual NLCD for a place in the conterminous United States."""
    from lulc_explorer.ensemble import save_geotiff
    from lulc_explorer.store import NLCD_YEARS, fetch_nlcd, read_outlines

    if output.suffix.lower() not in (".tif", ".tiff"):
        raise SettingError(f"The output is a GeoTIFF, so end its name in .tif, not as {output.name!r} does.")
    years = sorted(set(year or NLCD_YEARS[-1:]))
    paths = [output.with_stem(f"{output.stem}_{each}") for each in years] if len(years) > 1 else [output]
    for path in paths:
        check_output(path, inputs=[outline])
    with progress_bar() as bar:
        task = bar.add_task("Fetching tiles", total=None)
        covers = fetch_nlcd(
            lon=lon,
            lat=lat,
            size_km=size_km,
            bbox=bbox,
            outline=outline and read_outlines(outline, layer=layer, where=where, crs=mask_crs),
            margin_km=margin_km,
            year=years,
            refresh=refresh,
            base_url=base_url,
            cache_dir=cache_dir,
            progress=lambda done, total: bar.update(task, completed=done, total=total),
        )
    for each, path, cover in zip(years, paths, covers, strict=True):
        save_geotiff(cover.assign_attrs(long_name=f"Annual NLCD {each}"), path)
        out.print(
            f"Wrote {path}: NLCD {each}, {cover.shape[1]:,} x {cover.shape[0]:,} cells of 30 m.",
            soft_wrap=True,
        )
