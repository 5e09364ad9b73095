"""Drawing members on a GPU: torch holds the memory and the streams, and numba-cuda runs the kernel."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numba import cuda
from numpy.typing import NDArray

from lulc_explorer.models.compiling import cached
from lulc_explorer.models.neighborhood import drawing, warp
from lulc_explorer.models.neighborhood.drawing import Studio
from lulc_explorer.models.neighborhood.variation import Variation
from lulc_explorer.models.neighborhood.walk import Lines

# A launch is a fraction of a second, so that a run can be cancelled and a display's watchdog stays quiet.
LAUNCH_STEPS = 2048
FEWEST_BLOCKS = 128  # numba warns of fewer


class WarpSampler:
    """`drawing.draw` on one GPU. Each call has a stream of its own, so threads and visitors share the GPU."""

    def __init__(self, device: str, trial: tuple[Studio, Lines, Variation]) -> None:
        import numba_cuda  # noqa: F401 - without it, numba falls back to a target that it has given up

        self._trial, self._device = trial, torch.device(device)
        self._idle: list[torch.cuda.Stream] = []

    def drawer(
        self, studio: Studio
    ) -> Callable[[Lines, Variation, NDArray[np.bool_]], tuple[NDArray, NDArray]]:
        """`drawing.draw` for this studio, which stays on the GPU as long as the result is kept."""
        with self._stream() as stream:
            held = self._moved(studio)
            stream.synchronize()
        return partial(self._draw, held, drawing.begin_draft(studio.layout))

    def _draw(
        self,
        studio: Studio,
        draft: drawing.Draft,
        lines: Lines,
        variation: Variation,
        stop: NDArray[np.bool_],
    ) -> tuple[NDArray[np.uint8], NDArray[np.float64]]:
        members, pixels = variation.chances.shape
        with self._stream() as stream:
            drawn = torch.zeros((members, pixels), dtype=torch.uint8, device=self._device)
            sums = torch.zeros(members, dtype=torch.float64, device=self._device)
            own = self._moved(lines), self._moved(variation), self._moved(draft, members)
            results = [cuda.as_cuda_array(tensor, sync=False) for tensor in (drawn, sums)]
            blocks = max(members, FEWEST_BLOCKS)
            kernel = _kernel(len(studio.layout.kinds) <= warp.ROOM)
            launch = kernel[blocks, warp.LANES, cuda.external_stream(stream.cuda_stream), warp.LIST_BYTES]
            for done in range(0, pixels, LAUNCH_STEPS):
                if stop[0]:
                    break
                launch(studio, *own, *results, min(LAUNCH_STEPS, pixels - done))
                stream.record_event(torch.cuda.Event(blocking=True)).synchronize()  # asleep, not spinning
            return drawn.cpu().numpy(), sums.cpu().numpy()

    def disagreement(self) -> float:
        studio, lines, variation = self._trial
        going = np.zeros(1, bool)
        found = self.drawer(studio)(lines, variation, going)
        expected = drawing.draw(studio, lines, variation, going)
        return max(
            float(abs(one - other.astype(float)).max()) for one, other in zip(found, expected, strict=True)
        )

    @contextmanager
    def _stream(self) -> Iterator[torch.cuda.Stream]:
        """numba joins the context that torch makes current. Streams keep memory, so they are reused."""
        try:
            stream = self._idle.pop()
        except IndexError:
            stream = torch.cuda.Stream(self._device)
        with torch.cuda.device(self._device), torch.cuda.stream(stream):
            yield stream
        self._idle.append(stream)

    def _moved(self, value: Any, copies: int = 0) -> Any:
        def move(array: NDArray) -> Any:
            tensor = torch.tensor(array, device=self._device)
            tensor = tensor.expand(copies, *array.shape) if copies else tensor
            return cuda.as_cuda_array(tensor.contiguous(), sync=False)

        return map_arrays(move, value)


def map_arrays(change: Callable[[NDArray], Any], value: Any) -> Any:
    """Nested named tuples, with each array changed."""
    if isinstance(value, np.ndarray):
        return change(value)
    return value._make(map_arrays(change, part) for part in value) if hasattr(value, "_make") else value


@cache
def _kernel(few_classes: bool) -> Any:
    kernel = warp.build_kernel(few_classes=few_classes, cache=True)
    return cached(lambda built: built, Path(__file__).parent)(kernel)
