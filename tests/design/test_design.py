"""Rows, cells, digests, limits and memory of a design."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

from pmlcore.design import build_design, design_from_arrays
from pmlcore.errors import DataError, FormulaError
from pmlcore.formula.limits import BLOCK_ROWS

TABLE = pd.DataFrame(
    {
        "y": [1.0, 3, 2, 5, 4, 7, 6, 8],
        "x": [1.0, 2, 3, 4, 5, 6, 7, 9],
        "dose": [5, 10, 5, 10, 5, 10, 10, 10],
        "g": list("abcabcaa"),
    }
)


def test_integers_do_not_overflow():
    table = pd.DataFrame({"y": [1, 2], "x": np.int32([50_000, 1]), "x2": np.int32([50_000, 2])})
    X = build_design("y ~ 0 + I(x ** 2) + I(x ** 5) + I(x ** -1) + x:x2", table).X
    np.testing.assert_allclose(X[0], [2.5e9, 3.125e23, 2e-5, 2.5e9], rtol=1e-15)


def test_missing_values_drop_rows_only_in_used_columns():
    table = TABLE.assign(
        y=TABLE.y.mask(TABLE.x == 1),
        x=TABLE.x.astype("Int64").mask(TABLE.x < 3),
        g=TABLE.g.mask(TABLE.x == 9),
        unused=np.nan,
    ).set_axis([7, 7, 7, 3, 3, 1, 1, 7])
    before = table.copy()
    design = build_design("log(y) ~ scale(x) + g", table)
    assert design.dropped == {"y": 1, "x": 2, "g": 1}
    assert design.kept.tolist() == [False, False, True, True, True, True, True, False]
    assert list(design.table) == ["y", "x", "g"]
    assert design.table.index.tolist() == [7, 3, 3, 1, 1]
    pd.testing.assert_series_equal(design.response, np.log(table.y.iloc[2:7]).rename("log(y)"))
    np.testing.assert_allclose(design.X[:, 1], np.arange(-2, 3) / 2.5**0.5)
    pd.testing.assert_frame_equal(table, before)


def test_no_rows_left_is_an_error_naming_the_column():
    with pytest.raises(DataError, match="'x' in 8"):
        build_design("y ~ x", TABLE.assign(x=np.nan))
    with pytest.raises(DataError, match="no rows"):
        build_design("y ~ x", TABLE.iloc[:0])


def test_levels_that_do_not_occur_make_no_columns():
    g = pd.Categorical(TABLE.g, ["z", "c", "b", "a"])
    table = TABLE.assign(g=g, y=TABLE.y.mask(g == "c"))
    assert build_design("y ~ g", table).encoder.terms == ("Intercept", "g[T.a]")


def test_a_single_level_stays_as_a_constant_column():
    design = build_design("y ~ g", TABLE.assign(g="a"))
    assert design.encoder.terms == ("Intercept", "g[a]")
    assert (design.X == 1).all()


@pytest.mark.parametrize("ref", ["ref='b'", "Treatment('b')", "contr.treatment(base='b')"])
def test_reference_level(ref):
    X = build_design(f"y ~ C(g, {ref})", TABLE).X
    np.testing.assert_array_equal(X[:, 1:].T, [TABLE.g == "a", TABLE.g == "c"])


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ log(x - 2)", r"above 0.*2 rows \(index a, b\)"),
        ("log(y - 1) ~ x", r"above 0.*1 row \(index a\)"),
        ("y ~ exp(log(x - 1))", r"log\(x - 1\) needs.*index a"),
        ("y ~ poly(sqrt(x - 2), 2)", r"0 or more.*index a"),
        ("y ~ I(1 / (x - 3))", "infinite.*index c"),
        ("y ~ exp(100 * x)", "infinite.*index h"),
        ("y ~ exp(40 * x):exp(50 * y)", "infinite.*index h"),
        ("y ~ bad", "bad is infinite.*index d"),
        ("y ~ I(1 / bad)", "bad is infinite.*index d"),
        ("bad ~ x", "bad is infinite.*index d"),
    ],
)
def test_undefined_values_are_errors_naming_the_rows(formula, message):
    table = TABLE.assign(bad=TABLE.x.mask(TABLE.x == 4, -np.inf)).set_axis(list("abcdefgh"))
    with pytest.raises(DataError, match=message):
        build_design(formula, table)


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
@pytest.mark.parametrize("zone", [None, "UTC", "Asia/Tokyo"])
def test_dates_count_days(unit, zone):
    dates = pd.date_range("2024-03-01", periods=8, freq="36h", unit=unit, tz=zone)
    table = TABLE.assign(day=dates, start=dates[0])
    X = build_design("y ~ 0 + day + I(day - start)", table).X
    np.testing.assert_allclose(np.diff(X[:, 0]), 1.5, rtol=1e-11)
    np.testing.assert_allclose(X[:, 1], 1.5 * np.arange(8), atol=1e-11)
    assert X[0, 0] == pytest.approx(19783, abs=0.5)


def test_dates_compare_with_text_and_can_be_levels():
    table = TABLE.assign(day=pd.to_datetime(["2024-03-01", "2024-03-02"] * 4))
    design = build_design("y ~ I(day >= '2024-03-02') + C(day)", table)
    assert design.encoder.terms[2] == "C(day)[T.2024-03-02 00:00:00]"
    np.testing.assert_array_equal(design.X[:, 1:].T, [[0, 1] * 4] * 2)


def test_spline_knots_survive_heavy_ties():
    x = np.r_[np.zeros(80), np.arange(1.0, 21)]
    X = build_design("y ~ bs(x, df=6)", pd.DataFrame({"x": x, "y": x})).X
    assert np.linalg.matrix_rank(X) == 7


def test_origin_and_unit_do_not_change_learned_transforms():
    formula = "y ~ scale(x) + poly(x, 3) + bs(x, df=4) + cr(x, df=3)"
    moved = build_design(formula, TABLE.assign(x=1e9 + 8 * TABLE.x))
    np.testing.assert_allclose(moved.X, build_design(formula, TABLE).X, atol=1e-7)


def test_scale_of_a_constant_is_zero():
    assert not build_design("y ~ 0 + scale(x)", TABLE.assign(x=0.1).iloc[:3]).X.any()


def test_cells_are_the_terms_without_a_continuous_variable():
    design = build_design("y ~ x + g*dose + g:x + poly(x, 2)", TABLE)
    names = [[design.encoder.terms[j] for j in cells.columns] for cells in design.cells]
    assert names == [["Intercept"], ["g[T.b]", "g[T.c]"], ["dose"], ["g[T.b]:dose", "g[T.c]:dose"]]
    for cells, keys in zip(design.cells[1:], [["g"], ["dose"], ["g", "dose"]], strict=True):
        np.testing.assert_array_equal(cells.codes, TABLE.groupby(keys).ngroup())
    assert design.cells[0].codes.tolist() == [0] * 8


def test_cells_of_arrays_look_past_the_first_rows():
    late = np.r_[np.zeros(99), 1]
    X = np.c_[np.full(100, 3), late, late + np.roll(late, -1) * 2, np.arange(100)]
    constant, binary = design_from_arrays(X, np.arange(100)).cells
    assert (constant.columns, constant.codes.any(), binary.columns) == ((0,), False, (1,))
    np.testing.assert_array_equal(binary.codes, late)


def test_digest_follows_the_values_used():
    def digest(table):
        return build_design("y ~ dose + g", table).digest

    reordered = pd.Categorical(TABLE.g, ["c", "b", "a"])
    assert digest(TABLE) == digest(TABLE.assign(x=0, dose=TABLE.dose * 1.0, g=reordered))
    assert digest(TABLE) != digest(TABLE.assign(g=list("abcabcab")))
    assert digest(TABLE) != digest(TABLE.assign(dose=TABLE.dose + 1e-9))


def test_response_digest_follows_the_rows_and_the_response():
    table = TABLE.assign(y=[1, 1, 2, 2, 1, 2, 1, 2], a=TABLE.x.mask(TABLE.x == 1))
    table["b"] = TABLE.x.mask(TABLE.x == 2)

    def digest(formula, rows=table):
        return build_design(formula, rows).response_digest

    assert (
        digest("y ~ x") == digest("y ~ g") == design_from_arrays(table.x, table.y).response_digest
    )
    assert digest("y ~ a") == digest("y ~ x", table.iloc[1:])
    assert len({digest(f) for f in ("y ~ x", "y ~ a", "y ~ b", "log(y) ~ x", "g ~ x")}) == 5


@pytest.mark.parametrize("order", "CF")
def test_arrays_are_not_copied(order):
    X = np.asarray(np.arange(12.0).reshape(4, 3), order=order)
    X.flags.writeable = False
    design = design_from_arrays(X, [0, 1, 1, 0])
    assert design.X is X
    assert design.encoder.terms == ("x0", "x1", "x2")


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: X.astype(np.float32),
        lambda X: X.astype(bool),
        lambda X: np.repeat(X, 2, axis=1)[:, ::2],
        lambda X: pd.DataFrame(X, index=[5, 5, 1]).astype("Int64"),
        np.ndarray.tolist,
    ],
)
def test_any_kind_of_array_gives_the_same_design(convert):
    X = np.array([[1.0, 0], [1, 1], [0, 1]])
    design = design_from_arrays(convert(X), pd.Series([3, 4, 5]))
    np.testing.assert_array_equal(design.X, X, strict=True)
    assert design.X.flags.forc
    assert design.response.tolist() == [3, 4, 5]


@pytest.mark.parametrize(
    "convert", [np.array, np.ma.masked_invalid, lambda X: pd.DataFrame(X).astype("Int64")]
)
def test_missing_values_in_arrays_are_dropped_and_counted(convert):
    X = convert(np.array([[1, np.nan], [2, 3], [4, 5], [6, 7]]))
    design = design_from_arrays(X, ["a", "b", None, "a"])
    assert design.dropped == {"y": 1, "x1": 1}
    assert design.table.to_dict("index") == {
        1: {"y": "b", "x0": 2, "x1": 3},
        3: {"y": "a", "x0": 6, "x1": 7},
    }


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([[1, 2], [3, np.inf]], [1, 2], r"x1 is infinite in 1 row \(index 1\)"),
        ([[1], [2]], [np.inf, 2], r"y is infinite in 1 row \(index 0\)"),
        ([[1], [2]], [1, 2, 3], "X has 2 rows"),
        ([["a"], ["b"]], [1, 2], "numbers"),
        ([[1j], [2]], [1, 2], "numbers"),
        ([[1, 2], [3]], [1, 2], "numbers"),
        (np.ones((2, 2, 2)), [1, 2], "shape"),
        (np.ones((0, 2)), [], "no rows"),
    ],
)
def test_bad_arrays(X, y, message):
    with pytest.raises(DataError, match=message):
        design_from_arrays(X, y)


@pytest.mark.parametrize(("rows", "levels"), [(300, 300), (10_000, 5000)])
@pytest.mark.parametrize("right", [".", "C(code)"])
def test_an_id_used_as_a_factor_is_named(rows, levels, right):
    code = np.arange(rows) % levels
    table = pd.DataFrame({"y": 1.0, "code": [f"id{i}" for i in code] if right == "." else code})
    with pytest.raises(FormulaError, match=rf"{levels:,} levels.*\(1 \| code\)"):
        build_design(f"y ~ {right}", table)


def test_too_many_columns_or_too_much_memory_is_refused(monkeypatch):
    table = pd.DataFrame({name: np.arange(1000) % 60 for name in "yabcde"})
    with pytest.raises(FormulaError, match="777,600,000 columns"):
        build_design("y ~ 0 + C(a):C(b):C(c):C(d):C(e)", table)
    with pytest.raises(FormulaError, match="limit of 20,000 columns"):
        build_design("y ~ (C(a) + C(b) + C(c) + C(d) + C(e)) ** 2", table)
    monkeypatch.setattr("pmlcore.design.columns.memory_bytes", lambda: 100_000)
    with pytest.raises(DataError, match=r"GB.*C\(a\)"):
        build_design("y ~ b + C(a)", table)


def test_thousands_of_predictors():
    values = np.random.default_rng(0).normal(size=(20, 2001))
    table = pd.DataFrame(values).add_prefix("v")
    np.testing.assert_array_equal(build_design("v0 ~ 0 + .", table).X, values[:, 1:])


@pytest.mark.parametrize("missing", [False, True])
def test_many_blocks_give_the_right_rows_in_little_more_memory_than_the_design(missing):
    rows = 12 * BLOCK_ROWS + 5
    table = pd.DataFrame(np.random.default_rng(0).uniform(1, 2, (rows, 20))).add_prefix("v")
    if missing:
        table.loc[::7, "v3"] = np.nan
    tracemalloc.start()
    X = build_design("v0 ~ . + log(v1):center(v2)", table).X
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.3 * X.nbytes
    used = table.dropna()
    np.testing.assert_array_equal(X[:, 3], used.v3)
    np.testing.assert_allclose(X[:, -1], np.log(used.v1) * (used.v2 - used.v2.mean()), atol=1e-13)


def test_long_codes_stay_distinct_levels():
    design = build_design("y ~ C(code)", TABLE.assign(code=2**60 + TABLE.dose))
    assert design.encoder.terms[1] == f"C(code)[T.{2**60 + 10}]"
    np.testing.assert_array_equal(design.X[:, 1], TABLE.dose == 10)


def test_a_declared_factor_may_mix_numbers_and_words(tmp_path):
    path = tmp_path / "wards.csv"
    path.write_text("y,ward\n1,12\n2,12a\n3,13\n4,12\n")
    design = build_design("y ~ C(ward)", path)
    assert design.encoder.terms == ("Intercept", "C(ward)[T.12a]", "C(ward)[T.13]")
    assert design.encoder.encode({"ward": ["12a", "12"]}).X.tolist() == [[1, 1, 0], [1, 0, 0]]
    with pytest.raises(DataError, match="line 3, column 'ward': '12a' is not a number"):
        build_design("y ~ ward", path)
