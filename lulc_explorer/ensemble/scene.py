"""A piece of map with a mask and the rules for filling it, as plain arrays."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lulc_explorer.legend import UNKNOWN, Legend

MARGIN = 20
"""Pixels around the mask's bounding box that an ensemble holds and that its statistics take in."""

Window = tuple[slice, slice]
Flags = NDArray[np.bool_]


def bounding_box(flags: Flags) -> Window:
    rows, columns = np.flatnonzero(flags.any(1)), np.flatnonzero(flags.any(0))
    return slice(int(rows[0]), int(rows[-1]) + 1), slice(int(columns[0]), int(columns[-1]) + 1)


def grow(window: Window, pixels: int, shape: tuple[int, ...]) -> Window:
    """The window with a margin, cut at the edges of an array of this shape."""
    rows, columns = (
        slice(max(part.start - pixels, 0), min(part.stop + pixels, size))
        for part, size in zip(window, shape, strict=True)
    )
    return rows, columns


def lines_near(flags: Flags, pixels: int) -> tuple[NDArray[np.intp], ...]:
    """An index that leaves out the rows and columns further than `pixels` from every flag."""
    return np.ix_(*(ndimage.maximum_filter(flags.any(axis), 2 * pixels + 1) for axis in (1, 0)))


@dataclass(frozen=True, eq=False)
class Scene:
    """What `inpaint` works on once the map is read. All its arrays have one shape, (y, x).

    Attributes
    ----------
    truth
        Indices into ``legend.classes``, with `UNKNOWN` for nodata. Models never see it under the mask.
    mask
        The area to complete.
    pixel_size
        Metres on the ground, or None when the map has no CRS.
    keep, forbid
        Codes that are never drawn. Observed pixels of `keep` also stay under the mask.
    keep_area
        Where observed pixels stay, whatever their class.
    paint
        Class indices that are fixed under the mask, and `UNKNOWN` elsewhere.
    hide
        Land outside the mask that is no evidence.
    unconditional
        Whether all land outside the mask is hidden.
    """

    truth: NDArray[np.uint8]
    mask: Flags
    legend: Legend
    pixel_size: float | None
    keep: tuple[int, ...] = ()
    forbid: tuple[int, ...] = ()
    keep_area: Flags | None = None
    paint: NDArray[np.uint8] | None = None
    hide: Flags | None = None
    unconditional: bool = False

    @cached_property
    def window(self) -> Window:
        """The ensemble's grid, over which the statistics are taken."""
        return grow(bounding_box(self.mask), MARGIN, self.mask.shape)

    @cached_property
    def kept(self) -> Flags:
        """Pixels under the mask that stay as they were observed."""
        kept = np.isin(self.truth, self.legend.index(self.keep))
        if self.keep_area is not None:
            kept |= self.keep_area
        if self.paint is not None:
            kept &= self.paint == UNKNOWN
        return kept & self.mask & (self.truth != UNKNOWN)

    @cached_property
    def fixed(self) -> NDArray[np.uint8]:
        """What all members have in common, with `UNKNOWN` where they are drawn."""
        fixed = np.where(self.mask & ~self.kept, np.uint8(UNKNOWN), self.truth)
        if self.paint is not None:
            np.copyto(fixed, self.paint, where=self.mask & (self.paint != UNKNOWN))
        return fixed

    @cached_property
    def fill(self) -> Flags:
        """The pixels that a model draws."""
        return self.mask & (self.fixed == UNKNOWN)

    @cached_property
    def evidence(self) -> NDArray[np.uint8]:
        """All that a model may see."""
        hide = np.True_ if self.unconditional else self.hide
        return self.fixed if hide is None else np.where(hide & ~self.mask, np.uint8(UNKNOWN), self.fixed)

    def complete(self, drawn: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """Maps of `window`, shaped (member, y, x), from what `sample` drew."""
        maps = np.repeat(self.fixed[None, *self.window], len(drawn), 0)
        maps.reshape(len(drawn), -1)[:, np.flatnonzero(self.fill[self.window])] = drawn
        return maps

    def closed_up(self) -> Self:
        """Only the land within `MARGIN` of the mask, for measuring scattered gaps. `fill` keeps its order."""
        lines = lines_near(self.mask, MARGIN + 1)  # the spare line keeps distant parts from touching
        mask = self.mask[lines]
        return replace(
            self,
            truth=np.where(
                ndimage.maximum_filter(mask, 2 * MARGIN + 1), self.truth[lines], np.uint8(UNKNOWN)
            ),
            mask=mask,
            keep_area=None if self.keep_area is None else self.keep_area[lines],
            paint=None if self.paint is None else self.paint[lines],
            hide=None,
        )

    def moved(self, outline: Flags, top: int, left: int, *, context: int) -> Self:
        """The same rules with `outline` as the mask, its corner at (`top`, `left`), and this mask hidden.

        The new scene is cut down to what a model of this `context` needs, so it is cheap on a large map.
        """
        box = slice(top, top + outline.shape[0]), slice(left, left + outline.shape[1])
        part = grow(box, max(context, MARGIN), self.mask.shape)
        mask = np.zeros_like(self.mask[part])
        row, column = top - part[0].start, left - part[1].start
        mask[row : row + outline.shape[0], column : column + outline.shape[1]] = outline
        return replace(
            self,
            truth=self.truth[part],
            mask=mask,
            keep_area=None if self.keep_area is None else self.keep_area[part],
            paint=None,
            hide=self.mask[part] if self.hide is None else self.mask[part] | self.hide[part],
        )
