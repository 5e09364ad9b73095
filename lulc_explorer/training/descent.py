"""One step of gradient descent, which never waits for the device."""

from collections import Counter
from collections.abc import Sequence

import torch
from torch import Tensor

from lulc_explorer.training.task import Task

# Libraries choose their kernels, and optimisers make their state, in steps that a graph cannot record.
WARM_UP = 2


class Descent:
    def __init__(self, task: Task, device: torch.device) -> None:
        self.network, self.optimizers = task.network.to(device), task.optimizers()
        self._task, self._device = task, device
        self._peaks = [group["lr"] for group in self._groups]
        # bfloat16 has the range of float32, so it needs no loss scaling.
        self._mixed = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)

    def step(self, batch: Sequence[Tensor], done: float) -> Tensor:
        """Learn from `batch` when this share of the run is done. Returns its nats, until the next step."""
        multiple = self._task.schedule(done)
        for group, peak in zip(self._groups, self._peaks, strict=True):
            if isinstance(group["lr"], Tensor):
                group["lr"].fill_(peak * multiple)
            else:
                group["lr"] = peak * multiple
        return self._run([tensor.to(self._device, non_blocking=True) for tensor in batch])

    @property
    def _groups(self) -> list[dict]:
        return [group for optimizer in self.optimizers for group in optimizer.param_groups]

    def _run(self, batch: Sequence[Tensor]) -> Tensor:
        self.network.zero_grad()
        with torch.autocast(self._device.type, torch.bfloat16, enabled=self._mixed, cache_enabled=False):
            loss, nats = self._task.loss(self.network, *batch)
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1.0, foreach=True)
        for optimizer in self.optimizers:
            optimizer.step()
        return nats.detach() + 0 * norm  # not finite if the gradient was not


class GraphedDescent(Descent):
    """Replays the whole step as a CUDA graph, one for each shape of batch. Small networks gain the most."""

    def __init__(self, task: Task, device: torch.device) -> None:
        super().__init__(task, device)
        for group in self._groups:
            group |= {"lr": torch.tensor(group["lr"], device=device), "capturable": True}
        self._stream = torch.cuda.Stream(device)
        self._met: Counter[tuple] = Counter()
        self._graphs: dict[tuple, tuple[torch.cuda.CUDAGraph, list[Tensor], Tensor]] = {}

    def _run(self, batch: Sequence[Tensor]) -> Tensor:
        shapes = tuple(tensor.shape for tensor in batch)
        self._met[shapes] += 1
        if self._met[shapes] <= WARM_UP:
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                nats = super()._run(batch)
            torch.cuda.current_stream().wait_stream(self._stream)
            return nats
        if shapes not in self._graphs:
            graph, inputs = torch.cuda.CUDAGraph(), [tensor.clone() for tensor in batch]
            self.network.zero_grad()
            # The loader's thread pins memory meanwhile.
            with torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"):
                self._graphs[shapes] = graph, inputs, super()._run(inputs)
        graph, inputs, nats = self._graphs[shapes]
        for recorded, tensor in zip(inputs, batch, strict=True):
            recorded.copy_(tensor)
        graph.replay()
        return nats
