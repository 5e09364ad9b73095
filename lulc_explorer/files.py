"""Writing files so that a failure never leaves half of one, and reading their format versions."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from lulc_explorer.errors import FormatError, OutputError

StrPath = str | os.PathLike[str]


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
    try:
        # A folder also catches the sidecar files that GDAL leaves beside what it writes.
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=target.parent) as folder:
            scratch = Path(folder) / target.name
            yield scratch
            scratch.replace(target)
    except OSError as error:
        raise _unwritable(path, error) from error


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
