"""`lulc assess`: how much less developed are these sites than their surroundings suggest?"""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from lulc_explorer.cli import options
from lulc_explorer.cli.console import out, show_warning, showing_progress


@options.opens_maps()
def assess(
    source: Annotated[str, Argument(metavar="MAP", help="A land-cover raster.")],
    sites: Annotated[str, Option(metavar="FILE", help="Outlines. Each feature is a site.")],
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="The folder to write. Run again to resume.")
    ],
    name_field: Annotated[str | None, Option(metavar="F", help="The attribute that names a site.")] = None,
    group_by: Annotated[str | None, Option(metavar="F", help="Also give totals by this attribute.")] = None,
    protected: Annotated[
        str | None, Option(metavar="FILE", help="Other protected land, which is no evidence.")
    ] = None,
    protected_layer: Annotated[str | None, Option(metavar="NAME", help="Which layer of that file.")] = None,
    before: Annotated[
        str | None, Option(metavar="MAP[:BAND]", help="An earlier map, to estimate the change avoided since.")
    ] = None,
    before_year: Annotated[
        int | None, Option(metavar="YEAR", help="Which year of the earlier map, if it holds several.")
    ] = None,
    before_band: Annotated[str | None, Option(metavar="BAND", help="Which band of the earlier map.")] = None,
    elevation: options.Elevation = None,
    covariate: options.NamedLayers = None,
    categorical: options.Categorical = None,
    roads: options.Roads = None,
    rivers: options.Rivers = None,
    keep: Annotated[
        list[str] | None,
        Option(
            metavar="CLASSES|FILE",
            help="What stays as observed: classes in place of water and wetland, none, or a further area.",
        ),
    ] = None,
    classes: Annotated[
        str, Option("--classes", metavar="CLASSES", help="What to count, such as forest or 22-24.")
    ] = "developed",
    samples: Annotated[int, Option(metavar="N", help="Completions of each site.")] = 100,
    placebos: Annotated[int, Option(metavar="N", help="Placebos that correct each interval.")] = 19,
    seed: Annotated[int, Option(metavar="S", help="Fixes the completions and the placebos.")] = 0,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="A Dask scheduler. By default, this machine's cores.")
    ] = None,
    model: options.Model = "neighborhood",
    device: options.Device = "auto",
    layer: options.LayerName = None,
    where: options.Where = None,
    mask_crs: options.MaskCrs = None,
    **opening: Any,
) -> None:
    """Compare sites with what their surroundings suggest, check that on placebos, and write a report."""
    from lulc_explorer import store
    from lulc_explorer.analysis.assessment import run_assessment
    from lulc_explorer.errors import SettingError

    if before is None and (before_year, before_band) != (None, None):
        raise SettingError(
            "--before-year and --before-band choose from the map that --before names, so give it."
        )
    if protected is None and protected_layer is not None:
        raise SettingError("--protected-layer chooses from the file that --protected names, so give it.")
    coarsen = opening.pop("coarsen")  # the assessment does it, to know the native hectares too
    cover = store.open_landcover(source, **opening)
    earlier = None
    if before is not None:
        before, band = store.file_and_part(before)
        opening.update(band=before_band or band, year=before_year)
        earlier = store.open_landcover(before, **opening)
    outlines = store.read_outlines(sites, layer=layer, where=where, crs=mask_crs)
    others = None if protected is None else store.read_outlines(protected, layer=protected_layer)
    if where:
        outlines.attrs["source"] += f" where {where}"
        if protected is None:
            show_warning(
                "What --where leaves out counts as unprotected land. To hide it, add --protected FILE."
            )
    with showing_progress("Sites and placebos") as progress:
        result = run_assessment(
            cover,
            outlines,
            output=output,
            name_field=name_field,
            group_by=group_by,
            protected=others,
            elevation=elevation,
            before=earlier,
            covariates=options.parse_pairs(covariate),
            categorical=categorical or (),
            lines={"developed": roads, "water": rivers},
            keep=keep or None,
            classes=classes,
            samples=samples,
            placebos=placebos,
            seed=seed,
            model=model,
            device=device,
            coarsen=coarsen,
            scheduler=scheduler,
            processes=True,
            inputs=[path for path in (source, sites, before, protected, opening["legend"]) if path],
            progress=progress,
        )
    out.print(str(result), soft_wrap=True)
    out.print(f"Wrote {output / 'report.html'}, with the tables and maps beside it.", soft_wrap=True)
