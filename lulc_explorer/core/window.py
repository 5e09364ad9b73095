"""Rectangles of pixels, and the arithmetic on them."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Flags = NDArray[np.bool_]


class Window(NamedTuple):
    """Rows and columns with explicit ends. It indexes an array, a `Land` or a `Grid` as it is."""

    rows: slice
    columns: slice

    @classmethod
    def at(cls, corner: Iterable[int], shape: Iterable[int]) -> "Window":
        return cls(*(slice(int(at), int(at + size)) for at, size in zip(corner, shape, strict=True)))

    @classmethod
    def whole(cls, shape: Iterable[int]) -> "Window":
        return cls.at((0, 0), shape)

    @classmethod
    def bounding(cls, flags: Flags) -> "Window":
        """The smallest window that holds every true pixel. It is empty if there is none."""
        rows = np.flatnonzero(flags.any(1))
        if not len(rows):
            return cls.whole((0, 0))
        columns = np.flatnonzero(flags[rows[0] : rows[-1] + 1].any(0))
        return cls(*(slice(int(at[0]), int(at[-1]) + 1) for at in (rows, columns)))

    @classmethod
    def union(cls, windows: Iterable["Window"]) -> "Window":
        """The smallest window that holds all of them."""
        sides = zip(*windows, strict=True)
        return cls(*(slice(min(p.start for p in parts), max(p.stop for p in parts)) for parts in sides))

    @property
    def corner(self) -> tuple[int, int]:
        return self.rows.start, self.columns.start

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.stop - self.rows.start, self.columns.stop - self.columns.start

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    def shifted(self, down: int, right: int) -> "Window":
        return Window.at((self.rows.start + down, self.columns.start + right), self.shape)

    def relative_to(self, outer: "Window") -> "Window":
        """The same pixels, counted from the corner of `outer`."""
        return self.shifted(-outer.rows.start, -outer.columns.start)

    def scaled(self, factor: int) -> "Window":
        """The same ground on a grid that is `factor` times finer."""
        return Window(*(slice(part.start * factor, part.stop * factor) for part in self))

    def clipped(self, shape: Sequence[int]) -> "Window":
        """The part that lies on an array of this shape, which may be empty."""
        return Window(
            *(
                slice(min(max(part.start, 0), size), min(max(part.stop, 0), size))
                for part, size in zip(self, shape, strict=True)
            )
        )

    def padded(self, pixels: int, shape: Sequence[int] | None = None) -> "Window":
        """With a margin, cut at the edges of an array of `shape` if that is given."""
        wider = Window(*(slice(part.start - pixels, part.stop + pixels) for part in self))
        return wider if shape is None else wider.clipped(shape)

    def tiles(self, side: int) -> Iterator["Window"]:
        """Windows of at most `side` by `side` pixels that cover this one, in row order."""
        cuts = ([slice(at, min(at + side, p.stop)) for at in range(p.start, p.stop, side)] for p in self)
        return (Window(*parts) for parts in product(*cuts))
