"""Refusing a job that would not fit in memory, and saying so plainly when one runs out all the same."""

from collections.abc import Iterator
from contextlib import contextmanager

from lulc_explorer.errors import OutOfMemory, TooLargeError

_SMALL = 2**27
_TORCH_SAYS = "can't allocate memory"  # in a RuntimeError


def free_memory() -> int:
    """Bytes that this process may still take, within a container's limit and that of ``ulimit -v``."""
    import psutil
    from distributed.system import memory_limit  # slow to import

    process = psutil.Process()
    used = process.memory_info()
    free = [psutil.virtual_memory().available, memory_limit() - used.rss]
    if hasattr(psutil, "RLIMIT_AS") and (limit := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        free.append(limit - used.vms)
    return max(min(free), 0)


@contextmanager
def running_out(remedy: str = "ask for fewer samples, or crop or coarsen the map") -> Iterator[None]:
    """Put a failed allocation in one sentence. It is also a decorator."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, OutOfMemory) or not (
            isinstance(error, MemoryError) or _TORCH_SAYS in str(error)
        ):
            raise
        raise OutOfMemory(f"Memory ran out, so close other programs, {remedy}.") from None


def check_memory(needed: int, job: str, remedy: str) -> None:
    """Raise `TooLargeError` unless `needed` bytes are free."""
    if needed >= _SMALL and needed > (free := free_memory()):
        raise TooLargeError(
            f"{job} would need {needed / 1e9:,.1f} GB of memory and {free / 1e9:,.1f} GB is free, "
            f"so {remedy}."
        )
