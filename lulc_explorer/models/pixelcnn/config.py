"""What is stored with pixelcnn weights: their sizes, their constants and the kind of map that they know."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lulc_explorer.core.holes import TILE
from lulc_explorer.errors import ModelError
from lulc_explorer.legend import UNKNOWN, Legend
from lulc_explorer.models.weights import ModelConfig

OTHER_WAYS = "use the neighborhood model, or train weights on such maps with `lulc train --model pixelcnn`"
PIXEL_SIZES = (10.0, 300.0)
"""The range that general networks tell apart, in metres."""
CONDITIONS = 4


def nearest_factor(pixel_size: float, wanted: float) -> int:
    """The coarsening that brings `pixel_size` closest, as a ratio, to `wanted`."""
    below = max(int(wanted / pixel_size), 1)
    return min(below, below + 1, key=lambda factor: abs(math.log(pixel_size * factor / wanted)))


def require_size(pixel_size: float | None) -> float:
    if pixel_size is None:
        raise ModelError(
            "pixelcnn needs the size of a pixel and this map has no CRS, "
            "so open it with its CRS (crs=...), or use the neighborhood model."
        )
    return pixel_size


@dataclass(frozen=True)
class PixelCNNConfig(ModelConfig):
    """The defaults are what weights of format 1 get."""

    model = "pixelcnn"

    filters: int
    kernel: int
    dilations: tuple[int, ...]
    """The autoregressive network has one block for each."""
    legend: Legend
    """The networks' classes, in order."""
    pixel_size: float
    """In metres. General networks take it for a map that has none."""
    classes: int = 20
    """The most classes that the networks have room for."""
    squeezed: int = 16
    """The width of squeeze-and-excite."""
    tile: int = 40
    """The side, in pixels, of the tiles that the networks learn from and fill. General ones go down to 40."""
    core: int = 24
    """The most that one window fills along a side. The rest of its tile is context."""
    grounded: float = 0.9
    """A flip is used if it enters the hole from known land this often, as a share of the best flip."""
    most_unseen: float = 0.02
    """The share of visible pixels that may be of classes absent from training. They count as unknown."""
    tolerance: float = math.sqrt(2)
    """How far pixel sizes may differ. The root of 2 lets every finer map be coarsened to fit."""
    preset: str = "small"
    """The recipe that further training follows."""
    general: bool = False
    """Whether the networks are told a map's pixel size and whether it is foreign, and so serve any."""
    auxiliary_filters: int = 0
    auxiliary_dilations: tuple[int, ...] = ()
    """Without these two, the auxiliary network takes the sizes of the other."""
    temperature: float = 1.0
    """It multiplies the user's."""
    temperature_spread: float = 0.0
    """The standard deviation, among members, of the temperature's log."""
    class_spread: float = 0.0
    """The standard deviation of what each member adds to each class's logit."""

    def __post_init__(self) -> None:
        # The compiled sampler checks no index, and some of these show in no tensor's shape.
        self.require(1 <= self.core <= self.tile <= 512, "core must be from 1 to tile, and tile at most 512")
        self.require(
            len(self.dilations) > 0
            and all(1 <= step <= self.tile for step in self.dilations + self.auxiliary_dilations),
            f"dilations must be from 1 to {self.tile}",
        )
        self.require(self.kernel % 2 == 1, "kernel must be odd")
        self.require(len(self.legend) <= self.classes <= UNKNOWN, "classes must hold the legend")
        self.require(0 <= self.grounded <= 1 and self.most_unseen >= 0, "shares must be from 0 to 1")
        self.require(self.pixel_size > 0 and self.tolerance >= 1, "pixel_size or tolerance is too small")
        self.require(
            0.1 <= self.temperature <= 10
            and 0 <= self.temperature_spread <= 1
            and 0 <= self.class_spread <= 10,
            "temperature or a spread is out of range",
        )

    @property
    def smallest_tile(self) -> int:
        return min(TILE, self.tile) if self.general else self.tile

    def conditions(self, pixel_size: float | None, *, foreign: bool) -> NDArray[np.float32]:
        """What general networks are told of a map. It is `foreign` if its classes only resemble theirs."""
        scale = math.log(np.clip(pixel_size or self.pixel_size, *PIXEL_SIZES) / 30, 3)
        return np.array([1, min(scale, 0), max(scale, 0), foreign], np.float32)

    def check(self, legend: Legend, pixel_size: float | None) -> None:
        """Raise `ModelError`, with the remedy, unless such a map is of this kind."""
        if not self.legend.is_nlcd:  # any class can be matched to one of NLCD's
            self.check_legend(legend)
        if not self.general:
            self.check_size(pixel_size)

    def check_legend(self, legend: Legend) -> None:
        if legend.is_nlcd != self.legend.is_nlcd:
            raise ModelError(
                f"These pixelcnn weights know the legend {self.legend.name!r} and this map's is "
                f"{legend.name!r}, so {OTHER_WAYS}."
            )
        names = {entry.code: entry.name for entry in self.legend.classes}
        for entry in legend.classes:
            if entry.code not in names or (not legend.is_nlcd and entry.name != names[entry.code]):
                raise ModelError(
                    f"These pixelcnn weights have no class {entry.code} ({entry.name}), so {OTHER_WAYS}."
                )

    def check_size(self, pixel_size: float | None) -> None:
        size = require_size(pixel_size)
        fault = f"These pixelcnn weights know {self.pixel_size:.4g} m pixels and this map's are {size:.4g} m"
        if (factor := nearest_factor(size, self.pixel_size)) > 1:
            raise ModelError(
                f"{fault}, so coarsen it with --coarsen {factor} or coarsen={factor}.", coarsen=factor
            )
        if size > self.pixel_size * self.tolerance:
            raise ModelError(f"{fault}, so coarsen it less if you can, {OTHER_WAYS}.")
