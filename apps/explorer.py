"""The dashboard, for Panel's own server: panel serve apps/explorer.py --address 127.0.0.1 [--args MAP]"""

import sys

import panel as pn

from lulc_explorer import LulcError, open_landcover
from lulc_explorer.dashboard import TITLE, App

try:
    app = App(pn.state.as_cached("map", open_landcover, source=sys.argv[1]) if sys.argv[1:] else None)
except LulcError as error:
    app = App()
    app.state.fail(error)
app.servable(TITLE, location=False)
