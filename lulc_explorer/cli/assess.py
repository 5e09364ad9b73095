"""`lulc assess`: how much less developed are these sites than their surroundings suggest?"""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from lulc_explorer.cli import options
from lulc_explorer.cli.console import err, out, progress_bar, show_warning
from lulc_explorer.cli.inpaint import Model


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
    before: Annotated[
        str | None, Option(metavar="MAP", help="An earlier map, to estimate the development avoided since.")
    ] = None,
    before_year: Annotated[
        int | None, Option(metavar="YEAR", help="Which year of the earlier map, if it holds several.")
    ] = None,
    before_band: Annotated[str | None, Option(metavar="BAND", help="Which band of the earlier map.")] = None,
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
    model: Model = "neighborhood",
    coarsen: options.Coarsen = 1,
    legend: options.LegendFile = None,
    band: options.Band = None,
    year: options.Year = None,
    crs: options.Crs = None,
    developed: options.Developed = None,
    water: options.Water = None,
    merge: options.Merge = None,
    layer: options.Layer = None,
    where: options.Where = None,
    mask_crs: options.MaskCrs = None,
) -> None:
    """Compare sites with what their surroundings suggest, check that on placebos, and write a report."""
    from lulc_explorer import store
    from lulc_explorer.analysis.assessment import run_assessment
    from lulc_explorer.errors import SettingError

    if before is None and (before_year, before_band) != (None, None):
        raise SettingError(
            "--before-year and --before-band choose from the map that --before names, so give it."
        )
    read = partial(
        store.open_landcover, legend=legend, crs=crs, developed=developed, water=water, merge=merge
    )
    cover = read(source, band=band, year=year)
    earlier = None if before is None else read(before, band=before_band, year=before_year)
    outlines = store.read_outlines(sites, layer=layer, where=where, crs=mask_crs)
    tenths = 0
    with progress_bar() as bar:
        task = bar.add_task("Sites and placebos", total=None)

        def progress(done: int, total: int) -> None:
            nonlocal tenths
            bar.update(task, completed=done, total=total)
            if bar.disable and 10 * done // total > tenths:  # a log gets lines in place of a bar
                tenths = 10 * done // total
                err.print(f"{done:,} of {total:,} steps done")

        result = run_assessment(
            cover,
            outlines,
            output=output,
            name_field=name_field,
            group_by=group_by,
            protected=protected,
            before=earlier,
            keep=keep or None,
            classes=classes,
            samples=samples,
            placebos=placebos,
            seed=seed,
            model=model,
            coarsen=coarsen,
            scheduler=scheduler,
            processes=True,
            inputs=[path for path in (source, sites, before, legend) if path],
            progress=progress,
        )
    for line in (result.sentence, *result.notes, *result.placebo_check, result.assumptions):
        out.print(line, soft_wrap=True)
    if failed := len(result.sites) - len(result.assessed):
        show_warning(f"{failed:,} of {len(result.sites):,} sites were not assessed; sites.csv says why.")
    out.print(f"Wrote {output / 'report.html'}, with the tables and maps beside it.", soft_wrap=True)
