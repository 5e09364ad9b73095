from lulc_explorer.analysis import evaluate as evaluate
from lulc_explorer.analysis import likelihood_map as likelihood_map
from lulc_explorer.analysis.assessment import assess as assess
from lulc_explorer.analysis.assessment import run_assessment as run_assessment
from lulc_explorer.analysis.assessment import what_if as what_if
from lulc_explorer.analysis.training import train as train
from lulc_explorer.dashboard import Explorer as Explorer
from lulc_explorer.ensemble import inpaint as inpaint
from lulc_explorer.ensemble import most_likely as most_likely
from lulc_explorer.ensemble import open_ensemble as open_ensemble
from lulc_explorer.ensemble import probability as probability
from lulc_explorer.ensemble import register_statistic as register_statistic
from lulc_explorer.ensemble import save_ensemble as save_ensemble
from lulc_explorer.ensemble import save_geotiff as save_geotiff
from lulc_explorer.ensemble import stream as stream
from lulc_explorer.ensemble import summarize as summarize
from lulc_explorer.ensemble import uncertainty as uncertainty
from lulc_explorer.errors import LulcError as LulcError
from lulc_explorer.legend import NLCD as NLCD
from lulc_explorer.legend import LandClass as LandClass
from lulc_explorer.legend import Legend as Legend
from lulc_explorer.models import register_model as register_model
from lulc_explorer.store import fetch_nlcd as fetch_nlcd
from lulc_explorer.store import open_landcover as open_landcover
from lulc_explorer.store import open_mask as open_mask
from lulc_explorer.store import open_sample as open_sample

__version__: str
