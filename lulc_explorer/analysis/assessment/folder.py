"""The output folder: finished jobs, which let a killed run resume, and the results, which arrive together."""

import json
import shutil
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout
from numpy.typing import NDArray

from lulc_explorer.core.files import StrPath, check_output, check_version, replacing
from lulc_explorer.errors import FormatError, OutputError

FORMAT_VERSION = 2

MANIFEST, CACHE, ENSEMBLES = "assessment.json", "cache", "ensembles"
TABLES = ("sites", "totals", "measures", "members", "placebos", "balance")
FILES = (*(f"{name}.csv" for name in TABLES), "sites.gpkg", "probability.tif", "report.html")
# What a GIS leaves beside a file would show the old result over the new one.
_SIDECARS = ("sites.gpkg-wal", "sites.gpkg-shm", "probability.tif.aux.xml", "probability.tif.ovr")


class JobCache:
    """The results of jobs, one file for each key."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._claimed: set[str] = set()

    def claim(self, key: str) -> bool:
        """Whether this job is yet to be done."""
        fresh = key not in self._claimed and not self._is_whole(key)
        self._claimed.add(key)
        return fresh

    def save(self, key: str, arrays: Mapping[str, Any]) -> None:
        with _writing(self.folder.parent), replacing(self._path(key)) as scratch:
            np.savez_compressed(scratch, **arrays)

    def load(self, key: str, *names: str) -> tuple[NDArray, ...]:
        with np.load(self._path(key)) as stored:
            return tuple(stored[name] for name in names)

    def prune(self) -> None:
        """Delete the results of other inputs and settings."""
        for path in self.folder.glob("*.npz"):
            if path.stem not in self._claimed:
                path.unlink()

    def _path(self, key: str) -> Path:
        return self.folder / f"{key}.npz"

    def _is_whole(self, key: str) -> bool:
        try:
            with zipfile.ZipFile(self._path(key)) as archive:
                return archive.testzip() is None
        except Exception:  # missing, or damaged in any way
            return False


@contextmanager
def open_folder(output: StrPath | None, inputs: Iterable[StrPath]) -> Iterator[JobCache]:
    """Check and lock the output folder, and give its cache. Without a folder, the cache is temporary."""
    if output is None:
        with tempfile.TemporaryDirectory() as temporary:
            yield JobCache(Path(temporary))
        return
    folder = Path(output).expanduser()
    with _writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        _check_folder(folder, inputs)
        (folder / CACHE).mkdir(exist_ok=True)
        try:
            lock = FileLock(folder / CACHE / "lock", timeout=0).acquire()
        except Timeout:
            raise OutputError(
                f"Another assessment is writing to {output}, so wait or choose another."
            ) from None
    with lock:
        for leftover in (folder / CACHE).glob(".partial-*"):
            shutil.rmtree(leftover, ignore_errors=True)
        yield JobCache(folder / CACHE)


@contextmanager
def publishing(cache: JobCache, settings: Mapping[str, Any]) -> Iterator[Path]:
    """Yield a scratch folder whose files replace the earlier results. No old file outlasts them."""
    folder = cache.folder.parent
    scratch = cache.folder / ".partial-results"  # tempfile's folder would, on Windows, make them private
    with _writing(folder), ExitStack() as tidy:
        tidy.callback(shutil.rmtree, scratch, ignore_errors=True)
        (scratch / ENSEMBLES).mkdir(parents=True)
        yield scratch
        # All is on disk before the first old file goes, so a full disk costs no earlier result.
        _write_manifest(scratch / MANIFEST, complete=True, settings=settings)
        (folder / ENSEMBLES).mkdir(exist_ok=True)
        _set_aside(folder, scratch / "earlier")
        for new in (*scratch.glob(f"{ENSEMBLES}/*"), *(scratch / name for name in (*FILES, MANIFEST))):
            new.replace(folder / new.relative_to(scratch))
        cache.prune()


def _set_aside(folder: Path, aside: Path) -> None:
    """Move all earlier results or none, since Windows will not move a file that a program has open."""
    aside.mkdir()
    shutil.copyfile(folder / MANIFEST, aside / MANIFEST)
    ensembles = folder.glob(f"{ENSEMBLES}/[0-9][0-9][0-9][0-9]*.nc")
    with ExitStack() as undo:
        undo.callback((aside / MANIFEST).replace, folder / MANIFEST)
        _write_manifest(folder / MANIFEST, complete=False)
        for old in filter(Path.is_file, [*(folder / name for name in (*FILES, *_SIDECARS)), *ensembles]):
            undo.callback(old.replace(aside / old.name).replace, old)
        undo.pop_all()


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    """Name the folder in an error, and not the scratch file that met it."""
    try:
        yield
    except (OSError, OutputError) as error:
        cause = error.__cause__ if isinstance(error, OutputError) else error
        if not isinstance(cause, OSError):
            raise
        raise OutputError(
            f"Cannot write to {folder} ({cause.strerror or cause}), so mend that and run again to resume."
        ) from error


def _check_folder(folder: Path, inputs: Iterable[StrPath]) -> None:
    for name in (*FILES, MANIFEST):
        check_output(folder / name, inputs=inputs)
    if (folder / MANIFEST).exists():
        _check_manifest(folder / MANIFEST)
    elif taken := [name for name in (*FILES, CACHE, ENSEMBLES) if (folder / name).exists()]:
        raise OutputError(f"{folder} holds a {taken[0]} that no assessment wrote, so choose another folder.")
    else:
        _write_manifest(folder / MANIFEST, complete=False)


def _write_manifest(path: Path, **facts: Any) -> None:
    with replacing(path) as scratch:
        scratch.write_text(
            json.dumps({"format_version": FORMAT_VERSION, **facts}, indent=2), encoding="utf-8"
        )


def _check_manifest(path: Path) -> None:
    try:
        version = json.loads(path.read_bytes()).get("format_version")
    except (ValueError, AttributeError) as error:
        raise FormatError(f"{path} is damaged, or is no assessment's, so choose another folder.") from error
    check_version(version, FORMAT_VERSION, path=path, kind="assessment")
