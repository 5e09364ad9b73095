"""Sampling on the CPU: the walk and the network in one compiled loop that releases the GIL."""

import heapq
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from lulc_explorer.errors import ModelError
from lulc_explorer.models.neighborhood.anchor import Anchor, steer
from lulc_explorer.models.neighborhood.kernels import inner_kernel, kernel
from lulc_explorer.models.neighborhood.network import NeighborhoodNetwork
from lulc_explorer.models.neighborhood.scene import Layout
from lulc_explorer.models.neighborhood.simd import add_layer
from lulc_explorer.models.neighborhood.stencil import NEAR, ROW, SHARED
from lulc_explorer.models.neighborhood.variation import Variation
from lulc_explorer.models.neighborhood.walk import TRACING, advance, begin, describe, settle

Floats = NDArray[np.float32]

# The lengths of vectors, which must be known when the loop is compiled.
WIDTH, LIGHT = 64, 16
KEY_GAIN = WIDTH**-0.5
FAR = ROW - NEAR
REPORT, REFLECT, REPLY, REFINE = range(4)
KEY, LIGHT_START, BIAS = WIDTH, 2 * WIDTH, 2 * WIDTH + LIGHT


class FlatWeights(NamedTuple):
    """A `NeighborhoodNetwork`'s weights, with a row per input."""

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
    own: Floats
    shared: Floats
    tokens: Floats
    nearby: NDArray[np.int64]
    vectors: Floats
    logits: Floats


@torch.no_grad()
def flatten(network: NeighborhoodNetwork) -> FlatWeights:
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
    # torch allocates on cache lines, which the vector loads like.
    arrays: list = [tensor.clone(memory_format=torch.contiguous_format).cpu().numpy() for tensor in tensors]
    return FlatWeights._make([*arrays, np.float32(config.pooling)])


@kernel
def make_scratch(classes: int) -> Scratch:
    return Scratch(
        np.empty((classes + 2, ROW), np.float32),
        np.empty((4, ROW), np.float32),
        np.empty((classes, WIDTH), np.float32),
        np.empty(classes, np.int64),
        np.empty((3, WIDTH), np.float32),
        np.empty(classes, np.float32),
    )


@inner_kernel
def score(layers: FlatWeights, character: Floats, scratch: Scratch) -> None:
    """`NeighborhoodNetwork.logits` for the one pixel described in `scratch`."""
    own, tokens, nearby, logits = scratch.own, scratch.tokens, scratch.nearby, scratch.logits
    state, pooled, reply = scratch.vectors[0], scratch.vectors[1], scratch.vectors[2]
    zero = np.float32(0)
    for unit in range(WIDTH):
        state[unit] = layers.shared_bias[unit]
    add_layer(state, scratch.shared, layers.shared, SHARED, WIDTH)

    count = 0
    for row in range(len(logits)):
        seen = zero
        for slot in range(NEAR):
            seen += own[row, slot]
        if seen > 0:
            for unit in range(WIDTH):
                tokens[count, unit] = state[unit] + character[row, unit]
            add_layer(tokens[count], own[row], layers.own, ROW, WIDTH)
            nearby[count] = row
            count += 1

    for block in range(len(layers.blocks)):
        for unit in range(WIDTH):
            pooled[unit] = zero
            reply[unit] = layers.block_biases[block, 0, unit]
        for token in range(count):
            for unit in range(WIDTH):
                pooled[unit] += layers.pooling * max(tokens[token, unit], zero)
        add_layer(reply, pooled, layers.blocks[block, REPORT], WIDTH, WIDTH)
        add_layer(reply, state, layers.blocks[block, REFLECT], WIDTH, WIDTH)
        for unit in range(WIDTH):
            state[unit] += reply[unit]
            reply[unit] = layers.block_biases[block, 1, unit]
        add_layer(reply, state, layers.blocks[block, REPLY], WIDTH, WIDTH)
        for token in range(count):
            add_layer(tokens[token], tokens[token], layers.blocks[block, REFINE], WIDTH, WIDTH)
            for unit in range(WIDTH):
                tokens[token, unit] += reply[unit]

    for unit in range(WIDTH):
        reply[unit] = zero
    add_layer(reply, state, layers.light_state, WIDTH, LIGHT)
    token, light = 0, pooled
    for row in range(len(logits)):
        logit = zero
        for unit in range(WIDTH):
            logit += max(state[unit], zero) * character[row, KEY + unit]
        logit *= np.float32(KEY_GAIN)
        if token < count and nearby[token] == row:
            for unit in range(WIDTH):
                logit += max(tokens[token, unit], zero) * layers.score[unit]
            token += 1
        else:
            for unit in range(LIGHT):
                light[unit] = reply[unit] + character[row, LIGHT_START + unit]
            add_layer(light, own[row, NEAR:], layers.light_own, FAR, LIGHT)
            logit += character[row, BIAS]
            for unit in range(LIGHT):
                logit += max(light[unit], zero) * layers.light_score[unit]
        logits[row] = logit


