"""The PixelConstrainedCNN behind the model protocol."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from functools import partial
from pathlib import Path
from threading import Event
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.functional import cross_entropy

from lulc_explorer.core.files import StrPath
from lulc_explorer.errors import ModelError
from lulc_explorer.legend import UNKNOWN, Legend
from lulc_explorer.models.devices import Gpus
from lulc_explorer.models.pixelcnn.cached import GROUP, CompiledSampler
from lulc_explorer.models.pixelcnn.config import PixelCNNConfig
from lulc_explorer.models.pixelcnn.graphed import GraphedSampler
from lulc_explorer.models.pixelcnn.matching import match_classes, nearest_classes, same_classes
from lulc_explorer.models.pixelcnn.network import PixelConstrainedCNN
from lulc_explorer.models.pixelcnn.windows import Filler, TileSampler
from lulc_explorer.models.protocol import Batch, Problem, batches
from lulc_explorer.models.weights import Weights

# A GPU takes seconds to start, and then as long over a few members as over a thousand.
GPU_MEMBERS, GPU_PIXELS = 64, 500_000
SHIPPED_WEIGHTS = Path(__file__).with_name("weights.safetensors")


class PixelCNN:
    """The paper's PixelConstrainedCNN.

    Parameters
    ----------
    weights
        A file written by ``lulc train --model pixelcnn``. The default is the ``general`` preset, which
        serves any legend and pixel size.
    """

    name = "pixelcnn"

    def __init__(self, weights: StrPath = SHIPPED_WEIGHTS) -> None:
        stored = Weights.read(weights)
        self.weights_hash, self.config = stored.hash, PixelCNNConfig.of(stored)
        self.context, self.device = self.config.smallest_tile // 2, "auto"
        self.network = stored.restore(lambda: PixelConstrainedCNN(self.config))
        self._seen = self.network.seen.numpy() > 0
        self._compiled, self._gpus = (
            CompiledSampler(self.network),
            Gpus(partial(GraphedSampler, self.network)),
        )

    def on_device(self, device: str) -> Self:
        moved = copy(self)
        moved.device = device
        return moved

    def check(self, legend: Legend, pixel_size: float | None) -> None:
        self.config.check(legend, pixel_size)

    def sample(self, problem: Problem, seed: int, temperature: float, cancel: Event) -> Iterator[Batch]:
        self.check(problem.legend, problem.pixel_size)
        config, visible, fill = self.config, problem.fair_sample, problem.fill
        match = match_classes(config, self._seen, problem.legend, visible, problem.allowed)
        theirs = match.inverse(problem.classes, fill, problem.allowed)
        said = match.diagnostics(config, problem.classes, problem.allowed)
        allowed = np.flatnonzero(theirs[:, 0] != UNKNOWN)
        conditions, over = config.conditions(problem.pixel_size, foreign=match.foreign), Event()

        def stopped() -> bool:
            return cancel.is_set() or over.is_set()

        def run(sampler: TileSampler, together: int, most: int) -> Iterator[Batch]:
            filler = Filler(
                config, sampler, match.table[visible], fill, allowed, conditions, seed, temperature, stopped
            )
            with ThreadPoolExecutor(torch.get_num_threads()) as pool:
                try:
                    for batch in batches(problem.members, first=together, largest=most):
                        parts = [batch[first : first + together] for first in range(0, len(batch), together)]
                        members = np.concatenate(list(pool.map(filler.complete, parts)))
                        if cancel.is_set():
                            return
                        for member in members:  # in place, since a batch of a large mask can take gigabytes
                            drawn = np.take_along_axis(theirs, member[fill][None], axis=0)[0]
                            member[:], member[fill] = problem.classes, drawn
                        yield Batch(members, said)
                except (KeyboardInterrupt, GeneratorExit):
                    over.set()  # or it would wait for the members under way
                    raise

        yield from self._gpus.sample_on(
            self.device,
            worthwhile=problem.members >= GPU_MEMBERS and problem.members * int(fill.sum()) >= GPU_PIXELS,
            on_gpu=lambda sampler: run(sampler, sampler.capacity, sampler.capacity),
            on_cpu=lambda: run(self._compiled, GROUP, 8 * GROUP),
        )

    @torch.inference_mode()
    def log_prob(self, tiles: NDArray[np.uint8], legend: Legend, pixel_size: float | None) -> NDArray:
        """The natural log of the probability of each tile, read from its top left with nothing observed.

        `tiles` holds indices into `legend`, shaped (tile, y, x). Unknown pixels are left out.
        """
        self.check(legend, pixel_size)
        config, nothing = self.config, np.full((1, *tiles.shape[1:]), UNKNOWN, np.uint8)
        match = same_classes(config, legend)
        if config.legend.is_nlcd and (not legend.is_nlcd or UNKNOWN in match.table[: len(legend)]):
            # By the legend alone, so that a tile's score does not depend on the others.
            match = nearest_classes(config, self._seen, legend, nothing, np.ones(len(legend), bool))
        if match.merged:
            raise ModelError(
                f"pixelcnn can score {len(legend) - match.merged} classes and this legend has {len(legend)}, "
                "so merge some, or use the neighborhood model."
            )
        conditions = config.conditions(pixel_size, foreign=match.foreign)
        prior, guide = self.network.auxiliary(torch.from_numpy(nothing), torch.from_numpy(conditions[None]))
        if match.foreign:
            prior[:, np.setdiff1d(np.arange(config.classes), match.table)] = -torch.inf
        nats = [
            cross_entropy(
                self.network.autoregressive(part, guide) + prior, part, ignore_index=UNKNOWN, reduction="none"
            )
            for part in torch.from_numpy(match.table[tiles]).long().split(16)
        ]
        return -torch.cat(nats).double().sum((1, 2)).numpy()
