"""Files from the visitor, and files for the visitor."""

import base64
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import panel as pn
import panel.models.file_dropper  # a page loads the scripts of only those models that are imported
import param

from lulc_explorer.core.files import replacing
from lulc_explorer.dashboard.jobs import explain
from lulc_explorer.dashboard.page import PageState
from lulc_explorer.dashboard.parts.controls import button
from lulc_explorer.dashboard.parts.layout import column
from lulc_explorer.dashboard.parts.markup import html, text
from lulc_explorer.dashboard.parts.view import WIDE, View
from lulc_explorer.errors import LulcError, TooLargeError
from lulc_explorer.store import MAX_UPLOAD_BYTES

MAX_DOWNLOAD_BYTES = 300 * 2**20
"""A download travels as one string, and Chromium's longest would hold 384 MB."""

_SAVE = """
if (source.tags.length) {
  const [download, content] = source.tags
  source.tags = []
  const letters = atob(content), bytes = new Uint8Array(letters.length)
  for (let i = 0; i < bytes.length; i++) bytes[i] = letters.charCodeAt(i)
  const href = URL.createObjectURL(new Blob([bytes], {type: "application/octet-stream"}))
  Object.assign(document.createElement("a"), {href, download}).click()
  setTimeout(() => URL.revokeObjectURL(href), 60000)
}"""


class Upload(View):
    """A drop zone that stores each file in the page's folder and calls `received` with its path."""

    def __init__(
        self, state: PageState, received: Callable[[Path], object], *, hint: str, name: str = "upload"
    ) -> None:
        super().__init__(state, name=name)
        self._received, self._hint = received, hint

    def layout(self) -> pn.Column:
        limit = f"{MAX_UPLOAD_BYTES // 2**20}MB"
        dropper = _Dropper(max_file_size=limit, previews=[], width=None, css_classes=[self.name], **WIDE)
        dropper.param.watch(self._store, "value")
        return column(dropper, html(text('<p class="hint">{}</p>', self._hint)), gap=4)

    def _store(self, event: Any) -> None:
        while event.new:  # emptied, so that the file does not also stay in memory
            name, content = event.new.popitem()
            try:
                path = self.state.new_path(name)
                with replacing(path) as scratch:
                    scratch.write_bytes(content.encode() if isinstance(content, str) else content)
            except (OSError, LulcError) as error:
                self.state.fail(explain(error))
            else:
                self._received(path)


class _Dropper(pn.widgets.FileDropper):
    """Panel leaves the size limit to the browser, which is not ours to trust."""

    def _process_event(self, event: Any) -> None:
        held = sum(len(chunk) for chunks in self._file_buffer.values() for chunk in chunks)
        if held > MAX_UPLOAD_BYTES:
            self._file_buffer.clear()
        if event.data.get("chunk", 1) == 1 or event.data["name"] in self._file_buffer:
            super()._process_event(event)


def download(
    state: PageState, label: str, prepare: Callable[[], tuple[str, Callable[[Path], object]]], **options: Any
) -> pn.widgets.Button:
    """A download button. On a click, `prepare` gives a file name and a function that writes that file.

    Panel's own FileDownload ignores the keyboard, and keeps each file in memory.
    """

    def start() -> None:
        try:
            name, write = prepare()
            path = state.new_path(name)
        except (OSError, LulcError) as error:
            state.fail(explain(error))
        else:
            work = partial(_encoded, path, write)
            state.work(f"download {id(widget)}", work, partial(send, path.name), label=f"Writing {path.name}")

    def send(name: str, content: str) -> None:
        widget.tags = [name, content, widget.clicks]
        with param.discard_events(widget):
            widget.tags = []

    widget = button(label, start, **{**WIDE, **options})
    widget.jscallback(tags=_SAVE)
    return widget


def _encoded(path: Path, write: Callable[[Path], object]) -> str:
    try:
        write(path)
        if (size := path.stat().st_size) > MAX_DOWNLOAD_BYTES:
            raise TooLargeError(
                f"{path.name} would be {size / 2**20:,.0f} MB and the page sends up to "
                f"{MAX_DOWNLOAD_BYTES // 2**20} MB, so make it from Python or the command line."
            )
        return base64.b64encode(path.read_bytes()).decode()
    finally:
        shutil.rmtree(path.parent, ignore_errors=True)
