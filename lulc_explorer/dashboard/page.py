"""What the state of every page has: messages, background work and a folder for its files."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any, Self

import panel as pn
import param

from lulc_explorer import store
from lulc_explorer.dashboard.jobs import Job, Jobs, Producer
from lulc_explorer.errors import LulcError, SettingError

EXAMPLES = {"crs": "EPSG:4326 for longitude and latitude", "buffer": "Metres, such as 30"}


@dataclass(frozen=True)
class Question:
    """Something that the page must be told. `choices` maps labels to answers; with none, one is typed.

    When `ticked` is given, the answer is a list of any number of the choices, starting from those.
    """

    text: str
    answer: Callable[[Any], object]
    choices: Mapping[str, Any] | None = None
    ticked: Sequence[Any] | None = None
    example: str = ""


class PageState(param.Parameterized):
    """The state of one page for one visitor. Closing the tab cancels its work and deletes its files."""

    error = param.String("", doc="Why the last request failed.")
    note = param.String("", doc="What the user should know about the last request.")
    question = param.ClassSelector(class_=Question)
    busy = param.String("", doc="What the page is waiting for.")

    def __init__(self, **params: Any) -> None:
        super().__init__(**params)
        self.jobs = Jobs(self._show_busy, self.fail)
        if pn.state.curdoc is not None:
            pn.state.on_session_destroyed(lambda _: self.close())

    def work(
        self,
        key: str,
        function: Callable[[], Any],
        done: Callable[[Any], object],
        *,
        label: str = "",
        failed: Callable[[LulcError], object] | None = None,
    ) -> None:
        """Call `function` in a thread, then `done` with its result. Newer work replaces older by `key`."""
        self.follow(key, lambda _: [function()], done, label=label, failed=failed)

    def follow(
        self,
        key: str,
        produce: Producer,
        each: Callable[[Any], object],
        *,
        label: str = "",
        failed: Callable[[LulcError], object] | None = None,
    ) -> None:
        """Iterate over ``produce(cancel)`` in a thread, and call `each` with the newest of its results."""
        report = failed or self.fail
        self.jobs.start(Job(key, label, each, lambda error: error and report(error)), produce)

    def track(
        self,
        key: str,
        function: Callable[..., Any],
        done: Callable[[Any], object],
        *,
        label: str,
        failed: Callable[[LulcError], object] | None = None,
    ) -> None:
        """Like `work`, for a `function` that takes ``cancel`` and ``progress(done, total)``."""
        report = failed or self.fail
        job = Job(key, label, done, lambda error: error and report(error))
        self.jobs.start(
            job, lambda cancel: [function(cancel=cancel, progress=partial(self.jobs.report, job))]
        )

    def attempt(
        self, key: str, read: Callable[..., Any], done: Callable[[Any, Any], object], *, label: str
    ) -> None:
        """Call `read` in a thread, then `done` with its result and with `read` as it finally worked.

        An error that names a missing option becomes a question, and its answer a further attempt.
        """

        def failed(error: LulcError) -> None:
            if isinstance(error, store.Question):
                retry = partial(answered, read, error.option)
                self._ask(
                    key, error, lambda answer: self.attempt(key, partial(retry, answer), done, label=label)
                )
            else:
                self.fail(error)

        self.dismiss()
        self.work(key, read, lambda result: done(result, read), label=label, failed=failed)

    def _ask(self, key: str, error: store.Question, answer: Callable[[str], object]) -> None:
        choices = {choice: choice for choice in error.choices} or None
        self.question = Question(
            self.public(str(error)), answer, choices, example=EXAMPLES.get(error.option, "")
        )

    def stop(self) -> None:
        """Cancel the work that `busy` tells of."""
        self.jobs.cancel(*[key for key, job in self.jobs.active.items() if job.label])

    def wait(self, timeout: float | None = None) -> Self:
        """Block until all work has ended. After `timeout` seconds, raise TimeoutError."""
        self.jobs.wait(timeout=timeout)
        return self

    def fail(self, error: LulcError | str) -> None:
        self.error = self.public(str(error))

    def dismiss(self) -> None:
        self.param.update(error="", note="", question=None)

    @property
    def folder(self) -> Path:
        return Path(self._temporary.name).resolve()

    def new_path(self, name: str) -> Path:
        """A fresh place in `folder` for a file that the visitor named."""
        safe = "".join(letter if letter.isalnum() or letter in " .,_-()" else "_" for letter in name)
        return Path(mkdtemp(dir=self.folder)) / (safe[-80:].strip(" .") or "file")

    def public(self, text: str) -> str:
        """`text` with the visitor's files called by their names alone."""
        if "_temporary" not in vars(self):
            return text
        return re.sub(re.escape(str(self.folder)) + r"[\\/]\w+[\\/]", "", text)

    def close(self) -> None:
        self.jobs.abandon()
        if "_temporary" in vars(self):
            self._temporary.cleanup()

    @cached_property
    def _temporary(self) -> TemporaryDirectory[str]:
        return TemporaryDirectory(prefix="lulc-page-", ignore_cleanup_errors=True)

    def _show_busy(self) -> None:
        self.busy = ", ".join(job.label + job.progress for job in self.jobs.active.values() if job.label)


def answered(read: Callable[..., Any], option: str, answer: str, **options: Any) -> Any:
    # Other spellings of a CRS can name a file or an address, which a visitor may not.
    if option == "crs" and not re.fullmatch(r"(?i)((EPSG|ESRI):)?\d+", answer := answer.replace(" ", "")):
        raise SettingError(
            f"Give the coordinate system by its code, such as EPSG:4326, and not as {answer!r}."
        )
    return read(**{option: answer, **options})
