"""Development between two dates, drawn at the rate that like land nearby was developed.

An inpainting model cannot serve here: it would draw all of history's development on the land that was
still open. This matches each open pixel with ordinary ones as near to earlier development, and among as
much of it. So its mean is unbiased wherever a site is ordinary land.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, sparse
from scipy.special import ndtri

from lulc_explorer.analysis.assessment.sites import Surroundings
from lulc_explorer.core.window import Window
from lulc_explorer.ensemble import Scene
from lulc_explorer.errors import MaskError

_DISTANCES = (2, 3, 5, 9, 17, 33)  # in steps along rows and columns
_DENSITIES, _DENSITY_WINDOW = (0.05, 0.25), 31
_PRIOR_PIXELS = 100  # a rare kind of land takes after the commoner kind that it belongs to


class Growth:
    """What happened to the land that was open at the first date."""

    def __init__(self, near: Surroundings, keep: tuple[int, ...]) -> None:
        land, developed = near.land, near.developed
        self.open = ~near.kept(keep)
        self.grown = self.open & land.among(set(land.legend.groups["developed"]) - set(keep))
        self.undeveloped = np.where(self.grown, near.first.classes, land.classes)
        distance = np.digitize(ndimage.distance_transform_cdt(~developed, "taxicab"), _DISTANCES)
        density = np.digitize(ndimage.uniform_filter(developed.astype(float), _DENSITY_WINDOW), _DENSITIES)
        self.kinds = distance * (len(_DENSITIES) + 1) + density
        patches, _ = ndimage.label(self.grown & near.ordinary, np.ones((3, 3)))
        self.patch_size = np.bincount(patches.ravel())[patches]

    def sample(self, scene: Scene, window: Window, *, samples: int, seed: int) -> NDArray[np.uint8]:
        """Members as `ensemble.sample` gives them, for a scene on this `window` of the land.

        A pixel that is not developed keeps its observed class, so members differ in development alone.
        """
        assert scene.hide is not None
        evidence = self.open[window] & ~scene.hide & ~scene.mask
        if not evidence.any():
            raise MaskError("No unprotected land near it was open at the first date.")
        grown, kinds = evidence & self.grown[window], self.kinds[window]
        drawn = np.tile(self.undeveloped[window][scene.fill], (samples, 1))
        if not grown.any() or not drawn.size:
            return drawn
        chance = _rates(kinds[evidence], kinds[grown])[kinds[scene.fill]]
        # Where a smooth field tops a high level, its patches cover about 4 pi (scale / level)^2 pixels.
        level = max(-ndtri(grown.sum() / evidence.sum()), 1)
        scale = max(level * np.sqrt(self.patch_size[window][grown].mean() / (4 * np.pi)), 0.5)
        rows, columns = np.nonzero(scene.fill)
        rows, columns = rows - rows.min(), columns - columns.min()
        down, across = _smoother(rows.max() + 1, scale), _smoother(columns.max() + 1, scale)
        classes, threshold, rng = scene.land.classes[grown], ndtri(chance), np.random.default_rng(seed)
        for member in drawn:
            field = across @ (down @ rng.standard_normal((down.shape[1], across.shape[1]))).T
            built = field[columns, rows] < threshold
            member[built] = classes[rng.integers(len(classes), size=np.count_nonzero(built))]
        return drawn


def _rates(seen: NDArray, grown: NDArray) -> NDArray[np.float64]:
    shape = len(_DISTANCES) + 1, len(_DENSITIES) + 1
    pixels, built = (np.bincount(kinds, minlength=np.prod(shape)).reshape(shape) for kinds in (seen, grown))
    by_distance = (built.sum(1) + _PRIOR_PIXELS * len(grown) / len(seen)) / (pixels.sum(1) + _PRIOR_PIXELS)
    return ((built + _PRIOR_PIXELS * by_distance[:, None]) / (pixels + _PRIOR_PIXELS)).ravel()


def _smoother(length: int, scale: float) -> sparse.csr_array:
    """A matrix that turns white noise into a smooth line of unit variance."""
    knots = np.arange(-2 * scale, length + 3 * scale, max(scale, 1))
    weights = np.exp(-0.5 * ((np.arange(length)[:, None] - knots) / scale) ** 2)
    weights[weights < 1e-9] = 0  # a dense one would take hours over a site whose parts lie far apart
    return sparse.csr_array(weights / np.linalg.norm(weights, axis=1, keepdims=True))
