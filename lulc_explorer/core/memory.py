"""Refusing a job that would not fit in memory, before any of it is allocated."""

from lulc_explorer.errors import TooLargeError

_SMALL = 2**27


def free_memory() -> int:
    """Bytes that this process may still take, within a container's limit."""
    import psutil
    from distributed.system import memory_limit  # slow to import

    return min(psutil.virtual_memory().available, memory_limit() - psutil.Process().memory_info().rss)


def check_memory(needed: int, job: str, remedy: str) -> None:
    """Raise `TooLargeError` unless `needed` bytes are free."""
    if needed >= _SMALL and needed > (free := free_memory()):
        raise TooLargeError(
            f"{job} would need {needed / 1e9:,.1f} GB of memory and {free / 1e9:,.1f} GB is free, "
            f"so {remedy}."
        )
