"""Site assessments with placebos, and what-if comparisons."""

from lulc_explorer.analysis.assessment.api import assess, run_assessment
from lulc_explorer.analysis.assessment.result import Assessment
from lulc_explorer.analysis.assessment.study import names_of, outlines_on
from lulc_explorer.analysis.assessment.whatif import WhatIf, compare, what_if

__all__ = [
    "Assessment",
    "WhatIf",
    "assess",
    "compare",
    "names_of",
    "outlines_on",
    "run_assessment",
    "what_if",
]
