"""Land change with Bayesian networks: `learn` from two maps, `project` from the later one, `validate`."""

from lulc_explorer.change.bayes import ALGORITHMS, Network, agreement, arc_strength, to_pyagrum
from lulc_explorer.change.learning import PRESETS, learn
from lulc_explorer.change.model import ChangeModel
from lulc_explorer.change.projection import (
    classify,
    describe,
    open_projection,
    project,
    save_projection,
    transition_probability,
)
from lulc_explorer.change.publication import EXPERT_GRAPH
from lulc_explorer.change.storage import open_model, save_model
from lulc_explorer.change.validation import Validation, compare_maps, hold_out, validate
from lulc_explorer.store import as_categories, attribute, distance_to, open_bands, open_covariates

__all__ = [
    "ALGORITHMS",
    "EXPERT_GRAPH",
    "PRESETS",
    "ChangeModel",
    "Network",
    "Validation",
    "agreement",
    "arc_strength",
    "as_categories",
    "attribute",
    "classify",
    "compare_maps",
    "describe",
    "distance_to",
    "hold_out",
    "learn",
    "open_bands",
    "open_covariates",
    "open_model",
    "open_projection",
    "project",
    "save_model",
    "save_projection",
    "to_pyagrum",
    "transition_probability",
    "validate",
]
