"""What every command prints with. Markup is off, so users' text stays text."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Timer

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True)


def progress_bar() -> Progress:
    """A bar on the error stream that leaves nothing behind."""
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        console=err,
        transient=True,
        disable=not err.is_terminal,
    )


@contextmanager
def showing_progress(label: str, *, log: bool = False) -> Iterator[Callable[[int, int], None]]:
    """Yield a job's `progress`, which moves a bar. With `log`, a pipe gets a line for each tenth instead."""
    tenths = 0

    def progress(done: int, total: int) -> None:
        nonlocal tenths
        bar.update(task, completed=done, total=total)
        if log and bar.disable and 10 * done // total > tenths:
            tenths = 10 * done // total
            err.print(f"{done:,} of {total:,} steps done")

    with progress_bar() as bar:
        task = bar.add_task(label, total=None)
        yield progress


@contextmanager
def prompt_interrupt() -> Iterator[None]:
    """On Ctrl-C, end the process once the block has cleaned up, or after a second.

    Unloading torch takes seconds, a compiling thread cannot be stopped, and h5py can swallow the interrupt.
    """

    def leave() -> None:
        err.show_cursor()
        os._exit(130)

    def interrupted(*_: object) -> None:
        if deadline.ident is None:
            deadline.start()
        raise KeyboardInterrupt

    deadline, earlier = Timer(1, leave), signal.getsignal(signal.SIGINT)
    if earlier is signal.default_int_handler:  # a background job ignores it
        signal.signal(signal.SIGINT, interrupted)
    try:
        yield
    finally:
        if deadline.ident is not None:
            leave()
        signal.signal(signal.SIGINT, earlier)


def show_error(error: Exception) -> None:
    err.print(f"Error: {error}", style="red", soft_wrap=True)


def show_warning(message: Warning | str, *_where: object, **_options: object) -> None:
    err.print(f"Note: {message}", style="yellow", soft_wrap=True)
