"""NetCDF maps. xarray reads them, because GDAL misplaces those whose axes lack CF attributes."""

from functools import partial
from itertools import product
from math import prod
from pathlib import Path

import xarray as xr

from lulc_explorer.errors import MapError, TooLargeError
from lulc_explorer.store.conventions import north_up
from lulc_explorer.store.rasters import Layer, Raster
from lulc_explorer.store.windowed import LAZY_PIXELS

MAX_LAYERS = 20_000
_ENGINES = {b"\x89HDF": "h5netcdf", b"CDF\x01": "scipy", b"CDF\x02": "scipy"}
_DAMAGE = (OSError, ValueError, TypeError, KeyError, IndexError, RuntimeError)


def netcdf_engine(path: Path) -> str | None:
    with path.open("rb") as file:
        return _ENGINES.get(file.read(4))


def netcdf_layers(path: Path, name: str) -> list[Layer]:
    """A layer for each variable on the grid, and for each step along its other dimensions."""
    try:
        dataset = xr.open_dataset(path, engine=netcdf_engine(path), decode_coords="all", cache=False)
    except _DAMAGE as error:
        raise MapError(f"{name} is truncated or damaged, for it cannot be read as NetCDF.") from error
    layers: list[Layer] = []
    variables = [variable for variable in dataset.data_vars.values() if variable.ndim > 1]
    for variable in variables:
        try:
            array = north_up(_with_file_attrs(variable, dataset))
        except MapError:
            continue  # a table or the bounds of an axis
        if array.ndim == 2 and len(variables) > 1 and not {"x", "y"} <= set(array.coords) and dataset.indexes:
            continue
        if len(layers) + prod(array.shape[:-2]) > MAX_LAYERS:
            raise TooLargeError(f"{name} holds more than {MAX_LAYERS:,} maps, so cut out the one you need.")
        steps = [[(dim, *step) for step in enumerate(_labels(array[dim]))] for dim in array.dims[:-2]]
        for step in product(*steps):
            label = " ".join([str(variable.name), *(text for _, _, text in step)])
            layers.append(
                Layer(label, partial(_raster, dataset, array, {dim: at for dim, at, _ in step}, name))
            )
    return layers


def _labels(axis: xr.DataArray) -> list[str]:
    return [str(value)[:10] if axis.dtype.kind == "M" else str(value) for value in axis.values]


def _with_file_attrs(array: xr.DataArray, dataset: xr.Dataset) -> xr.DataArray:
    """Writers often leave the CRS unlinked from its variable, and nodata among the file's attributes."""
    mappings = {
        name: dataset[name] for name in ("spatial_ref", "crs") if name in dataset and not dataset[name].ndim
    }
    array = array.assign_coords(mappings)
    shared = {
        key: value for key, value in dataset.attrs.items() if key in ("crs", "legend", "nodata", "nodatavals")
    }
    array.attrs = shared | array.attrs
    return array


def _raster(dataset: xr.Dataset, array: xr.DataArray, step: dict, name: str) -> Raster:
    array = array.isel(step)
    if array.size <= LAZY_PIXELS:
        try:
            with dataset:
                array = array.load()
        except _DAMAGE as error:
            raise MapError(f"{name} is truncated or damaged, for its pixels cannot be read.") from error
    return Raster.from_array(array)
