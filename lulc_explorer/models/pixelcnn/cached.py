"""Exact sampling from the autoregressive network, computing each activation once.

The vertical stack sees only finished rows, so it advances a whole row at a time. The horizontal stack
advances a pixel at a time. Both read their earlier activations from a cache.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple, cast

import numpy as np
import torch
from numba import njit
from numpy.typing import NDArray

from lulc_explorer.legend import UNKNOWN
from lulc_explorer.models.pixelcnn.network import Autoregressive, GatedBlock

# Not all of fastmath, since a forbidden class has a logit of minus infinity.
compiled = njit(nogil=True, cache=True, error_model="numpy", fastmath={"contract", "nsz"})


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
    dilations: NDArray[np.int64]
    radius: int


def flatten(network: Autoregressive) -> StackedWeights:
    def matrix(kernel: torch.Tensor) -> torch.Tensor:
        return kernel.permute(2, 3, 1, 0).flatten(end_dim=2)

    def stack(tensors: Iterable[torch.Tensor]) -> NDArray:
        return torch.stack(list(tensors)).detach().contiguous().numpy()

    def bias(layer: torch.nn.Conv2d) -> torch.Tensor:
        return cast(torch.Tensor, layer.bias)

    blocks = cast(list[GatedBlock], list(network.blocks))
    embedding = np.zeros((UNKNOWN + 1, network.embedding.out_channels), np.float32)
    embedding[: network.embedding.in_channels] = matrix(network.embedding.weight).detach().numpy()
    return StackedWeights(
        embedding=embedding,
        vertical=stack(matrix(block.vertical_weight) for block in blocks),
        vertical_bias=stack(bias(block.vertical) for block in blocks),
        link=stack(matrix(block.link.weight) for block in blocks),
        horizontal=stack(matrix(block.horizontal_weight) for block in blocks),
        horizontal_bias=stack(bias(block.horizontal) + bias(block.link) for block in blocks),
        output=stack(matrix(block.output.weight) for block in blocks),
        output_bias=stack(bias(block.output) for block in blocks),
        head=matrix(network.head.weight).detach().contiguous().numpy(),
        head_bias=bias(network.head).detach().numpy(),
        dilations=np.array([block.dilation for block in blocks], np.int64),
        radius=blocks[0].taps - 1,
    )


@compiled
def draw(
    layers: StackedWeights,
    tiles: NDArray,
    fill: NDArray,
    logits: NDArray,
    uniforms: NDArray,
    temperature: float,
) -> None:
    """Draw the pixels of `tiles` that `fill` marks, in place and in reading order.

    `tiles`, `fill` and `uniforms` are shaped (member, y, x). `logits` (member, y, x, class) comes in
    holding the auxiliary network's, and leaves holding the sums that the pixels were drawn from.
    """
    members, height, width = tiles.shape
    blocks, filters = layers.output_bias.shape
    pad = layers.radius * layers.dilations.max()
    # The input of each block and of the head. The zeros around them are the convolutions' padding.
    vertical = np.zeros((blocks + 1, pad + height, pad + width + pad, filters), np.float32)
    horizontal = np.zeros((blocks + 1, pad + width, filters), np.float32)
    links = np.empty((blocks, width, 2 * filters), np.float32)

    for member in range(members):
        for y in range(-(-_extent(fill[member].ravel()) // width)):
            for x in range(width if y else 0):
                _copy(layers.embedding[tiles[member, y - 1, x]], vertical[0, pad + y, pad + x])
            _advance_row(layers, vertical, links, y, pad)
            for x in range(_extent(fill[member, y])):
                if x:
                    _copy(layers.embedding[tiles[member, y, x - 1]], horizontal[0, pad + x])
                _advance_pixel(layers, horizontal, links, x, pad)
                if fill[member, y, x]:
                    _add_head(layers, horizontal[blocks, pad + x], logits[member, y, x])
                    tiles[member, y, x] = _choose(logits[member, y, x], uniforms[member, y, x], temperature)


@compiled
def _extent(wanted: NDArray) -> int:
    """The length up to the last true value. Nothing after it needs computing."""
    length = len(wanted)
    while length and not wanted[length - 1]:
        length -= 1
    return length


@compiled
def _advance_row(layers: StackedWeights, cache: NDArray, links: NDArray, y: int, pad: int) -> None:
    """Run the vertical stack on row `y`, and leave in `links` what it tells the horizontal stack."""
    radius, width, filters = layers.radius, links.shape[1], cache.shape[-1]
    patches = np.empty((width, radius + 1, 2 * radius + 1, filters), np.float32)
    for block, dilation in enumerate(layers.dilations):
        for x in range(width):
            for i in range(radius + 1):
                for j in range(2 * radius + 1):
                    row, column = pad + y + (i - radius) * dilation, pad + x + (j - radius) * dilation
                    _copy(cache[block, row, column], patches[x, i, j])
        above = patches.reshape(width, -1) @ layers.vertical[block]
        for x in range(width):
            _add(above[x], layers.vertical_bias[block])
            result = cache[block + 1, pad + y, pad + x]
            _gate(above[x], result)
            _add(result, cache[block, pad + y, pad + x])
        np.dot(above, layers.link[block], links[block])


@compiled
def _advance_pixel(layers: StackedWeights, cache: NDArray, links: NDArray, x: int, pad: int) -> None:
    """Run the horizontal stack on column `x` of the current row."""
    radius, filters = layers.radius, cache.shape[-1]
    patch = np.empty((radius + 1) * filters, np.float32)
    left, gated = np.empty(2 * filters, np.float32), np.empty(filters, np.float32)
    for block, dilation in enumerate(layers.dilations):
        for j in range(radius + 1):
            _copy(cache[block, pad + x + (j - radius) * dilation], patch[j * filters :])
        np.dot(patch, layers.horizontal[block], left)
        _add(left, layers.horizontal_bias[block])
        _add(left, links[block, x])
        _gate(left, gated)
        result = cache[block + 1, pad + x]
        np.dot(gated, layers.output[block], result)
        _add(result, layers.output_bias[block])
        _add(result, cache[block, pad + x])


@compiled
def _add_head(layers: StackedWeights, features: NDArray, logits: NDArray) -> None:
    _add(logits, layers.head_bias)
    for i, feature in enumerate(features):
        for j in range(len(logits)):
            logits[j] += max(feature, np.float32(0)) * layers.head[i, j]


@compiled
def _choose(logits: NDArray, uniform: float, temperature: float) -> int:
    """Invert the cumulative distribution. A class of weight zero is never returned."""
    cumulative, largest, total = np.empty(len(logits)), logits.max(), 0.0
    for i, logit in enumerate(logits):
        total += math.exp((logit - largest) / temperature)
        cumulative[i] = total
    chosen = 0
    while cumulative[chosen] <= uniform * total:
        chosen += 1
    return chosen


# On vectors this short, plain loops run and compile several times quicker than array expressions.
@compiled
def _copy(source: NDArray, target: NDArray) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@compiled
def _add(total: NDArray, term: NDArray) -> None:
    for i in range(len(total)):
        total[i] += term[i]


@compiled
def _gate(features: NDArray, gated: NDArray) -> None:
    half, opening = np.float32(0.5), features[len(gated) :]
    for i in range(len(gated)):
        gated[i] = _tanh(features[i]) * (half + half * _tanh(half * opening[i]))  # the sigmoid, by tanh


@compiled
def _tanh(x: np.float32) -> np.float32:
    """Lambert's continued fraction. It is as accurate as float32 and, unlike the C library's, vectorises."""
    x = min(max(x, np.float32(-8)), np.float32(8))
    numerator, denominator = np.float32(1), np.float32(25)
    for odd in (23, 21, 19, 17, 15, 13, 11, 9, 7, 5, 3, 1):
        numerator, denominator = denominator, np.float32(odd) * denominator + x * x * numerator
    return x * numerator / denominator
