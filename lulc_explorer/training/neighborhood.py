"""Training the default model: maximum likelihood, along the very walk by which it samples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from lulc_explorer.errors import SettingError
from lulc_explorer.legend import Legend
from lulc_explorer.models.neighborhood.config import NeighborhoodConfig
from lulc_explorer.models.neighborhood.layout import ANONYMOUS, TRAITS, class_keys, identify, lay_out
from lulc_explorer.models.neighborhood.lines.ports import find_ports
from lulc_explorer.models.neighborhood.network import PixelNetwork
from lulc_explorer.models.neighborhood.parts import Parts
from lulc_explorer.models.neighborhood.stencil import ROW
from lulc_explorer.models.neighborhood.stored import SHIPPED_WEIGHTS
from lulc_explorer.models.neighborhood.walk import CLOSENESS, ON_LINE, permitted, replay
from lulc_explorer.models.weights import Weights
from lulc_explorer.training.corpus import Corpus
from lulc_explorer.training.examples import random_problem
from lulc_explorer.training.muon import muon_and_adam
from lulc_explorer.training.true_lines import true_lines

NAME_DROPOUT = 0.03
# The share of holes with no lines planned, as when an earlier map shows them.
UNPLANNED = 0.08
PADDING = -100


@dataclass(frozen=True)
class NeighborhoodPreset:
    steps: int
    rate: float
    groups: int = 20
    """A batch is this many groups of pixels. Each comes from one hole, and a large hole gives several."""
    group_pixels: int = 128


PRESETS = {
    "full": NeighborhoodPreset(steps=28_000, rate=4e-3),
    "tune": NeighborhoodPreset(steps=1_500, rate=1.5e-3),
    "long": NeighborhoodPreset(steps=24_000, rate=4e-3, groups=44, group_pixels=256),
}


class NeighborhoodTask:
    def __init__(self, preset: str | None, start: Weights | None) -> None:
        preset = preset or "tune"
        if preset not in PRESETS:
            raise SettingError(f"The neighborhood presets are {', '.join(PRESETS)}, not {preset!r}.")
        self._preset, self.steps = PRESETS[preset], PRESETS[preset].steps
        self._parts = Parts.of(start or Weights.read(SHIPPED_WEIGHTS))
        # Weights of format 1 learn to follow lines here, and then need today's calibration.
        fresh = preset != "tune" and not start
        outdated = fresh or bool(start and start.version == 1)
        self._config = self._parts.config
        if outdated:
            self._config = NeighborhoodConfig(classes=() if fresh else self._config.classes)
        if fresh:
            self._parts.pixels = PixelNetwork(self._config)
        self.network = self._parts.pixels

    def admit(self, legend: Legend, pixel_size: float | None) -> Sequence[int]:
        before = self._config.classes
        names = class_keys(legend) if legend.name else []  # a legend with no name stays anonymous
        known = tuple(dict.fromkeys([*before, *names]))[: self._config.identities - 1]
        self._config = replace(self._config, classes=known)
        table = self.network.identity.data  # a new class starts out as it was treated while anonymous
        table[1 + len(before) : 1 + len(known)] = table[ANONYMOUS]
        return (1, 3)

    def batch(self, corpus: Corpus, rng: np.random.Generator) -> Sequence[Tensor]:
        """Nine in ten of the network's inputs are zero, so they travel as places and values."""
        preset = PRESETS["tune"] if corpus.held_out else self._preset
        groups, size = preset.groups, preset.group_pixels
        holes, used = [], 0
        while used < groups:
            problem, truth = random_problem(corpus, rng)
            share = min(int(np.clip(np.sqrt(problem.fill.sum()) / 10, 1, 8)), groups - used)
            holes.append((problem, truth, slice(used, used + share)))
            used += share

        classes = max(len(problem.legend) for problem, *_ in holes)
        places, values = [], []
        traits = np.zeros((groups, classes, TRAITS), np.float32)
        identities = np.full((groups, classes), ANONYMOUS)
        allowed = np.ones((groups, size, classes), bool)
        target = np.full((groups, size), PADDING)
        for problem, truth, part in holes:
            names, count = identify(problem.legend, self._config.classes), len(problem.legend)
            layout = lay_out(problem, names=names)
            # Teaches it to take a class that it never saw, such as ice, from its texture.
            names[(rng.random(count) < NAME_DROPOUT) & (layout.shares > 0)] = ANONYMOUS
            answers = truth.ravel()[layout.source]
            wanted = np.zeros(len(answers), bool)
            planned = bool(rng.random() > UNPLANNED)
            ports = find_ports(layout, planned * self._config.longest_link)
            lines = true_lines(layout, ports, answers, np.full(len(answers), planned)).lines
            # Favour pixels near lines and given pixels. The network is told of both, so it stays unbiased.
            near = (lines.hints[..., CLOSENESS].max(1) > ON_LINE - 10) + 2.0 * layout.beside_given
            interest = 1 + near * (not corpus.held_out)
            wanted[np.argsort(rng.exponential(size=len(answers)) / interest)[: target[part].size]] = True
            described, rows = replay(layout, lines, answers, wanted)
            found = np.flatnonzero(rows > 0)
            padding = found // rows[0].size * (classes - count) * ROW
            places.append((part.start * size * (4 + classes) * ROW + found + padding).astype(np.int32))
            values.append(rows.ravel()[found])
            target[part].reshape(-1)[: len(described)] = answers[described]
            traits[part, :count], identities[part, :count] = layout.traits, names
            allowed[part].reshape(-1, classes)[: len(described)] = np.pad(
                permitted(layout, lines, described), ((0, 0), (0, classes - count))
            )
        arrays = np.concatenate(places), np.concatenate(values), traits, identities, allowed, target
        return [torch.from_numpy(array) for array in arrays]

    def loss(self, network: torch.nn.Module, *batch: Tensor) -> tuple[Tensor, Tensor]:
        places, values, traits, identities, allowed, target = batch
        rows = values.new_zeros((*target.shape, 4 + allowed.shape[2], ROW))
        rows.view(-1)[places] = values
        logits = network(rows[:, :, 4:], rows[:, :, :4], traits, identities)
        logits = logits.float().masked_fill(~allowed, -torch.inf)
        nats = torch.nn.functional.cross_entropy(logits.flatten(0, 1), target.flatten(), ignore_index=PADDING)
        return nats, nats

    def optimizers(self) -> Sequence[torch.optim.Optimizer]:
        return muon_and_adam(self.network, rate=self._preset.rate, decay=0.02)

    def schedule(self, done: float) -> float:
        return min(0.05 + done * 100, 1 - done)

    def weights(self) -> Weights:
        return self._config.weights(self._parts)
