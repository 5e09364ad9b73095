"""The kind of map that a set of weights has learned, and what to do with any other."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lulc_explorer.errors import FormatError, ModelError
from lulc_explorer.legend import UNKNOWN, Legend

TOLERANCE = math.sqrt(2)
"""How far pixel sizes may differ. It is the least ratio that lets every finer map be coarsened to fit."""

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
class Domain:
    """The network's classes are those of `legend`, in order. `pixel_size` is in metres."""

    legend: Legend
    pixel_size: float

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        size = config.get("pixel_size")
        if not isinstance(size, int | float) or not 0 < size < math.inf:
            raise FormatError("The pixel size stored with these pixelcnn weights is damaged.")
        return cls(Legend.from_json(config.get("legend", "")), float(size))

    def to_config(self) -> dict[str, Any]:
        return {"legend": self.legend.to_json(), "pixel_size": self.pixel_size}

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
        if size > self.pixel_size * TOLERANCE:
            raise ModelError(f"{fault}, so coarsen it less if you can, {OTHER_WAYS}.")

    def translate(self, classes: NDArray[np.uint8], legend: Legend) -> NDArray[np.uint8]:
        """Indices into `legend` as the network's own."""
        table = np.full(UNKNOWN + 1, UNKNOWN, np.uint8)
        table[: len(legend)] = self.legend.index(legend.codes)
        return table[classes]
