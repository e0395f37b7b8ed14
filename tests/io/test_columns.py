"""What each column is, from text and from tables in memory."""

import csv
import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy import nan
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal, assert_series_equal

from pmlcore.errors import DataError
from pmlcore.io import is_yes, kind_of, match_levels
from pmlcore.io.reading import as_table, read_table


@pytest.fixture
def read(tmp_path):
    """Read a file's column `x`, whose cells are given apart by "|", beside another."""

    def read(cells, other=None, delimiter=",", **options):
        cells = cells.split("|")
        others = other.split("|") if other else ["u"] * len(cells)
        with (tmp_path / "t.csv").open("w", newline="", encoding="utf-8") as file:
            rows = [("x", "other"), *zip(cells, others, strict=True)]
            csv.writer(file, delimiter=delimiter).writerows(rows)
        return read_table(tmp_path / "t.csv", columns=["x"], **options).x

    return read


def labels(column):
    return column.astype(object).where(column.notna(), None).tolist()


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ("1,234.5|12|1,000", [1234.5, 12, 1000]),
        ("1 234,5|1\xa0000|0,5", [1234.5, 1000, 0.5]),
        ("1.234,5|2.000", [1234.5, 2000]),
        ("1,234,567|1,234", [1234567, 1234]),
        ("1.234.567|1.234", [1234567, 1234]),
        ("12,34,567|1'234.5", [1234567, 1234.5]),
        ("0,123|1,234", [0.123, 1.234]),
        ("1.234|5.678", [1.234, 5.678]),
        ("12%|7.5 %|0", [12, 7.5, 0]),
        ("$30|-$4|$-5|$ 1,200.50|7", [30, -4, -5, 1200.5, 7]),
        ("30 €|4,5 €", [30, 4.5]),
        ("EUR 30|4.5 EUR", [30, 4.5]),
        ("12,5 kr.|3 kr.", [12.5, 3]),
        ("−3|+4|(5)|6-|($7)", [-3, 4, -5, -6, -7]),
        ("12,-|13,50|1.200,--", [12, 13.5, 1200]),
        ("CHF 30.–|CHF 1'200.50", [30, 1200.5]),
        (" $1,234.50 | $(30.00)| $-   ", [1234.5, -30, 0]),
        ("1.234,50 €|-  30,00 €| -   € ", [1234.5, -30, 0]),
        ("12 kr.|3 kr.", [12, 3]),
        ("NZ$12.5|NZ$3", [12.5, 3]),
        ("SEK 1 234,50|SEK 3", [1234.5, 3]),
        ("1,234,500円|300円", [1234500, 300]),
        (".a|.z|:|#NV|#VALEUR!|.5", [nan] * 5 + [0.5]),
        ("1e3|2.5E-2|.5|5.|-Inf", [1000, 0.025, 0.5, 5, -np.inf]),
        ("1,5e−3|2", [0.0015, 2]),
        ("NA|n/a|.|#N/A||NaN|#DIV/0!|NULL|-|7", [nan] * 9 + [7]),
        ("１２．５|３|－４", [12.5, 3, -4]),
        ("07|12|5|130", [7, 12, 5, 130]),
        ("9007199254740993|1", [9007199254740993, 1]),
        ("99999999999999999999|1|2", [1e20, 1, 2]),
    ],
)
def test_numbers(read, cells, values):
    column = read(cells)
    assert kind_of(column) == "number"
    assert_array_equal(column, values)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ("1,234|56,789", "line 2.*could be 1.234 or 1234.*decimal=','"),
        ("12|12,o|3", "line 3.*'12,o' is not a number.*types"),
        ("1.5|2.5|3,5", "line 4.*'3,5' is not a number if '.' is the decimal mark"),
        ("1.5|3,5", "line 3.*is not a number if"),
        ("1|2|0x10", "'0x10' is not a number"),
        ("1|2|10²", "is not a number"),
        ("1|2|none", "'none' is not a number"),
        ("1|2|<0.01", "is not a number"),
        ("12%|0.3", "line 3.*not in the same unit"),
        ("$1|€2", "not in the same unit"),
        ("1.234|950|12.500", "line 2.*could be 1.234 or 1234"),
        ("1.234|950|12.500|" * 100 + "7", "line 2.*could be 1.234 or 1234"),
        ("|".join(f"{n}.5|<LOD|<LOD" for n in range(30)), "line 3.*'<LOD' is not a number"),
        ("24-03-01|24-03-15", "line 2.*could begin with the year"),
        ("01/02/2024|03/04/2024", "line 2.*1 February or 2 January.*dayfirst=True"),
        ("13/03/2024|14/03/2024|03/13/2024", "line 4.*not a date if the day comes first"),
        ("2024-03-01|2024-03-02|soon", "line 4.*'soon' is not a date"),
        ("2024-03-01|2024-03-01 25:00", "line 3.*not a date"),
        ("North|North|north", "line 4.*'North', 'north'.*case='merge'.*case='keep'"),
        ("AA|Aa|aa", "'aa', 'Aa', 'AA'"),
        ("New York|New  York", "differ only"),
    ],
)
def test_flawed_and_ambiguous_columns(read, cells, message):
    with pytest.raises(DataError, match=message):
        read(cells)


