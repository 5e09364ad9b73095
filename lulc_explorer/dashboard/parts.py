"""The small pieces that every page is made of.

Text reaches a page as `markupsafe.Markup` or is escaped, so a name from a user's file is never markup.
"""

import asyncio
import io
import pkgutil
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

import panel as pn
import panel.models.file_dropper  # a page loads the scripts of only those models that are imported
import param
from markupsafe import Markup, escape

from lulc_explorer.dashboard.jobs import explain
from lulc_explorer.dashboard.page import PageState, Question
from lulc_explorer.dashboard.style import LINE, styled
from lulc_explorer.store import MAX_UPLOAD_BYTES

WIDE: dict[str, Any] = {"sizing_mode": "stretch_width"}
FULL: dict[str, Any] = {"sizing_mode": "stretch_both"}
SHRINKS = {"min-height": "0", "overflow": "hidden"}  # a plot otherwise holds on to its last height
CARD = {"background": "#fff", "border": f"1px solid {LINE}", "border-radius": "10px"}


class View(pn.viewable.Viewer):
    """A part of a page. It reads and sets one state, and also shows alone in a notebook."""

    notebook_height: ClassVar[int | None] = None

    def __init__(self, state: Any, **params: Any) -> None:
        super().__init__(**params)
        self.state = state

    def layout(self) -> Any:
        raise NotImplementedError

    def __panel__(self) -> Any:
        return styled(self.layout())

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> Any:
        _load_scripts()
        framed = pn.Column(self, height=self.notebook_height, **WIDE)
        return framed._repr_mimebundle_(include, exclude)


@cache
def _load_scripts() -> None:
    pn.extension("filedropper", inline=True)


def text(template: str, *values: Any, **named: Any) -> Markup:
    """HTML from a template of ours and values that are escaped."""
    return Markup(template).format(*values, **named)


def join(pieces: Iterable[str]) -> Markup:
    return Markup().join(pieces)


def dot(color: str) -> Markup:
    return text('<i class="dot" style="background:{}"></i>', color)


class _Html(pn.pane.HTML):
    """Panel sends a pane's styles again with each new text, and in a notebook takes them from a CDN."""

    priority = False  # so that `pn.panel` never picks it for a user's own objects

    def _update(self, ref: str, model: Any) -> None:
        model.text = self._get_properties(model.document)["text"]


def html(content: str | Callable[[], str], *changes: param.Parameter, **options: Any) -> pn.pane.HTML:
    """A pane of `content`. A function is called anew on `changes`, and the pane hides while it is empty."""
    pane = _Html(disable_math=True, **{**WIDE, **options})

    def show() -> None:
        markup = str(escape(content() if callable(content) else content))
        pane.param.update(object=markup, visible=bool(markup))

    on(show, *changes)
    return pane


def on(update: Callable[[], object], *changes: param.Parameter) -> None:
    """Call `update` now, and once whenever any of these parameters of one object change."""

    def changed(*_: Any) -> None:
        with pn.io.hold():  # Panel's callbacks run without the lock that a change to a Bokeh model needs
            update()

    if changes:
        changes[0].owner.param.watch(changed, [change.name for change in changes])
    update()


class Picker(pn.reactive.ReactiveHTML):
    """Like `html`, and a click on an element with a ``data-pick`` attribute calls `pick` with its value."""

    markup = param.List([""], doc="In a list, since Panel strips the pictures from a string.")
    clicked = param.List([])

    _template = '<div id="box" onclick="${script(\'click\')}"></div>'
    _scripts: ClassVar[dict[str, str]] = {
        "render": "self.markup()",
        "markup": "box.innerHTML = data.markup[0]",
        "click": """
            const target = event.target.closest("[data-pick]")
            if (target) data.clicked = [target.dataset.pick, Date.now()]""",
    }

    def __init__(self, content: Callable[[], str], pick: Callable[[str], object], *changes: Any) -> None:
        super().__init__(**WIDE)
        self._content = content
        self.param.watch(lambda event: pick(event.new[0]), "clicked")
        on(self.refresh, *changes)

    def refresh(self) -> None:
        self.markup = [str(escape(self._content()))]


