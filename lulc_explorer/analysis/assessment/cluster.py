"""Running jobs here or on a Dask cluster. A job carries all its inputs, so where it runs changes nothing."""

import logging
import pickle
import zlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import islice
from threading import Event
from typing import Any

from lulc_explorer import __version__
from lulc_explorer.ensemble import Cancelled
from lulc_explorer.errors import LulcError, SettingError

FEW_SITES = 8
"""Under this, a local cluster takes longer to start than it saves."""

_PATIENCE = 60  # seconds for a first worker to join
_DASK_SETTINGS = {
    "distributed.admin.large-graph-warning-threshold": "1 GB",
    "distributed.worker.profile.enabled": False,
}


@dataclass(frozen=True)
class Workers:
    submit: Callable[[Callable[[], Any]], Future]
    threads: Callable[[], int]
    cancel: Event | None
    """An event that jobs can watch, if they run in this process."""

    def run(self, jobs: Iterable[tuple[str, Callable[[], Any]]], cancel: Event) -> Iterator[tuple[str, Any]]:
        """Yield each job's key with its result or its `LulcError`. Only a few jobs are built ahead."""
        jobs = iter(jobs)
        running: dict[Future, str] = {}
        while not cancel.is_set():
            for key, job in islice(jobs, max(3 * self.threads() + 2 - len(running), 0)):
                running[self.submit(job)] = key
            if not running:
                return
            for future in wait(running, timeout=0.5, return_when=FIRST_COMPLETED).done:
                yield running.pop(future), _outcome(future)
        raise Cancelled


@contextmanager
def start_workers(scheduler: str | None, *, sites: int, processes: bool) -> Iterator[Workers]:
    if scheduler is None and sites < FEW_SITES:
        stop, executor = Event(), ThreadPoolExecutor(2)
        try:
            yield Workers(lambda job: executor.submit(_guarded, job), lambda: 2, stop)
        finally:
            stop.set()
            executor.shutdown(cancel_futures=True)
        return

    import dask
    from dask.system import CPU_COUNT
    from distributed import Client, LocalCluster
    from distributed.protocol.pickle import dumps

    with ExitStack() as stack:
        stack.enter_context(dask.config.set(_DASK_SETTINGS))
        address: Any = scheduler or stack.enter_context(
            LocalCluster(
                n_workers=min(CPU_COUNT, sites) if processes else 1,
                threads_per_worker=1 if processes else CPU_COUNT,
                processes=processes,
                dashboard_address="127.0.0.1:0",
                worker_dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                silence_logs=logging.CRITICAL,
                memory_limit=None,
                **({"env": {"NUMBA_NUM_THREADS": "1"}} if processes else {}),
            )
        )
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

        def submit(job: Callable[[], Any]) -> Future:
            # Maps shrink tenfold, which matters because Dask keeps the last thousand messages on each link.
            return remote.submit(_unpacked, zlib.compress(dumps(job), 1), __version__)

        remote = client.get_executor(pure=False)
        yield Workers(submit, threads, None)


def _unpacked(job: bytes, version: str) -> Any:
    if version != __version__:
        raise RuntimeError(f"a worker has LULC Explorer {__version__}, not {version}")
    return _guarded(pickle.loads(zlib.decompress(job)))


def _guarded(job: Callable[[], Any]) -> Any:
    try:
        return job()
    except LulcError as error:
        return LulcError(str(error))
    except Exception as error:  # one site must not stop the others
        return LulcError(f"It failed unexpectedly ({type(error).__name__}: {error}).")


def _outcome(future: Future) -> Any:
    try:
        return future.result()
    except (Exception, CancelledError) as error:
        if type(error).__name__ == "KilledWorker":
            return LulcError("Every worker that tried it died, perhaps for lack of memory.")
        raise _lost(error) from error


def _lost(error: BaseException) -> LulcError:
    return LulcError(f"The cluster failed ({str(error) or type(error).__name__}), so run again to resume.")
