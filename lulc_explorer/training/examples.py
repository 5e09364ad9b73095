"""Practice problems for the default model: many sizes of hole, in maps dressed up as other maps."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lulc_explorer.core.holes import random_hole
from lulc_explorer.core.land import Land
from lulc_explorer.core.window import Flags
from lulc_explorer.legend import UNKNOWN, Legend
from lulc_explorer.models.neighborhood.lines.routes import FAR, central_price, trace_back, travel
from lulc_explorer.models.protocol import Problem
from lulc_explorer.training.corpus import Corpus
from lulc_explorer.training.disguises import disguise

# The share of holes, the range of the square that they are drawn in, and the most land added around it.
Sizes = tuple[tuple[float, int, int, int], ...]
SIZES = ((0.4, 30, 60, 0), (0.37, 60, 160, 0), (0.19, 8, 120, 128), (0.04, 200, 380, 32))
DISGUISED, PLANTED, THIN = 0.22, 0.04, 0.12
CUT, BOUNDED, KEPT, PAINTED = 0.14, 0.08, 0.06, 0.05


def random_problem(
    corpus: Corpus, rng: np.random.Generator, sizes: Sizes = SIZES
) -> tuple[Problem, NDArray[np.uint8]]:
    """A problem with something to fill, and the truth."""
    while True:
        _, smallest, largest, widest = sizes[rng.choice(len(sizes), p=[size[0] for size in sizes])]
        side, margin = int(rng.integers(smallest, largest + 1)), int(rng.integers(widest // 4, widest + 1))
        window = corpus.window(rng, side + 2 * margin)
        if not (corpus.held_out or window.covariates) and rng.random() < PLANTED:
            window = _plant_line(window, side, rng)
        if not corpus.held_out and rng.random() < DISGUISED:
            window = disguise(window, rng)
        truth, legend = window.classes, window.legend

        hole = np.zeros(truth.shape, bool)
        top, left = (max(length - side, 0) // 2 for length in truth.shape)
        frame = hole[top : top + side, left : left + side]
        frame[:] = (_thin_hole if rng.random() < THIN else random_hole)(rng, frame.shape)
        if (chance := rng.random()) < CUT + BOUNDED:
            hole = (_cut if chance < CUT else _bound)(window, hole, rng)
        given = np.zeros_like(hole)
        if hole.any() and (chance := rng.random()) < KEPT + PAINTED:
            given = _kept_area(window, hole, rng) if chance < KEPT else _strokes(hole, rng)
            if chance >= KEPT:
                window = replace(window, classes=np.where(given, _paint(legend, rng), truth))

        allowed = np.ones(len(legend), bool)
        if legend.groups and rng.random() < 0.12:  # kept classes show through the hole
            for group in rng.choice(sorted(legend.groups), 2):
                allowed[legend.index(legend.groups[group])] = False
        fill = hole & ~given & np.r_[allowed, np.zeros(256 - len(allowed), bool)][truth]
        hidden = fill
        if rng.random() < 0.1:  # other protected land, or nodata, beside the hole
            other = np.roll(random_hole(rng, truth.shape), rng.integers(truth.shape), (0, 1))
            hidden = fill | (other & ~hole)
        if fill.any():
            seen = window.erased(hidden)
            given = hole & seen.known
            return Problem(
                seen.classes, fill, legend, allowed, seen.pixel_size, 1, seen.covariates, given
            ), truth


def _thin_hole(rng: np.random.Generator, shape: tuple[int, ...]) -> Flags:
    """A scanner's stripes, or a winding strip such as a greenway."""
    y, x = np.indices(shape) - np.reshape(shape, (2, 1, 1)) / 2
    point, width = (x + 1j * y) * np.exp(1j * rng.uniform(0, np.pi)), 1.5 * 12 ** rng.random()
    if rng.random() < 0.6:
        return (point.imag + rng.uniform(0, 50)) % (width + rng.uniform(12, 40)) < width
    course = rng.uniform(0, 0.15) * shape[0] * np.sin(point.real / rng.uniform(8, 40) + rng.uniform(0, 7))
    return (abs(point.imag - course) < width / 2) & (abs(point.real) < 0.45 * shape[0])


def _cut(window: Land, hole: Flags, rng: np.random.Generator) -> Flags:
    """The hole without a true road or river that crosses it, as when one divides two parcels."""
    for group in ("water", "developed")[rng.random() < 0.3 :]:
        if (line := _crossing(window, group, hole, rng)).any():
            return hole & ~line
    return hole


