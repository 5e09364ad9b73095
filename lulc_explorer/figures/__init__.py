"""Maps and plots, for notebooks, reports and the dashboard."""

from importlib import import_module
from typing import Any

# Imported on first use, so that a report which needs a picture does not wait for HoloViews.
_HOMES = {
    "assessment": ("PROBABILITY_COLORS", "site_figure", "site_images"),
    "frames": ("Frame", "class_frame", "value_frame"),
    "images": ("class_image", "data_uri"),
    "maps": ("class_colors", "class_map", "line_coordinates", "mask_outline", "value_colors", "value_map"),
    "plots": ("model_color", "shared_edges", "statistic_histograms"),
    "sheet": ("completion_sheet",),
}

__all__ = [name for names in _HOMES.values() for name in names]


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
