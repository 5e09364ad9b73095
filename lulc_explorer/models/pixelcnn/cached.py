"""Exact sampling on the CPU, computing each activation of the autoregressive network once.

The vertical stack sees only finished rows, so it advances a whole row at a time. The horizontal stack
advances a pixel at a time. Both read their earlier activations from a cache. A group of members goes in
step, so an activation here is their filters end to end.
"""

import math
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
import torch
from numba import njit
from numpy.typing import NDArray
from torch import Tensor

from lulc_explorer.legend import UNKNOWN
from lulc_explorer.models.compiling import cached
from lulc_explorer.models.pixelcnn.network import Autoregressive, GatedBlock, PixelConstrainedCNN
from lulc_explorer.models.pixelcnn.simd import ROWS as GROUP
from lulc_explorer.models.pixelcnn.simd import add_product

# Not all of fastmath, since a forbidden class has a logit of minus infinity. The kernels allocate nothing,
# and without numba's runtime the threads do not queue to count references to the weights.
compiled = cached(
    njit(nogil=True, cache=True, error_model="numpy", fastmath={"contract", "nsz"}, _nrt=False),
    Path(__file__).parent,
)


class OpenTiles(NamedTuple):
    """One window of each of some members, and all that decides how it is filled."""

    classes: NDArray[np.uint8]
    """Shaped (member, y, x), and drawn in place."""
    fill: NDArray[np.bool_]
    uniforms: NDArray[np.float64]
    """For each member, one for each of its pixels to fill, in reading order."""
    sources: NDArray[np.int64]
    """For each member, which tile of the auxiliary network's advice is its own."""
    offsets: NDArray[np.float32]
    """Added to the logits, shaped (member, class). Minus infinity bars a class."""
    temperatures: NDArray[np.float64]


class StackedWeights(NamedTuple):
    """The network's weights as (input, output) matrices. Those of the blocks are stacked."""

    embedding: NDArray
    vertical: NDArray
    vertical_bias: NDArray
    link: NDArray
    horizontal: NDArray
    horizontal_bias: NDArray
    output: NDArray
    output_bias: NDArray
    head: NDArray
    head_bias: NDArray


def stack_weights(network: Autoregressive) -> StackedWeights:
    """Kernels are shaped (block, y, x, input, output). The embedding of `UNKNOWN` is zero."""

    def taps(kernel: Tensor) -> NDArray:
        return kernel.detach().permute(2, 3, 1, 0).contiguous().numpy()

    def bias(layer: torch.nn.Conv2d) -> NDArray:
        return cast(Tensor, layer.bias).detach().numpy()

    def stack(part: Callable[[GatedBlock], NDArray]) -> NDArray:
        return np.stack([part(cast(GatedBlock, block)) for block in network.blocks])

    embedding = taps(network.embedding.weight)[0, 0]
    return StackedWeights(
        embedding=np.pad(embedding, ((0, UNKNOWN + 1 - len(embedding)), (0, 0))),
        vertical=stack(lambda block: taps(block.vertical_weight)),
        vertical_bias=stack(lambda block: bias(block.vertical)),
        link=stack(lambda block: taps(block.link.weight)[0, 0]),
        horizontal=stack(lambda block: taps(block.horizontal_weight)[0]),
        horizontal_bias=stack(lambda block: bias(block.horizontal) + bias(block.link)),
        output=stack(lambda block: taps(block.output.weight)[0, 0]),
        output_bias=stack(lambda block: bias(block.output)),
        head=taps(network.head.weight)[0, 0],
        head_bias=bias(network.head),
    )


class _Cache(NamedTuple):
    vertical: NDArray
    """The last rows of the input of each block, as a ring. The zeros around them are the padding."""
    horizontal: NDArray
    links: NDArray
    """What the vertical stack tells the horizontal one, in this row."""
    above: NDArray
    gated: NDArray
    logits: NDArray
    drawn: NDArray


