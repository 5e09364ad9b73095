import pandas as pd
import pytest

from lulc_explorer.errors import SettingError
from lulc_explorer.store import find_column, first_column


def test_a_column_is_found_in_any_case_and_its_own_spelling_first():
    table = pd.DataFrame(columns=["NAME", "Name", " Acres"])
    assert [find_column(table, name, "a") for name in ("name", "Name", "acres ")] == [
        "NAME",
        "Name",
        " Acres",
    ]
    assert first_column(table, ["title", "acres", "name"]) == " Acres"
    assert first_column(table, ["title"]) is None


def test_a_missing_column_lists_the_others():
    with pytest.raises(SettingError, match=r"a\.csv has no column 'x': its columns are y, z\.$"):
        find_column(["y", "z"], "x", "a.csv")
    with pytest.raises(SettingError, match=r"a\.csv has no column 'x'\.$"):
        find_column([], "x", "a.csv")
