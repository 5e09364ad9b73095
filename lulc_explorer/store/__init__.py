"""Land cover, legends, outlines and masks: from files, from the USGS, and embedded.

`maps.open_landcover` takes a file through these modules in order. `landcover.as_landcover` takes an array.

- Find its pixels: `sources`, then `gdal_files` or `netcdf_files`, which give the types in `rasters`.
- Make them classes: `codes`, with the file's own `class_tables`, users' `legend_files` or built-in `legends`.
- Reshape them, a window at a time (`windowed`): `regridding`, `merging`, `coarsening`, and `display`.

`masks.open_mask` reads `outlines` (see `filters`), moves their `shapes` to the map and burns them (`sparse`).

Both rest on `grid` (places and hectares), `conventions` (xarray's axes and CRS), `tables` (text and CSV) and
`messages`. `uploads` vets a stranger's files, `nlcd` downloads maps, and `samples` holds two.
"""

from lulc_explorer.store.class_tables import stored_legend
from lulc_explorer.store.coarsening import coarsen
from lulc_explorer.store.codes import UNNAMED
from lulc_explorer.store.conventions import grid_mapping, single_layer
from lulc_explorer.store.covariates.layers import (
    MAX_COVARIATES,
    Covariates,
    as_categories,
    attribute,
    distance_to,
    file_and_part,
    on_grid,
    open_bands,
    open_covariates,
    read_covariate,
)
from lulc_explorer.store.dates import (
    aligned,
    check_dates,
    joint_legend,
    legends_differ,
    misfit_notes,
    read_earlier,
    year_of,
)
from lulc_explorer.store.display import read_overview
from lulc_explorer.store.distances import THREADS, distance_from, neighbours
from lulc_explorer.store.grid import Grid
from lulc_explorer.store.landcover import as_landcover, legend_of, to_cover, to_land
from lulc_explorer.store.legend_files import read_legend
from lulc_explorer.store.legends import BUILT_IN_LEGENDS
from lulc_explorer.store.maps import open_landcover
from lulc_explorer.store.masks import as_mask, mask_parts, mask_window, open_area, open_mask
from lulc_explorer.store.messages import MapQuestion, OutlineQuestion, Question, listed, warn_notes
from lulc_explorer.store.nlcd import NAMED_PLACES, NLCD_YEARS, fetch_nlcd
from lulc_explorer.store.outlines import read_outlines
from lulc_explorer.store.resampling import MAX_PIXELS, has_data, loaded, name_of, regridded
from lulc_explorer.store.samples import SAMPLE_YEARS, SAMPLES, open_sample, open_sample_drivers, sample_mask
from lulc_explorer.store.shapes import polygons_in, reprojected
from lulc_explorer.store.sources import MapSource, find_maps
from lulc_explorer.store.tables import find_column, first_column, read_table
from lulc_explorer.store.uploads import MAX_UPLOAD_BYTES, open_upload, unpack_upload

__all__ = [
    "BUILT_IN_LEGENDS",
    "MAX_COVARIATES",
    "MAX_PIXELS",
    "MAX_UPLOAD_BYTES",
    "NAMED_PLACES",
    "NLCD_YEARS",
    "SAMPLES",
    "SAMPLE_YEARS",
    "THREADS",
    "UNNAMED",
    "Covariates",
    "Grid",
    "MapQuestion",
    "MapSource",
    "OutlineQuestion",
    "Question",
    "aligned",
    "as_categories",
    "as_landcover",
    "as_mask",
    "attribute",
    "check_dates",
    "coarsen",
    "distance_from",
    "distance_to",
    "fetch_nlcd",
    "file_and_part",
    "find_column",
    "find_maps",
    "first_column",
    "grid_mapping",
    "has_data",
    "joint_legend",
    "legend_of",
    "legends_differ",
    "listed",
    "loaded",
    "mask_parts",
    "mask_window",
    "misfit_notes",
    "name_of",
    "neighbours",
    "on_grid",
    "open_area",
    "open_bands",
    "open_covariates",
    "open_landcover",
    "open_mask",
    "open_sample",
    "open_sample_drivers",
    "open_upload",
    "polygons_in",
    "read_covariate",
    "read_earlier",
    "read_legend",
    "read_outlines",
    "read_overview",
    "read_table",
    "regridded",
    "reprojected",
    "sample_mask",
    "single_layer",
    "stored_legend",
    "to_cover",
    "to_land",
    "unpack_upload",
    "warn_notes",
    "year_of",
]
