"""Cached sampling in torch, for a GPU: many members in step, and each pixel replayed as a CUDA graph.

It follows the CPU's sampler, and gives its members up to rounding. Without a GPU it runs eagerly.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from copy import deepcopy
from functools import partial
from threading import Lock, Semaphore

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import glu

from lulc_explorer.legend import UNKNOWN
from lulc_explorer.models.pixelcnn.cached import OpenTiles, stack_weights
from lulc_explorer.models.pixelcnn.network import PixelConstrainedCNN

CAPACITY = 1024
"""The members that go in step. A GPU takes hardly longer over these than over a few."""
MOST_STREAMS = 4
ADVISED_TOGETHER = 32

_capturing, _convolving = Lock(), Lock()


class GraphedSampler:
    """Many threads may use it at once. Each borrows a `_Row`, with its stream and its graphs."""

    def __init__(self, network: PixelConstrainedCNN, device: str, capacity: int = CAPACITY) -> None:
        self.config, self.device, self.capacity = network.config, torch.device(device), capacity
        self._network, self._auxiliary = network, deepcopy(network.auxiliary).to(device)
        stacked = stack_weights(network.autoregressive)._asdict()
        self.layers = {name: torch.tensor(part, device=device) for name, part in stacked.items()}
        self._idle: list[_Row] = []
        self._streams = Semaphore(MOST_STREAMS)

    def advise(self, observed: NDArray[np.uint8], conditions: NDArray[np.float32]) -> Tensor:
        with self._borrowed():
            features = self.config.classes + self.config.filters
            advice = torch.empty((*observed.shape, features), device=self.device)
            for first in range(0, len(observed), ADVISED_TOGETHER):
                part = slice(first, first + ADVISED_TOGETHER)
                # cuDNN would round to ten bits, and the switch for that is the whole process's.
                with _convolving, torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
                    advice[part] = self._auxiliary.advice(observed[part], conditions)
            return advice

    def draw(self, tiles: OpenTiles, advice: Tensor, logits: NDArray | None = None) -> None:
        """Fill up to `capacity` tiles. `logits` (member, y, x, class) gets those that were drawn from."""
        members, _, width = tiles.classes.shape
        wanted = [np.flatnonzero(line).tolist() for line in tiles.fill.max(0)]
        with self._borrowed() as row:
            # Spare places repeat members, so that every kernel and its rounding are the same for any count.
            places = torch.arange(self.capacity, device=self.device) % members
            classes, fill, given, sources, offsets, temperatures = (
                torch.tensor(part, device=self.device)[places] for part in tiles
            )
            uniforms = given.new_zeros(fill.shape).masked_scatter_(fill, given)
            row.temperatures[:, 0], offsets = temperatures, offsets + self.layers["head_bias"]
            stack, advice = _VerticalStack(self, width), advice.to(self.device)
            row.classes.fill_(UNKNOWN)
            drawn = row.classes[1 : width + 1]
            for y, columns in enumerate(wanted):
                if not any(wanted[y:]):
                    break
                own, guide = (
                    advice[:, y][sources].transpose(0, 1).split([self.config.classes, self.config.filters], 2)
                )
                stack.advance(
                    y, self.layers["embedding"][drawn] + guide, row.links[:, : max(columns, default=-1) + 1]
                )
                drawn.copy_(classes[:, y].T)
                row.guide[:width], row.logits[:width] = guide, own + offsets
                row.fill[:width], row.uniforms[:width, :, 0] = fill[:, y].T, uniforms[:, y].T
                row.draw(columns)
                classes[:, y] = drawn.T
                if logits is not None:
                    logits[:, y] = row.logits[:width, :members].transpose(0, 1).cpu().numpy()
            tiles.classes[:] = classes[:members].cpu().numpy()

    def disagreement(self) -> float:
        """Against one full pass on the CPU, over the very members that were drawn here."""
        rng, config = np.random.default_rng(0), self.config
        shape = (4, min(config.tile, 10), min(config.tile, 12))
        fill = np.repeat(rng.random((1, *shape[1:])) < 0.6, 4, 0)
        observed = np.where(fill, np.uint8(UNKNOWN), rng.integers(config.classes, size=shape, dtype=np.uint8))
        uniforms, offsets = rng.random((4, fill[0].sum())), np.zeros((4, config.classes), np.float32)
        tiles = OpenTiles(observed.copy(), fill, uniforms, np.arange(4), offsets, np.ones(4))
        logits, conditions = (
            np.zeros((*shape, config.classes), np.float32),
            config.conditions(None, foreign=False),
        )
        self.draw(tiles, self.advise(observed, conditions), logits)
        with torch.inference_mode():
            full = self._network(*map(torch.tensor, (tiles.classes, observed, conditions[None])))[0]
            gaps = full.permute(0, 2, 3, 1).softmax(3) - torch.from_numpy(logits).softmax(3)
        return float(np.abs(gaps.numpy()[fill]).max())

    @contextmanager
    def _borrowed(self) -> Iterator["_Row"]:
        """A row whose stream is current, and has finished by the end. One that fails is not used again."""
        with self._streams, torch.no_grad():  # a capture in inference mode would spoil all later ones
            with _capturing:
                row = self._idle.pop() if self._idle else _Row(self)
            with torch.cuda.stream(row.stream) if row.stream else nullcontext():
                yield row
            if row.stream:
                row.stream.synchronize()
            self._idle.append(row)


class _VerticalStack:
    """The last rows of each block's input, as a ring shaped (row, x, member, filter), padded with zeros."""

    def __init__(self, sampler: GraphedSampler, width: int) -> None:
        config = sampler.config
        self._layers, self._radius, self._dilations = sampler.layers, config.kernel // 2, config.dilations
        self._rings = [
            torch.zeros(reach + 1, width + 2 * reach, sampler.capacity, config.filters, device=sampler.device)
            for reach in (self._radius * step for step in config.dilations)
        ]

    def advance(self, y: int, features: Tensor, links: Tensor) -> None:
        """Run on row `y`, and write what it tells the horizontal stack into `links`."""
        layers, width = self._layers, len(features)
        for block, (ring, step) in enumerate(zip(self._rings, self._dilations, strict=True)):
            reach = len(ring) - 1
            ring[y % len(ring), reach : reach + width] = features
            above = layers["vertical_bias"][block].repeat(width * features.shape[1], 1)
            for i, taps in enumerate(layers["vertical"][block]):
                row = ring[(y - reach + i * step) % len(ring)]
                for j, tap in enumerate(taps):
                    above.addmm_(row[j * step : j * step + width].flatten(0, 1), tap)
            if len(link := links[block].flatten(0, 1)):
                torch.addmm(
                    layers["horizontal_bias"][block], above[: len(link)], layers["link"][block], out=link
                )
            features = features + _gate(above).view_as(features)


