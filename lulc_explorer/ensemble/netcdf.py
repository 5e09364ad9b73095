"""The ensemble file: CF NetCDF-4 that plain xarray opens as integers and GDAL lays over the source."""

import io
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path
from threading import Lock
from typing import Final

import dask.config
import xarray as xr

from lulc_explorer.core.files import StrPath, check_version, replacing
from lulc_explorer.core.memory import check_memory
from lulc_explorer.ensemble.dataset import FORMAT_VERSION, settings_of
from lulc_explorer.ensemble.members import BAND
from lulc_explorer.ensemble.summary import caveats, summarize
from lulc_explorer.errors import FormatError, TooLargeError

# The netcdf4 engine crashes when several threads write at once.
_ENGINE: Final = "h5netcdf"
_ONE_AT_A_TIME = Lock()  # Dask's configuration is shared by all threads


def save_ensemble(ensemble: xr.Dataset, path: StrPath) -> None:
    """Write an ensemble as compressed NetCDF. An older file stays whole if this fails."""
    with replacing(path) as scratch:
        scratch.write_bytes(_encoded(ensemble))


def save_ensembles(ensembles: Mapping[str, xr.Dataset], path: StrPath) -> None:
    """Write a zip that holds one NetCDF file per ensemble, named after its key."""
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for key, ensemble in ensembles.items():
            name = re.sub(r"[^\w-]+", "_", key)
            while f"{name}.nc" in archive.namelist():
                name += "_"
            archive.writestr(f"{name}.nc", _encoded(ensemble))


def open_ensemble(path: StrPath) -> xr.Dataset:
    """Read into memory an ensemble that `save_ensemble` wrote."""
    source = Path(path).expanduser()
    if not source.is_file():
        raise FormatError(f"There is no file {path}.")
    try:
        with xr.open_dataset(source, engine=_ENGINE, phony_dims="access", decode_times=False) as stored:
            check_version(stored.attrs.get("format_version"), FORMAT_VERSION, path=path, kind="ensemble")
            check_memory(stored.nbytes, f"The ensemble in {path}", "open it lazily with xarray.open_dataset")
            stored.load()
    except (FormatError, TooLargeError):
        raise
    except (OSError, RuntimeError, LookupError, ValueError, TypeError) as error:
        raise FormatError(f"{path} is damaged, or is not a NetCDF-4 file.") from error
    if not _is_whole(stored):
        raise FormatError(f"{path} is not a whole LULC Explorer ensemble: a part is missing or altered.")
    return stored


def _is_whole(ensemble: xr.Dataset) -> bool:
    try:
        for use in (summarize, caveats, settings_of):
            use(ensemble)
        members, observed, mask = (ensemble[name] for name in ("landcover", "observed", "mask"))
    except (LookupError, ValueError, TypeError):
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


def _encoded(ensemble: xr.Dataset) -> memoryview:
    """The file is made in memory, because HDF5 crashes the process when a disk fills up."""
    # A fill value would make xarray reopen the codes as floats.
    encoding: dict = {name: {"_FillValue": None} for name in ensemble.variables}
    for name, variable in ensemble.variables.items():
        if variable.ndim:  # zlib's checksum also exposes a damaged number
            encoding[name] |= {"zlib": True, "complevel": 2}
        if variable.ndim == 3:  # GIS programs read one member at a time
            encoding[name]["chunksizes"] = (1, *(min(size, BAND) for size in variable.shape[1:]))
    memory = io.BytesIO()
    with _ONE_AT_A_TIME, dask.config.set(scheduler="synchronous"):  # a cluster cannot reach this memory
        ensemble.to_netcdf(memory, engine=_ENGINE, encoding=encoding)
    return memory.getbuffer()
