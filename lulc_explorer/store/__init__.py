"""Land cover, legends, outlines and masks: from files, from the USGS, and embedded."""

from lulc_explorer.store.coarsening import coarsen
from lulc_explorer.store.grid import Grid
from lulc_explorer.store.landcover import as_landcover, legend_of
from lulc_explorer.store.legend_files import read_legend
from lulc_explorer.store.legends import BUILT_IN_LEGENDS
from lulc_explorer.store.maps import open_landcover
from lulc_explorer.store.masks import as_mask, mask_window, open_mask
from lulc_explorer.store.outlines import read_outlines
from lulc_explorer.store.samples import SAMPLE_YEARS, SAMPLES, open_sample, open_sample_drivers, sample_mask

__all__ = [
    "BUILT_IN_LEGENDS",
    "SAMPLES",
    "SAMPLE_YEARS",
    "Grid",
    "as_landcover",
    "as_mask",
    "coarsen",
    "legend_of",
    "mask_window",
    "open_landcover",
    "open_mask",
    "open_sample",
    "open_sample_drivers",
    "read_legend",
    "read_outlines",
    "sample_mask",
]
