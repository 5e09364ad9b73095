import csv

import pandas as pd

from lulc_explorer.analysis.report import write_csv


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    names = ["=1+1", " @SUM(A1)", "-2+3", "+x", "\tx", "a\r=1", "Rivière, Nord", "-5", None]
    table = pd.DataFrame({"=name": names, "kind": pd.Categorical(["=a"] * 9), "ha": -1.5})
    write_csv(table, tmp_path / "a.csv")
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["'=name", "kind", "ha"]
    assert [row[0] for row in rows] == [*(f"'{name}" for name in names[:5]), *names[5:8], ""]
    assert {tuple(row[1:]) for row in rows} == {("'=a", "-1.5")}
