"""Two tools beside the map: assessing a site, and painting a what-if."""

from lulc_explorer.dashboard.assessment.state import SiteState, WhatIfState
from lulc_explorer.dashboard.assessment.views import SitePanel, WhatIfPanel

__all__ = ["SitePanel", "SiteState", "WhatIfPanel", "WhatIfState"]
