from pathlib import Path
from typing import Any

import rioxarray
import xarray as xr

from lulc_explorer.store import coarsening
from lulc_explorer.store.landcover import as_landcover


def open_landcover(
    source: Any, *, coarsen: int = 1, legend: Any = None, band: Any = None, crs: Any = None
) -> xr.DataArray:
    array: Any = rioxarray.open_rasterio(source)
    array = array.sel(band=band) if band else array
    array = array.rio.write_crs(crs) if crs else array
    array.attrs["source"] = Path(source).name
    return coarsening.coarsen(as_landcover(array, legend=legend), coarsen)
