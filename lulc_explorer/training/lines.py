"""Training the two networks that draw lines: which ports are linked, and each step along a link."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from lulc_explorer.core.files import StrPath
from lulc_explorer.models.neighborhood.lines.known import EIGHT
from lulc_explorer.models.neighborhood.lines.ports import RIVER
from lulc_explorer.models.neighborhood.parts import Parts
from lulc_explorer.training.corpus import Corpus
from lulc_explorer.training.examples import random_problem
from lulc_explorer.training.pooled import PooledTask, Table
from lulc_explorer.training.true_lines import true_lines

SIZES = ((0.2, 30, 60, 0), (0.25, 60, 160, 0), (0.48, 50, 180, 64), (0.07, 200, 380, 32))
STEPS_PER_HOLE, INFORMED = 40, 0.3
# Rivers are rare, so some holes are chosen for the water on their rim, and all a river's steps are kept.
RIVER_TRIES = 8


class _Both(torch.nn.Module):
    def __init__(self, parts: Parts) -> None:
        super().__init__()
        self.links, self.steps = parts.links, parts.steps

    def forward(self, link_facts: Tensor, step_facts: Tensor) -> tuple[Tensor, Tensor]:
        return self.links(link_facts), self.steps(step_facts.float())


class LinesTask(PooledTask):
    steps, rows = 20_000, (512, 192)

    def __init__(self, start: StrPath, holes: int) -> None:
        super().__init__(start, holes)
        self.network = _Both(self.parts)

    def tables(self, corpus: Corpus, rng: np.random.Generator) -> Sequence[Table]:
        problem, truth = random_problem(corpus, rng, SIZES)
        for _ in range(RIVER_TRIES * (rng.random() < 0.3)):
            water = problem.land.among(problem.legend.groups.get("water", ()))
            if ndimage.label(water & ndimage.maximum_filter(problem.fill, 3), EIGHT)[1] > 1:
                break
            problem, truth = random_problem(corpus, rng, SIZES)
        hole = self.model.prepare(replace(problem, covariates=()))
        sorts = hole.ports.sort[hole.ports.turns[:, 1]]
        # A prior is slow to fit, so not every hole gets one.
        if len(sorts) and problem.covariates and (RIVER in sorts or rng.random() < INFORMED):
            hole = self.model.prepare(problem)
        found = true_lines(
            hole.layout, hole.ports, truth.ravel()[hole.layout.source], hole.planned, steps=True
        )
        kept = rng.random(len(found.taken)) * len(found.taken) < STEPS_PER_HOLE
        kept |= found.step_sorts == RIVER
        steps = found.step_facts[kept].astype(np.float16), found.legal[kept], found.taken[kept]
        return (found.link_facts.copy(), found.linked.astype(np.float32)), steps

    def loss(self, network: torch.nn.Module, *batch: Tensor) -> tuple[Tensor, Tensor]:
        link_facts, linked, step_facts, legal, taken = batch
        links, steps = network(link_facts, step_facts)
        nats = binary_cross_entropy_with_logits(links, linked)
        nats = nats + cross_entropy(steps.masked_fill(~legal, -torch.inf), taken)
        return nats, nats
