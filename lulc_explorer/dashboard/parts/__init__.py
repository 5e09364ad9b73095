"""The small pieces that every page is made of."""

from lulc_explorer.dashboard.parts.controls import button, choice, disable
from lulc_explorer.dashboard.parts.layout import (
    CARD,
    SHRINKS,
    Tabs,
    card,
    column,
    fold,
    row,
    section,
    sidebar,
)
from lulc_explorer.dashboard.parts.markup import Picker, dot, html, join, text
from lulc_explorer.dashboard.parts.messages import Messages
from lulc_explorer.dashboard.parts.transfer import Upload, download
from lulc_explorer.dashboard.parts.view import FULL, WIDE, View, on

__all__ = [
    "CARD",
    "FULL",
    "SHRINKS",
    "WIDE",
    "Messages",
    "Picker",
    "Tabs",
    "Upload",
    "View",
    "button",
    "card",
    "choice",
    "column",
    "disable",
    "dot",
    "download",
    "fold",
    "html",
    "join",
    "on",
    "row",
    "section",
    "sidebar",
    "text",
]
