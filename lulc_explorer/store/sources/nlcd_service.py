"""One tile from the USGS web coverage service, which fails in several ways and not always with an error."""

import html
import re
from contextlib import suppress

import numpy as np
import rasterio
import requests
from numpy.typing import NDArray
from rasterio.errors import RasterioError
from requests.adapters import HTTPAdapter, Retry
from urllib3.exceptions import HTTPError

from lulc_explorer.errors import DownloadError
from lulc_explorer.legend import NLCD
from lulc_explorer.store.grid import Grid

URL = "https://dmsdata.cr.usgs.gov/geoserver/mrlc_Land-Cover-Native_conus_year_data/wcs"
NODATA = 250

_COVERAGE = "mrlc_Land-Cover-Native_conus_year_data:Land-Cover-Native_conus_year_data"
_TIMEOUTS = (4, 60)  # seconds to connect, and between bytes
_MOST_REPLIES = 6
_MOST_BYTES = 16 * 2**20
# The service has answered three valid requests in five with 404.
RETRY = Retry(
    total=9,
    connect=0,
    read=1,
    other=0,
    status_forcelist=(404, 429, 500, 502, 503, 504),
    backoff_factor=0.25,
    backoff_max=4,
    raise_on_status=False,
    respect_retry_after_header=False,
)


def download(url: str, tile: Grid, year: int) -> NDArray[np.uint8]:
    """A tile's codes. Under load the service drops pixels, so nodata must be seen twice to be believed."""
    fullest = None
    with requests.Session() as session:
        session.mount(url, HTTPAdapter(max_retries=RETRY))
        for _ in range(_MOST_REPLIES):
            with suppress(HTTPError):  # the reply broke off
                codes = _decode(_ask(session, url, tile, year), tile)
                gaps = np.count_nonzero(codes == NODATA)
                if not gaps or np.array_equal(codes, fullest):  # type: ignore[arg-type]
                    return codes
                if fullest is None or gaps <= np.count_nonzero(fullest == NODATA):
                    fullest = codes
    raise DownloadError(
        f"The NLCD service gave {_MOST_REPLIES} incomplete replies in a row, so try again later."
    )


def _ask(session: requests.Session, url: str, tile: Grid, year: int) -> bytes:
    query = {
        "service": "WCS",
        "version": "1.0.0",
        "request": "GetCoverage",
        "coverage": _COVERAGE,
        "crs": "EPSG:5070",
        "bbox": ",".join(f"{edge:.0f}" for edge in tile.bounds),
        "width": str(tile.shape[1]),
        "height": str(tile.shape[0]),
        "time": f"{year}-01-01T00:00:00.000Z",
        "format": "GeoTIFF",
    }
    try:
        with session.get(url, params=query, timeout=_TIMEOUTS, stream=True) as reply:
            body = reply.raw.read(_MOST_BYTES, decode_content=True)
            if reply.raw.length_remaining and len(body) < _MOST_BYTES:
                raise HTTPError
    except requests.RequestException as error:
        raise DownloadError(
            f"Cannot reach the NLCD service and {year} is not cached for this place, so check the network."
        ) from error
    if reply.status_code != requests.codes.ok:
        raise DownloadError(f"The NLCD service answered with status {reply.status_code}: {_gist(body)}.")
    if not body.startswith((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")):
        raise DownloadError(f"The NLCD service sent a message in place of a map: {_gist(body)}.")
    return body


def _decode(body: bytes, tile: Grid) -> NDArray[np.uint8]:
    try:
        with rasterio.MemoryFile(body) as memory, memory.open(driver="GTiff") as reply:
            if (reply.count, *reply.shape) != (1, *tile.shape):
                raise DownloadError(
                    f"The NLCD service sent {reply.count} x {reply.height} x {reply.width} cells "
                    f"in place of 1 x {tile.shape[0]} x {tile.shape[1]}."
                )
            # Its transform jitters and its CRS may be unnamed, so the grid that was asked for is used.
            if not np.allclose(reply.bounds, tile.bounds, rtol=0, atol=1):
                raise DownloadError("The NLCD service sent another area than the one that was asked for.")
            values = reply.read(1)
    except RasterioError as error:
        raise HTTPError from error
    values = np.where(np.isin(values, (0, 255)), NODATA, values)
    if (strays := values[~np.isin(values, [*NLCD.codes, NODATA])]).size:
        raise DownloadError(f"The NLCD service sent the value {strays[0]}, which is no NLCD class.")
    return values.astype(np.uint8)


def _gist(body: bytes) -> str:
    words = html.unescape(
        re.sub(r"<!\[CDATA\[|\]\]>|<[^<>]*>", " ", body[:20_000].decode(errors="replace"))
    ).split()
    return "".join(filter(str.isprintable, " ".join(words)))[:240].rstrip(".") or "it was empty"