def button(label: str, click: Callable[[], object], **options: Any) -> pn.widgets.Button:
    return pn.widgets.Button(label=label, on_click=lambda _: click(), **options)


def disable(control: Any, why: str) -> None:
    """Turn a button off with a tooltip that says why, or on again when there is no reason."""
    control.param.update(disabled=bool(why), description=why or None)


def choice(
    setting: param.Parameter,
    offer: Callable[[], Mapping[str, Any]],
    *changes: param.Parameter,
    **options: Any,
) -> pn.widgets.Select:
    """A menu for `setting` whose entries, by label, `offer` gives anew on `changes`. It hides while empty."""
    state, menu = setting.owner, pn.widgets.Select(**{**WIDE, **options})
    following = False

    def follow() -> None:
        nonlocal following
        entries, value = dict(offer()), getattr(state, setting.name)
        shown = value if value in entries.values() else next(iter(entries.values()), None)
        following = True  # a menu that falls back on its first entry has not been used
        menu.param.update(options=entries, value=shown, visible=bool(entries))
        following = False

    def use(event: Any) -> None:
        if not following:
            setattr(state, setting.name, event.new)

    menu.param.watch(use, "value")
    on(follow, *dict.fromkeys([setting, *changes]))
    return menu


def column(*parts: Any, gap: int = 8, styles: Mapping[str, str] | None = None, **options: Any) -> pn.Column:
    # Panel ends each column with an invisible button, which would be given a gap too.
    options = {"stylesheets": [".scroll-button { display: none }"], **options}
    if "sizing_mode" not in options:  # Bokeh would cut a tall column short in a panel that scrolls
        styles = {"max-height": "none", **(styles or {})}
    return pn.Column(*parts, styles={"gap": f"{gap}px", **(styles or {})}, **{**WIDE, **options})


def row(*parts: Any, gap: int = 8, styles: Mapping[str, str] | None = None, **options: Any) -> pn.Row:
    return pn.Row(*parts, styles={"gap": f"{gap}px", **(styles or {})}, **{**WIDE, **options})


def section(title: str, *parts: Any) -> pn.Column:
    return column(html(text("<h2>{}</h2>", title)), *parts)


def card(*parts: Any, **options: Any) -> pn.Column:
    return column(*parts, styles={**CARD, "padding": "11px 14px"}, **options)


def fold(title: str, *parts: Any) -> pn.Card:
    """Rare options, closed until they are wanted."""
    return pn.Card(
        *parts,
        header=html(title, styles={"text-align": "left"}),
        collapsed=True,
        css_classes=["fold"],
        **WIDE,
    )


def sidebar(*parts: Any, footer: Iterable[Any] = ()) -> pn.Column:
    """Controls that scroll if they must, above a `footer` that stays in view."""
    body = column(*parts, gap=16, styles={"padding": "14px 16px", "overflow": "hidden auto"}, **FULL)
    foot = column(*footer, styles={"padding": "12px 16px", "border-top": f"1px solid {LINE}"})
    frame = {"background": "#fff", "border-right": f"1px solid {LINE}", "flex": "none"}
    return pn.Column(body, *[foot] * len(foot[:1]), width=280, sizing_mode="stretch_height", styles=frame)


