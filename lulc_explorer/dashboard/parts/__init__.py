"""What every page's views are made of: `view`, `layout`, `controls` and `map`."""

from lulc_explorer.dashboard.parts.view import View, html

__all__ = ["View", "html"]
