"""Questions that take many ensembles to answer, and their reports."""

from lulc_explorer.analysis.evaluation import PAPER_TEMPERATURES, Evaluation, evaluate
from lulc_explorer.analysis.likelihood import LikelihoodMap, likelihood_map

__all__ = ["PAPER_TEMPERATURES", "Evaluation", "LikelihoodMap", "evaluate", "likelihood_map"]
