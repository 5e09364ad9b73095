"""Errors that an interface can put to the user as a question, and notes that travel with a result."""

import warnings
from collections.abc import Iterable, Sequence

from lulc_explorer.errors import LulcError, LulcWarning, MapError, MaskError


class Question(LulcError):
    """The file is ambiguous. Call again with `option` set, to one of `choices` if there are any."""

    def __init__(self, message: str, option: str = "", choices: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.option, self.choices = option, tuple(choices)


class MapQuestion(Question, MapError):
    """A question about a map: its ``band`` or ``crs``."""


class OutlineQuestion(Question, MaskError):
    """A question about an outline: its ``layer``, ``crs`` or ``buffer``."""


def tell(notes: Sequence[str]) -> dict[str, str]:
    """Warn of each note, and return them as an attribute for callers that cannot catch warnings."""
    for note in notes:
        warnings.warn(note, LulcWarning, stacklevel=3)
    return {"note": " ".join(notes)} if notes else {}


def listed(items: Iterable[object], most: int = 8) -> str:
    names = [str(item)[:60] for item in items]
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
