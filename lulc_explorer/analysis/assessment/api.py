"""How much less developed is a site than its surroundings suggest?"""

from collections.abc import Callable, Iterable
from threading import Event
from typing import Any

import pandas as pd
import xarray as xr

from lulc_explorer.analysis.assessment.export import write_results
from lulc_explorer.analysis.assessment.folder import open_folder, publishing
from lulc_explorer.analysis.assessment.result import Assessment
from lulc_explorer.analysis.assessment.run import Run
from lulc_explorer.analysis.assessment.study import Study
from lulc_explorer.analysis.assessment.workers import start_workers
from lulc_explorer.core.files import StrPath
from lulc_explorer.ensemble.reading import Area


def assess(cover: xr.DataArray, sites: Area, **options: Any) -> pd.DataFrame:
    """Observed and expected hectares for each site, with a 90% interval that placebos have corrected.

    Parameters
    ----------
    cover
        A map of class codes with a CRS.
    sites
        A file of outlines, a GeoDataFrame, or shapes in the map's CRS.

    Other Parameters
    ----------------
    name_field, group_by : str, optional
        The attribute that names a site, and one to give totals by.
    protected : outlines, optional
        Other protected land. Like the sites, it is no evidence of ordinary land.
    before : xarray.DataArray, optional
        An earlier map on the same grid. The result is then about development between the two dates.
    keep : classes, an area or a list of both, optional
        What stays as observed. Classes replace water and wetland, and an area is added to them.
    classes : default "developed"
        What the table is about.
    samples : int, default 100
        Completions of each site.
    placebos : int, default 19
        How many placebos correct each interval. A few more are held out to judge that.
    seed : int, default 0
    model : default "neighborhood"
    coarsen : int, default 1
        Work on larger cells, which is quicker and loses small development.
    output, scheduler, processes, progress, cancel : optional
        As in `run_assessment`.

    Returns
    -------
    pandas.DataFrame
        The table of ``sites.csv``. ``difference_ha`` is expected minus observed.
    """
    return run_assessment(cover, sites, totals=options.get("output") is not None, **options).sites


def run_assessment(
    cover: xr.DataArray,
    sites: Area,
    *,
    output: StrPath | None = None,
    scheduler: str | None = None,
    processes: bool = False,
    totals: bool = True,
    inputs: Iterable[StrPath] = (),
    progress: Callable[[int, int], object] | None = None,
    cancel: Event | None = None,
    **options: Any,
) -> Assessment:
    """Like `assess`, and it also gives the totals, the placebos and the findings in words.

    Parameters
    ----------
    output
        A folder for the tables, maps, ensembles and report. A run that was killed resumes from it.
    scheduler
        The address of a Dask scheduler. By default the work is done on this machine, and opens no port.
    processes
        Whether local workers are processes, which use many cores better than threads. A script must
        then guard its top level with ``if __name__ == "__main__"``.
    totals
        Without `output`, false saves the time that totals take, and leaves no `sentence` or `notes`.
    inputs
        Further files that must not be overwritten.
    progress
        Called with the steps done and the steps in all.
    cancel
        Setting this event ends the run with `Cancelled`.
    """
    study, files = Study(cover, sites, **options), output is not None
    with open_folder(output, [*study.paths, *inputs]) as cache:
        with start_workers(scheduler, sites=len(study.shapes), processes=processes) as workers:
            run = Run(study, cache, workers, files=files, progress=progress, cancel=cancel)
            run.assess_sites()
            result = Assessment(study, run.parcels, run.assess_totals() if totals or files else [])
        if files:
            with publishing(cache, study.settings) as folder:
                write_results(result, run, folder)
    return result
