"""The Change page: a Bayesian network of land change, its tables, and what it projects."""

from lulc_explorer.dashboard.change.page import ChangePage
from lulc_explorer.dashboard.change.state import ChangeState

__all__ = ["ChangePage", "ChangeState"]
