import pytest
from hypothesis import given
from hypothesis import strategies as st

from lulc_explorer.errors import ModelError
from lulc_explorer.legend import NLCD, LandClass, Legend
from lulc_explorer.models.pixelcnn.config import PixelCNNConfig


def trained_on(legend):
    return PixelCNNConfig(8, 3, (1,), legend, 90.0)


CONFIG = trained_on(NLCD)


def refusal(legend, pixel_size, config=CONFIG):
    with pytest.raises(ModelError) as caught:
        config.check(legend, pixel_size)
    return caught.value


def test_a_30_m_map_is_told_to_coarsen_by_3():
    error = refusal(NLCD, 30.0)
    assert error.coarsen == 3
    assert "coarsen=3" in str(error)


@given(st.floats(0.5, 63.5))
def test_the_suggested_coarsening_is_accepted(pixel_size):
    CONFIG.check(NLCD, pixel_size * refusal(NLCD, pixel_size).coarsen)


@pytest.mark.parametrize(
    ("legend", "pixel_size", "cause"),
    [
        (NLCD, 300.0, "300 m"),
        (NLCD, None, "no CRS"),
    ],
)
def test_no_coarsening_is_offered_where_it_would_not_help(legend, pixel_size, cause):
    error = refusal(legend, pixel_size)
    assert error.coarsen is None
    assert cause in str(error)
    assert "neighborhood" in str(error)


def test_the_same_code_with_another_meaning_is_refused():
    forest, town = (Legend("Mine", (LandClass(1, name, "#000000"),)) for name in ("Forest", "Town"))
    trained_on(forest).check(forest, 90.0)
    assert "Town" in str(refusal(town, 90.0, trained_on(forest)))
