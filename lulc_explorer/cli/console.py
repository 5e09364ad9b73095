"""What every command prints with. Markup is off, so users' text stays text."""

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


def show_error(error: Exception) -> None:
    err.print(f"Error: {error}", style="red", soft_wrap=True)


def show_warning(message: Warning | str, *_where: object, **_options: object) -> None:
    err.print(f"Note: {message}", style="yellow", soft_wrap=True)
