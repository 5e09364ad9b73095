"""The pixel network for one pixel, as compiled code."""

from typing import NamedTuple

import numpy as np
import torch

from lulc_explorer.errors import ModelError
from lulc_explorer.models.neighborhood.kernels import kernel, lane_kernel, lane_sum, meet, mine
from lulc_explorer.models.neighborhood.network import PixelNetwork
from lulc_explorer.models.neighborhood.perceptron import aligned
from lulc_explorer.models.neighborhood.simd import add_layer
from lulc_explorer.models.neighborhood.stencil import NEAR, ROW, SHARED
from lulc_explorer.models.neighborhood.walk import Sight
from lulc_explorer.models.predictors import Floats

# The lengths of vectors, which must be known when the loop is compiled.
WIDTH, LIGHT = 64, 16
KEY_GAIN = WIDTH**-0.5
FAR = ROW - NEAR
REPORT, REFLECT, REPLY, REFINE = range(4)
KEY, LIGHT_START, BIAS = WIDTH, 2 * WIDTH, 2 * WIDTH + LIGHT


class FlatWeights(NamedTuple):
    """A `PixelNetwork`'s weights, with a row per input."""

    own: Floats
    shared: Floats
    shared_bias: Floats
    blocks: Floats
    block_biases: Floats
    score: Floats
    light_own: Floats
    light_state: Floats
    light_score: Floats
    pooling: np.float32


class Scratch(NamedTuple):
    tokens: Floats
    vectors: Floats
    logits: Floats


@torch.no_grad()
def flatten(network: PixelNetwork) -> FlatWeights:
    config = network.config
    if (config.width, config.light) != (WIDTH, LIGHT):
        raise ModelError(
            f"These neighborhood weights have layers {config.width} and {config.light} wide and the sampler "
            f"is compiled for {WIDTH} and {LIGHT}, so train weights of those sizes."
        )
    blocks: list[tuple] = [
        (block.report, block.reflect, block.reply, block.refine) for block in network.blocks
    ]
    tensors = (
        network.own.weight.T,
        network.shared.weight.T,
        network.shared.bias,
        torch.stack([torch.stack([layer.weight.T for layer in block]) for block in blocks]),
        torch.stack([torch.stack([block[REFLECT].bias, block[REPLY].bias]) for block in blocks]),
        network.score.weight[0],
        network.light_own.weight.T,
        network.light_state.weight.T,
        network.light_score.weight[0],
    )
    return FlatWeights._make([*map(aligned, tensors), np.float32(config.pooling)])


@kernel
def make_scratch(classes: int) -> Scratch:
    return Scratch(
        np.zeros((classes, WIDTH), np.float32),
        np.zeros((3, WIDTH), np.float32),
        np.zeros(classes, np.float32),
    )


@lane_kernel
def score(layers: FlatWeights, character: Floats, sight: Sight, scratch: Scratch) -> None:
    """`PixelNetwork.logits` for the one pixel in `sight`."""
    tokens, vectors, logits = scratch
    state, pooled, reply = vectors[0], vectors[1], vectors[2]
    zero = np.float32(0)
    for unit in mine(0, WIDTH):
        state[unit] = layers.shared_bias[unit]
    add_layer(state, sight.shared, layers.shared, SHARED, WIDTH)

    count = 0
    for row in range(len(logits)):
        if sight.near[row]:
            for unit in mine(0, WIDTH):
                tokens[count, unit] = state[unit] + character[row, unit]
            add_layer(tokens[count], sight.own[row], layers.own, ROW, WIDTH)
            count += 1

    for block in range(len(layers.blocks)):
        for unit in mine(0, WIDTH):
            pooled[unit] = zero
            reply[unit] = layers.block_biases[block, 0, unit]
        for token in range(count):
            for unit in mine(0, WIDTH):
                pooled[unit] += layers.pooling * max(tokens[token, unit], zero)
        add_layer(reply, pooled, layers.blocks[block, REPORT], WIDTH, WIDTH)
        add_layer(reply, state, layers.blocks[block, REFLECT], WIDTH, WIDTH)
        for unit in mine(0, WIDTH):
            state[unit] += reply[unit]
            reply[unit] = layers.block_biases[block, 1, unit]
        add_layer(reply, state, layers.blocks[block, REPLY], WIDTH, WIDTH)
        for token in range(count):
            add_layer(tokens[token], tokens[token], layers.blocks[block, REFINE], WIDTH, WIDTH)
            for unit in mine(0, WIDTH):
                tokens[token, unit] += reply[unit]

    for unit in mine(0, WIDTH):
        reply[unit] = zero
    add_layer(reply, state, layers.light_state, WIDTH, LIGHT)
    token, light = 0, pooled
    for row in range(len(logits)):
        logit, bias = zero, zero
        for unit in mine(0, WIDTH):
            logit += max(state[unit], zero) * character[row, KEY + unit]
        logit *= np.float32(KEY_GAIN)
        if sight.near[row]:
            for unit in mine(0, WIDTH):
                logit += max(tokens[token, unit], zero) * layers.score[unit]
            token += 1
        else:
            for unit in mine(0, LIGHT):
                light[unit] = reply[unit] + character[row, LIGHT_START + unit]
            add_layer(light, sight.own[row, NEAR:], layers.light_own, FAR, LIGHT)
            bias = character[row, BIAS]
            for unit in mine(0, LIGHT):
                logit += max(light[unit], zero) * layers.light_score[unit]
        logits[row] = lane_sum(logit) + bias
    meet()
