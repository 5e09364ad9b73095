"""The one training loop: any task, on a CPU, a GPU, or several of either under `torchrun`."""

import math
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import distributed

from lulc_explorer.core.files import StrPath, check_output
from lulc_explorer.errors import ModelError, SettingError
from lulc_explorer.training.checkpoint import Checkpoint
from lulc_explorer.training.places import Land, Place
from lulc_explorer.training.task import Task

CHECKPOINT_SECONDS = 60.0
VALIDATION_BATCHES = 40


@dataclass(frozen=True)
class Step:
    """Progress: `done` of `steps`, and the recent training loss in bits per hidden pixel."""

    done: int
    steps: int
    bits: float


@dataclass(frozen=True)
class Outcome:
    """Bits per hidden pixel on the same held-out holes, before and after training."""

    bits_before: float
    bits_after: float
    resumed_at: int


def fit(
    task: Task,
    places: Sequence[Place],
    output: StrPath,
    *,
    steps: int | None = None,
    seed: int = 0,
    progress: Callable[[Step], None] | None = None,
) -> Outcome:
    """Train `task` and write its weights, going on from the checkpoint beside `output` if there is one."""
    steps = task.steps if steps is None else steps
    if steps < 1 or seed < 0:
        raise SettingError(f"Steps must be at least 1 and the seed at least 0, not {steps} and {seed}.")
    target = check_output(output)
    training, held_out = Land(places, held_out=False), Land(places, held_out=True)
    with _process_group() as (rank, device):
        network = task.network.to(device)
        optimizers = task.optimizers()
        rates = [[group["lr"] for group in optimizer.param_groups] for optimizer in optimizers]
        run = f"{task.weights().hash} {training.fingerprint()} {steps} {seed}"
        checkpoint = Checkpoint(target.with_name(f"{target.name}.checkpoint"), run, network, optimizers)
        before = held_out_bits(task, held_out, device)
        resumed_at = checkpoint.resume()
        if distributed.is_initialized():
            _check_in_step(resumed_at, checkpoint)
            network = torch.nn.parallel.DistributedDataParallel(network)

        network.train()
        saved, bits = time.monotonic(), 0.0
        for step in range(resumed_at, steps):
            for optimizer, peaks in zip(optimizers, rates, strict=True):
                for group, peak in zip(optimizer.param_groups, peaks, strict=True):
                    group["lr"] = peak * task.schedule(step / steps)
            # Seeded by the step, so a resumed run sees the batches that an unbroken one would.
            batch = task.batch(training, np.random.default_rng([seed, step, rank]))
            nats = _descend(task, network, optimizers, [tensor.to(device) for tensor in batch])
            bits += (nats / math.log(2) - bits) / min(step - resumed_at + 1, 200)
            if rank == 0 and time.monotonic() - saved > CHECKPOINT_SECONDS:
                checkpoint.save(step + 1)
                saved = time.monotonic()
            if rank == 0 and progress:
                progress(Step(step + 1, steps, bits))

        after = held_out_bits(task, held_out, device)
        if rank == 0:
            task.weights().write(target)
            checkpoint.path.unlink(missing_ok=True)
    return Outcome(before, after, resumed_at)


@torch.no_grad()
def held_out_bits(task: Task, land: Land, device: torch.device) -> float:
    """The loss in bits per hidden pixel, always on the same holes."""
    rng = np.random.default_rng(0)
    network = task.network.eval()
    batches = ([tensor.to(device) for tensor in task.batch(land, rng)] for _ in range(VALIDATION_BATCHES))
    return float(np.mean([task.loss(network, *batch)[1].item() for batch in batches])) / math.log(2)


def _descend(
    task: Task,
    network: torch.nn.Module,
    optimizers: Sequence[torch.optim.Optimizer],
    batch: Sequence[torch.Tensor],
) -> float:
    # bfloat16 has the range of float32, so it needs no loss scaling.
    mixed = batch[0].is_cuda and torch.cuda.is_bf16_supported(including_emulation=False)
    with torch.autocast(batch[0].device.type, torch.bfloat16, enabled=mixed):
        loss, nats = task.loss(network, *batch)
    network.zero_grad()
    loss.backward()
    if not torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0, foreach=True).isfinite():
        raise ModelError("Training diverged, so try another seed or start from other weights.")
    for optimizer in optimizers:
        optimizer.step()
    return nats.item()


def _check_in_step(resumed_at: int, checkpoint: Checkpoint) -> None:
    everyone: list[int | None] = [None] * distributed.get_world_size()
    distributed.all_gather_object(everyone, resumed_at)
    if len(set(everyone)) > 1:
        raise SettingError(f"Not every machine sees {checkpoint.path}, so copy it to each of them.")


@contextmanager
def _process_group() -> Iterator[tuple[int, torch.device]]:
    """This process's rank and device, joined to its peers when `torchrun` started it."""
    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
    if not distributed.is_torchelastic_launched():
        yield 0, device
        return
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield distributed.get_rank(), device
    finally:
        distributed.destroy_process_group()
