"""Whole ensembles as CF NetCDF, and single maps as GeoTIFFs, which carry colours into GIS programs."""

import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5netcdf
import numpy as np
import rasterio
import xarray as xr
from numpy.typing import NDArray
from rasterio.io import DatasetWriter
from shapely.errors import GEOSException

from lulc_explorer.core.files import StrPath, check_output, replacing
from lulc_explorer.ensemble.dataset import FORMAT_VERSION, attach_outline, settings_of
from lulc_explorer.ensemble.summary import caveats, summarize
from lulc_explorer.errors import FormatError, OutputError, SettingError
from lulc_explorer.store import Grid, cf, legend_of, single_layer

_MEMBER = "member_{:04d}.tif"


def save_ensemble(ensemble: xr.Dataset, path: StrPath) -> None:
    """Write an ensemble as compressed NetCDF. An older file stays whole if this fails."""
    cf.write(ensemble, path)


def save_ensembles(ensembles: Mapping[str, xr.Dataset], path: StrPath) -> None:
    """Write a zip that holds one NetCDF file per ensemble, named after its key."""
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for key, ensemble in ensembles.items():
            name = re.sub(r"[^\w-]+", "_", key)
            while f"{name}.nc" in archive.namelist():
                name += "_"
            archive.writestr(f"{name}.nc", cf.to_bytes(ensemble))


def open_ensemble(path: StrPath) -> xr.Dataset:
    """Read into memory an ensemble that `save_ensemble` wrote."""
    stored = cf.read(path, kind="ensemble", version=FORMAT_VERSION)
    if not _is_whole(stored):
        raise FormatError(f"{path} is not a whole LULC Explorer ensemble: a part is missing or altered.")
    return stored


def is_ensemble_file(path: StrPath) -> bool:
    """Whether a file is NetCDF with members, as against a map."""
    try:
        with h5netcdf.File(Path(path).expanduser()) as file:
            return {"realization", "landcover", "observed"} <= file.variables.keys()
    except (OSError, ValueError, KeyError):
        return False


def _is_whole(ensemble: xr.Dataset) -> bool:
    try:
        for use in (summarize, caveats, settings_of, attach_outline):
            use(ensemble)
        members, observed, mask = (ensemble[name] for name in ("landcover", "observed", "mask"))
    except (LookupError, ValueError, TypeError, GEOSException):
        return False
    return (
        "source" in ensemble.attrs
        and members.dims == ("realization", *observed.dims) == ("realization", *mask.dims)
        and members.dims[1:] == ("y", "x")
        and members.dtype.kind in "iu"
        and mask.dtype == bool
        # HDF5 reads a chunk whose index is damaged as zeros.
        and all(((member == observed.values) | mask.values).all() for member in members.values)
    )


def save_geotiff(array: xr.DataArray, path: StrPath, *, percent: bool = False) -> None:
    """Write one map, such as a member, the most likely class or a probability.

    Classes get their legend's palette, and other values are written as 32-bit floats. With `percent`,
    shares from 0 to 1 are written as whole percentages, with a palette from white to dark red.
    """
    array = single_layer(array, "map for a GeoTIFF")
    palette: dict[int, tuple[int, ...]] = {}
    tags = {}
    nodata: float | None
    if percent:
        if (stray := array.min()) < -0.005 or (stray := array.max()) > 1.005:
            raise SettingError(
                f"Percentages are made from shares of 0 to 1, and this map holds {stray.values}."
            )
        values, nodata = (100 * array).round().fillna(255).values.astype(np.uint8), 255
        ramp = np.linspace((255, 255, 255), (171, 0, 0), 101).astype(int)
        palette = dict(enumerate(map(tuple, ramp.tolist())))
    elif array.dtype.kind in "iu":
        legend = legend_of(array)
        values, nodata = _fit_for_palette(array.values, array.rio.nodata, legend.codes)
        tags["legend"] = legend.to_json()
        if values.dtype in (np.uint8, np.uint16):
            palette = {entry.code: tuple(bytes.fromhex(entry.color[1:])) for entry in legend.classes}
    else:
        values, nodata = array.values.astype(np.float32), np.nan

    with new_geotiff(path, Grid.from_array(array), dtype=values.dtype, nodata=nodata) as file:
        if palette:
            file.write_colormap(1, palette)
        file.write(values, 1)
        file.update_tags(**tags)
        file.set_band_description(1, array.attrs.get("long_name", ""))


def check_members_folder(folder: StrPath, count: int, *, inputs: Iterable[StrPath | None] = ()) -> None:
    """Refuse a folder that cannot be written, or in which members of an older run would stay."""
    folder = Path(folder).expanduser()
    if not folder.is_dir():
        if folder.exists():
            raise OutputError(f"Cannot write members in {folder}: it is a file, so name a folder.")
        check_output(folder)
        return
    check_output(folder / _MEMBER.format(1))
    for older in folder.glob("member_*.tif"):
        number = older.stem.removeprefix("member_")
        if (
            not number.isdecimal()
            or older.name != _MEMBER.format(int(number))
            or not 0 < int(number) <= count
        ):
            raise OutputError(
                f"{older} would pass for one of these {count:,} members, so move it or name another folder."
            )
        check_output(older, inputs=inputs)


def save_members(ensemble: xr.Dataset, folder: StrPath) -> None:
    """Write each member as a GeoTIFF with its palette: ``member_0001.tif`` and so on."""
    check_members_folder(folder, ensemble.sizes["realization"])
    (folder := Path(folder).expanduser()).mkdir(exist_ok=True)
    for number, member in enumerate(ensemble["landcover"], 1):
        save_geotiff(member.compute(), folder / _MEMBER.format(number))


@contextmanager
def new_geotiff(path: StrPath, grid: Grid, **profile: Any) -> Iterator[DatasetWriter]:
    """Yield a compressed file of one band on `grid`, which reaches `path` whole or not at all."""
    profile = {"crs": grid.crs, "transform": grid.transform, "compress": "deflate", **profile}
    # The file is made in memory, because GDAL leaves half of one without an error when a disk fills up.
    with replacing(path) as scratch, rasterio.MemoryFile() as memory:
        with memory.open("GTiff", *grid.shape[::-1], 1, **profile) as file:
            yield file
        scratch.write_bytes(memory.getbuffer())
        for sidecar in ("aux.xml", "ovr"):  # a GIS would go on showing the older file's colours and pixels
            Path(f"{path}.{sidecar}").expanduser().unlink(missing_ok=True)


def _fit_for_palette(values: NDArray, nodata: int | None, codes: NDArray) -> tuple[NDArray, int | None]:
    """Only 8 and 16 unsigned bits can carry a palette. A nodata value such as -9999 moves to make room."""
    missing = values == nodata
    used = np.union1d(np.unique(values[~missing]), codes)
    for kind in (np.uint8, np.uint16):
        top = int(np.iinfo(kind).max)
        if used.min() >= 0 and used.max() <= top and (nodata is None or 0 <= nodata <= top):
            return values.astype(kind), nodata
        if used.min() >= 0 and used.max() < top:
            return np.where(missing, kind(top), values).astype(kind), top
    return values, nodata
