"""Annual NLCD on demand."""

from lulc_explorer.store.nlcd.fetch import NAMED_PLACES, NLCD_YEARS, fetch_nlcd

__all__ = ["NAMED_PLACES", "NLCD_YEARS", "fetch_nlcd"]
