"""Maps and plots, for notebooks, reports and the dashboard."""

import lazy_loader

# The names in `__init__.pyi` are imported on first use, so that a report does not wait for HoloViews.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
