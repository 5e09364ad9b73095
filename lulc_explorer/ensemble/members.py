"""The members' maps. They differ only where they were drawn, so wide ones are made when they are read."""

import uuid
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lulc_explorer.ensemble.scene import Scene
from lulc_explorer.legend import UNKNOWN

WIDE_PIXELS = 2**22
"""An ensemble on a larger grid than this is wide, as scattered gaps make it."""

BAND = 1024
"""How many rows of a wide member are made at once."""


class Members:
    """Class codes shaped (member, y, x) over a scene's window, where the map holds `observed`."""

    def __init__(self, scene: Scene, observed: NDArray, samples: int) -> None:
        self.codes = scene.legend.codes.astype(observed.dtype)
        self.pixels = np.flatnonzero(scene.fill[scene.window])
        self.common = observed
        if scene.paint is not None:
            paint = scene.paint[scene.window]
            painted = scene.mask[scene.window] & (paint != UNKNOWN)
            self.common = observed.copy()
            self.common[painted] = self.codes[paint[painted]]
        self.is_wide = observed.size > WIDE_PIXELS
        self._held, self._count = (
            np.empty((0 if self.is_wide else samples, *observed.shape), observed.dtype),
            0,
        )

    def maps(self, drawn: NDArray[np.uint8]) -> Any:
        """The maps of all the members `drawn` so far: a Dask array if they are wide."""
        if self.is_wide:
            return self._lazy(drawn)
        for member in range(self._count, len(drawn)):
            self._held[member] = self._rows(drawn[member], 0, len(self.common))
        self._count = len(drawn)
        return self._held[: len(drawn)]

    def _lazy(self, drawn: NDArray[np.uint8]) -> Any:
        import dask.array

        name, shape = f"members-{uuid.uuid4().hex}", (len(drawn), *self.common.shape)
        chunks = dask.array.core.normalize_chunks((1, BAND, -1), shape)
        tasks = {
            (name, member, band, 0): (partial(self._rows, values, band * BAND, (band + 1) * BAND),)
            for member, values in enumerate(drawn)
            for band in range(len(chunks[1]))
        }
        return dask.array.Array(tasks, name, chunks, self.common.dtype)

    def _rows(self, drawn: NDArray[np.uint8], top: int, bottom: int) -> NDArray:
        land, width = self.common[None, top:bottom].copy(), self.common.shape[1]
        inside = slice(*self.pixels.searchsorted([top * width, bottom * width]))
        land.put(self.pixels[inside] - top * width, self.codes[drawn[inside]])
        return land
