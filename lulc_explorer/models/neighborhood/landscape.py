"""What the visible land says about each class. It is measured once and shared by all members."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lulc_explorer.legend import UNKNOWN
from lulc_explorer.models.neighborhood.kernels import inner_kernel, kernel
from lulc_explorer.models.neighborhood.stencil import DEVELOPED, WIDE_SCALES

CELL = 8
LAGS = (1, 3, 8)
TEXTURE = 2 + 9 + len(LAGS)
ALIKE_BESIDE = TEXTURE - len(LAGS)  # the column for a lag of 1
STYLE = 2 * TEXTURE + 2

# A rare class is pulled towards the texture of all classes by this many imagined pixels.
PRIOR_PIXELS = 4


def texture(classes: NDArray[np.uint8], count: int) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Per class, how common and how clumped it is; and per pair, how often the second borders the first."""
    pixels, alike = np.zeros(count, np.int64), np.zeros((count, 9), np.int64)
    lagged, borders = np.zeros((count, len(LAGS), 2), np.int64), np.zeros((count, count), np.int64)
    _census(classes, pixels, alike, lagged, borders)

    def rates(table: NDArray) -> NDArray:
        overall = (table.sum(0) + 1) / (table.sum(0) + 1).sum(-1, keepdims=True)
        return (table + PRIOR_PIXELS * overall) / (table.sum(-1, keepdims=True) + PRIOR_PIXELS)

    share = pixels / max(pixels.sum(), 1)
    columns = (np.log1p(pixels.clip(max=50_000)) / 8, share**0.5, rates(alike) ** 0.5, rates(lagged)[..., 1])
    borders = (borders + borders.T + PRIOR_PIXELS * share) * (1 - np.eye(count))
    affinity = borders / np.maximum(borders.sum(1, keepdims=True), 1)
    return np.column_stack(columns).astype(np.float32), affinity.astype(np.float32)


def style(classes: NDArray[np.uint8], kinds: NDArray[np.uint8]) -> NDArray[np.float32]:
    """The texture of developed land and of water as wholes, and how often development stands alone."""
    lookup = np.full(256, UNKNOWN, np.uint8)
    lookup[: len(kinds)] = kinds
    land = lookup.take(classes)
    islands = 0
    patches, count = ndimage.label(land == DEVELOPED, np.ones((3, 3)))
    if count:
        rim = np.ones((land.shape[0] + 2, land.shape[1] + 2), bool)
        rim[1:-1, 1:-1] = land == UNKNOWN
        rim = rim[:-2] | rim[1:-1] | rim[2:]
        rim = rim[:, :-2] | rim[:, 1:-1] | rim[:, 2:]
        islands = count - np.count_nonzero(np.unique(patches[rim]))
    known = np.count_nonzero(land != UNKNOWN)
    density = np.log((islands + 0.3) / (known + 300) * 1000) / 3
    return np.r_[texture(land, 3)[0][DEVELOPED:].ravel(), density, islands > 0].astype(np.float32)


def wide_view(classes: NDArray[np.uint8], count: int) -> NDArray[np.float32]:
    """The root of each class's share around each `CELL`-pixel cell, shaped (y, x, class, scale).

    Weights fall off exponentially, so the middle of even a huge hole takes after the nearest visible land.
    """
    cells = np.zeros((*(-(-size // CELL) for size in classes.shape), count))
    _count_cells(classes, cells)
    return spread_out(cells)


def spread_out(cells: NDArray[np.float64]) -> NDArray[np.float32]:
    """The wide view of any amounts per cell and class."""
    views = np.empty((*cells.shape, len(WIDE_SCALES)), np.float32)
    for index, scale in enumerate(WIDE_SCALES):
        near = np.array(cells, order="C")
        _spread(near, near.reshape(len(near), -1), np.exp(-CELL / scale), views, index)
    return np.sqrt(views, out=views)


@kernel
def _spread(near: NDArray[np.float64], rows: NDArray, decay: float, views: NDArray, index: int) -> None:
    """Put in `views` the shares after a two-sided exponential blur of `near`, of which `rows` is a view."""
    _blur(rows, decay)
    for y in range(near.shape[0]):
        _blur(near[y], decay)
        for x in range(near.shape[1]):
            total = 0.0
            for row in range(near.shape[2]):
                total += near[y, x, row]
            scale = 1 / max(total, 1e-300)
            for row in range(near.shape[2]):
                views[y, x, row, index] = near[y, x, row] * scale


@inner_kernel
def _blur(lines: NDArray[np.float64], decay: float) -> None:
    """Convolve along the first axis, in place, with one pass each way."""
    for line in range(1, len(lines)):
        for at in range(lines.shape[1]):
            lines[line, at] += decay * lines[line - 1, at]
    for line in range(len(lines) - 2, -1, -1):
        for at in range(lines.shape[1]):
            lines[line, at] = decay * lines[line + 1, at] + (1 - decay * decay) * lines[line, at]


@kernel
def _count_cells(classes: NDArray[np.uint8], cells: NDArray[np.float64]) -> None:
    rows, columns = classes.shape
    for y in range(rows):
        for x in range(columns):
            if classes[y, x] != UNKNOWN:
                cells[y // CELL, x // CELL, classes[y, x]] += 1


@kernel
def _census(
    classes: NDArray[np.uint8], pixels: NDArray, alike: NDArray, lagged: NDArray, borders: NDArray
) -> None:
    """Count pixels, how many of their 8 neighbours are alike, agreement at each lag, and shared edges."""
    rows, columns = classes.shape
    for y in range(rows):
        for x in range(columns):
            own = classes[y, x]
            if own == UNKNOWN:
                continue
            pixels[own] += 1
            for index, lag in enumerate(LAGS):
                above = classes[y - lag, x] if y >= lag else np.uint8(UNKNOWN)
                left = classes[y, x - lag] if x >= lag else np.uint8(UNKNOWN)
                for other in (above, left):
                    if other == own:
                        lagged[own, index, 1] += 2
                    elif other != UNKNOWN:
                        lagged[own, index, 0] += 1
                        lagged[other, index, 0] += 1
                        borders[own, other] += lag == 1
            if 0 < y < rows - 1 and 0 < x < columns - 1:
                same, unknown = -1, 0
                for v in range(y - 1, y + 2):
                    for u in range(x - 1, x + 2):
                        same += classes[v, u] == own
                        unknown += classes[v, u] == UNKNOWN
                alike[own, same] += unknown == 0
