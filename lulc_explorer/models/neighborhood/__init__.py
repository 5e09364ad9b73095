"""The default model: fast, calibrated, and at home in any legend."""

from lulc_explorer.models.neighborhood.model import Neighborhood

__all__ = ["Neighborhood"]