class CompiledSampler:
    def __init__(self, network: PixelConstrainedCNN) -> None:
        self.advise, self._dilations = network.auxiliary.advice, np.array(network.config.dilations, np.int64)
        stacked = stack_weights(network.autoregressive)

        def halves(matrices: NDArray) -> NDArray:
            """A gate's values and openings apart, so that gating is one long loop."""
            return np.stack(np.split(matrices, 2, -1), -3)

        def repeated(biases: NDArray) -> NDArray:
            return np.tile(biases.reshape(len(biases), 2, -1), GROUP)

        layers = stacked._replace(
            vertical=halves(stacked.vertical),
            vertical_bias=repeated(stacked.vertical_bias),
            link=halves(np.stack(np.split(stacked.link, 2, 1), 1)),
            horizontal=halves(stacked.horizontal),
            horizontal_bias=repeated(stacked.horizontal_bias),
            output_bias=np.tile(stacked.output_bias, GROUP),
            head_bias=np.tile(stacked.head_bias, GROUP),
        )
        # torch allocates on cache lines, which the vector loads like.
        self._layers = StackedWeights(*(torch.tensor(part).contiguous().numpy() for part in layers))

    def draw(self, tiles: OpenTiles, advice: Tensor, logits: NDArray | None = None) -> None:
        """Fill the tiles of whole groups. `logits` (member, y, x, class) gets those that were drawn from."""
        (members, _, width), (blocks, size) = tiles.classes.shape, self._layers.output_bias.shape
        pad, classes = (self._layers.horizontal.shape[1] - 1) * self._dilations.max(), tiles.offsets.shape[1]
        if members % GROUP:
            raise ValueError(f"Members are drawn in groups of {GROUP}.")
        if logits is None:
            logits = np.empty((*tiles.classes.shape, classes), np.float32)
        shapes = [
            (blocks + 1, pad + 1, pad + width + pad, size),
            (blocks + 1, pad + width, size),
            (blocks, width, 2, size),
            (2, size),
            (size,),
            (GROUP * classes,),
        ]
        for first in range(0, members, GROUP):
            group = slice(first, first + GROUP)
            cache = _Cache._make([*(torch.zeros(shape).numpy() for shape in shapes), np.zeros(GROUP, int)])
            own = OpenTiles._make(part[group] for part in tiles)
            columns = np.arange(1, width + 1) * own.fill.any(0)
            extents = np.trim_zeros(columns.max(1), "b")  # nothing after the last pixel needs computing
            _draw(self._layers, self._dilations, cache, own, extents, advice.numpy(), logits[group])


@compiled
def _draw(
    layers: StackedWeights,
    dilations: NDArray,
    cache: _Cache,
    tiles: OpenTiles,
    extents: NDArray,
    advice: NDArray,
    logits: NDArray,
) -> None:
    pad, classes = cache.vertical.shape[1] - 1, logits.shape[-1]
    for y in range(len(extents)):
        for x in range(tiles.classes.shape[2]):
            _embed(layers, tiles, advice, y, x, y - 1, x, cache.vertical[0, y % (pad + 1), pad + x])
        _advance_row(layers, dilations, cache, y, extents[y])
        for x in range(extents[y]):
            _embed(layers, tiles, advice, y, x, y, x - 1, cache.horizontal[0, pad + x])
            _advance_pixel(layers, dilations, cache, x)
            for member in range(GROUP):
                if tiles.fill[member, y, x]:
                    summed, own = logits[member, y, x], advice[tiles.sources[member], y, x]
                    for i in range(classes):
                        summed[i] = cache.logits[member * classes + i] + own[i] + tiles.offsets[member, i]
                    uniform = tiles.uniforms[member, cache.drawn[member]]
                    tiles.classes[member, y, x] = _choose(summed, uniform, tiles.temperatures[member])
                    cache.drawn[member] += 1


@compiled
def _embed(
    layers: StackedWeights,
    tiles: OpenTiles,
    advice: NDArray,
    y: int,
    x: int,
    row: int,
    column: int,
    out: NDArray,
) -> None:
    """A stack's input at (`y`, `x`): the guide there, and the class of the pixel before it."""
    filters = layers.embedding.shape[1]
    for member in range(GROUP):
        before = layers.embedding[tiles.classes[member, row, column] if min(row, column) >= 0 else UNKNOWN]
        guide, own = advice[tiles.sources[member], y, x, -filters:], out[member * filters :]
        for i in range(filters):
            own[i] = before[i] + guide[i]


