"""The default model behind the `Inpainter` protocol."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import islice
from pathlib import Path
from threading import Event

import numba
import numpy as np
import torch
from numpy.typing import NDArray

from lulc_explorer.files import StrPath
from lulc_explorer.legend import UNKNOWN, Legend
from lulc_explorer.models.neighborhood import compiled
from lulc_explorer.models.neighborhood.network import Network
from lulc_explorer.models.neighborhood.scene import Scene, identify, lay_out
from lulc_explorer.models.protocol import Batch, Problem, batches
from lulc_explorer.models.weights import Weights

SHIPPED_WEIGHTS = Path(__file__).with_name("weights.safetensors")

BATCH_PIXELS = 5_000


class Neighborhood:
    """Draws hidden pixels one at a time, each from a small network that sees the land around it."""

    name = "neighborhood"
    context = 128

    def __init__(self, weights: StrPath = SHIPPED_WEIGHTS) -> None:
        stored = Weights.read(weights)
        self.weights_hash = stored.hash
        self._network = stored.restore(lambda _config: Network()).requires_grad_(False)
        self._known = stored.config["classes"]
        self._layers = compiled.flatten(self._network)

    def check(self, legend: Legend, pixel_size: float | None) -> None:
        """It serves any legend and any pixel size."""

    def sample(self, problem: Problem, seed: int, temperature: float, cancel: Event) -> Iterator[Batch]:
        scene, character = self._prepare(problem)
        for drawn in self._draw_on_cpu(scene, character, problem.members, seed, temperature, cancel):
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

    def _prepare(self, problem: Problem) -> tuple[Scene, NDArray[np.float32]]:
        names = identify(problem.legend, self._known)
        scene = lay_out(problem, named=bool(names.any()))
        return scene, self._network.characterize(
            torch.from_numpy(scene.traits), torch.from_numpy(names)
        ).numpy()

    def _draw_on_cpu(
        self, scene: Scene, character: NDArray, members: int, seed: int, temperature: float, cancel: Event
    ) -> Iterator[NDArray[np.uint8]]:
        pixels, cores, stop = len(scene.position), numba.config.NUMBA_NUM_THREADS, np.zeros(1, bool)

        def draw(batch: range) -> NDArray[np.uint8]:
            chances = np.random.default_rng([seed, batch.start]).random((len(batch), pixels), np.float32)
            characters = np.repeat(character[None], len(batch), 0)
            return compiled.draw(scene, self._layers, characters, chances, float(temperature), stop)

        largest = int(np.clip(BATCH_PIXELS // pixels, 1, 32))
        waiting = batches(members, first=-(-largest // 2), largest=largest)
        running: deque[Future] = deque()
        with ThreadPoolExecutor(cores) as pool:
            try:
                while not cancel.is_set():
                    running.extend(
                        pool.submit(draw, batch) for batch in islice(waiting, 3 * cores - len(running))
                    )
                    if not running:
                        return
                    if wait([running[0]], timeout=0.05).done:
                        yield running.popleft().result()
            finally:
                stop[0] = True
