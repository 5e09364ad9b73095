"""What is stored with pixelcnn weights: their sizes, their constants and the kind of map that they know."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lulc_explorer.errors import ModelError
from lulc_explorer.legend import UNKNOWN, Legend
from lulc_explorer.models.weights import ModelConfig

OTHER_WAYS = "use the neighborhood model, or train weights on such maps with `lulc train --model pixelcnn`"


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
    """Both networks have one block for each."""
    legend: Legend
    """The networks' classes, in order."""
    pixel_size: float
    """In metres."""
    classes: int = 20
    """The most classes that the networks have room for."""
    squeezed: int = 16
    """The width of squeeze-and-excite."""
    tile: int = 40
    """The side, in pixels, of the tiles that the networks learn from and fill."""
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

    def __post_init__(self) -> None:
        # The compiled sampler checks no index, and some of these show in no tensor's shape.
        self.require(1 <= self.core <= self.tile <= 512, "core must be from 1 to tile, and tile at most 512")
        self.require(
            len(self.dilations) > 0 and all(1 <= step <= self.tile for step in self.dilations),
            f"dilations must be from 1 to {self.tile}",
        )
        self.require(self.kernel % 2 == 1, "kernel must be odd")
        self.require(len(self.legend) <= self.classes <= UNKNOWN, "classes must hold the legend")
        self.require(0 <= self.grounded <= 1 and self.most_unseen >= 0, "shares must be from 0 to 1")
        self.require(self.pixel_size > 0 and self.tolerance >= 1, "pixel_size or tolerance is too small")

    def check(self, legend: Legend, pixel_size: float | None) -> None:
        """Raise `ModelError`, with the remedy, unless such a map is of this kind."""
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
        size = require_size(pixel_size)
        fault = f"These pixelcnn weights know {self.pixel_size:.4g} m pixels and this map's are {size:.4g} m"
        if (factor := nearest_factor(size, self.pixel_size)) > 1:
            raise ModelError(
                f"{fault}, so coarsen it with --coarsen {factor} or coarsen={factor}.", coarsen=factor
            )
        if size > self.pixel_size * self.tolerance:
            raise ModelError(f"{fault}, so coarsen it less if you can, {OTHER_WAYS}.")

    def translate(self, classes: NDArray[np.uint8], legend: Legend) -> NDArray[np.uint8]:
        """Indices into `legend` as the network's own."""
        table = np.full(UNKNOWN + 1, UNKNOWN, np.uint8)
        table[: len(legend)] = self.legend.index(legend.codes)
        return table[classes]
