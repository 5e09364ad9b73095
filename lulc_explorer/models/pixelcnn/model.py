"""The PixelConstrainedCNN behind the model protocol."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.functional import cross_entropy

from lulc_explorer.core.files import StrPath
from lulc_explorer.errors import FormatError, ModelError
from lulc_explorer.legend import UNKNOWN, Legend
from lulc_explorer.models.pixelcnn import cached
from lulc_explorer.models.pixelcnn.domain import OTHER_WAYS, Domain
from lulc_explorer.models.pixelcnn.network import TILE, PixelConstrainedCNN
from lulc_explorer.models.pixelcnn.windows import FLIPS, flip, grounded_flips, plan_windows
from lulc_explorer.models.protocol import Batch, Problem, batches
from lulc_explorer.models.weights import Weights

SHIPPED = Path(__file__).with_name("small.safetensors")

GROUP = 4
"""Members go through the networks this many at a time, never fewer, so rounding cannot depend on a count."""

MOST_UNSEEN = 0.02
"""The share of visible pixels that may be of classes absent from training. They count as unknown."""


class PixelCNN:
    """The paper's PixelConstrainedCNN.

    Parameters
    ----------
    weights_path
        A file written by ``lulc train --model pixelcnn``. The default is the ``small`` preset, trained on
        NLCD at 90 m.
    """

    name = "pixelcnn"
    context = TILE // 2

    def __init__(self, weights_path: StrPath | None = None) -> None:
        weights = Weights.read(weights_path or SHIPPED)
        if weights.model != self.name:
            raise FormatError(f"{weights_path} holds weights for {weights.model}, not for {self.name}.")
        self.weights_hash = weights.hash
        self.network = weights.restore(PixelConstrainedCNN.from_config)
        self.domain = Domain.from_config(weights.config)
        self.layers = cached.flatten(self.network.autoregressive)
        self._seen = np.flatnonzero(self.network.seen.numpy())

    def check(self, legend: Legend, pixel_size: float | None) -> None:
        self.domain.check(legend, pixel_size)

    def sample(self, problem: Problem, seed: int, temperature: float, cancel: Event) -> Iterator[Batch]:
        self.check(problem.legend, problem.pixel_size)
        own = self.domain.legend.index(problem.legend.codes)
        allowed = np.intersect1d(own[problem.allowed], self._seen)
        if not allowed.size:
            raise ModelError(f"These pixelcnn weights have met none of the classes allowed, so {OTHER_WAYS}.")
        theirs = np.full(UNKNOWN + 1, UNKNOWN, np.uint8)
        theirs[own] = np.arange(len(own))
        classes = self._as_context(self.domain.translate(problem.classes, problem.legend))
        over = Event()
        filler = _Filler(
            self, classes, problem.fill, allowed, seed, temperature, lambda: cancel.is_set() or over.is_set()
        )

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
        indices = torch.from_numpy(self.domain.translate(tiles, legend)).long()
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
        if unseen.sum() > MOST_UNSEEN * visible.sum():
            entry = self.domain.legend.classes[np.bincount(classes[unseen]).argmax()]
            raise ModelError(
                f"These pixelcnn weights never met class {entry.code} ({entry.name}) in training, "
                f"and it is common here, so {OTHER_WAYS}."
            )
        return np.where(unseen, np.uint8(UNKNOWN), classes)


class _Filler:
    """One problem, in the network's classes. `complete` may run in several threads at once."""

    def __init__(
        self,
        model: PixelCNN,
        classes: NDArray[np.uint8],
        fill: NDArray[np.bool_],
        allowed: NDArray[np.integer],
        seed: int,
        temperature: float,
        stopped: Callable[[], bool],
    ) -> None:
        self._model, self._seed, self._temperature, self._stopped = model, seed, float(temperature), stopped
        self._barrier = np.full(model.network.size.classes, -np.inf, np.float32)
        self._barrier[allowed] = 0
        # A map smaller than a tile is set in the middle of unknown land.
        lacking = [max(TILE - length, 0) for length in classes.shape]
        padding = [(count // 2, count - count // 2) for count in lacking]
        self._map = tuple(
            slice(start, start + n) for (start, _), n in zip(padding, classes.shape, strict=True)
        )
        self._classes = np.pad(classes, padding, constant_values=UNKNOWN)
        self._windows = plan_windows(np.pad(fill, padding), self._classes != UNKNOWN)
        # All members see the same first window, so the auxiliary network reads it once, in each flip.
        self._first = [
            self._auxiliary(flip(self._classes[None, window.rows, window.columns], FLIPS))
            for window in self._windows[:1]
        ]

    def complete(self, first_member: int) -> NDArray[np.uint8]:
        """The `GROUP` members from this one on, unfinished if the run is cancelled."""
        rng = np.random.default_rng([self._seed, first_member])
        members = np.repeat(self._classes[None], GROUP, axis=0)
        for number, window in enumerate(self._windows):
            if self._stopped():
                break
            tiles = members[:, window.rows, window.columns]
            flips = rng.choice(grounded_flips(window.fill, tiles[0] != UNKNOWN), GROUP)
            tiles = flip(tiles, flips)
            logits = self._auxiliary(tiles) if number else self._first[0][flips]
            fill = flip(window.fill[None], flips)
            cached.draw(self._model.layers, tiles, fill, logits, rng.random(tiles.shape), self._temperature)
            members[:, window.rows, window.columns] = flip(tiles, flips)
        return members[:, *self._map]

    @torch.inference_mode()
    def _auxiliary(self, tiles: NDArray[np.uint8]) -> NDArray[np.float32]:
        logits = self._model.network.auxiliary(torch.from_numpy(tiles))
        return logits.permute(0, 2, 3, 1).contiguous().numpy() + self._barrier
