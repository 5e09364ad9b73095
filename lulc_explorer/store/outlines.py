from typing import Any

import geopandas as gpd


def read_outlines(source: Any, *, layer: Any = None, where: Any = None, crs: Any = None) -> gpd.GeoDataFrame:
    frame = gpd.read_file(source, layer=layer, where=where, fid_as_index=True)
    frame.geometry = frame.make_valid()
    return frame.set_crs(crs, allow_override=True) if crs else frame
