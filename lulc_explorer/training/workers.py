"""Making examples in other processes, so that the device that learns from them never waits."""

import os
import sys
from collections.abc import Callable, Generator
from typing import Any, TypeVar

import torch
from torch.utils.data import DataLoader, Dataset

MOST_WORKERS = 16

Made = TypeVar("Made")


def worker_count(device: torch.device) -> int:
    """All spare cores beside a GPU. On a CPU the step needs most of them, so two have none to spare."""
    if sys.platform != "linux":  # elsewhere a fork is unsafe, and each worker would need its own maps
        return 0
    cores = len(os.sched_getaffinity(0)) // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    return min(max(cores - 1, 0) if device.type == "cuda" else cores // 4, MOST_WORKERS)


def made_ahead(
    make: Callable[[int], Made], numbers: range, workers: int, *, pinned: bool = False
) -> Generator[Made, None, None]:
    """``map(make, numbers)``, by forked workers. `make` must not use a GPU, nor keep state between calls.

    The first is made here, so that the workers inherit whatever it compiles or caches.
    """
    yield from map(make, numbers[:1])
    yield from DataLoader(
        _Numbered(make),
        batch_size=None,
        sampler=numbers[1:],
        num_workers=workers,
        collate_fn=lambda made: made,
        pin_memory=pinned,
        multiprocessing_context="fork" if workers else None,
        generator=torch.Generator(),  # or it would draw from the user's
    )


class _Numbered(Dataset):
    def __init__(self, make: Callable[[int], Any]) -> None:
        self._make = make

    def __getitem__(self, index: int) -> Any:
        return self._make(index)
