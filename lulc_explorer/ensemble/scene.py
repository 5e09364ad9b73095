"""A piece of map with an area to complete and the rules for filling it, as plain arrays."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy import ndimage

from lulc_explorer.core.area import Area
from lulc_explorer.core.land import Land
from lulc_explorer.core.window import Flags, Window
from lulc_explorer.legend import UNKNOWN
from lulc_explorer.models.regional import RegionalPrior

MARGIN = 20
"""Pixels around the mask's bounding box that an ensemble holds and that its statistics take in."""


def lines_near(flags: Flags, pixels: int) -> tuple[NDArray[np.intp], ...]:
    """An index that leaves out the rows and columns further than `pixels` from every flag."""
    return np.ix_(*(ndimage.maximum_filter(flags.any(axis), 2 * pixels + 1) for axis in (1, 0)))


@dataclass(frozen=True, eq=False)
class Scene:
    """What `inpaint` works on once the map is read. Its arrays have the shape of its land.

    Attributes
    ----------
    land
        The truth. Models see only its `evidence`.
    area
        The pixels to complete.
    keep, forbid
        Codes that are never drawn. Observed pixels of `keep` also stay under the mask.
    keep_area
        Where observed pixels stay, whatever their class.
    verges
        Per pixel of the area, whether it lies along a cut-out. Those stay whenever any class is kept.
    paint
        Class indices that are fixed under the mask, and `UNKNOWN` elsewhere.
    hide
        Land outside the mask that is no evidence.
    unconditional
        Whether all land outside the mask is hidden.
    lines
        Where known roads and rivers run, by their group in the legend.
    outline
        The shape that the area was made from, in the map's CRS, for the ensemble to record.
    prior
        What the covariates say in a region around the land. Without it, a model learns that for each gap.
    """

    land: Land
    area: Area
    keep: tuple[int, ...] = ()
    forbid: tuple[int, ...] = ()
    keep_area: Flags | None = None
    paint: NDArray[np.uint8] | None = None
    hide: Flags | None = None
    unconditional: bool = False
    lines: Mapping[str, Flags] = field(default_factory=dict)
    outline: shapely.Geometry | None = None
    prior: RegionalPrior | None = None
    verges: Flags | None = None

    @cached_property
    def mask(self) -> Flags:
        return self.area.mask(self.land.shape)

    @cached_property
    def window(self) -> Window:
        """The ensemble's grid, over which the statistics are taken."""
        return self.area.window.padded(MARGIN, self.land.shape)

    @cached_property
    def observed(self) -> NDArray[np.uint8]:
        """The true class of each pixel of the area."""
        return self.land.classes[*self.area.pixels.T]

    @cached_property
    def given(self) -> NDArray[np.uint8]:
        """The class that each pixel of the area keeps or is painted, and `UNKNOWN` where it is drawn."""
        kept = self.land.legend.among(self.keep)[self.observed]
        if self.keep_area is not None:
            kept |= self.keep_area[*self.area.pixels.T]
        if self.keep and self.verges is not None:
            kept |= self.verges
        given = np.where(kept, self.observed, np.uint8(UNKNOWN))
        if self.paint is None:
            return given
        painted = self.paint[*self.area.pixels.T]
        return np.where(painted == UNKNOWN, given, painted)

    @cached_property
    def fill(self) -> Flags:
        """The pixels that a model draws."""
        return self.area.only(self.given == UNKNOWN).mask(self.land.shape)

    @cached_property
    def crossing_lines(self) -> list[str]:
        """The groups whose known lines run through a pixel to draw."""
        return [group for group, line in self.lines.items() if line[self.fill].any()]

    @cached_property
    def evidence(self) -> Land:
        """All that a model may see."""
        hide = np.True_ if self.unconditional else self.hide
        evidence = self.land.erased(self.mask if hide is None else self.mask | hide)
        evidence.classes[*self.area.pixels.T] = self.given
        return evidence

    def complete(self, drawn: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """Maps of `window`, shaped (member, y, x), from what `sample` drew."""
        common = self.land.classes[self.window].copy()
        common[self.mask[self.window]] = self.given
        maps = np.repeat(common[None], len(drawn), 0)
        maps.reshape(len(drawn), -1)[:, np.flatnonzero(self.fill[self.window])] = drawn
        return maps

    def closed_up(self) -> Self:
        """Only the land within `MARGIN` of the mask, for measuring scattered gaps. `fill` keeps its order."""
        lines = lines_near(self.mask, MARGIN + 1)  # the spare line keeps distant parts from touching
        mask = self.mask[lines]
        return replace(
            self,
            land=replace(self.land, covariates=())[lines].erased(
                ~ndimage.maximum_filter(mask, 2 * MARGIN + 1)
            ),
            area=replace(Area.from_raster(mask), shares=self.area.shares),
            keep_area=None if self.keep_area is None else self.keep_area[lines],
            paint=None if self.paint is None else self.paint[lines],
            hide=None,
            lines={},
        )

    def moved(self, outline: Flags, top: int, left: int, *, context: int) -> Self:
        """The same rules with `outline` as the mask, its corner at (`top`, `left`), and this mask hidden.

        The new scene is cut down to what a model of this `context` needs, so it is cheap on a large map.
        """
        part = Window.at((top, left), outline.shape).padded(max(context, MARGIN), self.land.shape)
        return replace(
            self,
            land=self.land[part],
            area=Area.from_raster(outline, (top, left)).within(part),
            keep_area=None if self.keep_area is None else self.keep_area[part],
            paint=None,
            outline=None,
            prior=None,
            verges=None,
            hide=self.mask[part] if self.hide is None else self.mask[part] | self.hide[part],
            lines={group: line[part] for group, line in self.lines.items()},
        )