class _Row:
    """The horizontal stack on one row, in buffers shaped (x, member, ...) that its graphs read and write."""

    def __init__(self, sampler: GraphedSampler) -> None:
        config, device = sampler.config, sampler.device
        self._layers, self._dilations = sampler.layers, config.dilations
        self._radius, blocks, width = config.kernel // 2, len(config.dilations), config.tile
        self._pad = self._radius * max(config.dilations)
        self.stream = torch.cuda.Stream(device) if device.type == "cuda" else None
        with torch.cuda.stream(self.stream) if self.stream else nullcontext():
            zeros, members = partial(torch.zeros, device=device), sampler.capacity
            self._inputs = zeros(blocks + 1, self._pad + width, members, config.filters)
            self.links = zeros(blocks, width, members, 2 * config.filters)
            self.guide, self.logits = (
                zeros(width, members, config.filters),
                zeros(width, members, config.classes),
            )
            self.classes = zeros(1 + width, members, dtype=torch.int64)  # the first is left of the tile
            self.fill = zeros(width, members, dtype=torch.bool)
            self.uniforms = zeros(width, members, 1, dtype=torch.float64)
            self.temperatures = zeros(members, 1, dtype=torch.float64) + 1
            self._steps: list[Callable[[], None]] = [partial(self._step, x) for x in range(width)]
            if self.stream:
                self._step(0)  # cuBLAS sets itself up outside any graph
                self.stream.synchronize()
                pool = torch.cuda.graph_pool_handle()
                self._steps = [_captured(step, pool) for step in self._steps]

    def draw(self, columns: list[int]) -> None:
        done = 0
        for x in columns:
            if done < x:  # known pixels do not wait for one another
                self._advance(done, x)
            self._steps[x]()
            done = x + 1

    def _advance(self, start: int, stop: int) -> Tensor:
        layers = self._layers

        def inputs(block: int, back: int = 0) -> Tensor:
            return self._inputs[block, self._pad + start - back : self._pad + stop - back].flatten(0, 1)

        embedded = layers["embedding"].index_select(0, self.classes[start:stop].flatten())
        torch.add(embedded, self.guide[start:stop].flatten(0, 1), out=inputs(0))
        for block, step in enumerate(self._dilations):
            left = self.links[block, start:stop].flatten(0, 1)
            for j, tap in enumerate(layers["horizontal"][block]):
                left.addmm_(inputs(block, (self._radius - j) * step), tap)
            result = torch.add(inputs(block), layers["output_bias"][block], out=inputs(block + 1))
            result.addmm_(_gate(left), layers["output"][block])
        return result

    def _step(self, x: int) -> None:
        logits = self.logits[x].addmm_(self._advance(x, x + 1).relu(), self._layers["head"])
        cumulative = ((logits - logits.amax(1, keepdim=True)) / self.temperatures).exp_().cumsum(1)
        chosen = (cumulative <= self.uniforms[x] * cumulative[:, -1:]).sum(1)
        self.classes[x + 1] = chosen.where(self.fill[x], self.classes[x + 1])


def _gate(features: Tensor) -> Tensor:
    """In two kernels. It spoils `features`."""
    features[:, : features.shape[1] // 2].tanh_()
    return glu(features, 1)


def _captured(step: Callable[[], None], pool: "torch.cuda._POOL_HANDLE") -> Callable[[], None]:
    # Not `torch.cuda.graph`, which would first wait for every other thread's work.
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin(pool=pool, capture_error_mode="thread_local")
    try:
        step()
    finally:
        graph.capture_end()
    return graph.replay