@inner_kernel
def _weigh(logits: Floats, allowed: NDArray[np.bool_], temperature: float) -> float:
    """Turn logits into unnormalised probabilities in place, and return their sum."""
    top = np.float32(-1e30)
    for row in range(len(logits)):
        if allowed[row]:
            top = max(top, logits[row])
    total = 0.0
    for row in range(len(logits)):
        logits[row] = np.exp(np.float32(max((logits[row] - top) / temperature, -80))) if allowed[row] else 0
        total += logits[row]
    return total


@kernel
def draw(
    scene: Layout, layers: FlatWeights, character: Floats, anchor: Anchor, variation: Variation, stop: NDArray
) -> NDArray[np.uint8]:
    """The class of each numbered pixel, for each member. It gives up once ``stop[0]`` is set."""
    temperatures, tilts, aims, chances, pulls = variation
    members = np.zeros(chances.shape, np.uint8)
    scratch, touched = make_scratch(len(scene.kinds)), np.empty(8, np.int64)
    for member in range(len(members)):
        walk, queue = begin(scene)
        tally, front = np.zeros(aims.shape[1]), 0
        for _ in range(len(scene.position)):
            if stop[0]:
                return members
            pixel = advance(walk.claimed, walk.status, queue)
            describe(scene, walk, pixel, scratch.own, scratch.shared)
            score(layers, character, scratch)
            for row in range(len(scene.kinds)):
                scratch.logits[row] += tilts[member, row] + pulls[pixel, scene.kinds[row]]
            grip, front = anchor.grip[pixel], max(front, pixel)
            if grip > 0:
                steer(scene, anchor, aims[member], tally, pixel, front, walk.status[TRACING], scratch.logits)
            left = chances[member, pixel] * _weigh(scratch.logits, scene.allowed, temperatures[member])
            chosen = 0
            for row in range(len(scene.kinds)):
                if left >= 0 and scene.allowed[row]:
                    chosen, left = row, left - scratch.logits[row]
            members[member, pixel] = chosen
            tally[chosen] += grip
            tally[len(scene.kinds) + scene.kinds[chosen]] += grip
            for index in range(settle(scene, walk, pixel, chosen, touched)):
                heapq.heappush(queue, touched[index])
    return members


@kernel
def probabilities(scene: Layout, layers: FlatWeights, character: Floats, truth: NDArray[np.uint8]) -> Floats:
    """Each numbered pixel's class probabilities, on the walk that draws `truth`."""
    result = np.empty((len(truth), len(scene.kinds)), np.float32)
    scratch, touched = make_scratch(len(scene.kinds)), np.empty(8, np.int64)
    walk, queue = begin(scene)
    for _ in range(len(truth)):
        pixel = advance(walk.claimed, walk.status, queue)
        describe(scene, walk, pixel, scratch.own, scratch.shared)
        score(layers, character, scratch)
        total = _weigh(scratch.logits, scene.allowed, 1.0)
        for row in range(len(scene.kinds)):
            result[pixel, row] = scratch.logits[row] / total
        for index in range(settle(scene, walk, pixel, truth[pixel], touched)):
            heapq.heappush(queue, touched[index])
    return result
