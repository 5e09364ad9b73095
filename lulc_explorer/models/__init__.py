"""Inpainting models. They work on arrays alone, behind one protocol."""

from lulc_explorer.models.devices import check_device
from lulc_explorer.models.protocol import Batch, Informed, Inpainter, Problem, Scorer, Trained, batches
from lulc_explorer.models.registry import (
    DEFAULT_MODEL,
    ModelChoice,
    is_built_in,
    load_model,
    model_names,
    register_model,
)

__all__ = [
    "DEFAULT_MODEL",
    "Batch",
    "Informed",
    "Inpainter",
    "ModelChoice",
    "Problem",
    "Scorer",
    "Trained",
    "batches",
    "check_device",
    "is_built_in",
    "load_model",
    "model_names",
    "register_model",
]