class Tabs:
    """A `bar` of titles and a `body`. Each tab is built when it is first opened, and then kept.

    A tab is a function of `arguments`, or the ``module:name`` of one, which is then imported as late.
    """

    def __init__(self, tabs: Mapping[str, str | Callable[..., Any]], *arguments: Any) -> None:
        self._tabs, self._arguments = tabs, arguments
        self.opened: dict[str, Any] = {}
        self.bar = pn.widgets.RadioButtonGroup(options=list(tabs), css_classes=["tabs"])
        self.body = pn.Column(styles={"min-height": "0"}, **FULL)
        on(self._open, self.bar.param.value)

    def _open(self) -> None:
        title = self.bar.value
        if title not in self.opened:
            build = self._tabs[title]
            self.opened[title] = styled(
                (pkgutil.resolve_name(build) if isinstance(build, str) else build)(*self._arguments)
            )
            self.body.append(self.opened[title])
        for name, tab in self.opened.items():
            tab.visible = name == title


class Messages(View):
    """A page's error, note and question, and what it is waiting for."""

    def layout(self) -> pn.Column:
        state = self.state
        asking = row(align="end", visible=False)
        on(
            lambda: asking.param.update(objects=self._ask(state.question), visible=bool(state.question)),
            state.param.question,
        )
        changes = state.param.error, state.param.note, state.param.question, state.param.busy
        close = button("Dismiss", state.dismiss, css_classes=["quiet"])
        stop = button("Stop", state.stop, css_classes=["quiet"])
        banner = card(row(html(self._sentences, *changes, align="center"), stop, close), asking)

        def show() -> None:
            close.visible = bool(state.error or state.note or state.question)
            stop.visible = bool(state.busy)
            banner.visible = close.visible or stop.visible

        on(show, *changes)
        return banner

    def _sentences(self) -> Markup:
        state = self.state
        sentences = [
            ('<p class="error" role="alert">{}</p>', state.error),
            ('<p role="status">{}</p>', state.note),
            ("<p><b>{}</b></p>", state.question and state.question.text),
            ('<p class="hint" role="status">{}…</p>', state.busy),
        ]
        return join(text(template, sentence) for template, sentence in sentences if sentence)

    def _ask(self, question: Question | None) -> list[Any]:
        if question is None:
            return []
        if question.choices is None:
            answer = pn.widgets.TextInput(placeholder=question.example, **WIDE)
        elif question.ticked is None:
            answer = pn.widgets.Select(options=dict(question.choices), **WIDE)
        else:  # MultiChoice would show the labels as HTML
            options = {"options": dict(question.choices), "value": list(question.ticked)}
            answer = pn.widgets.CheckBoxGroup(**options, css_classes=["scroll"], **WIDE)

        def reply() -> None:
            self.state.dismiss()
            question.answer(answer.value)

        return [styled(answer), styled(button("Continue", reply, color="primary", align="end"))]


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
            path = self.state.new_path(name)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
            self._received(path)


class _Dropper(pn.widgets.FileDropper):
    """Panel leaves the size limit to the browser, which is not ours to trust."""

    def _process_event(self, event: Any) -> None:
        held = sum(len(chunk) for chunks in self._file_buffer.values() for chunk in chunks)
        if held > MAX_UPLOAD_BYTES:
            self._file_buffer.clear()
        if event.data.get("chunk", 1) == 1 or event.data["name"] in self._file_buffer:
            super()._process_event(event)


class _Download(pn.widgets.FileDownload):
    def _sync_data(self, fileobj: Any) -> None:
        if fileobj is not None:
            super()._sync_data(fileobj)


def download(
    state: PageState, label: str, prepare: Callable[[], tuple[str, Callable[[Path], object]]], **options: Any
) -> pn.widgets.FileDownload:
    """A download button. On a click, `prepare` gives a file name and a function that writes that file."""

    def read(path: Path, write: Callable[[Path], object]) -> io.BytesIO:
        write(path)
        content = path.read_bytes()
        path.unlink()
        return io.BytesIO(content)

    async def fetch() -> io.BytesIO | None:
        try:
            name, write = prepare()
            path = state.new_path(name)
            content = await asyncio.to_thread(read, path, write)
        except Exception as error:
            state.fail(explain(error))
            return None
        widget.filename = path.name
        return content

    widget = _Download(callback=fetch, label=label, **{**WIDE, **options})
    return widget
