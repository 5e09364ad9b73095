"""The PixelConstrainedCNN behind the model protocol."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.functional import cross_entropy

from lulc_explorer.core.files import StrPath
from lulc_explorer.errors import ModelError
from lulc_explorer.legend import UNKNOWN, Legend
from lulc_explorer.models.pixelcnn import cached
from lulc_explorer.models.pixelcnn.config import OTHER_WAYS, PixelCNNConfig
from lulc_explorer.models.pixelcnn.network import PixelConstrainedCNN
from lulc_explorer.models.pixelcnn.windows import GROUP, Filler
from lulc_explorer.models.protocol import Batch, Problem, batches
from lulc_explorer.models.weights import Weights

SHIPPED_WEIGHTS = Path(__file__).with_name("small.safetensors")


class PixelCNN:
    """The paper's PixelConstrainedCNN.

    Parameters
    ----------
    weights
        A file written by ``lulc train --model pixelcnn``. The default is the ``small`` preset, trained on
        NLCD at 90 m.
    """

    name = "pixelcnn"

    def __init__(self, weights: StrPath = SHIPPED_WEIGHTS) -> None:
        stored = Weights.read(weights)
        self.weights_hash, self.config = stored.hash, PixelCNNConfig.of(stored)
        self.context = self.config.tile // 2
        self.network = stored.restore(lambda: PixelConstrainedCNN(self.config))
        self.layers = cached.flatten(self.network.autoregressive)
        self._seen = np.flatnonzero(self.network.seen.numpy())

    def check(self, legend: Legend, pixel_size: float | None) -> None:
        self.config.check(legend, pixel_size)

    def sample(self, problem: Problem, seed: int, temperature: float, cancel: Event) -> Iterator[Batch]:
        self.check(problem.legend, problem.pixel_size)
        own = self.config.legend.index(problem.legend.codes)
        allowed = np.intersect1d(own[problem.allowed], self._seen)
        if not allowed.size:
            raise ModelError(f"These pixelcnn weights have met none of the classes allowed, so {OTHER_WAYS}.")
        theirs = np.full(UNKNOWN + 1, UNKNOWN, np.uint8)
        theirs[own] = np.arange(len(own))
        classes = self._as_context(self.config.translate(problem.fair_sample, problem.legend))
        over = Event()

        def stopped() -> bool:
            return cancel.is_set() or over.is_set()

        filler = Filler(self.network, self.layers, classes, problem.fill, allowed, seed, temperature, stopped)
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            try:
                for batch in batches(problem.members, first=GROUP, largest=8 * GROUP):
                    drawn = np.concatenate(list(pool.map(filler.complete, batch[::GROUP])))[: len(batch)]
                    if cancel.is_set():
                        return
                    yield Batch(np.where(problem.fill, theirs[drawn], problem.classes))
            finally:
                over.set()  # or Ctrl-C would wait for the members under way

    @torch.inference_mode()
    def log_prob(self, tiles: NDArray[np.uint8], legend: Legend, pixel_size: float | None) -> NDArray:
        """The natural log of the probability of each tile, read from its top left with nothing observed.

        `tiles` holds indices into `legend`, shaped (tile, y, x). Unknown pixels are left out.
        """
        self.check(legend, pixel_size)
        indices = torch.from_numpy(self.config.translate(tiles, legend)).long()
        prior = self.network.auxiliary(torch.full((1, *tiles.shape[1:]), UNKNOWN))
        nats = [
            cross_entropy(
                self.network.autoregressive(part) + prior, part, ignore_index=UNKNOWN, reduction="none"
            )
            for part in indices.split(16)
        ]
        return -torch.cat(nats).double().sum((1, 2)).numpy()

    def _as_context(self, classes: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """Erase classes that training never met, or refuse a map on which they matter."""
        visible = classes != UNKNOWN
        unseen = visible & ~np.isin(classes, self._seen)
        if unseen.sum() > self.config.most_unseen * visible.sum():
            entry = self.config.legend.classes[np.bincount(classes[unseen]).argmax()]
            raise ModelError(
                f"These pixelcnn weights never met class {entry.code} ({entry.name}) in training, "
                f"and it is common here, so {OTHER_WAYS}."
            )
        return np.where(unseen, np.uint8(UNKNOWN), classes)
