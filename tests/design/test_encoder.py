"""Encoding new rows, and the encoder's stored form."""

import copy
import json
import pickle

import numpy as np
import pandas as pd
import pytest

from pmlcore.design import Encoder, build_design, design_from_arrays
from pmlcore.errors import DataError, PmlError
from pmlcore.formula.limits import BLOCK_ROWS

TABLE = pd.DataFrame(
    {
        "y": [1.0, 3, 2, 5, 4, 7],
        "x": [1.0, 2, 3, 4, 5, 9],
        "k": [1, 2, 3, 3, 2, 1],
        "region": ["north", "south", "west"] * 2,
        "smoker": ["no", "yes"] * 3,
        "flag": [True, True, False] * 2,
    }
)
DESIGN = build_design("log(y) ~ scale(x) + C(k) + region + smoker + flag", TABLE)


def reloaded(design):
    return Encoder.from_dict(json.loads(json.dumps(design.encoder.to_dict())))


@pytest.mark.parametrize(
    "change",
    [
        lambda t: t.iloc[:, ::-1].drop(columns="y").assign(other=np.inf),
        lambda t: t.rename(columns=str.upper),
        lambda t: t.assign(region=pd.Categorical(t.region, ["west", "moon", "south", "north"])),
        lambda t: t.assign(region=t.region.str.title()),
        lambda t: t.assign(k=t.k.astype(float), x=t.x.astype("Int32")),
        lambda t: t.assign(smoker=t.smoker == "yes", flag=np.where(t.flag, "Yes", "No")),
        lambda t: t.assign(flag=t.flag.astype(int)),
        lambda t: t.set_axis(["a"] * len(t)),
    ],
)
@pytest.mark.parametrize("rows", [[5, 4, 3, 2, 1, 0], [1], [2]])
def test_the_form_of_new_data_changes_nothing(change, rows):
    new = change(TABLE.iloc[rows])
    encoded = reloaded(DESIGN).encode(new)
    np.testing.assert_array_equal(encoded.X, DESIGN.X[rows])
    assert encoded.index.equals(new.index)


@pytest.mark.parametrize(
    "labels",
    [
        pd.cut(TABLE.x, [0, 2, 4, 10]),
        TABLE.k.astype("category"),
        pd.Categorical(["007", "7", "070"] * 2),
        pd.Categorical(pd.to_datetime(["2024-01-01", "2024-06-01", "2024-03-01"] * 2)),
        ["AA", "Aa", "aa"] * 2,
    ],
)
def test_labels_of_any_type_survive_storage(labels):
    table = TABLE.assign(g=labels)
    design = build_design("y ~ g", table, case="keep")
    assert design.X.shape == (6, 3)
    for rows in ([0, 1, 2, 3, 4, 5], [2]):
        np.testing.assert_array_equal(reloaded(design).encode(table.iloc[rows]).X, design.X[rows])


def test_a_file_is_read_with_the_types_of_the_fit(tmp_path):
    design = build_design("y ~ g", TABLE.assign(g=["007", "7", "x7"] * 2), types={"g": "factor"})
    (tmp_path / "new.csv").write_text("g,other\n7,1\n007,2\n")
    np.testing.assert_array_equal(design.encoder.encode(tmp_path / "new.csv").X, design.X[[1, 0]])


def test_comparisons_follow_the_spelling_of_the_fit():
    encoder = reloaded(build_design("y ~ I(region == 'north') + I(smoker == 'yes')", TABLE))
    new = pd.DataFrame({"region": ["North", "east"], "smoker": [False, True]})
    np.testing.assert_array_equal(encoder.encode(new).X[:, 1:], np.eye(2))


@pytest.mark.parametrize(("column", "level"), [("region", "east"), ("k", 4)])
def test_an_unseen_level_is_named_with_its_column(column, level):
    with pytest.raises(DataError, match=f"'{column}'.*{level}"):
        DESIGN.encoder.encode(TABLE.assign(**{column: level}))


def test_an_absent_column_is_named():
    with pytest.raises(DataError, match="region"):
        DESIGN.encoder.encode(TABLE.drop(columns="region"))


def test_rows_with_missing_values_are_incomplete():
    new = TABLE.assign(x=TABLE.x.mask(TABLE.x == 2), y=TABLE.y.mask(TABLE.x == 3))
    assert DESIGN.encoder.encode(new).complete.tolist() == [1, 0, 1, 1, 1, 1]
    rows = DESIGN.encoder.encode(new, response=True)
    np.testing.assert_array_equal(rows.X, DESIGN.X[[0, 3, 4, 5]])
    pd.testing.assert_series_equal(rows.response, DESIGN.response.iloc[[0, 3, 4, 5]])


@pytest.mark.parametrize("column", ["x", "k", "region", "smoker", "flag"])
@pytest.mark.parametrize("blank", [None, np.nan])
def test_a_wholly_missing_column_leaves_no_rows(column, blank):
    rows = DESIGN.encoder.encode(TABLE.assign(**{column: blank}), response=True)
    assert (rows.X.shape, len(rows.response), len(rows.index)) == ((0, 8), 0, 6)


def test_an_intercept_alone_needs_no_columns():
    encoder = reloaded(build_design("y ~ 1", TABLE))
    np.testing.assert_array_equal(encoder.encode(TABLE[["x"]]).X, np.ones((6, 1)))


