"""What would be here otherwise, and how sure can we be? Ensembles of land-cover completions."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Each name is imported on first use, so that importing the package loads no torch, PyMC or Panel.
# `__init__.pyi` shows the same names to editors and type checkers.
_HOMES = {
    "LulcError": "errors",
    "LandClass": "legend",
    "Legend": "legend",
    "NLCD": "legend",
    "fetch_nlcd": "store",
    "open_landcover": "store",
    "open_mask": "store",
    "open_sample": "store",
    "register_model": "models",
    "register_statistic": "ensemble",
    "inpaint": "ensemble",
    "open_ensemble": "ensemble",
    "save_ensemble": "ensemble",
    "stream": "ensemble",
    "summarize": "ensemble",
    "probability": "ensemble",
    "most_likely": "ensemble",
    "uncertainty": "ensemble",
    "save_geotiff": "ensemble",
    "evaluate": "analysis",
    "likelihood_map": "analysis",
    "assess": "analysis.assessment",
    "run_assessment": "analysis.assessment",
    "what_if": "analysis.assessment",
    "train": "analysis.training",
    "Explorer": "dashboard",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
