import zipfile

import geopandas as gpd
import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine

ALBERS = Affine(30, 0, 1_500_015, 0, -30, 2_000_025)


@pytest.fixture
def codes():
    """NLCD codes in patches, 48 by 60, with no symmetry."""
    patches = np.random.default_rng(0).choice([11, 21, 22, 41, 42, 81, 82, 90], (12, 15))
    return patches.repeat(4, axis=0).repeat(4, axis=1).astype(np.uint8)


@pytest.fixture
def write(tmp_path):
    """Write bands as a raster. `edit` gets the open file."""

    def write(values, name="map.tif", *, crs="EPSG:5070", transform=ALBERS, edit=None, **profile):
        bands = values if values.ndim == 3 else values[None]
        count, height, width = bands.shape
        shape = {"count": count, "height": height, "width": width, "dtype": bands.dtype}
        with rasterio.open(tmp_path / name, "w", crs=crs, transform=transform, **shape, **profile) as file:
            file.write(bands)
            if edit:
                edit(file)
        return tmp_path / name

    return write


@pytest.fixture
def cover(write, codes):
    from lulc_explorer.store import open_landcover

    return open_landcover(write(codes, "cover.tif", nodata=250))


@pytest.fixture
def pack(tmp_path):
    """Zip files or bytes, given by their names inside the archive."""

    def pack(members, name="packed.zip"):
        with zipfile.ZipFile(tmp_path / name, "w", zipfile.ZIP_DEFLATED) as archive:
            for inside, content in members.items():
                archive.writestr(
                    inside, content if isinstance(content, bytes | str) else content.read_bytes()
                )
        return tmp_path / name

    return pack


@pytest.fixture
def everything_is_large(monkeypatch):
    """Send small rasters down the lazy path."""
    monkeypatch.setattr("lulc_explorer.store.rasters.windowed.LAZY_PIXELS", 100)


@pytest.fixture
def parks():
    """Two rectangles on the pixel edges of `cover`."""
    corners = [(9, 6, 30, 18), (30, 30, 40, 40)]
    shapes = [
        shapely.box(*ALBERS @ (left, bottom), *ALBERS @ (right, top)) for left, top, right, bottom in corners
    ]
    return gpd.GeoDataFrame(
        {"name": ["Parc de l'Été", "Other"], "acres": [56, 22]}, geometry=shapes, crs=5070
    )


@pytest.fixture
def expected():
    """The mask of the first of `parks`."""
    values = np.zeros((48, 60), bool)
    values[6:18, 9:30] = True
    return values
