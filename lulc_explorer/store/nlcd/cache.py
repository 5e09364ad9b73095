"""Downloaded tiles on disk. A tile is there whole or not at all, so reading needs no lock."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile
from zlib import error as ZlibError

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from lulc_explorer.errors import OutputError
from lulc_explorer.files import replacing
from lulc_explorer.store.grid import Grid

_FORMAT = "nlcd-v1"


class Tile(NamedTuple):
    codes: NDArray[np.uint8]
    fetched: date


@dataclass(frozen=True)
class Cache:
    """The tiles of one service address."""

    root: Path
    url: str

    @property
    def folder(self) -> Path:
        return self.root / _FORMAT / hashlib.sha256(self.url.encode()).hexdigest()[:12]

    def _path(self, grid: Grid, year: int) -> Path:
        return self.folder / f"{year}_{grid.transform.c:.0f}_{grid.transform.f:.0f}.npz"

    def get(self, grid: Grid, year: int) -> Tile | None:
        """The tile, unless it is absent or fails its checksum."""
        try:
            with self._path(grid, year).open("rb") as file, np.load(file) as stored:
                tile = Tile(stored["codes"], date.fromisoformat(str(stored["fetched"])))
        except (OSError, ValueError, KeyError, EOFError, BadZipFile, ZlibError):
            return None
        return tile if tile.codes.shape == grid.shape else None

    def put(self, grid: Grid, year: int, tile: Tile) -> None:
        with replacing(self._path(grid, year)) as scratch:
            np.savez_compressed(scratch, codes=tile.codes, fetched=tile.fetched.isoformat())

    @contextmanager
    def downloading(self) -> Iterator[None]:
        """One download at a time among all who share the cache: the service fails more often in parallel."""
        lock = FileLock(self.folder / "download.lock")
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except OSError as error:
            raise OutputError(
                f"Cannot write the cache in {self.root} ({error.strerror}), so set LULC_CACHE_DIR."
            ) from error
        try:
            yield
        finally:
            lock.release()
