import numpy as np
import rasterio


def test_it_writes_a_surface_over_the_map(lulc, raleigh):
    result = lulc("likelihood", "map.tif", "-o", "out.tif")
    assert result.code == 0 and "Scored 9 tiles" in result.out and "Least likely" in result.out
    with rasterio.open("out.tif") as file:
        np.testing.assert_allclose(file.bounds, raleigh.rio.bounds())
        assert (file.read(1) < 0).all()
