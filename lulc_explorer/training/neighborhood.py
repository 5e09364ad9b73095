"""Training the default model: maximum likelihood, along the very walk by which it samples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from lulc_explorer.errors import SettingError
from lulc_explorer.legend import Legend
from lulc_explorer.models.neighborhood.config import NeighborhoodConfig
from lulc_explorer.models.neighborhood.model import SHIPPED_WEIGHTS
from lulc_explorer.models.neighborhood.network import NeighborhoodNetwork
from lulc_explorer.models.neighborhood.scene import ANONYMOUS, TRAITS, class_keys, identify, lay_out
from lulc_explorer.models.neighborhood.stencil import ROW
from lulc_explorer.models.neighborhood.walk import replay
from lulc_explorer.models.weights import Weights
from lulc_explorer.training.corpus import Corpus
from lulc_explorer.training.examples import random_problem
from lulc_explorer.training.muon import Muon

# A batch is this many groups of pixels. Each group comes from one hole, and a large hole gives several.
GROUPS, GROUP_PIXELS = 20, 128
NAME_DROPOUT = 0.03
GUIDED = 6
PADDING = -100


@dataclass(frozen=True)
class NeighborhoodPreset:
    steps: int
    rate: float


PRESETS = {
    "full": NeighborhoodPreset(steps=28_000, rate=4e-3),
    "tune": NeighborhoodPreset(steps=1_500, rate=1.5e-3),
}


class NeighborhoodTask:
    def __init__(self, preset: str | None, start: Weights | None) -> None:
        preset = preset or "tune"
        if preset not in PRESETS:
            raise SettingError(f"The neighborhood presets are {' and '.join(PRESETS)}, not {preset!r}.")
        if preset == "tune":
            start = start or Weights.read(SHIPPED_WEIGHTS)
        self.steps, self._rate = PRESETS[preset].steps, PRESETS[preset].rate
        self._config = config = NeighborhoodConfig.of(start) if start else NeighborhoodConfig()
        self.network = (
            start.restore(lambda: NeighborhoodNetwork(config)) if start else NeighborhoodNetwork(config)
        )

    def admit(self, legend: Legend, pixel_size: float | None) -> Sequence[int]:
        before = self._config.classes
        known = tuple(dict.fromkeys([*before, *class_keys(legend)]))[: self._config.identities - 1]
        self._config = replace(self._config, classes=known)
        table = self.network.identity.data  # a new class starts out as it was treated while anonymous
        table[1 + len(before) : 1 + len(known)] = table[ANONYMOUS]
        return (1, 3)

    def batch(self, corpus: Corpus, rng: np.random.Generator) -> Sequence[Tensor]:
        holes, groups = [], 0
        while groups < GROUPS:
            problem, truth = random_problem(corpus, rng)
            share = min(int(np.clip(np.sqrt(problem.fill.sum()) / 10, 1, 8)), GROUPS - groups)
            holes.append((problem, truth, slice(groups, groups + share)))
            groups += share

        classes = max(len(problem.legend) for problem, *_ in holes)
        own = np.zeros((GROUPS, GROUP_PIXELS, classes, ROW), np.float32)
        shared = np.zeros((GROUPS, GROUP_PIXELS, 4, ROW), np.float32)
        traits = np.zeros((GROUPS, classes, TRAITS), np.float32)
        identities = np.full((GROUPS, classes), ANONYMOUS)
        allowed = np.zeros((GROUPS, classes), bool)
        target = np.full((GROUPS, GROUP_PIXELS), PADDING)
        for problem, truth, part in holes:
            names, count = identify(problem.legend, self._config.classes), len(problem.legend)
            scene = lay_out(problem, names=names)
            # Teaches it to take a class that it never saw, such as ice, from its texture.
            names[(rng.random(count) < NAME_DROPOUT) & (scene.shares > 0)] = ANONYMOUS
            answers = truth.ravel()[scene.source]
            wanted = np.zeros(len(answers), bool)
            # Favour pixels near a guide. That depends on no answer, so what is learned stays unbiased.
            interest = 1 + (0 if corpus.held_out else GUIDED) * scene.guides[:, :, -1].max(1) ** 2
            wanted[np.argsort(rng.exponential(size=len(answers)) / interest)[: target[part].size]] = True
            rows = own[part].reshape(-1, classes, ROW), shared[part].reshape(-1, 4, ROW)
            described = replay(scene, answers, wanted, *rows)
            target[part].reshape(-1)[: len(described)] = answers[described]
            traits[part, :count], identities[part, :count] = scene.traits, names
            allowed[part, :count] = scene.allowed
        return [torch.from_numpy(array) for array in (own, shared, traits, identities, allowed, target)]

    def loss(self, network: torch.nn.Module, *batch: Tensor) -> tuple[Tensor, Tensor]:
        *inputs, allowed, target = batch
        logits = network(*inputs).float().masked_fill(~allowed[:, None], -torch.inf)
        nats = torch.nn.functional.cross_entropy(logits.flatten(0, 1), target.flatten(), ignore_index=PADDING)
        return nats, nats

    def optimizers(self) -> Sequence[torch.optim.Optimizer]:
        matrices: list[Tensor] = []
        rest: list[Tensor] = []
        for name, parameter in self.network.named_parameters():
            is_matrix = parameter.ndim == 2 and len(parameter) > 1 and name != "identity"
            (matrices if is_matrix else rest).append(parameter)
        return [
            Muon(matrices, lr=self._rate, weight_decay=0.02),
            torch.optim.AdamW(rest, self._rate, betas=(0.9, 0.99), weight_decay=0, fused=True),
        ]

    def schedule(self, done: float) -> float:
        return min(0.05 + done * 100, 1 - done)

    def weights(self) -> Weights:
        return self._config.weights(self.network)
