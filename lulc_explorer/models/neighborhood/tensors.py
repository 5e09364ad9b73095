"""Sampling in torch alone, for a GPU: the walk of `walk`, with all members in step.

Every step has the same shapes and reads nothing back to the host, so CUDA can replay it as one graph.
"""

from threading import Event, Lock

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from lulc_explorer.models.neighborhood import stencil
from lulc_explorer.models.neighborhood.anchor import Anchor, Steering
from lulc_explorer.models.neighborhood.network import NeighborhoodNetwork
from lulc_explorer.models.neighborhood.scene import DEEPEST, Layout
from lulc_explorer.models.neighborhood.stencil import BINS, NEAR, PLAIN, ROW
from lulc_explorer.models.neighborhood.variation import Variation
from lulc_explorer.models.neighborhood.walk import EARLY_EDGES, EARLY_PIXELS

WARM_UP_STEPS = 3

_capturing = Lock()  # CUDA captures one graph at a time


class Walks:
    """Many members' walks through one scene. Each member is at its own pixel."""

    def __init__(
        self, scene: Layout, network: NeighborhoodNetwork, character: NDArray[np.float32], members: int
    ) -> None:
        self.device = network.identity.device

        def put(array: NDArray, dtype: torch.dtype | None = None) -> Tensor:
            return torch.tensor(array, dtype=dtype, device=self.device)

        self.pixels, self.count = len(scene.position), len(scene.kinds)
        self.network, self.character, self.allowed = network, put(character[None]), put(scene.allowed)
        self.position, self.probes = put(scene.position, torch.long), put(scene.probes, torch.long)
        self.slot, self.slot_size = put(stencil.SLOT, torch.long), put(stencil.SLOT_SIZE)
        self.cell, self.depth = put(scene.cell, torch.long), put(scene.depth)
        self.wide, self.guides, self.affinity = put(scene.wide), put(scene.guides), put(scene.affinity)
        self.kinds, self.traced = put(scene.kinds, torch.long), put(scene.kinds != PLAIN)
        self.of_kind = put(scene.kinds == np.c_[[stencil.DEVELOPED, stencil.WATER]], torch.float32)
        # One spare pixel stands for everything outside the hole, and is never drawn.
        self.number = put(np.where(scene.number < 0, self.pixels, scene.number), torch.long)

        # The lowest urgency goes next: a pixel's number, made negative while it waits to be traced.
        urgency = np.arange(self.pixels + 1)
        urgency[scene.frontier] -= self.pixels
        self.urgency = put(urgency, torch.int32).repeat(members, 1)
        self.canvas = put(scene.canvas).repeat(members, 1)
        self.drawn, self.alike, self.edges = torch.zeros(3, members, self.count, device=self.device)
        self.untethered = torch.zeros(members, device=self.device)

    def look(self) -> tuple[Tensor, Tensor]:
        """Each member's next pixel, and its logits."""
        urgency, pixel = self.urgency.min(1)
        tracing = (urgency < 0).float()
        self.untethered.copy_(torch.maximum(self.untethered, 1 - tracing))
        own, shared = self._describe(pixel, tracing)
        logits = self.network.logits(own[None], shared[None], self.character, dense=True)[0]
        return pixel, logits.masked_fill(~self.allowed, -torch.inf)

    def settle(self, pixel: Tensor, chosen: Tensor) -> None:
        position, chosen = self.position[pixel, None], chosen[:, None]
        self.canvas.scatter_(1, position, chosen.to(self.canvas.dtype))
        self.urgency.scatter_(1, pixel[:, None], self.pixels)
        beside = self.canvas.gather(1, position + self.probes[:4])
        self.drawn.scatter_add_(1, chosen, torch.ones_like(chosen, dtype=torch.float32))
        self.alike.scatter_add_(1, chosen, (beside == chosen).sum(1, keepdim=True).float())
        self.edges.scatter_add_(1, chosen, (beside < self.count).sum(1, keepdim=True).float())
        around = self.number[position + self.probes[:8]]
        urgency = self.urgency.gather(1, around)
        reached = self.traced[chosen] & (urgency >= 0) & (urgency < self.pixels)
        self.urgency.scatter_(1, around, torch.where(reached, urgency - self.pixels, urgency))

    def draw(self, anchor: Anchor, variation: Variation, cancel: Event) -> NDArray[np.uint8]:
        """The same as `compiled.draw`, up to rounding."""
        temperatures, tilts, aims, chances, pulls = (
            torch.tensor(part, device=self.device) for part in variation
        )
        steering = Steering(anchor, aims, self.kinds, self.cell)
        last_allowed = int(self.allowed.nonzero().max())

        def step() -> None:
            pixel, logits = self.look()
            tracing = self.urgency.gather(1, pixel[:, None]) < 0
            logits = logits + tilts + pulls[pixel][:, self.kinds] + steering.pull(pixel, tracing)
            below_best = (logits - logits.amax(1, keepdim=True)).double()
            cumulative = (below_best / temperatures[:, None]).softmax(1).cumsum(1)
            chosen = (cumulative <= chances.gather(1, pixel[:, None])).sum(1).clamp(max=last_allowed)
            steering.count(pixel, chosen)
            self.settle(pixel, chosen)

        take_step = step
        for done in range(self.pixels):
            if cancel.is_set():
                break
            if done == WARM_UP_STEPS and self.device.type == "cuda":
                graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream(self.device)
                with _capturing, torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                    step()  # recorded, not run
                take_step = graph.replay
            take_step()
        return self.canvas[:, self.position].to(torch.uint8).cpu().numpy()

    def _describe(self, pixel: Tensor, tracing: Tensor) -> tuple[Tensor, Tensor]:
        seen = self.canvas.gather(1, self.position[pixel, None] + self.probes).long()
        counts = torch.zeros(len(seen), (self.count + 2) * BINS, device=self.device)
        counts.scatter_add_(1, seen * BINS + self.slot, torch.ones_like(seen, dtype=torch.float32))
        counts, _, void = counts.view(len(seen), -1, BINS).split([self.count, 1, 1], 1)
        known = counts.sum(1, keepdim=True)
        shares = counts / known.clamp(min=1)

        step, depth = self.drawn.sum(1), self.depth[pixel]
        extras = (
            (counts[..., :8].sum(2) @ self.affinity / 4).sqrt(),
            (self.drawn / (step[:, None] + EARLY_PIXELS)).sqrt(),
            self.alike / (self.edges + EARLY_EDGES),
        )
        status = tracing, self.untethered, step / self.pixels, (depth / DEEPEST).sqrt(), 1 / depth
        shared = (
            _row(known / self.slot_size, torch.stack(status, 1)[:, None]),
            _row(_rooted(self.of_kind @ shares), self.guides[pixel]),
            _row(void / self.slot_size),
        )
        return _row(_rooted(shares), self.wide[self.cell[pixel]], torch.stack(extras, 2)), torch.cat(
            shared, 1
        )


def _rooted(shares: Tensor) -> Tensor:
    return torch.cat([shares[..., :NEAR], shares[..., NEAR:].sqrt()], -1)


def _row(*parts: Tensor) -> Tensor:
    filled = torch.cat(parts, -1)
    return torch.nn.functional.pad(filled, (0, ROW - filled.shape[-1]))
