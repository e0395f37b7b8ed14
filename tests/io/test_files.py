"""An error about rows names their lines in a file, and the path goes no further."""

import pickle

import numpy as np
import pandas as pd
import pytest

import pmlcore as pml
from pmlcore.design import build_design
from pmlcore.errors import DataError
from pmlcore.pipeline.outputs import prediction_table
from pmlcore.pipeline.tables import Table, fit_model

GOOD = ["1,2,a,1,1", "2,3,b,2,1", "4,5,a,3,1", "3,7,b,1,1"]


@pytest.fixture(params=[1, 60], ids=["short", "long"])
def save(request, tmp_path):
    """Save a row below a title, a gap, a row of two lines and rows that a fit leaves out."""

    def save(row, names=False):
        rows = ["y,x,g,n,other", *GOOD * request.param, '1,2,a,1,"1\n"', "", "1,,a,1,1"]
        rows += ["1,2,a,0,1", "1,2,a,1,", row, *GOOD]
        if names:
            rows = [f"{len(rows) - i if i else ''},{r}" if r else r for i, r in enumerate(rows)]
        (tmp_path / "t.csv").write_text(text := "Title\n\n" + "\n".join(rows) + "\n")
        return tmp_path / "t.csv", text.count("\n") - len(GOOD)

    return save


@pytest.mark.parametrize("names", [False, True], ids=["plain", "row names"])
@pytest.mark.parametrize(
    ("row", "formula", "options"),
    [
        ("1,0,a,1,1", "y ~ log(x)", {}),
        ("1,0,a,1,1", "y ~ log(x)", {"frequency": "n"}),
        ("1,Inf,a,1,1", "y ~ x:g", {}),
        ("1,1e99,a,1,1", "y ~ x", {}),
        ("1.5,2,a,1,1", "y ~ x", {"family": "poisson"}),
        ("1,2,a,0.5,1", "y ~ x", {"frequency": "n"}),
    ],
)
def test_a_fit_names_the_line(save, row, formula, options, names):
    path, line = save(row, names)
    place = rf"1 row \(.*t.csv, line {line}\)"
    with pytest.raises(DataError, match=place):
        pml.fit(formula, path, method="mle", **options)
    with pytest.raises(DataError, match=place):
        fit_model(Table(path), {"formula": formula, "method": "mle", **options}, ["other"])


@pytest.mark.parametrize("names", [False, True], ids=["plain", "row names"])
def test_a_prediction_names_the_line(save, names):
    fit = pml.fit("y ~ x + g", save(GOOD[0])[0], method="mle")
    path, line = save("1,2,c,1,1", names)
    with pytest.raises(DataError, match=rf"'c', in 1 row \(.*t.csv, line {line}\)"):
        fit.predict(path)
    noted = prediction_table(fit, Table(path)).query("g == 'c'")
    assert noted["note"].tolist() == ["The fit has not seen g = c"]


def test_a_table_that_the_user_holds_is_named_by_its_index(save):
    table = pml.read_table(save("1,0,a,1,1")[0]).sort_values("x").reset_index(drop=True)
    with pytest.raises(DataError, match=r"1 row \(index 0\)"):
        build_design("y ~ log(x)", table)


def test_rows_without_lines_are_named_by_their_index(tmp_path):
    table = pd.DataFrame({"y": [1.0, 2, 3], "x": [1.0, 0, 2]}, list("aab"))
    table.to_csv(tmp_path / "t.csv")
    table.to_parquet(tmp_path / "t.parquet", index=False)
    for name, label in [("t.csv", "a"), ("t.parquet", 1)]:
        with pytest.raises(DataError, match=rf"1 row \(index {label}\)"):
            build_design("y ~ log(x)", tmp_path / name)


def test_the_folder_stays_out_of_results(save, tmp_path):
    path, _ = save(GOOD[0])
    fit = pml.fit("y ~ x + g", path, method="mle")
    fit.save(tmp_path / "fit.nc")
    tables = [pml.read_table(path), fit.predict(path), fit.log_density(path), fit.summary()]
    assert tmp_path.name.encode() not in pickle.dumps(tables) + (tmp_path / "fit.nc").read_bytes()
    assert b"t.csv" not in pickle.dumps(tables[1:])
    assert np.isfinite(tables[1].estimate).sum() == fit.rows