def _bound(window: Land, hole: Flags, rng: np.random.Generator) -> Flags:
    """The largest part of the hole that lies between a few true roads."""
    for _ in range(rng.integers(1, 5)):
        parts, count = ndimage.label(hole & ~_crossing(window, "developed", hole, rng))
        if count:
            hole = parts == np.bincount(parts.ravel())[1:].argmax() + 1
    return hole


def _crossing(window: Land, group: str, hole: Flags, rng: np.random.Generator) -> Flags:
    """A way over land of this group between two far points of the rim, if there is one, and its verges."""
    zone, line = ndimage.maximum_filter(hole, 3), np.zeros_like(hole)
    land = window.among(window.legend.groups.get(group, ())) & zone
    rim = np.argwhere(land & ~hole)
    price = central_price(land, rng.choice([0, 3]))
    for start in rng.permutation(rim)[:4]:
        cost, before = travel((price * land).astype(np.float32), np.array([complex(*start[::-1])]))
        spans = np.hypot(*(rim - start).T) * (cost[*rim.T] < FAR / 2) * rng.uniform(0.5, 1, len(rim))
        if spans.max() > 10:
            route = trace_back(before, complex(*rim[spans.argmax(), ::-1]))
            line[route.imag.astype(int), route.real.astype(int)] = True
            break
    return ndimage.maximum_filter(line, rng.choice([1, 2, 3], p=[0.6, 0.2, 0.2]))


def _kept_area(window: Land, hole: Flags, rng: np.random.Generator) -> Flags:
    """Any outline, or a whole patch of one class or group, as when a village is left out of a park."""
    if rng.random() < 0.5:
        return _discs(hole, rng, largest=0.4 * hole.sum() ** 0.5) & window.known
    y, x = rng.choice(np.argwhere(hole))
    groups = [window.among(codes) for codes in window.legend.groups.values()]
    land = next((group for group in groups if group[y, x]), window.classes == window.classes[y, x])
    patches, _ = ndimage.label(land & hole & window.known)
    patch = (patches == patches[y, x]) & (patches > 0)
    return patch & (patch.sum() < hole.sum() / 2)


def _strokes(hole: Flags, rng: np.random.Generator) -> Flags:
    if rng.random() < 0.6:
        return _discs(hole, rng, largest=0.3 * hole.sum() ** 0.5)
    y, x = np.indices(hole.shape) - rng.choice(np.argwhere(hole))[:, None, None]
    along = (x + 1j * y) * np.exp(1j * rng.uniform(0, np.pi))
    return hole & (abs(along.imag) < rng.uniform(0.5, 2)) & (abs(along.real) < rng.uniform(5, 60))


def _discs(hole: Flags, rng: np.random.Generator, *, largest: float) -> Flags:
    y, x = np.indices(hole.shape)
    centres = rng.choice(np.argwhere(hole), rng.integers(1, 4))
    discs = [np.hypot(y - v, x - u) < 0.5 + largest * rng.random() ** 2 for v, u in centres]
    return hole & np.any(discs, 0)


def _paint(legend: Legend, rng: np.random.Generator) -> np.uint8:
    usual = legend.index([code for group in ("developed", "water") for code in legend.groups.get(group, ())])
    return np.uint8(rng.choice(usual if len(usual) and rng.random() < 0.5 else len(legend)))


def _plant_line(window: Land, side: int, rng: np.random.Generator) -> Land:
    """Lay a highway or a river across the window. Wide ones cross a hole too rarely to be learned."""
    river = rng.random() < 0.6
    members = window.legend.index(window.legend.groups.get("water" if river else "developed", ()))
    if not len(members):
        return window
    y, x = np.indices(window.classes.shape) - np.reshape(window.classes.shape, (2, 1, 1)) / 2
    angle, width = rng.uniform(0, np.pi), 2 * 15 ** rng.random() if river else rng.uniform(1.1, 4)
    along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    wavelength = rng.uniform(40, 160) + 8 * width if river else rng.uniform(150, 400)
    sway = wavelength * (rng.uniform(0.02, 0.07) if river else max(rng.uniform(-0.02, 0.035), 0))
    course = rng.normal(0, side / 8) + sway * np.sin(2 * np.pi * (along / wavelength + rng.random()))
    inward = width / 2 - abs(across - course)
    if river:  # its banks are not parallel
        inward += 2 * width * ndimage.gaussian_filter(rng.normal(size=inward.shape), 6)
    # Later classes of a group are the denser ones, and lie along the middle.
    density = rng.uniform(0, 1.6) + inward * rng.uniform(0, 1.2) + rng.normal(0, 0.3, inward.shape)
    line = members[density.astype(int).clip(0, len(members) - 1)]
    return replace(window, classes=np.where((inward > 0) & (window.classes != UNKNOWN), line, window.classes))