@pytest.mark.parametrize(
    ("form", "problem"),
    [
        ("{}.5 kg", "a number with a unit"),
        ("1 2{},50 Ft", "a number with a unit"),
        ("Fr. 1'2{}.50", "a number with a unit"),
        ("9:{}", "a time"),
        ("1:02:{}", "a time"),
        ("2:{} PM", "a time"),
        ("{}. März 2024", "a date in a form"),
        ("{} de enero de 2024", "a date in a form"),
        ("2024/03/{} 2:15:09 PM EST", "a date in a form"),
    ],
)
def test_quantities_that_are_not_read_never_become_levels_unasked(read, tmp_path, form, problem):
    cells = [form.format(n) for n in range(10, 30)]
    with pytest.raises(DataError, match=f"line 2.*is {problem}.*'factor'"):
        read("|".join(cells))
    whole = read_table(tmp_path / "t.csv")
    assert whole.x.tolist() == cells
    with pytest.raises(DataError, match=f"row 0.*is {problem}"):
        as_table(whole, ["x"])
    assert labels(as_table(whole, ["x"], factors=["x"]).x) == cells
    assert labels(read("|".join(cells[:4]))) == cells[:4]


def test_ids_that_a_spreadsheet_has_rounded(read):
    with pytest.raises(DataError, match="line 2.*has rounded"):
        read("1.23457E+17|1.23457E+17|4.00012E+17", types={"x": "factor"})


@pytest.mark.parametrize("copies", [1, 300])
@pytest.mark.parametrize("delimiter", [",", "\t", ";"])
@pytest.mark.parametrize("other", ["13.03.2024", "13. 3. 2024", "30 €"])
def test_a_point_among_european_conventions_is_no_sure_fraction(read, other, delimiter, copies):
    cells, others = "|".join(["1.234"] * copies), "|".join([other] * copies)
    with pytest.raises(DataError, match="line 2.*could be 1.234 or 1234"):
        read(cells, others, delimiter)
    assert read(cells, others, delimiter, decimal=",")[0] == 1234
    assert read(cells + "|0.5", others + f"|{other}", delimiter)[0] == 1.234


def test_one_flaw_among_many_rows(read):
    with pytest.raises(DataError, match="line 4002.*'12,o'"):
        read("|".join([*(f"{n}.5" for n in range(4000)), "12,o", "1"]))


def test_what_settles_the_decimal_mark(read):
    assert read("1,234", other="2.5")[0] == 1234
    assert read("1,234", other="2,5")[0] == 1.234
    assert read("1,234", decimal=",")[0] == 1.234
    assert read("1,234", decimal=".")[0] == 1234
    assert read("1.234", other="2,5", delimiter=";")[0] == 1234
    assert read("1.234", delimiter="\t")[0] == 1.234
    assert read("1,234|" * 300 + "1", other="2|" * 300 + "2.5")[0] == 1234
    for cells, delimiter in [("1.234", ";"), ("1.200|35.000|950", "\t")]:
        with pytest.raises(DataError, match="could be"):
            read(cells, delimiter=delimiter)
    with pytest.raises(DataError, match="could be"):
        read("1.234", other="2,500", delimiter="\t")
    for copies in (1, 300):
        with pytest.raises(DataError, match="could be 1.234 or 1234"):
            read("|".join(["1.234"] * copies), other="|".join(["2,5"] * copies))
    with pytest.raises(DataError, match="'2.5' is not a number if ','"):
        read("2.5|" * 300 + "1", decimal=",")


