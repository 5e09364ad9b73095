"""What the user is told: questions about an ambiguous file, notes on a result, and common refusals."""

import math
import warnings
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from lulc_explorer.core.files import StrPath
from lulc_explorer.errors import LulcError, LulcWarning, MapError, MaskError, TooLargeError

ZIP_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeDecodeError)
"""What zipfile raises. RuntimeError is for passwords and unknown methods."""


class Question(LulcError):
    """The file is ambiguous. Call again with `option` set, to one of `choices` if there are any."""

    def __init__(self, message: str, option: str = "", choices: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.option, self.choices = option, tuple(choices)


class MapQuestion(Question, MapError):
    """A question about a map: its ``band`` or ``crs``."""


class OutlineQuestion(Question, MaskError):
    """A question about an outline: its ``layer``, ``crs`` or ``buffer``."""


def warn_notes(notes: Sequence[str]) -> dict[str, str]:
    """Warn of each note, and return them as an attribute for callers that cannot catch warnings."""
    for note in notes:
        warnings.warn(note, LulcWarning, stacklevel=3)
    return {"note": " ".join(notes)} if notes else {}


@contextmanager
def reading(path: StrPath, error: type[LulcError]) -> Iterator[None]:
    """Put a missing or unreadable file, or a broken zip, in one sentence."""
    try:
        yield
    except OSError as cause:
        raise error(f"Cannot read {path}: {cause.strerror or cause}.") from cause
    except ZIP_DAMAGE as cause:
        raise error(f"{Path(path).name} is damaged, encrypted or not an ordinary zip.") from cause


def check_size(name: str, size: int, limit: int, verb: str = "is") -> None:
    if size > limit:
        megabytes = math.ceil(size / 2**20)
        raise TooLargeError(f"{name} {verb} {megabytes:,} MB, and the limit is {limit // 2**20:,} MB.")


def listed(items: Iterable[object], most: int = 8) -> str:
    names = [str(item)[:60] for item in items]
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