@compiled
def _advance_row(layers: StackedWeights, dilations: NDArray, cache: _Cache, y: int, extent: int) -> None:
    """Run the vertical stack on row `y`, and make the links of its first `extent` columns."""
    radius, ring, above = layers.vertical.shape[1] - 1, cache.vertical.shape[1], cache.above
    for block in range(len(dilations)):
        inputs, step, is_last = cache.vertical[block], dilations[block], block == len(dilations) - 1
        for x in range(extent if is_last else cache.links.shape[1]):
            at = ring - 1 + x
            for half in range(2):
                _copy(layers.vertical_bias[block, half], above[half])
                for i in range(radius + 1):
                    row = inputs[(y + (i - radius) * step) % ring]
                    for j in range(2 * radius + 1):
                        add_product(
                            above[half], row[at + (j - radius) * step], layers.vertical[block, i, j, half]
                        )
            for half in range(2 if x < extent else 0):
                link = cache.links[block, x, half]
                _copy(layers.horizontal_bias[block, half], link)
                for source in range(2):
                    add_product(link, above[source], layers.link[block, source, half])
            _gate(above, cache.gated)
            _sum(inputs[y % ring, at], cache.gated, cache.vertical[block + 1, y % ring, at])


@compiled
def _advance_pixel(layers: StackedWeights, dilations: NDArray, cache: _Cache, x: int) -> None:
    """Run the horizontal stack and the head on column `x` of the current row."""
    radius, at = layers.horizontal.shape[1] - 1, cache.vertical.shape[1] - 1 + x
    for block in range(len(dilations)):
        inputs, left, result = cache.horizontal[block], cache.links[block, x], cache.horizontal[block + 1, at]
        for j in range(radius + 1):
            for half in range(2):
                add_product(
                    left[half],
                    inputs[at + (j - radius) * dilations[block]],
                    layers.horizontal[block, j, half],
                )
        _gate(left, cache.gated)
        _sum(inputs[at], layers.output_bias[block], result)
        add_product(result, cache.gated, layers.output[block])
    features = cache.horizontal[len(dilations), at]
    for i in range(len(features)):
        cache.gated[i] = max(features[i], np.float32(0))
    _copy(layers.head_bias, cache.logits)
    add_product(cache.logits, cache.gated, layers.head)


@compiled
def _choose(logits: NDArray, uniform: float, temperature: float) -> int:
    """Invert the cumulative distribution. A class of weight zero is never returned."""
    largest, total = logits[0], 0.0
    for i in range(len(logits)):
        largest = max(largest, logits[i])
    for i in range(len(logits)):
        total += math.exp((logits[i] - largest) / temperature)
    chosen, cumulative = -1, 0.0
    while cumulative <= uniform * total:
        chosen += 1
        cumulative += math.exp((logits[chosen] - largest) / temperature)
    return chosen


# On vectors this short, plain loops run and compile several times quicker than array expressions.
@compiled
def _copy(source: NDArray, target: NDArray) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@compiled
def _sum(first: NDArray, second: NDArray, total: NDArray) -> None:
    for i in range(len(total)):
        total[i] = first[i] + second[i]


@compiled
def _gate(features: NDArray, gated: NDArray) -> None:
    half, value, opening = np.float32(0.5), features[0], features[1]
    for i in range(len(gated)):
        gated[i] = _tanh(value[i]) * (half + half * _tanh(half * opening[i]))  # the sigmoid, by tanh


@compiled
def _tanh(x: np.float32) -> np.float32:
    """Lambert's continued fraction. It is as accurate as float32 and, unlike the C library's, vectorises."""
    x = min(max(x, np.float32(-8)), np.float32(8))
    numerator, denominator = np.float32(1), np.float32(25)
    for odd in (23, 21, 19, 17, 15, 13, 11, 9, 7, 5, 3, 1):
        numerator, denominator = denominator, np.float32(odd) * denominator + x * x * numerator
    return x * numerator / denominator