@pytest.mark.parametrize(
    ("cell", "moment"),
    [
        *(
            (cell, "2024-03-13")
            for cell in [
                "2024-03-13",
                "2024/3/13",
                "13 Mar 2024",
                "13-MAR-24",
                "13mar2024",
                "13th March 2024",
                "March 13, 2024",
                "Mar. 13 2024",
                "Wednesday, March 13, 2024",
                "Wed 13 Mar 2024",
                "13/03/2024",
                "3/13/2024",
                "13.3.2024",
                "3/13/24",
            ]
        ),
        ("5/5/1965", "1965-05-05"),
        ("25/12/65", "1965-12-25"),
        ("1 Jan 1500", "1500-01-01"),
        ("2024-03-13T14:30:05.25", "2024-03-13 14:30:05.25"),
        ("3/13/2024 2:30 PM", "2024-03-13 14:30"),
        ("3/13/2024 12:30 am", "2024-03-13 00:30"),
        ("3/13/2024 2:30\u202fp.m.", "2024-03-13 14:30"),
        ("13.3.2024 14.30", "2024-03-13 14:30"),
        ("13MAR2024:14:30:00", "2024-03-13 14:30"),
        ("2024년 3월 13일", "2024-03-13"),
        ("2024/03/13 2:30:00 PM GMT+1", "2024-03-13 13:30"),
        ("2024/03/13 2:30:00 PM GMT-5", "2024-03-13 19:30"),
        ("2024-03-13T14:30:00Z", "2024-03-13 14:30"),
        ("2024-03-13 14:30:00-03:30", "2024-03-13 18:00"),
        ("2024-03-13 14:30:00+01", "2024-03-13 13:30"),
    ],
)
def test_dates(read, cell, moment):
    column = read(f"{cell}|NA")
    assert kind_of(column) == "date"
    assert_array_equal(column, np.array([moment, "NaT"], "datetime64[us]"))


def test_what_settles_day_and_month(read):
    assert read("01/02/2024|13/02/2024")[0].month == 2
    assert read("01/02/2024|02/13/2024")[0].month == 1
    assert read("01/02/2024", other="13/02/2024")[0].month == 2
    assert read("01/02/2024", dayfirst=True)[0].month == 2
    assert read("01/02/2024", dayfirst=False)[0].month == 1
    assert read("2024-01-02", dayfirst=True)[0].month == 1
    assert read("20240102", types={"x": "date"})[0] == pd.Timestamp("2024-01-02")


@pytest.mark.parametrize(
    "cells",
    [
        "None|NA|null|ZA",
        "NO|NA",
        "NA",
        "T|N",
        "F",
        "007|012|007",
        "02139|10001",
        "007|A12",
        "4000123412341234567|4000123412341234568",
        "1.2.10|1.3.11",
        "18-24|25-34",
        "5 mg|10 mg",
        "<script>|=SUM(A1)|$x$|a/b",
    ],
)
def test_labels_stay_labels(read, cells):
    column = read(cells)
    assert kind_of(column) == "factor"
    assert labels(column) == cells.split("|")


def test_na_is_missing_where_the_file_uses_it_so(read):
    assert labels(read("n/a|ZA|None|", other="1|n/a|3|4")) == [None, "ZA", "None", None]
    assert labels(read("NA" + "|Chad" * 9, other="yes|NA" + "|no" * 8))[0] is None
    assert labels(read("+|-|+", other="-|2|3")) == ["+", "-", "+"]
    assert labels(read("NA|ZA", other="1|")) == ["NA", "ZA"]
    assert read("NA|" + "Chad|" * 300 + "Chad", other="1|" * 301 + "NA").isna().sum() == 1


@pytest.mark.parametrize(
    "cells",
    ["NA" + "|EU|APAC" * 5, "NA" + "|Europe|Asia" * 20, "NA|red|blue|NA", "NA|a|b|c|d|e|f|g|h"],
)
def test_na_that_may_be_north_america_is_asked_about(read, cells):
    other = "1|NA" + "|2" * (cells.count("|") - 1)
    with pytest.raises(DataError, match="line 2.*na='label'.*na='missing'"):
        read(cells, other)
    assert labels(read(cells, other, na="label")) == cells.split("|")
    assert labels(read(cells, other, na="missing"))[0] is None
    assert labels(read(cells, na="missing"))[0] is None


@pytest.mark.parametrize("form", ["15/01/{}", "15-Jan-{}"])
def test_two_digit_years_never_land_in_the_future_unasked(read, form):
    cells = "|".join(map(form.format, ["48", "65", "05"]))
    with pytest.raises(DataError, match="line 2.*1948 or in 2048.*last_year="):
        read(cells)
    assert read(cells, last_year=2020).dt.year.tolist() == [1948, 1965, 2005]
    assert read(cells, last_year=2070).dt.year.tolist() == [2048, 2065, 2005]


