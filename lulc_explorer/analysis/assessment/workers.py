"""Running jobs in threads, in processes or on a Dask cluster. A job carries all its inputs.

Work on one machine uses no Dask cluster, whose ports would let anyone logged in there run code as the user.
"""

import os
import pickle
import signal
import zlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from threading import Event, Thread
from typing import Any

import cloudpickle
import dask
import loky
import psutil
from dask.system import CPU_COUNT

from lulc_explorer import __version__
from lulc_explorer.core.memory import free_memory
from lulc_explorer.errors import Cancelled, LulcError, OutputError, SettingError

BoundJob = Callable[[], Any]
KeyedJob = tuple[str, BoundJob]

FEW_SITES = 8
"""Under this, processes take longer to start than they save."""

_TRIES = 3  # of a job whose process dies
_PATIENCE = 60  # seconds for a cluster's first worker to join
_BYTES_PER_PROCESS = 2**30
_MOST_PROCESSES = 61  # Windows allows no more
_ENVIRONMENT = {
    **{f"{library}_NUM_THREADS": "1" for library in ("NUMBA", "OMP", "OPENBLAS", "MKL")},
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e15",  # a large site is no leak, and a restart takes seconds
}


@dataclass(frozen=True)
class Workers:
    submit: Callable[[BoundJob], Future]
    count: Callable[[], int]
    cancel: Event | None = None
    """An event that jobs can watch, if they run in this process."""

    def run(self, jobs: Iterable[KeyedJob], cancel: Event) -> Iterator[tuple[str, Any]]:
        """Yield each job's key with its result or its `LulcError`. Only a few jobs are built ahead."""
        jobs = iter(jobs)
        running: dict[Future, tuple[str, BoundJob, int]] = {}
        while not cancel.is_set():
            for key, job in islice(jobs, max(3 * self.count() + 2 - len(running), 0)):
                running[self.submit(job)] = key, job, 1
            if not running:
                return
            for future in wait(running, timeout=0.5, return_when=FIRST_COMPLETED).done:
                key, job, tries = running.pop(future)
                died = not future.cancelled() and isinstance(future.exception(), BrokenExecutor)
                if died and tries < _TRIES:
                    running[self.submit(job)] = key, job, tries + 1
                else:
                    yield key, _outcome(future)
        raise Cancelled


def start_workers(scheduler: str | None, *, sites: int, processes: bool) -> AbstractContextManager[Workers]:
    if scheduler is not None:
        return _cluster(scheduler)
    if processes and sites >= FEW_SITES:
        room = free_memory() // _BYTES_PER_PROCESS
        return _processes(max(min(CPU_COUNT, sites, room, _MOST_PROCESSES), 1))
    return _threads(min(CPU_COUNT, 2 * sites))


@contextmanager
def _threads(count: int) -> Iterator[Workers]:
    stop, pool = Event(), ThreadPoolExecutor(count)
    try:
        yield Workers(lambda job: pool.submit(_guarded, job), lambda: count, stop)
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)


@contextmanager
def _processes(count: int) -> Iterator[Workers]:
    def start() -> loky.ProcessPoolExecutor:
        pool = loky.ProcessPoolExecutor(
            count, initializer=_end_with, initargs=[os.getpid()], env=_ENVIRONMENT
        )
        with ExitStack() as undo:  # the processes inherit this, and so leave Ctrl-C to their parent
            with suppress(ValueError):  # only the main thread handles signals
                undo.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.SIG_IGN))
            pool.submit(int)  # the first job starts them all
        return pool

    pool = start()

    def submit(job: BoundJob) -> Future:
        nonlocal pool
        try:
            return pool.submit(_unpacked, _packed(job), __version__)
        except BrokenExecutor:
            pool = start()
            return submit(job)

    try:
        yield Workers(submit, lambda: count)
    finally:
        pool.shutdown(kill_workers=True)


def _end_with(parent: int) -> None:
    """A pool's processes would wait for ever if their parent were killed."""

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            psutil.Process(parent).wait()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Windows does not pass this on
    Thread(target=watch, daemon=True).start()


@contextmanager
def _cluster(address: str) -> Iterator[Workers]:
    from distributed import Client

    with ExitStack() as stack:
        stack.enter_context(dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 GB"}))
        try:
            client = stack.enter_context(Client(address, set_as_default=False))
            client.wait_for_workers(1, timeout=_PATIENCE)
        except (OSError, ValueError) as error:
            raise SettingError(f"No Dask scheduler with a worker answers at {address}.") from error

        def threads() -> int:
            try:
                return sum(client.nthreads().values())
            except (OSError, AttributeError) as error:  # a client that lost its scheduler forgets it
                raise _lost(error) from error

        remote = client.get_executor(pure=False)
        yield Workers(lambda job: remote.submit(_unpacked, _packed(job), __version__), threads)


def _packed(job: BoundJob) -> bytes:
    try:
        # Maps shrink tenfold, which matters because Dask keeps the last thousand messages on each link.
        return zlib.compress(cloudpickle.dumps(job), 1)
    except (TypeError, pickle.PicklingError) as error:
        raise SettingError(
            f"The model or a statistic cannot be sent to other processes ({error})."
        ) from error


def _unpacked(job: bytes, version: str) -> Any:
    if version != __version__:
        raise RuntimeError(f"a worker has LULC Explorer {__version__}, not {version}")
    return _guarded(pickle.loads(zlib.decompress(job)))


def _guarded(job: BoundJob) -> Any:
    """One site must not stop the others. A full disk does stop them, or totals would lack sites by chance."""
    try:
        return job()
    except (OutputError, OSError):
        raise
    except LulcError as error:
        return LulcError(str(error))
    except Exception as error:
        return LulcError(f"It failed unexpectedly ({type(error).__name__}: {error}).")


def _outcome(future: Future) -> Any:
    try:
        return future.result()
    except Exception as error:
        if isinstance(error, BrokenExecutor) or type(error).__name__ == "KilledWorker":
            raise LulcError(
                "Workers keep dying, perhaps for lack of memory, so free some and run again to resume, "
                "or coarsen the map."
            ) from error
        raise _lost(error) from error


def _lost(error: BaseException) -> LulcError:
    cause = str(error).rstrip(".") or type(error).__name__
    return LulcError(f"The workers failed ({cause}), so run again to resume.")
