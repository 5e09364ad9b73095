"""Downloaded tiles on disk. A tile is there whole or not at all, so reading needs no lock."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from io import BytesIO
from pathlib import Path
from typing import NamedTuple
from zipfile import ZipFile

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from lulc_explorer.core.files import replacing
from lulc_explorer.errors import OutputError
from lulc_explorer.store.grid import Grid
from lulc_explorer.store.messages import ZIP_DAMAGE

_FORMAT = "nlcd-v1"


class Tile(NamedTuple):
    codes: NDArray[np.uint8]
    fetched: date


@dataclass(frozen=True)
class TileCache:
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
            # np.load may stop short of a member's end, which is where its checksum is tested.
            with ZipFile(self._path(grid, year)) as stored:
                codes, day = (np.load(BytesIO(stored.read(f"{name}.npy"))) for name in Tile._fields)
            tile = Tile(codes, date.fromisoformat(str(day)))
        except (OSError, ValueError, KeyError, *ZIP_DAMAGE):
            return None
        return tile if tile.codes.shape == grid.shape else None

    def put(self, grid: Grid, year: int, tile: Tile) -> None:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)  # it may have been deleted during the download
            with replacing(self._path(grid, year)) as scratch:
                np.savez_compressed(scratch, codes=tile.codes, fetched=tile.fetched.isoformat())
        except (OSError, OutputError) as error:
            raise self._unwritable(error.__cause__ or error) from error

    def _unwritable(self, error: BaseException) -> OutputError:
        cause = getattr(error, "strerror", None) or "it is read-only"
        return OutputError(f"Cannot write the cache in {self.root} ({cause}), so set LULC_CACHE_DIR.")

    @contextmanager
    def downloading(self) -> Iterator[None]:
        """One download at a time among all who share the cache: the service fails more often in parallel."""
        lock = FileLock(self.folder / "download.lock")
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except OSError as error:
            raise self._unwritable(error) from error
        try:
            yield
        finally:
            lock.release()
