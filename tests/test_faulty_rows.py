"""One bad row among new ones gets a note, and leaves the others' scores as they were."""

import numpy as np
import pandas as pd
import pytest

import pmlcore as pml
from pmlcore.pipeline.outputs import prediction_table
from pmlcore.pipeline.scoring import Asked
from pmlcore.pipeline.tables import Table

FORMULA = "y ~ x + day + owns"
KINDS = {
    "regression": lambda rows: pml.fit(FORMULA, rows, method="mle", seed=1),
    "generative": lambda rows: pml.fit_generative(FORMULA, rows),
    "discriminant": lambda rows: pml.minimize_risk(FORMULA, rows, loss="logistic"),
    "labels": lambda rows: pml.fit_labels("y + owns ~ x", rows, method="mle", seed=1),
    "mixture": lambda rows: pml.fit_mixture(rows, 1, columns=["x", "day"], seed=1),
    "filled": lambda rows: pml.fit(FORMULA, rows, method="mle", missing="indicate", seed=1),
}
RAGGED = "The line has more or fewer cells than the header"


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.random((300, 4)) < 0.5, columns=["y", "owns", "a", "b"])
    days = pd.date_range("2020-01-01", periods=300)
    return table.assign(x=rng.normal(size=300), day=days, time=rng.random(300))


@pytest.fixture(scope="module")
def fit(rows):
    return KINDS["regression"](rows)


def scored(fit, folder, text, **asked):
    (folder / "new.csv").write_text(text)
    return prediction_table(fit, Table(folder / "new.csv"), Asked(**asked))


def note_of(fit, folder, rows, at, change):
    """The note of the one row whose line is changed."""
    lines = rows[["x", "day", "owns"]].to_csv(index=False).splitlines()
    clean = scored(fit, folder, "\n".join(lines))
    lines[at + 1] = ",".join(change(lines[at + 1].split(",")))
    found = scored(fit, folder, "\n".join(lines))
    assert found.iloc[at, 3:-1].isna().all() and (found["note"].drop(at) == "").all()
    pd.testing.assert_frame_equal(found.drop(at).iloc[:, :-1], clean.drop(at), check_dtype=False)
    assert ",".join(found.iloc[at, :3]).rstrip(",") == lines[at + 1]
    return found["note"][at]


@pytest.mark.parametrize("kind", KINDS)
def test_a_word_among_numbers_stops_no_kind_of_model(kind, rows, tmp_path):
    note = note_of(KINDS[kind](rows), tmp_path, rows[:9], 3, lambda row: ["unknown", *row[1:]])
    assert note == "The value 'unknown' of x is not a number"


@pytest.mark.parametrize(("size", "at"), [(9, 0), (300, 280)])
@pytest.mark.parametrize(
    ("change", "note"),
    [
        (lambda row: ["inf", *row[1:]], "x is infinite or undefined"),
        (lambda row: ["5%", *row[1:]], "'5%' of x is not in the unit of the others"),
        (lambda row: [row[0], "soon", row[2]], "'soon' of day is not a date"),
        (lambda row: [row[0], "2021-02-30", row[2]], "'2021-02-30' of day is not a date"),
        (lambda row: [row[0], "01/02/2021", row[2]], "needs the `dayfirst` option"),
        (lambda row: [*row[:2], "maybe"], "The fit has not seen owns = maybe"),
        (lambda row: [*row, "a remark"], RAGGED),
        (lambda row: row[:2], RAGGED),
    ],
)
def test_each_fault_is_named(change, note, size, at, fit, rows, tmp_path):
    assert note_of(fit, tmp_path, rows[:size], at, change).endswith(note)


@pytest.mark.parametrize("of", ["mean", "outcome"])
@pytest.mark.parametrize("method", ["mle", "map"])
def test_a_prediction_that_overflows_gets_a_note(method, of, rows, tmp_path):
    table = rows.assign(count=np.random.default_rng(1).poisson(np.exp(rows.x)))
    fit = pml.fit("count ~ x", table, family="poisson", method=method, seed=1)
    found = scored(fit, tmp_path, "x\n1\n99999\n", of=of)
    assert found["note"].tolist() == ["", "The prediction is too large to compute"]
    assert found["estimate"][0] == pytest.approx(fit.predict({"x": [1]})["estimate"][0], rel=0.01)
    assert found.iloc[1, 1:-1].isna().all()


def test_a_tree_takes_a_value_past_single_precision_as_any_large_one(rows, tmp_path):
    fit = pml.fit_baseline("y ~ x", rows, "tree", seed=1)
    found = scored(fit, tmp_path, "x\n100\n1e39\n-100\n-1e39\n")["estimate"]
    assert found[0] == found[1] and found[2] == found[3]


def test_a_date_that_is_none_says_nothing_of_the_others_order(fit, tmp_path):
    with pytest.raises(pml.DataError):
        scored(fit, tmp_path, "x,day,owns\n1,01/02/2020,True\n1,31/31/2020,True\n")


def test_a_column_that_no_row_can_give_is_refused(fit, tmp_path):
    with pytest.raises(pml.DataError, match="line 2, column 'x': 'low' is not a number"):
        scored(fit, tmp_path, "x,day,owns\nlow,2020-01-01,True\nhigh,2020-01-02,True\n")


def test_strata_that_never_came_together(rows, tmp_path):
    fit = pml.fit("Surv(time, y) ~ x + strata(a, b)", rows.query("a or b"), method="mle", seed=1)
    found = scored(fit, tmp_path, "x,a,b\n0,True,False\n0,False,False\n", time=0.5)
    assert found["note"].tolist() == ["", "The fit has not seen this combination of strata"]


def test_rows_with_gaps_are_counted_among_those_past_the_follow_up(rows):
    table = rows.assign(x=rows.x.where(rows.index > 30), time=rows.time * (1 + 2 * rows.a))
    fit = pml.fit("Surv(time, y) ~ x + strata(a)", table, missing="impute", seed=1)
    new = pd.DataFrame({"x": [0, np.nan, 0, np.nan, 1], "a": [False, False, True, True, False]})
    with pytest.warns(pml.ExtrapolationWarning, match="stratum of 3 of the 5 rows") as caught:
        assert fit.predict(new, time=2)["estimate"].notna().equals(new.a)
    assert len(caught) == 1
