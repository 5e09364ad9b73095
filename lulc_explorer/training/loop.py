"""The one training loop: any task, on a CPU, a GPU, or several of either under `torchrun`."""

import logging
import math
import os
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import distributed

from lulc_explorer.core.files import StrPath, check_output
from lulc_explorer.core.land import Land
from lulc_explorer.core.runs import Progress
from lulc_explorer.errors import ModelError, OutputError, SettingError
from lulc_explorer.legend import Legend
from lulc_explorer.models.weights import Weights
from lulc_explorer.training.corpus import Corpus
from lulc_explorer.training.descent import Descent, GraphedDescent
from lulc_explorer.training.task import Task, Tiled
from lulc_explorer.training.workers import made_ahead, worker_count

CHECKPOINT_SECONDS = 60.0
VALIDATION_BATCHES = 40
LOG_LINES = 40

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    """Bits per hidden pixel on the same held-out holes, before and after training."""

    bits_before: float
    bits_after: float
    resumed_at: int


def fit(
    task: Task,
    lands: Sequence[Land],
    output: StrPath,
    *,
    steps: int | None = None,
    seed: int = 0,
    progress: Progress | None = None,
    gpu: bool = True,
    workers: int | None = None,
) -> Outcome:
    """Train `task` and write its weights, going on from the checkpoint beside `output` if there is one.

    A GPU is used if there is one and `gpu` is true. The number of `workers` that make the batches does not
    change the result. The recent training loss is logged at the level INFO.
    """
    steps = task.steps if steps is None else steps
    if steps < 1 or seed < 0:
        raise SettingError(f"Steps must be at least 1 and the seed at least 0, not {steps} and {seed}.")
    target = check_output(output)
    factors = [task.admit(_present(land), land.pixel_size) for land in lands]
    training, held_out = Corpus.split(lands, factors, shifted=isinstance(task, Tiled))
    with _process_group(gpu) as (rank, device):
        on_gpu, alone = device.type == "cuda", not distributed.is_initialized()
        graphed = on_gpu and alone and isinstance(task, Tiled)
        descent = (GraphedDescent if graphed else Descent)(task, device)
        run = f"{task.weights().hash} {training.fingerprint()} {steps} {seed}"
        path = target.with_name(f"{target.name}.checkpoint")
        checkpoint = Checkpoint(path, run, task.network, descent.optimizers)
        before = held_out_bits(task, held_out, device)
        resumed_at = checkpoint.resume()
        if not alone:
            _check_in_step(resumed_at, checkpoint)
            descent.network = torch.nn.parallel.DistributedDataParallel(task.network)

        def make(step: int) -> Sequence[torch.Tensor]:
            # Seeded by the step, so a resumed run sees the batches that an unbroken one would.
            return task.batch(training, np.random.default_rng([seed, step, rank]))

        descent.network.train()
        workers = worker_count(device) if workers is None else workers
        saved, nats = time.monotonic(), torch.zeros((), device=device)
        with closing(made_ahead(make, range(resumed_at, steps), workers, pinned=on_gpu)) as batches:
            for done, batch in enumerate(batches, resumed_at + 1):
                nats.lerp_(descent.step(batch, (done - 1) / steps).float(), 1 / min(done - resumed_at, 200))
                if rank == 0 and time.monotonic() - saved > CHECKPOINT_SECONDS:
                    _finite_bits(nats)
                    checkpoint.save(done)
                    saved = time.monotonic()
                if done % max(steps // LOG_LINES, 1) == 0 or done == steps:
                    bits = _finite_bits(nats)
                    if rank == 0:
                        log.info(f"Step {done:,} of {steps:,}: {bits:.3f} bits per pixel")
                if rank == 0 and progress:
                    progress(done, steps)

        after = held_out_bits(task, held_out, device)
        if rank == 0:
            task.weights().write(target)
            checkpoint.path.unlink(missing_ok=True)
    return Outcome(before, after, resumed_at)


@torch.no_grad()
def held_out_bits(task: Task, corpus: Corpus, device: torch.device) -> float:
    """The loss in bits per hidden pixel, always on the same holes."""
    rng = np.random.default_rng(0)
    network = task.network.eval()
    batches = ([tensor.to(device) for tensor in task.batch(corpus, rng)] for _ in range(VALIDATION_BATCHES))
    return float(np.mean([task.loss(network, *batch)[1].item() for batch in batches])) / math.log(2)


def _present(land: Land) -> Legend:
    return land.legend.only(land.legend.codes[np.unique(land.classes[land.known])].tolist())


def _finite_bits(nats: torch.Tensor) -> float:
    """Reading the loss waits for the device, so it is done seldom. One bad step spoils it for good."""
    if not math.isfinite(bits := nats.item() / math.log(2)):
        raise ModelError("Training diverged, so try another seed or start from other weights.")
    return bits


@dataclass(frozen=True)
class Checkpoint:
    """The state of an unfinished run. `run` identifies its maps and settings, so none continues another."""

    path: Path
    run: str
    network: torch.nn.Module
    optimizers: Sequence[torch.optim.Optimizer]

    def save(self, step: int) -> None:
        tensors = {f"network/{name}": tensor for name, tensor in self.network.state_dict().items()}
        for number, optimizer in enumerate(self.optimizers):
            for index, state in optimizer.state_dict()["state"].items():
                tensors |= {f"{number}/{index}/{name}": tensor for name, tensor in state.items()}
        Weights.of("checkpoint", {"run": self.run, "step": step}, tensors).write(self.path)

    def resume(self) -> int:
        """Restore the network and the optimisers, and return how many steps they have taken."""
        if not self.path.exists():
            return 0
        stored = Weights.read(self.path)
        if stored.config.get("run") != self.run:
            raise OutputError(
                f"{self.path} holds an unfinished run with other maps or settings, "
                "so repeat those, delete it, or choose another output."
            )
        parts: dict[str, dict[str, torch.Tensor]] = defaultdict(dict)
        for key, tensor in stored.tensors.items():
            owner, name = key.split("/", 1)
            parts[owner][name] = tensor
        self.network.load_state_dict(parts["network"])
        for number, optimizer in enumerate(self.optimizers):
            state: dict[int, dict[str, torch.Tensor]] = defaultdict(dict)
            for key, tensor in parts[str(number)].items():
                index, name = key.split("/")
                state[int(index)][name] = tensor
            optimizer.load_state_dict({**optimizer.state_dict(), "state": state})
        return stored.config["step"]


def _check_in_step(resumed_at: int, checkpoint: Checkpoint) -> None:
    everyone: list[int | None] = [None] * distributed.get_world_size()
    distributed.all_gather_object(everyone, resumed_at)
    if len(set(everyone)) > 1:
        raise SettingError(f"Not every machine sees {checkpoint.path}, so copy it to each of them.")


@contextmanager
def _process_group(gpu: bool) -> Iterator[tuple[int, torch.device]]:
    """This process's rank and device, joined to its peers when `torchrun` started it."""
    device = torch.device("cpu")
    if gpu and torch.cuda.is_available():
        if int(os.environ.get("LOCAL_WORLD_SIZE", 1)) > (count := torch.cuda.device_count()):
            raise SettingError(f"Each process needs its own GPU, so set --nproc-per-node to at most {count}.")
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
