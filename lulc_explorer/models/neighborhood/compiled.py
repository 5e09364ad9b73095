"""The pixel network for one pixel, as compiled code."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from lulc_explorer.errors import ModelError
from lulc_explorer.models.neighborhood.config import NeighborhoodConfig
from lulc_explorer.models.neighborhood.kernels import (
    allocating_kernel,
    lane_kernel,
    lane_sum,
    meet,
    mine,
)
from lulc_explorer.models.neighborhood.layout import TRAITS
from lulc_explorer.models.neighborhood.perceptron import aligned, linear_shapes
from lulc_explorer.models.neighborhood.simd import active_dot, add_layer, set_sum
from lulc_explorer.models.neighborhood.stencil import NEAR, ROW, SHARED
from lulc_explorer.models.neighborhood.walk import Sight
from lulc_explorer.models.predictors import Floats

# The lengths of vectors, which must be known when the loop is compiled.
WIDTH, LIGHT = 64, 16
KEY_GAIN = WIDTH**-0.5
FAR = ROW - NEAR
BLOCK = "report", "reflect", "reply", "refine"
REPORT, REFLECT, REPLY, REFINE = range(len(BLOCK))
NOTHING = 3  # the row of `Scratch.vectors` that stays zero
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


def shapes(config: NeighborhoodConfig) -> dict[str, tuple[int, ...]]:
    """Those of a `PixelNetwork`'s arrays."""
    width, light = config.width, config.light
    biased = {"traits": (width, TRAITS), "mix": (width, width), "shared": (width, SHARED)}
    biased["character"] = 2 * width + light + 1, width
    unbiased = {"own": (width, ROW), "score": (1, width), "light_score": (1, light)}
    unbiased |= {"light_own": (light, FAR), "light_state": (light, width)}
    for block in range(config.depth):
        for index, name in enumerate(BLOCK):
            (biased if index in (REFLECT, REPLY) else unbiased)[f"blocks.{block}.{name}"] = width, width
    return linear_shapes(biased, unbiased) | {"identity": (config.identities, width)}


def characterize(weights: Mapping[str, Any], traits: Any, identities: Any) -> Any:
    """Per class, once per hole: its token's start, its key, its light layer's start and its bias.

    Sampling gives it arrays, and training tensors.
    """

    def linear(name: str, inputs: Any) -> Any:
        return inputs @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    hidden = linear("traits", 2 * traits - 0.5) + weights["identity"][identities]
    return linear("character", hidden + linear("mix", hidden.clip(min=0)).clip(min=0))


def flatten(arrays: Mapping[str, Floats], config: NeighborhoodConfig) -> FlatWeights:
    if (config.width, config.light) != (WIDTH, LIGHT):
        raise ModelError(
            f"These neighborhood weights have layers {config.width} and {config.light} wide and the sampler "
            f"is compiled for {WIDTH} and {LIGHT}, so train weights of those sizes."
        )
    blocks = [[f"blocks.{block}.{name}" for name in BLOCK] for block in range(config.depth)]
    parts = (
        arrays["own.weight"].T,
        arrays["shared.weight"].T,
        arrays["shared.bias"],
        np.array([[arrays[f"{layer}.weight"].T for layer in block] for block in blocks]),
        np.array([[arrays[f"{block[layer]}.bias"] for layer in (REFLECT, REPLY)] for block in blocks]),
        arrays["score.weight"][0],
        arrays["light_own.weight"].T,
        arrays["light_state.weight"].T,
        arrays["light_score.weight"][0],
    )
    return FlatWeights._make([*map(aligned, parts), np.float32(config.pooling)])


@allocating_kernel
def make_scratch(classes: int) -> Scratch:
    return Scratch(
        np.zeros((classes, WIDTH), np.float32),
        np.zeros((4, WIDTH), np.float32),
        np.zeros(classes, np.float32),
    )


@lane_kernel
def score(layers: FlatWeights, character: Floats, sight: Sight, scratch: Scratch) -> None:
    """`PixelNetwork.logits` for the one pixel in `sight`."""
    tokens, vectors, logits = scratch
    state, pooled, reply, nothing = vectors[0], vectors[1], vectors[2], vectors[NOTHING]
    set_sum(state, nothing, layers.shared_bias, WIDTH)
    add_layer(state, sight.shared, layers.shared, SHARED, WIDTH)

    count = 0
    for row in range(len(logits)):
        if sight.near[row]:
            set_sum(tokens[count], state, character[row], WIDTH)
            add_layer(tokens[count], sight.own[row], layers.own, ROW, WIDTH)
            count += 1

    for block in range(len(layers.blocks)):
        set_sum(pooled, nothing, nothing, WIDTH)
        for token in range(count):
            for unit in mine(0, WIDTH):
                pooled[unit] += layers.pooling * max(tokens[token, unit], np.float32(0))
        set_sum(reply, state, layers.block_biases[block, 0], WIDTH)
        add_layer(reply, state, layers.blocks[block, REFLECT], WIDTH, WIDTH)
        add_layer(reply, pooled, layers.blocks[block, REPORT], WIDTH, WIDTH)
        set_sum(state, nothing, reply, WIDTH)
        set_sum(reply, nothing, layers.block_biases[block, 1], WIDTH)
        add_layer(reply, state, layers.blocks[block, REPLY], WIDTH, WIDTH)
        for token in range(count):
            add_layer(tokens[token], tokens[token], layers.blocks[block, REFINE], WIDTH, WIDTH)
            set_sum(tokens[token], tokens[token], reply, WIDTH)

    set_sum(reply, nothing, nothing, WIDTH)
    add_layer(reply, state, layers.light_state, WIDTH, LIGHT)
    token, light = 0, pooled
    for row in range(len(logits)):
        logit, bias = np.float32(KEY_GAIN) * active_dot(state, character[row, KEY:], WIDTH), np.float32(0)
        if sight.near[row]:
            logit += active_dot(tokens[token], layers.score, WIDTH)
            token += 1
        else:
            set_sum(light, reply, character[row, LIGHT_START:], LIGHT)
            add_layer(light, sight.own[row, NEAR:], layers.light_own, FAR, LIGHT)
            logit, bias = logit + active_dot(light, layers.light_score, LIGHT), character[row, BIAS]
        logits[row] = lane_sum(logit) + bias
    meet()
