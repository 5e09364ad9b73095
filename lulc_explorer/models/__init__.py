"""Inpainting models. They work on arrays alone, behind one protocol."""

from lulc_explorer.models.devices import check_device
from lulc_explorer.models.protocol import Batch, Inpainter, Problem, Scorer, Trained, batches
from lulc_explorer.models.registry import DEFAULT_MODEL, ModelChoice, load_model, model_names, register_model

__all__ = [
    "DEFAULT_MODEL",
    "Batch",
    "Inpainter",
    "ModelChoice",
    "Problem",
    "Scorer",
    "Trained",
    "batches",
    "check_device",
    "load_model",
    "model_names",
    "register_model",
]
