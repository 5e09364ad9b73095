"""Writing files so that a failure never leaves half of one, and reading their format versions."""

import os
import re
import secrets
import shutil
import socket
import tempfile
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

from lulc_explorer.errors import FormatError, OutputError

StrPath = str | os.PathLike[str]

_MACHINE = zlib.crc32(os.fsencode(socket.gethostname()))
_SCRATCH = re.compile(r"\.partial-(?P<machine>\d+)-(?P<process>\d+)-[0-9a-f]{8}")
_DAY = 24 * 60 * 60


def check_output(path: StrPath, *, inputs: Iterable[StrPath | None] = ()) -> Path:
    """Refuse, before any work is done, a file that cannot be written or that is one of the `inputs`."""
    target = Path(path).expanduser()
    try:
        if target.is_dir():
            raise OutputError(f"Cannot write {path}: it is a folder, so name a file inside it.")
        if target.exists():
            sources = (Path(source).expanduser() for source in inputs if source)
            if any(source.exists() and target.samefile(source) for source in sources):
                raise OutputError(f"Cannot write {path}: it is also an input, so choose another name.")
            if not target.is_file() or not os.access(target, os.W_OK):
                raise OutputError(f"Cannot write {path}: it is read-only or not an ordinary file.")
        if not target.parent.is_dir():
            raise OutputError(f"Cannot write {path}: the folder {target.parent} does not exist.")
        tempfile.TemporaryFile(dir=target.parent).close()
    except OSError as error:
        raise _unwritable(path, error) from error
    return target


@contextmanager
def replacing(path: StrPath) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` only if the block ends without an error."""
    target = check_output(path).resolve()
    # A folder also catches GDAL's sidecars. tempfile's would, on Windows, make the file private.
    folder = target.with_name(f".partial-{_MACHINE}-{os.getpid()}-{secrets.token_hex(4)}")
    scratch = folder / target.name
    try:
        _clear_abandoned(target.parent)
        folder.mkdir()
        yield scratch
        with scratch.open("r+b") as file:
            os.fsync(file.fileno())  # a network disk may say only now that it is full
        with suppress(OSError):  # there may be no older file, or no permissions on this disk
            shutil.copymode(target, scratch)
        scratch.replace(target)
    except OSError as error:
        raise _unwritable(path, error) from error
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@lru_cache(maxsize=64)  # once, since a job may write many thousands of files to one folder
def _clear_abandoned(parent: Path) -> None:
    """Delete what killed writers left. Another machine's writer counts as dead after a day."""
    for folder in parent.glob(".partial-*"):
        if owner := _SCRATCH.fullmatch(folder.name):
            import psutil

            with suppress(OSError):
                dead = int(owner["machine"]) == _MACHINE and not psutil.pid_exists(int(owner["process"]))
                if dead or time.time() - folder.stat().st_mtime > _DAY:
                    shutil.rmtree(folder)


def check_version(found: object, newest: int, *, path: StrPath, kind: str) -> int:
    """Return a stored file's format version, refusing a foreign file or one from a newer release."""
    if not str(found).isdecimal():
        raise FormatError(f"{path} is not a LULC Explorer {kind}: it has no format version.")
    version = int(str(found))
    if version > newest:
        raise FormatError(
            f"{path} is in {kind} format {version} and this release reads up to format {newest}, "
            "so upgrade LULC Explorer."
        )
    return version


def _unwritable(path: StrPath, error: OSError) -> OutputError:
    return OutputError(f"Cannot write {path}: {os.strerror(error.errno) if error.errno else error}.")
