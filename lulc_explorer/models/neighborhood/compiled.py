"""Sampling: the walk and the network in one compiled loop that releases the GIL."""

import heapq
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from lulc_explorer.errors import ModelError
from lulc_explorer.models.neighborhood.adviser import Advice, brief, make_notes, note_drawn
from lulc_explorer.models.neighborhood.anchor import Anchor, count_drawn, steer
from lulc_explorer.models.neighborhood.kernels import inner_kernel, kernel
from lulc_explorer.models.neighborhood.layout import Layout
from lulc_explorer.models.neighborhood.network import PixelNetwork
from lulc_explorer.models.neighborhood.perceptron import FlatPerceptron, aligned, perceive
from lulc_explorer.models.neighborhood.simd import add_layer
from lulc_explorer.models.neighborhood.stencil import NEAR, ROW, SHARED
from lulc_explorer.models.neighborhood.walk import TRACING, Lines, advance, begin, describe, settle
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
    own: Floats
    shared: Floats
    tokens: Floats
    nearby: NDArray[np.int64]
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
        np.empty((classes + 2, ROW), np.float32),
        np.empty((4, ROW), np.float32),
        np.empty((classes, WIDTH), np.float32),
        np.empty(classes, np.int64),
        np.empty((3, WIDTH), np.float32),
        np.empty(classes, np.float32),
    )


@inner_kernel
def score(layers: FlatWeights, character: Floats, scratch: Scratch) -> None:
    """`PixelNetwork.logits` for the one pixel described in `scratch`."""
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
def _weigh(layout: Layout, permits: int, logits: Floats, temperature: float) -> float:
    """Turn logits into unnormalised probabilities in place, and return their sum."""
    top = np.float32(-1e30)
    for row in range(len(logits)):
        if layout.allowed[row] and permits >> layout.kinds[row] & 1:
            top = max(top, logits[row])
    total = 0.0
    for row in range(len(logits)):
        if layout.allowed[row] and permits >> layout.kinds[row] & 1:
            logits[row] = np.exp(np.float32(max((logits[row] - top) / temperature, -80)))
        else:
            logits[row] = 0
        total += logits[row]
    return total


@kernel
def draw(
    layout: Layout,
    lines: Lines,
    layers: FlatWeights,
    character: Floats,
    advice: Advice,
    adviser: FlatPerceptron,
    anchor: Anchor,
    temperature: float,
    tilts: Floats,
    aims: NDArray[np.float64],
    chances: NDArray[np.float64],
    stop: NDArray[np.bool_],
) -> NDArray[np.uint8]:
    """One member's class at each numbered pixel. It gives up once ``stop[0]`` is set."""
    count, member = len(layout.kinds), np.zeros(len(chances), np.uint8)
    scratch, notes, touched = make_scratch(count), make_notes(count), np.empty(8, np.int64)
    logits, tally, front = scratch.logits, np.zeros((2, len(aims))), 0
    walk, queue = begin(layout)
    for _ in range(len(member)):
        if stop[0]:
            break
        pixel = advance(walk.claimed, walk.status, queue)
        describe(layout, lines, walk, pixel, scratch.own, scratch.shared)
        score(layers, character, scratch)
        if len(advice.chances):
            brief(layout, advice, lines, walk, pixel, logits, notes)
            for row in range(count):
                logits[row] = perceive(adviser, notes.facts[row], notes.work) if layout.allowed[row] else 0
        for row in range(count):
            logits[row] += tilts[row]
        front = max(front, pixel)
        if anchor.grip[pixel] > 0:
            steer(layout, anchor, aims, tally, pixel, front, walk.status[TRACING], logits)
        left = chances[pixel] * _weigh(layout, lines.permits[pixel], logits, temperature)
        chosen = 0
        for row in range(count):
            if left >= 0 and logits[row] > 0:
                chosen, left = row, left - logits[row]
        member[pixel] = chosen
        if len(advice.chances):
            note_drawn(advice, notes, pixel, chosen)
        if anchor.grip[pixel] > 0:
            count_drawn(layout, anchor, aims, tally, pixel, chosen)
        for index in range(settle(layout, walk, pixel, chosen, touched)):
            heapq.heappush(queue, touched[index])
    return member


@kernel
def probabilities(
    layout: Layout, lines: Lines, layers: FlatWeights, character: Floats, truth: NDArray[np.uint8]
) -> Floats:
    """Each numbered pixel's class probabilities by the pixel network, on the walk that draws `truth`."""
    result = np.empty((len(truth), len(layout.kinds)), np.float32)
    scratch, touched = make_scratch(len(layout.kinds)), np.empty(8, np.int64)
    walk, queue = begin(layout)
    for _ in range(len(truth)):
        pixel = advance(walk.claimed, walk.status, queue)
        describe(layout, lines, walk, pixel, scratch.own, scratch.shared)
        score(layers, character, scratch)
        total = _weigh(layout, lines.permits[pixel], scratch.logits, 1.0)
        for row in range(len(layout.kinds)):
            result[pixel, row] = scratch.logits[row] / total
        for index in range(settle(layout, walk, pixel, truth[pixel], touched)):
            heapq.heappush(queue, touched[index])
    return result
