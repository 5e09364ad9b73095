"""Training the adviser, on real covariates and on made ones: earlier maps, imagery, zones and noise."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor

from lulc_explorer.core.files import StrPath
from lulc_explorer.core.land import ELEVATION
from lulc_explorer.models.neighborhood.adviser import ADVICE_FACTS, Advice, brief, note_drawn
from lulc_explorer.models.neighborhood.compiled import FlatWeights, score
from lulc_explorer.models.neighborhood.drawing import begin_draft
from lulc_explorer.models.neighborhood.kernels import kernel
from lulc_explorer.models.neighborhood.layout import Layout
from lulc_explorer.models.neighborhood.walk import Lines, advance, describe, permitted, settle
from lulc_explorer.models.predictors import Floats
from lulc_explorer.models.protocol import Problem
from lulc_explorer.training.corpus import Corpus
from lulc_explorer.training.examples import random_problem
from lulc_explorer.training.made_covariates import with_made_covariates
from lulc_explorer.training.pooled import PooledTask, Table
from lulc_explorer.training.true_lines import true_lines

SIZES = ((0.08, 20, 50, 128), (0.8, 60, 130, 128), (0.12, 150, 300, 100))
PIXELS_PER_HOLE, CLASSES = 500, 16


class AdviserTask(PooledTask):
    steps, rows = 24_000, (384,)

    def __init__(self, start: StrPath, holes: int) -> None:
        super().__init__(start, holes)
        self.network = self.parts.adviser

    def tables(self, corpus: Corpus, rng: np.random.Generator) -> Sequence[Table]:
        while True:
            problem, truth = random_problem(corpus, rng, SIZES)
            if problem.land.covariate(ELEVATION) and rng.random() < 0.5:
                others = [random_problem(corpus, rng, SIZES) for _ in range(3)]
                problem, truth = max([(problem, truth), *others], key=lambda each: _contrast(each[0]))
            hole = self.model.prepare(replace(problem, covariates=with_made_covariates(problem, truth, rng)))
            if len(hole.advice.chances):
                break
        layout = hole.layout
        answers = truth.ravel()[layout.source]
        lines = true_lines(layout, hole.ports, answers, hole.planned).lines
        wanted = rng.permutation(len(answers)) < PIXELS_PER_HOLE
        facts, pixels = _briefings(
            layout, lines, self.model.layers, hole.character, hole.advice, answers, wanted
        )
        allowed = permitted(layout, lines, pixels)

        # Every row keeps as many classes: the true one, and the likeliest of the rest.
        padding = ((0, 0), (0, max(CLASSES - len(layout.kinds), 0)))
        facts, allowed = np.pad(facts, (*padding, (0, 0))), np.pad(allowed, padding)
        merit = np.where(allowed, facts[..., 0] + facts[..., 1], -np.inf)
        merit[np.arange(len(pixels)), answers[pixels]] = np.inf
        kept = np.arange(len(pixels))[:, None], np.argsort(-merit, axis=1)[:, :CLASSES]
        return [(facts[kept].astype(np.float16), allowed[kept])]

    def loss(self, network: torch.nn.Module, *batch: Tensor) -> tuple[Tensor, Tensor]:
        facts, allowed = batch
        nats = -network(facts.float()).masked_fill(~allowed, -torch.inf).log_softmax(1)[:, 0].mean()
        return nats, nats


def _contrast(problem: Problem) -> float:
    """How unlike its rim a hole is in slope, as parks are. It reads no class, so it brings no bias."""
    if not (height := problem.land.covariate(ELEVATION)):
        return 0
    slope = np.log(np.hypot(*np.gradient(height.values)) + 1)
    rim = ndimage.maximum_filter(problem.fill, 31) & ~problem.fill
    inside, around = (slope[where & ~np.isnan(slope)] for where in (problem.fill, rim))
    return float(abs(inside.mean() - around.mean())) if min(len(inside), len(around)) > 500 else 0


@kernel
def _briefings(
    layout: Layout,
    lines: Lines,
    layers: FlatWeights,
    character: Floats,
    advice: Advice,
    truth: NDArray[np.uint8],
    wanted: NDArray[np.bool_],
) -> tuple[Floats, NDArray[np.int64]]:
    """The adviser's facts at the `wanted` pixels on the walk that draws `truth`, and their numbers."""
    count = len(layout.kinds)
    facts, pixels = (
        np.empty((wanted.sum(), count, ADVICE_FACTS), np.float32),
        np.empty(wanted.sum(), np.int64),
    )
    (walk, sight, scratch, notes, _), done = begin_draft(layout), 0
    while done < len(pixels):
        pixel = advance(walk)
        if wanted[pixel]:
            describe(layout, lines, walk, pixel, sight)
            score(layers, character, sight, scratch)
            brief(layout, advice, lines, walk, pixel, scratch.logits, notes)
            facts[done], pixels[done] = notes.facts, pixel
            done += 1
        note_drawn(advice, notes, pixel, truth[pixel])
        settle(layout, walk, pixel, truth[pixel])
    return facts, pixels
