"""What the covariates alone say of each pixel's class, learned afresh from the land around each hole.

The visible land is cut into blocks and dealt to four folds. Each of four small networks learns from three
folds, and so every visible pixel has a prediction from a network that never saw it. That shows honestly how
far the covariates can be trusted under the mask, where the four are averaged.
"""

import pickle
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lulc_explorer.core.land import BEFORE
from lulc_explorer.core.window import Flags
from lulc_explorer.legend import UNKNOWN
from lulc_explorer.models.predictors import Floats, Pixels, Predictors
from lulc_explorer.models.protocol import Problem

FOLDS, BLOCK = 4, 24
ROWS, FEWEST_ROWS, NEARBY = 14_000, 200, 40
HIDDEN, STEPS, BATCH, RATE, DECAY = 40, 280, 192, 0.03, 0.12
IMAGINED_PIXELS = 10
LEAST_GAIN = 0.005
"""Of the entropy of the visible land. A covariate that explains less, beyond chance, is left out."""
CHUNK, REMEMBERED_PIXELS = 16_384, 200_000


class Prior:
    """Use `fit_prior`.

    Attributes
    ----------
    gains
        Per covariate, the bits per pixel that it saves on held-out land: the mean of its gain alone and its
        gain on top of the others.
    skill
        The share of that land's entropy that all of them explain.
    shares, sharpness
        Per class, its share of that land, and the mean chance that it is given where it is the truth.
    """

    def __init__(
        self, problem: Problem, seen: NDArray[np.uint8], rows: Pixels, layers: list[Predictors]
    ) -> None:
        self._layers, self._allowed, self._seen = layers, problem.allowed, seen
        self._block = int(np.clip(np.sqrt(len(rows)) / 4, 1, BLOCK))
        truth, folds = seen.ravel()[rows].astype(np.intp), self._folds(rows)
        taught = folds != np.arange(FOLDS)[:, None]
        self._earlier = next(
            (number for number, each in enumerate(layers) if each.layer.name == BEFORE), None
        )
        earlier = self._earlier_classes(rows)
        self._tables = self._tabulate(problem, earlier, truth, taught)
        columns = [layer.at(rows) for layer in layers]
        self._owners = np.repeat(np.arange(len(layers)), [each.shape[1] for each in columns])
        facts = np.hstack(columns)
        self._weights = self._learn(facts, earlier, truth, taught)
        self._trust = self._weigh_trust(facts, earlier, truth, folds)

        def held_out(used: Flags) -> Floats:
            return self._predict(*self._only(facts, earlier, used[None]), folds)

        def bits(chances: Floats) -> float:
            return float(-np.log2(chances[np.arange(len(truth)), truth] + 1e-6).mean())

        chances = held_out(np.ones(len(layers), bool))
        blind, informed = bits(np.exp(self._tables[folds, -1])), bits(chances)
        alone = added = np.array([blind - informed])
        if len(layers) > 1:
            alone = np.array([blind - bits(held_out(used)) for used in np.eye(len(layers), dtype=bool)])
            added = np.array([bits(held_out(~used)) - informed for used in np.eye(len(layers), dtype=bool)])
        self.useful = np.maximum(alone, added) > LEAST_GAIN * blind + 2 * len(self._allowed) / len(rows)
        means = (alone.clip(min=0) + added.clip(min=0)) / 2
        self.gains = {each.layer.name: float(gain) for each, gain in zip(layers, means, strict=True)}
        self.skill = max(blind - informed, 0) / max(blind, 0.05)
        counts = np.bincount(truth, minlength=len(self._allowed))
        self.shares = (counts + 0.5 * self._allowed) / (len(truth) + 0.5 * self._allowed.sum())
        hits = np.bincount(truth, chances[np.arange(len(truth)), truth], len(counts))
        self.sharpness = (hits + IMAGINED_PIXELS * self.shares) / (counts + IMAGINED_PIXELS)

    def chances(self, pixels: Pixels) -> Floats:
        """Each class's probability at these flat indices of the window."""
        result = np.empty((len(pixels), len(self._allowed)), np.float32)
        for start in range(0, len(pixels), CHUNK):
            chunk = pixels[start : start + CHUNK]
            facts = np.hstack([layer.at(chunk) for layer in self._layers])
            result[start : start + CHUNK] = self._predict(
                facts, self._earlier_classes(chunk), self._folds(chunk)
            )
        return result

    def covers(self, pixels: Pixels) -> Flags:
        """Whether no covariate has a gap there."""
        return np.logical_and.reduce([layer.known[pixels] for layer in self._layers])

    def _folds(self, pixels: Pixels) -> Pixels:
        """-1 where no network saw the class."""
        y, x = np.divmod(pixels, self._seen.shape[1])
        return np.where(self._seen[y, x] == UNKNOWN, -1, (y // self._block * 2 + x // self._block) % FOLDS)

    def _earlier_classes(self, pixels: Pixels) -> Pixels:
        """Rows of the tables. The last is for no earlier class."""
        if self._earlier is None:
            return np.full(len(pixels), -1)
        return np.nan_to_num(self._layers[self._earlier].layer.values.ravel()[pixels], nan=-1).astype(np.intp)

    def _tabulate(self, problem: Problem, earlier: Pixels, truth: Pixels, taught: Flags) -> Floats:
        """Per fold and earlier class, the log share of each class now. The networks learn what this misses.

        An earlier class that is rare on the visible land is taken to persist as often as the others do.
        """
        codes = () if self._earlier is None else self._layers[self._earlier].layer.codes
        same = np.equal.outer([*codes, -1], problem.legend.codes) & problem.allowed
        counts = np.zeros((FOLDS, *same.shape))
        for fold, own in enumerate(taught):
            np.add.at(counts[fold], (earlier[own], truth[own]), 1)
        shares = counts.sum(1, keepdims=True) + 0.5 * problem.allowed
        shares /= shares.sum(2, keepdims=True)
        persistence = ((counts * same).sum() + 1) / (counts[:, same.any(1)].sum() + 2)
        counts += IMAGINED_PIXELS * (persistence * same + (1 - persistence) * shares)
        counts[:, -1:] = shares
        return np.log(counts / counts.sum(2, keepdims=True) + 1e-30).astype(np.float32)

    def _only(self, facts: Floats, earlier: Pixels, used: Flags) -> tuple[Floats, Pixels]:
        """As if each row had gaps in all but its `used` covariates."""
        hidden = False if self._earlier is None else ~used[:, self._earlier]
        return facts * used[:, self._owners], np.where(hidden, -1, earlier)

    def _learn(self, facts: Floats, earlier: Pixels, truth: Pixels, taught: Flags) -> Sequence[Floats]:
        """Adam on all folds at once, in NumPy: torch takes longer to import an optimiser than this to run."""
        rng, count, layers = np.random.default_rng(0), len(self._allowed), len(self._layers)
        # Some rows lose covariates, so that each can be judged alone and a gap in one does no harm.
        facts, earlier = self._only(
            facts, earlier, rng.random((len(truth), layers)) > _dropout(rng, truth, layers)
        )
        facts = np.column_stack([facts, np.ones(len(facts), np.float32)])
        first = rng.standard_normal((FOLDS, facts.shape[1], HIDDEN), np.float32) * facts.shape[1] ** -0.5
        weights = [first, np.zeros((FOLDS, HIDDEN, count), np.float32)]
        moments = [np.zeros((2, *each.shape), np.float32) for each in weights]
        for step, batch in enumerate(rng.integers(len(truth), size=(STEPS, BATCH)), 1):
            hidden = np.maximum(facts[batch] @ weights[0], 0)
            error = _softmax(hidden @ weights[1] + self._tables[:, earlier[batch]])
            error[:, np.arange(BATCH), truth[batch]] -= 1
            error *= taught[:, batch, None]
            back = error @ weights[1].swapaxes(1, 2) * (hidden > 0)
            gradients = facts[batch].T @ back, hidden.swapaxes(1, 2) @ error
            rate = RATE * (1 - step / (STEPS + 1))
            for weight, gradient, (mean, square) in zip(weights, gradients, moments, strict=True):
                mean += 0.1 * (gradient - mean)
                square += 0.01 * (gradient * gradient - square)
                spread = np.sqrt(square / (1 - 0.99**step)) + 0.3  # classes that are all but absent stay put
                weight -= rate * (mean / spread + DECAY * weight)
        return weights

    def _lifts(self, facts: Floats, earlier: Pixels, fold: int) -> Floats:
        """The log of one network's chances over its table's."""
        first, second = (each[fold] for each in self._weights)
        logits = (np.maximum(facts @ first[:-1] + first[-1], 0) @ second).clip(-30, 30)
        return logits - np.log(_sums(np.exp(logits + self._tables[fold, earlier])))

    def _weigh_trust(self, facts: Floats, earlier: Pixels, truth: Pixels, folds: Pixels) -> Floats:
        """Per class, the multiple of its lift that does best on held-out land, by damped Newton steps.

        Covariates may tell of one class and not of the rest, whose patches a network then learns by heart.
        """
        lifts, tables = np.empty((len(truth), len(self._allowed)), np.float32), self._tables[folds, earlier]
        for fold in range(FOLDS):
            lifts[folds == fold] = self._lifts(facts[folds == fold], earlier[folds == fold], fold)
        found = np.bincount(truth, lifts[np.arange(len(truth)), truth], len(self._allowed))
        trust = np.full(len(self._allowed), 0.7, np.float32)
        for _ in range(8):
            chances = _softmax(tables + trust * lifts)
            slope = found - (chances * lifts).sum(0) + IMAGINED_PIXELS * (0.7 - trust)
            curve = (chances * (1 - chances) * lifts**2).sum(0) + IMAGINED_PIXELS
            trust = (trust + (0.7 * slope / curve).clip(-0.25, 0.25)).clip(0, 1).astype(np.float32)
        return trust

    def _predict(self, facts: Floats, earlier: Pixels, folds: Pixels) -> Floats:
        chances = np.zeros((len(facts), len(self._allowed)), np.float32)
        for fold, table in enumerate(self._tables):
            own = np.flatnonzero((folds == fold) | (folds < 0))
            chances[own] += _softmax(
                table[earlier[own]] + self._trust * self._lifts(facts[own], earlier[own], fold)
            )
        chances[folds < 0] /= FOLDS
        return chances


def fit_prior(problem: Problem, seen: NDArray[np.uint8]) -> Prior | None:
    """Learn from the classes in `seen`, the nearer the more. There is no prior if no covariate is of use."""
    if not problem.covariates:
        return None
    if problem.prior:
        return problem.prior(problem)
    if seen.size > REMEMBERED_PIXELS:
        return _fit(problem, seen)
    return _remembered(pickle.dumps((replace(problem, members=0), seen)))


@lru_cache(maxsize=4)
def _remembered(arguments: bytes) -> Prior | None:
    """A small gap is drawn in several short runs, and a practice hole at several temperatures."""
    return _fit(*pickle.loads(arguments))


def _fit(problem: Problem, seen: NDArray[np.uint8]) -> Prior | None:
    rows = informed_pixels(problem, seen)
    distance = ndimage.distance_transform_cdt(~problem.fill).ravel()[rows]
    reach = NEARBY + np.sqrt(problem.fill.sum()) / 10
    lots = np.random.default_rng(0).exponential(size=len(rows)) * np.exp(distance / reach)
    rows = np.sort(rows[np.argpartition(lots, ROWS)[:ROWS]]) if len(rows) > ROWS else rows
    return fit_to_rows(problem, seen, rows)


def informed_pixels(problem: Problem, seen: NDArray[np.uint8]) -> Pixels:
    informed = np.logical_or.reduce([~np.isnan(layer.values) for layer in problem.covariates])
    return np.flatnonzero((seen != UNKNOWN) & informed)


def fit_to_rows(problem: Problem, seen: NDArray[np.uint8], rows: Pixels) -> Prior | None:
    """Learn from these flat indices, with only the covariates that prove useful."""
    layers = [
        Predictors(layer, problem.land, rows)
        for layer in problem.covariates
        if np.count_nonzero(~np.isnan(layer.values.ravel()[rows])) >= FEWEST_ROWS
        and not np.isnan(layer.values[problem.fill]).all()
    ]
    while layers:
        prior = Prior(problem, seen, rows, layers)
        if prior.useful.all():
            return prior
        layers = [layer for layer, useful in zip(layers, prior.useful, strict=True) if useful]
    return None


def _dropout(rng: np.random.Generator, truth: Pixels, layers: int) -> NDArray[np.float64]:
    """Per row, the chance that each covariate is withheld."""
    rates = (0, 0.5 / layers, 1 - 1 / layers) if layers > 1 else (0, 0, 0.3)
    return rng.choice(rates, (len(truth), 1), p=(0.6, 0.2, 0.2))


def _softmax(logits: Floats) -> Floats:
    # The tables are logs of shares, so the logits are already near zero or below it.
    odds = np.exp(logits.clip(-60, 60))
    return odds / _sums(odds)


def _sums(rows: Floats) -> Floats:
    return rows @ np.ones((rows.shape[-1], 1), np.float32)  # several times quicker than `sum` on short rows
