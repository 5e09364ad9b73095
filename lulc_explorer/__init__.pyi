from .analysis import evaluate as evaluate
from .analysis import likelihood_map as likelihood_map
from .analysis.assessment import assess as assess
from .analysis.assessment import run_assessment as run_assessment
from .analysis.assessment import what_if as what_if
from .analysis.training import train as train
from .dashboard import Explorer as Explorer
from .ensemble import inpaint as inpaint
from .ensemble import most_likely as most_likely
from .ensemble import open_ensemble as open_ensemble
from .ensemble import probability as probability
from .ensemble import register_statistic as register_statistic
from .ensemble import save_ensemble as save_ensemble
from .ensemble import save_geotiff as save_geotiff
from .ensemble import stream as stream
from .ensemble import summarize as summarize
from .ensemble import uncertainty as uncertainty
from .errors import LulcError as LulcError
from .legend import NLCD as NLCD
from .legend import LandClass as LandClass
from .legend import Legend as Legend
from .models import register_model as register_model
from .store import fetch_nlcd as fetch_nlcd
from .store import open_landcover as open_landcover
from .store import open_mask as open_mask
from .store import open_sample as open_sample

__version__: str
