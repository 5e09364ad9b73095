"""pyAgrum reads and writes only by a file's name."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyagrum as gum

from lulc_explorer.errors import OutputError


@contextmanager
def scratch_file(name: str) -> Iterator[Path]:
    """A path in a temporary folder, which is gone when the block ends."""
    try:
        with tempfile.TemporaryDirectory() as folder:
            yield Path(folder) / name
    except (OSError, gum.GumIOError) as error:
        raise OutputError(
            "Cannot write in the folder for temporary files, so check that it has room."
        ) from error
