"""Discrete Bayesian networks over a table of categorical columns. Nothing here knows about maps."""

from lulc_explorer.change.bayes.conditional import fit_conditional
from lulc_explorer.change.bayes.graphs import Arc, Constraints
from lulc_explorer.change.bayes.interchange import to_pyagrum
from lulc_explorer.change.bayes.network import Network, fit_network
from lulc_explorer.change.bayes.scores import count, score
from lulc_explorer.change.bayes.structure import ALGORITHMS, agreement, arc_strength, learn_structure

__all__ = [
    "ALGORITHMS",
    "Arc",
    "Constraints",
    "Network",
    "agreement",
    "arc_strength",
    "count",
    "fit_conditional",
    "fit_network",
    "learn_structure",
    "score",
    "to_pyagrum",
]
