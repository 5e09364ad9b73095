"""Site assessments with placebos, and what-if comparisons.

`api` calls the other modules in this order:

Reading      `study` checks the inputs, and `sites` turns outlines into pixels and reads the land around them.
Running      `run` plans the `jobs`, `placebos` chooses where to move outlines, `workers` do the jobs.
             A job draws members and measures them. Placebos and `matching` both compare land by its `traits`.
Statistics   `estimates` sets the intervals of sites and totals.
Results      `result` makes the tables, `wording` the sentences, and `export` the files of the `folder`.
"""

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
