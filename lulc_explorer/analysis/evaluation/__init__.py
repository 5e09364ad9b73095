"""Checking a model's intervals on land whose truth is known."""

from lulc_explorer.analysis.evaluation.result import Evaluation
from lulc_explorer.analysis.evaluation.run import PAPER_TEMPERATURES, evaluate

__all__ = ["PAPER_TEMPERATURES", "Evaluation", "evaluate"]
