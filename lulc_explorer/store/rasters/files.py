"""From what a user names (a file, a folder, a zip or an address) to the maps inside it."""

import atexit
import os
import shutil
import tempfile
import zipfile
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache, partial
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

import xarray as xr

from lulc_explorer.core.files import StrPath
from lulc_explorer.errors import MapError
from lulc_explorer.store.messages import reading
from lulc_explorer.store.rasters.gdal import GdalFile
from lulc_explorer.store.rasters.netcdf import netcdf_engine, netcdf_layers
from lulc_explorer.store.rasters.raster import Contents, Layer, Raster

MapSource = StrPath | xr.DataArray
"""A raster's file, folder or address, or the array itself."""

RASTER_SUFFIXES = (".tif", ".tiff", ".img", ".asc", ".nc", ".nc4", ".bil", ".rst", ".jp2", ".vrt")


def source_name(source: StrPath) -> str:
    """The last part of a path or an address, without any password or token."""
    text = os.fspath(source)
    return Path(urlsplit(text).path if "://" in text else text).name or "The map"


def is_clutter(member: str) -> bool:
    """Whether macOS put it in the archive."""
    return "__MACOSX" in member or PurePosixPath(member).name.startswith(".")


def in_zip(archive: Path, member: str) -> str:
    return f"/vsizip/{archive}/{member}"


def raster_members(members: Iterable[str]) -> list[str]:
    return sorted(
        member
        for member in members
        if not is_clutter(member)
        and (member.lower().endswith(RASTER_SUFFIXES) or PurePosixPath(member).name.lower() == "hdr.adf")
    )


def find_maps(maps: MapSource | Iterable[MapSource]) -> list[MapSource]:
    """Each of `maps`, with every folder replaced by the rasters in it."""
    found: list[MapSource] = []
    for each in [maps] if isinstance(maps, str | os.PathLike | xr.DataArray) else maps:
        if isinstance(each, xr.DataArray) or not (folder := Path(each).expanduser()).is_dir():
            found.append(each)
        elif inside := _in_folder(folder):
            found += [path.parent if path.suffix.lower() == ".adf" else path for path in inside]
        else:
            raise MapError(f"The folder {each} holds no raster.")
    if not found:
        raise MapError("No map was given.")
    return found


def _in_folder(folder: Path) -> list[Path]:
    files = [*folder.glob("*"), *folder.glob("*/*.adf")]
    return [
        folder / member for member in raster_members(file.relative_to(folder).as_posix() for file in files)
    ]


def contents_of(source: MapSource | Contents) -> Contents:
    """The maps in a file, a folder, a zip, an address or an array. No pixel is read yet."""
    if isinstance(source, xr.DataArray):
        return Contents(str(source.attrs.get("source", "The map")), _array_layers(source))
    return source if isinstance(source, Contents) else Contents(source_name(source), _layers(source))


def _array_layers(array: xr.DataArray) -> list[Layer]:
    for name in ("year", "band", "time"):
        if array.ndim == 3 and name in array.dims:
            maps = array.transpose(name, ...)
            return [Layer(str(each[name].values)[:10], partial(Raster.from_array, each)) for each in maps]
    return [Layer("band 1", partial(Raster.from_array, array))]


def _layers(source: StrPath) -> list[Layer]:
    text, name = os.fspath(source), source_name(source)
    if "://" in text or text.startswith(("/vsi", "NETCDF:", "HDF5:", "GPKG:")):
        return GdalFile(text, name).layers()
    path = Path(text).expanduser().resolve()
    with reading(source, MapError):
        if path.is_dir():
            if files := _in_folder(path):
                return labelled_by_file({file.relative_to(path).as_posix(): _layers(file) for file in files})
        elif netcdf_engine(path):
            return netcdf_layers(path, name)
        elif path.suffix.lower() == ".zip":
            with zipfile.ZipFile(path) as archive:
                inside = raster_members(archive.namelist())
            return labelled_by_file({member: _zipped_layers(path, member, name) for member in inside})
    return GdalFile(str(path), name).layers()


def _zipped_layers(archive: Path, member: str, name: str) -> list[Layer]:
    if not member.lower().endswith((".nc", ".nc4")):
        return GdalFile(in_zip(archive, member), name).layers()
    return netcdf_layers(_unpacked(archive, member, archive.stat().st_mtime_ns), name)


@cache
def _unpacked(archive: Path, member: str, version: int) -> Path:
    """A copy that lasts as long as the process, since a large map goes on reading from it."""
    folder = tempfile.mkdtemp(prefix="lulc-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    with zipfile.ZipFile(archive) as packed:
        return Path(packed.extract(member, folder))


def labelled_by_file(files: Mapping[str, list[Layer]]) -> list[Layer]:
    """The layers of several files as one list."""
    if len(files) == 1:
        return next(iter(files.values()))
    return [
        replace(layer, label=f"{member} {layer.label}" if len(layers) > 1 else member)
        for member, layers in files.items()
        for layer in layers
    ]
