import numpy as np

from lulc_explorer.legend import UNKNOWN
from lulc_explorer.models.neighborhood import landscape


def test_affinity_finds_which_classes_border_each_other():
    stripes = np.tile(np.repeat([0, 1, 2, 1], 3), (60, 5)).astype(np.uint8)
    _, affinity = landscape.texture(stripes, 3)
    np.testing.assert_allclose(affinity, [[0, 1, 0], [0.5, 0, 0.5], [0, 1, 0]], atol=0.05)


def test_the_wide_view_reaches_the_middle_of_a_huge_hole():
    classes = np.full((1200, 1200), UNKNOWN, np.uint8)
    classes[:, :40], classes[:, -40:] = 0, 1
    shares = landscape.wide_view(classes, 2)[75, :, 0] ** 2
    np.testing.assert_allclose(shares[74] + shares[75], 1, atol=1e-5)
    assert (shares[30] > 0.95).all()
    assert (shares[120] < 0.05).all()
