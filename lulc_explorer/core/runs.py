"""What every long job takes: counts, a seed, a report of its progress and a way to cancel it."""

import secrets
from collections.abc import Callable
from numbers import Integral
from threading import Event
from typing import Any

import numpy as np

from lulc_explorer.errors import Cancelled, SettingError

Progress = Callable[[int, int], object]
"""Called with the steps done and the steps in all."""


def check_count(value: Any, what: str, *, least: int = 1) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise SettingError(f"The {what} must be a whole number of {least} or more, not {value}.")
    return int(value)


def check_seed(value: Any) -> int:
    """The seed, or a fresh one for None."""
    seed = secrets.randbelow(2**31) if value is None else check_count(value, "seed", least=0)
    if seed >= 2**63:
        raise SettingError(f"The seed must be below 2**63, not {seed}.")
    return seed


def derive_seed(seed: int, *keys: int) -> int:
    """A 32-bit seed for one part of a job, independent of every other part's."""
    return int(np.random.SeedSequence(seed, spawn_key=keys).generate_state(1)[0])


def stop_if_cancelled(cancel: Event | None) -> None:
    if cancel is not None and cancel.is_set():
        raise Cancelled
