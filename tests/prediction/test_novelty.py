import warnings

import numpy as np
import pandas as pd
import pytest

import pmlcore as pml
from pmlcore.prediction.novelty import near_matches


@pytest.fixture(scope="module")
def table():
    rng, cities = np.random.default_rng(0), ["Leeds", "Zürich", "Bristol", "York"]
    table = pd.DataFrame({"x": np.linspace(10, 20, 80), "city": cities * 20})
    table["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(80), "D")
    return table.assign(y=rng.normal(size=80) + np.arange(80) % 4)


@pytest.mark.parametrize("term", ["bs(x, df=4)", "poly(log(x), 3)", "x + I(x ** 2)", "I(x * x)"])
def test_rows_beyond_a_polynomial_s_range_are_named(table, term, tmp_path):
    pml.fit(f"y ~ {term}", table, method="mle").save(tmp_path / "fit.nc")
    new = pd.DataFrame({"x": [5, None, 15, 20.01, 30]}, list("abcde"))
    with pytest.warns(pml.FitWarning, match=r"2 rows \(index a, e\): x .* range, 10 to 20,"):
        pml.load(tmp_path / "fit.nc").predict(new)


def test_dates_and_partitioned_tables_have_ranges_too(table, tmp_path):
    for k in range(2):
        table.iloc[40 * k : 40 * k + 40].to_parquet(tmp_path / f"{k}.parquet")
    fit = pml.fit("y ~ poly(day, 2)", tmp_path, method="mle")
    with pytest.warns(pml.ExtrapolationWarning, match="2024-01-01 to 2024-03-20"):
        fit.predict({"day": pd.to_datetime(["2025-01-01"])})


@pytest.mark.parametrize("term", ["x", "cr(x, df=4)", "bs(x, df=4, extrapolation='clip')"])
def test_what_continues_in_a_straight_line_is_not_warned_of(table, term):
    with warnings.catch_warnings(action="error"):
        found = pml.fit(f"y ~ {term}", table, method="mle").predict({"x": [30, 40, 50]})
    assert np.diff(found["estimate"], 2) == pytest.approx(0, abs=1e-9)


def test_rows_in_new_groups_are_counted_and_slips_pointed_out(table):
    fit = pml.fit("y ~ (x || city)", table, seed=1, threads=1)
    with pytest.warns(pml.NewGroupWarning, match=r"2 of 3 rows .* of city \('Oslo'\)") as caught:
        fit.predict({"x": [15] * 3, "city": ["Oslo", "leeds", "Oslo"]})
    assert len(caught) == 1
    with pytest.warns(pml.FitWarning, match="'Bristol' for 'Bristl', 'Zürich' for 'Z.rich'"):
        fit.predict({"x": [15] * 2, "city": ["Bristl", "Z?rich"]})


def test_numbered_labels_are_near_only_if_their_numbers_agree():
    levels = ["school 12", "007", "Москва"]
    labels = ["school 13", "scool 12", "7", "8", "Москва".encode("cp1251").decode("cp1252")]
    assert list(dict(near_matches(labels, levels)).items()) == [
        ("scool 12", "school 12"),
        ("7", "007"),
        (labels[-1], "Москва"),
    ]