def test_day_numbers_of_a_spreadsheet(read):
    expected = np.array(["2024-03-01", "2024-03-01T18:00", "NaT"], "datetime64[us]")
    assert_array_equal(read("45352|45352.75|", types={"x": "date"}), expected)
    assert_array_equal(as_table({"x": [45352, 45352.75, nan]}, types={"x": "date"}).x, expected)
    assert_array_equal(read("1 Mar 2024|45352,75|", types={"x": "date"}), expected)
    with pytest.raises(DataError, match="'2024' is not a date"):
        read("2024|2025", types={"x": "date"})


@pytest.mark.parametrize("top", ["3+", ">2", "3 or more", "3-5", "many"])
@pytest.mark.parametrize("copies", [2, 800])
def test_few_counts_with_an_open_top_are_a_factor(read, top, copies):
    cells = ["0", "1", "2", top] * copies
    assert labels(read("|".join(cells))) == cells
    with pytest.raises(DataError, match="is not a number"):
        read("|".join([*map(str, range(30)), top] * copies))


@pytest.mark.parametrize("dtype", ["float32", "Float32", "float[pyarrow]"])
def test_single_precision_gives_the_numbers_that_were_typed(dtype):
    rng = np.random.default_rng(0)
    digits, powers = rng.integers(-999_999, 999_999, 40_000), rng.integers(-14, 2, 40_000)
    typed = [*(float(f"{d}e{p}") for d, p in zip(digits, powers, strict=True)), nan, np.inf, 0]
    assert_array_equal(as_table({"x": pd.Series(typed).astype(dtype)}).x, typed)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_widening_loses_no_bit(dtype):
    values = np.append(np.random.default_rng(0).lognormal(0, 2, 5000), 0.1).astype(dtype)
    wide = as_table({"x": values}).x.to_numpy()
    assert_array_equal(wide.astype(dtype), values)
    assert wide[-1] == 0.1


@pytest.mark.parametrize("copies", [1, 150])
def test_long_whole_numbers_stay_whole_beside_a_gap(read, copies):
    codes = [2**53 + 1, 2**53 + 2, None] * copies
    assert labels(read("|".join(str(code or "") for code in codes))) == codes
    assert labels(as_table({"x": codes}).x) == codes
    assert labels(as_table([{"x": code} for code in codes]).x) == codes
    unsigned = np.array([2**63 + 1, 2**63 + 2], "uint64")
    assert labels(as_table({"x": unsigned}, factors=["x"]).x) == unsigned.tolist()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("Yes|yes| YES |no", ["yes", "yes", "yes", "no"]),
        ("Yes|Yes|y|No|NA", ["Yes", "Yes", "Yes", "No", None]),
        ("Y|N", ["Y", "N"]),
        ("ja|nein", ["ja", "nein"]),
        ("Ja|Nee", ["Ja", "Nee"]),
        ("да|нет", ["да", "нет"]),
        ("TRUE|false|True", [True, False, True]),
    ],
)
def test_yes_no_keeps_the_users_labels(read, cells, expected):
    column = read(cells)
    assert kind_of(column) == "yes/no"
    assert labels(column) == expected
    assert [is_yes(level) for level in column.cat.categories] == [False, True]


def test_case_options(read):
    assert labels(read("North|north|North", case="merge")) == ["North"] * 3
    assert labels(read("AA|Aa|aa", case="keep")) == ["AA", "Aa", "aa"]
    assert labels(read("Yes|yes|no|maybe")) == ["yes", "yes", "no", "maybe"]


