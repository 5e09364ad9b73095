import numpy as np
import pytest

from lulc_explorer.legend import UNKNOWN
from lulc_explorer.models.neighborhood import landscape
from lulc_explorer.models.neighborhood.scene import lay_out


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


@pytest.mark.parametrize("angle", np.linspace(0, np.pi, 7))
def test_guides_bridge_a_straight_road(pose, angle):
    y, x = np.indices((121, 121)) - 60
    offset = abs(y * np.cos(angle) - x * np.sin(angle))
    scene = lay_out(pose(np.where(offset < 1, 22, 82), np.hypot(y, x) < 30), names=np.zeros(16, int))

    offset, bridge = offset.ravel()[scene.source], scene.guides[:, 0, 2]
    assert bridge[offset < 0.5].mean() > 0.8
    assert not bridge[offset > 4].any()
    assert not scene.guides[:, 1].any()
