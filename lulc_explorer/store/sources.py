"""From what a user names (a file, a folder, a zip or an address) to the maps inside it."""

import os
import zipfile
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

import xarray as xr

from lulc_explorer.errors import LulcError, MapError
from lulc_explorer.files import StrPath
from lulc_explorer.store.gdal_files import GdalFile
from lulc_explorer.store.netcdf_files import netcdf_engine, netcdf_layers
from lulc_explorer.store.rasters import Layer

Map = StrPath | xr.DataArray

RASTER_SUFFIXES = (".tif", ".tiff", ".img", ".asc", ".nc", ".nc4", ".bil", ".rst", ".jp2", ".vrt")


def source_name(source: StrPath) -> str:
    """The last part of a path or an address, without any password or token."""
    text = os.fspath(source)
    return Path(urlsplit(text).path if "://" in text else text).name or "The map"


def is_clutter(member: str) -> bool:
    """Whether macOS put it in the archive."""
    return "__MACOSX" in member or PurePosixPath(member).name.startswith(".")


def raster_members(members: Iterable[str]) -> list[str]:
    return sorted(
        member
        for member in members
        if not is_clutter(member)
        and (member.lower().endswith(RASTER_SUFFIXES) or PurePosixPath(member).name.lower() == "hdr.adf")
    )


def find_maps(maps: Map | Iterable[Map]) -> list[Map]:
    """Each of `maps`, with every folder replaced by the rasters in it."""
    found: list[Map] = []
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


def layers_of(source: StrPath) -> list[Layer]:
    text, name = os.fspath(source), source_name(source)
    if "://" in text or text.startswith(("/vsi", "NETCDF:", "HDF5:", "GPKG:")):
        return GdalFile(text, name).layers()
    path = Path(text).expanduser().resolve()
    try:
        if path.is_dir():
            if files := _in_folder(path):
                return joined({file.relative_to(path).as_posix(): layers_of(file) for file in files})
        elif netcdf_engine(path):
            return netcdf_layers(path, name)
        elif path.suffix.lower() == ".zip":
            with zipfile.ZipFile(path) as archive:
                inside = raster_members(archive.namelist())
            return joined({member: GdalFile(f"/vsizip/{path}/{member}", name).layers() for member in inside})
    except LulcError:
        raise
    except zipfile.BadZipFile as error:
        raise MapError(f"{name} is truncated or damaged, for it cannot be read as a zip.") from error
    except OSError as error:
        raise MapError(f"Cannot read {source}: {error.strerror}.") from error
    return GdalFile(str(path), name).layers()


def joined(files: Mapping[str, list[Layer]]) -> list[Layer]:
    """The layers of several files, labelled by file."""
    if len(files) == 1:
        return next(iter(files.values()))
    return [
        replace(layer, label=f"{member} {layer.label}" if len(layers) > 1 else member)
        for member, layers in files.items()
        for layer in layers
    ]
