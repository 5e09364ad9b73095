import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lulc_explorer.errors import LegendError
from lulc_explorer.legend import NLCD, UNKNOWN, LandClass, Legend

code_sets = st.sets(st.integers(-5, 70_000), min_size=1, max_size=30)


@given(code_sets, st.lists(st.integers(-9, 70_009), max_size=20))
def test_index_inverts_codes_and_marks_the_rest_unknown(codes, others):
    legend = Legend("made up", ()).including(codes)
    values = np.array([*codes, *others])
    index = legend.index(values)
    assert ((index == UNKNOWN) == ~np.isin(values, list(codes))).all()
    assert (legend.codes[index[index != UNKNOWN]] == values[index != UNKNOWN]).all()


@given(code_sets, st.text())
def test_json_keeps_everything(codes, name):
    legend = Legend(name, (LandClass(-9, name, "#00ff00"),)).including(codes).with_groups(water=codes)
    assert Legend.from_json(legend.to_json()) == legend


@pytest.mark.parametrize(
    ("selection", "codes"),
    [
        (" Developed ", (21, 22, 23, 24)),
        ("22-24, open water", (11, 22, 23, 24)),
        ("Developed, Open Space", (21,)),
        (["wetland", 11], (11, 90, 95)),
        (np.uint8(41), (41,)),
    ],
)
def test_classes_are_selected_by_group_name_code_or_range(selection, codes):
    assert NLCD.select(selection) == codes


@pytest.mark.parametrize("text", [",", "", "25-29"])
def test_a_selection_of_nothing_is_refused(text):
    with pytest.raises(LegendError):
        NLCD.select(text)


def test_a_group_is_never_guessed():
    with pytest.raises(LegendError, match="does not say which classes are 'developed'"):
        Legend("made up", ()).including([1, 21]).select("developed")
