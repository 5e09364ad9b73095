"""Spatial categorical conditional autoregression: a statistical model, fitted afresh to each window."""

from lulc_explorer.models.sccar.fast import SCCAR
from lulc_explorer.models.sccar.nuts import SCCARNuts

__all__ = ["SCCAR", "SCCARNuts"]
