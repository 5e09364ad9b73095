from lulc_explorer.files import StrPath
from lulc_explorer.legend import Legend
from lulc_explorer.store.legends import BUILT_IN_LEGENDS

LegendSource = Legend | StrPath


def read_legend(source: LegendSource) -> Legend:
    return source if isinstance(source, Legend) else BUILT_IN_LEGENDS[str(source)]