def test_faulty_rows_are_counted_over_the_whole_table():
    new = pd.DataFrame({"x": np.ones(2 * BLOCK_ROWS)})
    new.iloc[[3, -1]] = 0
    with pytest.raises(DataError, match=rf"2 rows \(index 3, {len(new) - 1}\)"):
        build_design("y ~ log(x)", TABLE).encoder.encode(new)


def test_splines_extend_past_the_training_range_unless_told_not_to():
    new = pd.DataFrame({"x": [-3.0, 20]})
    design = build_design("y ~ bs(x, df=4)", TABLE)
    cubic = np.linalg.lstsq(design.X, TABLE.x**3)[0]
    np.testing.assert_allclose(design.encoder.encode(new).X @ cubic, new.x**3)
    with pytest.raises(PmlError, match="outside the bounds, 1 and 9"):
        build_design("y ~ bs(x, df=4, extrapolation='raise')", TABLE).encoder.encode(new)


def test_the_same_instant_in_another_zone_is_the_same_row():
    table = TABLE.assign(t=pd.date_range("2024-03-01", periods=6, tz="Europe/Paris"))
    design = build_design("y ~ t", table)
    new = table.assign(t=table.t.dt.tz_convert("Asia/Tokyo").dt.as_unit("s"))
    np.testing.assert_array_equal(reloaded(design).encode(new).X, design.X)


def test_the_encoder_of_arrays():
    encoder = reloaded(design_from_arrays(np.eye(2), ["a", "b"]))
    assert (encoder.formula, encoder.predictors) == (None, ("x0", "x1"))
    rows = encoder.encode(([[1, np.nan], [2, 3]], ["a", "b"]), response=True)
    assert (rows.X.tolist(), rows.complete.tolist()) == ([[2, 3]], [False, True])
    assert rows.response.to_dict() == {1: "b"}
    assert encoder.encode([2, 3]).X.tolist() == [[2, 3]]
    assert encoder.encode(np.empty((0, 2))).X.shape == (0, 2)
    with pytest.raises(DataError, match="3 columns, but the fit has 2"):
        encoder.encode(np.eye(3))


def test_a_design_can_be_sent_to_another_process():
    design = pickle.loads(pickle.dumps(DESIGN))
    np.testing.assert_array_equal(design.encoder.encode(design.table).X, DESIGN.X)


# Saved fits hold this form, so it must open in every later version.
STORED = {
    "formula": "y ~ . - k + center(x) + scale(x) + poly(x, 1) + bs(x, degree=1) + cr(x, df=2)",
    "header": ["y", "x", "k", "g"],
    "types": {"y": "number", "x": "number", "g": "factor"},
    "conventions": {"decimal": ","},
    "levels": {"g": ["b", "a"]},
    "transforms": {
        "center(x)": {"mean": 1.0},
        "scale(x)": {"mean": 1.0, "sd": 4.0},
        "poly(x, 1)": {"degree": 1, "centers": [2.0], "norms": [2.0, 5.0]},
        "bs(x, degree=1)": {
            "knots": [0.0, 4.0],
            "degree": 1,
            "include_intercept": False,
            "extrapolation": "extend",
        },
        "cr(x, df=2)": {"knots": [0.0, 10.0], "means": [], "extrapolation": "extend"},
    },
    "terms": [
        *("Intercept", "x", "g[T.a]", "center(x)", "scale(x)", "poly(x, 1)[1]"),
        *("bs(x, degree=1)[1]", "cr(x, df=2)[1]", "cr(x, df=2)[2]"),
    ],
}
ROW = pd.DataFrame({"x": [3.0], "g": ["a"]})


def test_the_stored_form():
    encoder = Encoder.from_dict(STORED)
    assert encoder.to_dict() == STORED
    np.testing.assert_allclose(encoder.encode(ROW).X, [[1, 3, 1, 2, 0.5, 0.1, 0.75, 0.7, 0.3]])


def paths(node, path=()):
    yield path
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield from paths(node[key], (*path, key))


@pytest.mark.parametrize("junk", [None, "junk", [[]], {"a": 1}, float("nan"), 10**400])
def test_damage_anywhere_in_the_stored_form_is_a_clear_error(junk):
    for *parents, key in list(paths(STORED))[1:]:
        if (parents, key) == (["levels", "g"], 0) and junk in ("junk", 10**400):
            continue  # merely another reference level
        node = state = copy.deepcopy(STORED)
        for parent in parents:
            node = node[parent]
        node[key] = junk
        with pytest.raises(PmlError, match="saved formula"):
            Encoder.from_dict(state)


def test_new_data_is_read_with_the_decimal_mark_of_the_fit(tmp_path):
    (tmp_path / "fit.csv").write_text("y;x\n1;1,5\n2;2,25\n")
    (tmp_path / "new.csv").write_text("id;x\na;1,234\n")
    encoder = reloaded(build_design("y ~ 0 + x", tmp_path / "fit.csv"))
    assert encoder.encode(tmp_path / "new.csv").X.tolist() == [[1.234]]


@pytest.mark.parametrize("column", ["flag", "smoker"])
def test_an_answer_that_is_neither_yes_nor_no_is_named(column):
    with pytest.raises(PmlError, match=f"'{column}'.*'maybe'"):
        DESIGN.encoder.encode(TABLE.assign(**{column: ["yes", "maybe"] * 3}))
