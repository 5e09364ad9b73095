"""The default model behind the `Inpainter` protocol."""

import copy
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import islice
from pathlib import Path
from threading import Event
from typing import NamedTuple, Self

import numba
import numpy as np
import torch
from numpy.typing import NDArray

from lulc_explorer.core.files import StrPath
from lulc_explorer.legend import UNKNOWN, Legend
from lulc_explorer.models.neighborhood import compiled
from lulc_explorer.models.neighborhood.anchor import Anchor, anchor_to_rim
from lulc_explorer.models.neighborhood.config import NeighborhoodConfig
from lulc_explorer.models.neighborhood.network import NeighborhoodNetwork
from lulc_explorer.models.neighborhood.scene import Layout, identify, lay_out
from lulc_explorer.models.neighborhood.tensors import Walks
from lulc_explorer.models.neighborhood.variation import Variation, vary
from lulc_explorer.models.protocol import Batch, Problem, batches
from lulc_explorer.models.weights import Weights

SHIPPED_WEIGHTS = Path(__file__).with_name("weights.safetensors")

# A batch on the CPU is a few hundredths of a second of work for one core.
CPU_BATCH_PIXELS = 4_000

# A GPU draws one pixel of every member at a time, so it gains nothing on a very large hole.
GPU_HOLE_PIXELS, GPU_CANVAS_PIXELS, GPU_BATCH_PIXELS = 50_000, 1_000_000, 2**27
GPU_FIRST_BATCH = 64


class Neighborhood:
    """Draws hidden pixels one at a time, each from a small network that sees the land around it.

    Parameters
    ----------
    weights
        A file from `lulc train`.
    """

    name = "neighborhood"
    context = 128

    def __init__(self, weights: StrPath = SHIPPED_WEIGHTS) -> None:
        stored = Weights.read(weights)
        self.weights_hash = stored.hash
        self.config = NeighborhoodConfig.of(stored)
        self._network = stored.restore(lambda: NeighborhoodNetwork(self.config)).requires_grad_(False)
        self._layers = compiled.flatten(self._network)
        self._on_device: NeighborhoodNetwork | None = None

    def on_device(self, device: str) -> Self:
        """The same model, sampling with compiled kernels on ``"cpu"`` and with the torch walk on a GPU."""
        moved = copy.copy(self)
        moved._on_device = None if device == "cpu" else copy.deepcopy(self._network).to(device)
        return moved

    def check(self, legend: Legend, pixel_size: float | None) -> None:
        """It serves any legend and any pixel size."""

    def sample(self, problem: Problem, seed: int, temperature: float, cancel: Event) -> Iterator[Batch]:
        scene, character = self._prepare(problem)
        suits_gpu = len(scene.position) <= GPU_HOLE_PIXELS and len(scene.canvas) <= GPU_CANVAS_PIXELS
        draw = self._draw_in_torch if self._on_device and suits_gpu else self._draw_compiled
        anchor = anchor_to_rim(self.config, scene)
        run = _Run(self.config, scene, character, anchor, problem.members, seed, float(temperature), cancel)
        for drawn in draw(run):
            members = np.repeat(problem.classes[None], len(drawn), 0)
            members.reshape(len(drawn), -1)[:, scene.source] = drawn
            yield Batch(members)

    def log_prob(self, tiles: NDArray[np.uint8], legend: Legend, pixel_size: float | None) -> NDArray:
        def of(tile: NDArray[np.uint8]) -> float:
            hidden, allowed = np.full_like(tile, UNKNOWN), np.ones(len(legend), bool)
            scene, character = self._prepare(Problem(hidden, tile != UNKNOWN, legend, allowed, pixel_size, 1))
            truth = tile.ravel()[scene.source]
            steps = compiled.probabilities(scene, self._layers, character, truth)
            return np.log(steps[np.arange(len(truth)), truth], dtype=np.float64).sum()

        with ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS) as pool:
            return np.array(list(pool.map(of, tiles)))

    def _prepare(self, problem: Problem) -> tuple[Layout, NDArray[np.float32]]:
        names = identify(problem.legend, self.config.classes)
        scene = lay_out(problem, names=names)
        character = self._network.characterize(torch.from_numpy(scene.traits), torch.from_numpy(names))
        return scene, character.numpy()

    def _draw_compiled(self, run: "_Run") -> Iterator[NDArray[np.uint8]]:
        cores, stop = numba.config.NUMBA_NUM_THREADS, np.zeros(1, bool)

        def draw(batch: range) -> NDArray[np.uint8]:
            return compiled.draw(run.scene, self._layers, run.character, run.anchor, run.vary(batch), stop)

        size = int(np.clip(CPU_BATCH_PIXELS // len(run.scene.position), 1, 32))
        waiting = batches(run.members, first=size, largest=size)
        running: deque[Future] = deque()
        with ThreadPoolExecutor(cores) as pool:
            try:
                while not run.cancel.is_set():
                    running += [
                        pool.submit(draw, batch) for batch in islice(waiting, 3 * cores - len(running))
                    ]
                    if not running:
                        return
                    if wait([running[0]], timeout=0.05).done:
                        yield running.popleft().result()
            finally:
                stop[0] = True

    def _draw_in_torch(self, run: "_Run") -> Iterator[NDArray[np.uint8]]:
        assert self._on_device
        largest = min(GPU_BATCH_PIXELS // len(run.scene.canvas), 1024)
        # Whole batches even for a few members, since rounding can depend on a batch's shape.
        for batch in batches(run.members + largest, first=GPU_FIRST_BATCH, largest=largest):
            if batch.start >= run.members:
                return
            walks = Walks(run.scene, self._on_device, run.character, len(batch))
            drawn = walks.draw(run.anchor, run.vary(batch), run.cancel)
            if run.cancel.is_set():
                return
            yield drawn[: run.members - batch.start]


class _Run(NamedTuple):
    config: NeighborhoodConfig
    scene: Layout
    character: NDArray[np.float32]
    anchor: Anchor
    members: int
    seed: int
    temperature: float
    cancel: Event

    def vary(self, members: range) -> Variation:
        return vary(self.config, self.scene, self.anchor, members, self.seed, self.temperature)