def test_types_overrule_the_cells(read):
    assert list(read("10|2|007", types={"X": "factor"}).cat.categories) == ["2", "007", "10"]
    assert labels(read("1.50|" * 300 + "2", types={"x": "factor"}))[0] == "1.50"
    assert read("007|012", types={"x": "number"}).tolist() == [7, 12]
    with pytest.raises(DataError, match="'high' is not a number"):
        read("high", types={"x": "number"})


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        (np.array([1, 50_000], "int32"), "number", [1, 50_000]),
        (np.array([0.5, nan], "float32"), "number", [0.5, None]),
        (np.array([2**63, 1], "uint64"), "number", [2.0**63, 1]),
        (pd.array([1, None], "Int8"), "number", [1, None]),
        (pd.array([1.5, None], "Float64"), "number", [1.5, None]),
        (pd.array([1, None], "int64[pyarrow]"), "number", [1, None]),
        (pd.arrays.SparseArray([0.0, 2.0]), "number", [0, 2]),
        (np.array([1, 2.5, None, pd.NA], object), "number", [1, 2.5, None, None]),
        (np.array([1, None], object), "number", [1, None]),
        (np.array([1.234, "n/a", "2"], object), "number", [1.234, None, 2]),
        ([Decimal("1.234"), None], "number", [1.234, None]),
        ([None, None], "number", [None, None]),
        (["1.5", ".", "2"], "number", [1.5, None, 2]),
        (["31", "45", "52"], "number", [31, 45, 52]),
        (pd.to_timedelta(["36h", None]), "number", [1.5, None]),
        ([True, False], "yes/no", [True, False]),
        ([True, None], "yes/no", [True, None]),
        (pd.array([False, None], "boolean"), "yes/no", [False, None]),
        (pd.Categorical(["Yes", "yes", "no"]), "yes/no", ["yes", "yes", "no"]),
        (["4", "6", "4", "6"], "factor", ["4", "6", "4", "6"]),
        (pd.array(["b ", None, "a"], "string[python]"), "factor", ["b", None, "a"]),
        (np.array(["a", 1, "b", nan], object), "factor", ["a", "1", "b", None]),
        (pd.Categorical(["AA", "Aa"]), "factor", ["AA", "Aa"]),
        (pd.Categorical([3, 1]), "factor", [3, 1]),
        ([datetime.date(2024, 3, 1), None], "date", [pd.Timestamp("2024-03-01"), None]),
        (pd.to_datetime(["2024-03-01 01:00+01:00"]), "date", [pd.Timestamp("2024-03-01")]),
        (pd.PeriodIndex(["2024-03"], freq="M"), "date", [pd.Timestamp("2024-03-01")]),
    ],
)
def test_columns_in_memory(values, kind, expected):
    frame = pd.DataFrame({"x": values, "unused": [[1]] * len(values)})
    frame.index = ["same"] * len(frame)
    before = frame.copy()
    table = as_table(frame, ["x"])
    assert (kind_of(table.x), labels(table.x)) == (kind, expected)
    assert kind != "number" or table.x.dtype in ("int64", "float64")
    assert table.index.equals(frame.index)
    assert_frame_equal(frame, before)
    assert_frame_equal(as_table(table), table)
    assert len(as_table(frame[:0], ["x"], {"x": kind})) == 0


def test_changing_the_result_leaves_the_input_alone():
    frame = pd.DataFrame({"x": [1.5, 2.5], "g": pd.Categorical(["a", "b"])})
    table = as_table(frame)
    table.iloc[0] = [0.0, "b"]
    assert frame.iloc[0].tolist() == [1.5, "a"]


def test_order_of_categories_is_kept():
    grades = pd.Series(pd.Categorical(["low", "high"], ["low", "mid", "high"], True), name="x")
    assert_series_equal(as_table(grades.to_frame()).x, grades)


@pytest.mark.parametrize(
    ("values", "kind", "message"),
    [
        (["1.5", "2", "12,o"], None, "row c, column 'x': '12,o' is not a number"),
        ([[1], [2], [3]], None, "several values"),
        ([1j, 2j, 3j], None, "complex"),
        ([1.5, 2, 3], "date", "not a date"),
        (pd.date_range("2024-01-01", periods=3), "number", "not a number"),
    ],
)
def test_flaws_in_memory(values, kind, message):
    with pytest.raises(DataError, match=message):
        as_table(pd.DataFrame({"x": values}, list("abc")), types=kind and {"x": kind})


@pytest.mark.parametrize(
    ("new", "levels", "expected"),
    [
        (["north", "South", "west", "NA"], ["North", "South"], ["North", "South", "west", None]),
        (["aa", "Aa"], ["AA", "Aa"], ["aa", "Aa"]),
        (["NA"], ["NA", "ZA"], ["NA"]),
        ([7.0, nan], ["007", "A1"], ["007", None]),
        ([7], ["007", "07"], [7]),
        (["7", "007"], ["007", "A1"], ["7", "007"]),
        (["2.0", "1"], [1, 2], [2, 1]),
        (["Y", "FALSE", "1"], ["no", "yes"], ["yes", "no", "yes"]),
        ([True, False], ["No", "Yes"], ["Yes", "No"]),
        (["yes", "0"], [False, True], [True, False]),
        ([1, 0], [False, True], [True, False]),
    ],
)
def test_new_labels_are_matched_to_a_fits_levels(new, levels, expected):
    column = as_table({"x": new}, types={"x": "factor"}, case="keep").x
    matched = match_levels(column, levels)
    assert labels(matched) == expected
    assert list(matched.cat.categories[: len(levels)]) == levels
