"""How the PixelConstrainedCNN learns: its presets, its tiles and holes, and its loss."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from lulc_explorer.core.holes import random_hole
from lulc_explorer.core.window import Flags
from lulc_explorer.errors import ModelError, SettingError
from lulc_explorer.legend import NLCD, UNKNOWN, Legend
from lulc_explorer.models.pixelcnn.config import PixelCNNConfig, nearest_factor, require_size
from lulc_explorer.models.pixelcnn.network import PixelConstrainedCNN
from lulc_explorer.models.weights import Weights
from lulc_explorer.training.corpus import Corpus
from lulc_explorer.training.muon import Muon


@dataclass(frozen=True)
class PixelCNNPreset:
    """With a `muon_rate`, Muon trains the blocks' kernels and the rates decay. Without, it is plain Adam."""

    architecture: PixelCNNConfig
    batch_size: int
    steps: int
    auxiliary_weight: float
    adam_rate: float
    muon_rate: float | None = None


PRESETS = {
    "small": PixelCNNPreset(
        PixelCNNConfig(filters=32, kernel=3, dilations=(1, 2, 4, 8, 1), legend=NLCD, pixel_size=90.0),
        batch_size=4,
        steps=5200,
        auxiliary_weight=0.0,  # with a loss of their own, these logits count the context twice
        adam_rate=4e-3,
        muon_rate=0.003,
    ),
    "paper": PixelCNNPreset(
        PixelCNNConfig(filters=96, kernel=5, dilations=(1,) * 22, legend=NLCD, pixel_size=90.0),
        batch_size=64,
        steps=300 * 100_000 // 64,  # 300 epochs of 100,000 tiles
        auxiliary_weight=1.0,
        adam_rate=5e-4,
    ),
}


class PixelCNNTask:
    """Fresh weights take their legend and pixel size from the maps. Starting weights keep their own."""

    def __init__(self, preset: str | None = None, start: Weights | None = None) -> None:
        stored = PixelCNNConfig.of(start) if start else None
        name = preset or (stored.preset if stored else "small")
        if name not in PRESETS:
            raise SettingError(f"pixelcnn has no preset {name!r}; choose {' or '.join(PRESETS)}.")
        self._preset, self.steps = PRESETS[name], PRESETS[name].steps
        self._fresh, self._maps = start is None, 0
        self._config = config = replace(stored or self._preset.architecture, preset=name)
        self.network = (
            start.restore(lambda: PixelConstrainedCNN(config)) if start else PixelConstrainedCNN(config)
        )

    def admit(self, legend: Legend, pixel_size: float | None) -> Sequence[int]:
        size = require_size(pixel_size)
        if self._fresh and not self._maps:
            usual = self._config.pixel_size
            reachable = size if size > usual * self._config.tolerance else usual
            # Classes are added below, where their number is checked.
            known = (
                NLCD if legend.is_nlcd else replace(legend, classes=legend.classes[: self._config.classes])
            )
            self._config = replace(self._config, legend=known, pixel_size=reachable)
        if self._fresh and not legend.is_nlcd and not self._config.legend.is_nlcd:
            self._add_classes(legend)
        self._maps += 1
        factor = nearest_factor(size, self._config.pixel_size)
        self._config.check(legend, size * factor)
        return (factor,)

    def _add_classes(self, legend: Legend) -> None:
        """Add the classes that the maps before this one lacked."""
        known = self._config.legend
        added = (entry for entry in legend.classes if entry.code not in known.codes)
        merged = replace(known, classes=(*known.classes, *added))
        if len(merged) > (limit := self._config.classes):
            raise ModelError(
                f"The maps have {len(merged)} classes and pixelcnn holds {limit}, "
                "so merge some, or train the neighborhood model."
            )
        self._config = replace(self._config, legend=merged)

    def batch(self, corpus: Corpus, rng: np.random.Generator) -> Sequence[torch.Tensor]:
        """Tiles, and the same tiles with a hole in each."""
        tiles, observed = [], []
        for _ in range(self._preset.batch_size):
            land = corpus.tile(rng, self._config.tile)
            hole, unknown = _hole_and_unknown(rng, land.shape)
            tile = self._config.translate(land.classes, land.legend)
            tile[unknown] = UNKNOWN
            tiles.append(tile)
            observed.append(np.where(hole, np.uint8(UNKNOWN), tile))
        return torch.from_numpy(np.stack(tiles)).long(), torch.from_numpy(np.stack(observed)).long()

    def loss(self, network: torch.nn.Module, *batch: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        tiles, observed = batch
        hidden = tiles.where(observed == UNKNOWN, UNKNOWN)
        summed, auxiliary = (cross_entropy(z, hidden, ignore_index=UNKNOWN) for z in network(tiles, observed))
        return summed + self._preset.auxiliary_weight * auxiliary, summed.detach()

    def optimizers(self) -> Sequence[torch.optim.Optimizer]:
        preset, parameters = self._preset, dict(self.network.named_parameters())
        if preset.muon_rate is None:
            return [torch.optim.Adam(parameters.values(), lr=preset.adam_rate)]
        names = [name for name, weight in parameters.items() if ".blocks." in name and weight.ndim == 4]
        muon = Muon([parameters.pop(name) for name in names], lr=preset.muon_rate, weight_decay=0.05)
        return [muon, torch.optim.Adam(parameters.values(), lr=preset.adam_rate, fused=True)]

    def schedule(self, done: float) -> float:
        return 1.0 if self._preset.muon_rate is None else min(0.1 + done / 0.02, 1.0, (1 - done) / 0.8)

    def weights(self) -> Weights:
        return self._config.weights(self.network)


def _hole_and_unknown(rng: np.random.Generator, shape: tuple[int, int]) -> tuple[Flags, Flags]:
    """Pixels to predict, and pixels that neither network sees, in the arrangements that sampling meets."""
    hole, unknown = random_hole(rng, shape), np.zeros(shape, bool)
    kind = rng.random()
    if kind < 0.08:  # unconditional samples and likelihoods
        hole[:] = True
    elif kind < 0.3:  # a window of a large mask or a small map: each margin is either known or not
        hole[:] = True
        for turn in range(4):
            margin = rng.integers(12)
            np.rot90(hole, turn)[:margin] = False
            np.rot90(unknown, turn)[:margin] |= rng.random() < 0.5
    elif kind < 0.4:  # nodata beside the hole
        unknown = random_hole(rng, shape) & ~hole
    return hole, unknown
