"""What `pmlcore predict` adds to new rows: actions, explanations, and notes on those that fail."""

import io

import numpy as np
import pandas as pd
import pytest
from support import simulated

import pmlcore as pml
from pmlcore.pipeline.costs import read_costs
from pmlcore.pipeline.outputs import prediction_csv
from pmlcore.pipeline.scoring import Asked
from pmlcore.pipeline.tables import Table

NEW = pd.DataFrame(
    {"x": [1.0, 0.0, 2.0, np.nan, 1.5, 0.0], "g": ["a", "a", "c", "b", "b", "d"], "note": "mine"}
)
NOTES = [
    "",
    "log(x) needs values above 0",
    "The fit has not seen g = c",
    "No value of x",
    "",
    "log(x) needs values above 0",
]
COSTS = "no: {lend: 0, refuse: 1}\nyes: {lend: 2, refuse: 0}\n"


@pytest.fixture(scope="module")
def rows():
    table = simulated("logit", 200)
    return table.assign(x=np.exp(table.x), g=["a", "b"] * 100, days=np.arange(1, 201))


@pytest.fixture(scope="module")
def fit(rows):
    return pml.fit("y ~ log(x) + g", rows, method="mle", seed=1)


def scored(fit, path, **asked):
    text = "".join(prediction_csv(fit, Table(path), Asked(**asked), on_shift=bool))
    return pd.read_csv(io.StringIO(text))


def written(tmp_path, table):
    table.to_csv(tmp_path / "new.csv", index=False)
    return tmp_path / "new.csv"


def test_rows_that_cannot_be_scored_keep_their_places(fit, tmp_path):
    with pytest.warns(pml.FitWarning, match=r"4 of 6 rows could not be scored.*above 0 \(2\)"):
        found = scored(fit, written(tmp_path, NEW))
    assert found["predicted_note"].fillna("").tolist() == NOTES
    assert (found["note"] == "mine").all()
    expected = fit.predict(NEW.loc[[0, 4]])["estimate"].reindex(NEW.index)
    np.testing.assert_allclose(found["estimate"], expected)


def test_a_clean_file_has_no_notes_and_a_wholly_faulty_one_is_refused(fit, tmp_path):
    assert "note" not in scored(fit, written(tmp_path, NEW.loc[[0, 4], ["x", "g"]]))
    with pytest.raises(pml.DataError, match="has not seen"):
        scored(fit, written(tmp_path, NEW.loc[[1, 2]]))


def test_a_partition_of_faulty_rows_stops_no_other(fit, tmp_path):
    for k in range(len(NEW)):
        NEW.loc[[k], ["x", "g"]].to_parquet(tmp_path / f"{k}.parquet", index=False)
    with pytest.warns(pml.FitWarning, match="4 of 6 rows"):
        assert scored(fit, tmp_path)["note"].fillna("").tolist() == NOTES


def test_each_of_a_rows_times_has_its_note(rows, tmp_path):
    fit = pml.fit("Surv(days, y) ~ log(x) + g", rows, family="weibull", method="mle", seed=1)
    with pytest.warns(pml.FitWarning, match="4 of 6 rows"):
        found = scored(fit, written(tmp_path, NEW), time=[50, 100])
    assert found["predicted_note"].fillna("").tolist() == np.repeat(NOTES, 2).tolist()
    expected = fit.predict(NEW.loc[[0, 4]], "survival", time=[50, 100])["estimate"]
    np.testing.assert_allclose(found["estimate"][[0, 1, 8, 9]], expected)


@pytest.mark.parametrize("text", [COSTS, "costs:\n  " + COSTS.replace("\n", "\n  ")])
def test_actions_and_explanations_follow_from_the_model(text, fit, rows, tmp_path):
    (tmp_path / "costs.yaml").write_text(text)
    costs = read_costs(tmp_path / "costs.yaml")
    found = scored(fit, written(tmp_path, rows), costs=costs, explain=True)
    assert (found["action"] == np.where(found["estimate"] > 1 / 3, "refuse", "lend")).all()
    logs, slope = np.log(rows.x), fit.summary()["estimate"]["log(x)"]
    np.testing.assert_allclose(found["from_x"], slope * (logs - logs.mean()), atol=1e-9)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "This is empty"),
        ("costs:\n", "costs"),
        ("no: {lend: 0}\nyes: {lend: 2, refuse: 0}", "line 1 .*'refuse' is missing"),
        ("no: {lend: 0}\nyes: {lend: [1]}", "line 2 .*Expected a number"),
    ],
)
def test_a_fault_in_a_file_of_costs_is_named(text, message, tmp_path):
    (tmp_path / "costs.yaml").write_text(text)
    with pytest.raises(pml.DataError, match=message):
        read_costs(tmp_path / "costs.yaml")


@pytest.mark.filterwarnings("ignore::pmlcore.ExtrapolationWarning")
def test_a_cox_fit_notes_the_times_past_its_follow_up(rows, tmp_path):
    fit = pml.fit("Surv(days, y) ~ x + strata(g)", rows, method="mle", missing="indicate", seed=1)
    path = written(tmp_path, pd.DataFrame({"x": [1, np.nan, 1, 1], "g": ["a", "a", "b", None]}))
    late, lacking = "The answer lies past the last follow-up", "No value of g"
    with pytest.warns(pml.FitWarning, match="3 of 4 rows"):
        assert scored(fit, path, time=200)["note"].fillna("").tolist() == [late, late, "", lacking]
    with pytest.warns(pml.FitWarning, match="1 of 4 rows"):
        notes = scored(fit, path, time=[200, 50])["note"].fillna("").tolist()
    assert notes == [late, "", late, "", "", "", lacking, lacking]


def test_a_fit_that_fills_gaps_notes_the_rows_in_which_a_term_is_undefined(rows, tmp_path):
    fit = pml.fit("y ~ I(x / days)", rows, method="mle", missing="indicate", seed=1)
    new = pd.DataFrame({"x": [1, 1, np.nan], "days": [5, 0, 0]})
    with pytest.warns(pml.FitWarning, match="2 of 3 rows"):
        assert scored(fit, written(tmp_path, new))["note"].fillna("").tolist() == [
            "",
            "x / days is infinite or undefined",
            "I(x / days) is undefined at the typical values that fill the gaps",
        ]


def test_a_row_with_faulty_trials_stops_no_other(rows, tmp_path):
    fit = pml.fit("won ~ x", rows.assign(won=rows.days // 2), trials="days", method="mle", seed=1)
    new = pd.DataFrame({"x": 1, "days": [5, -1]})
    with pytest.warns(pml.FitWarning, match="1 of 2 rows.*whole numbers"):
        found = scored(fit, written(tmp_path, new), of="outcome")
    assert found["estimate"].isna().tolist() == [False, True]


def test_costs_of_an_event_ask_for_the_commands_time(rows, tmp_path):
    fit = pml.fit("Surv(days, y) ~ x", rows, family="weibull", method="mle", seed=1)
    costs = pd.DataFrame({"treat": [1, 0], "wait": [0, 1]})
    with pytest.raises(pml.ModelError, match="`--time 365`"):
        scored(fit, written(tmp_path, rows), costs=costs)


def test_a_spread_is_not_explained_by_the_terms_of_the_mean(rows, tmp_path):
    fit = pml.fit("days ~ x; sigma ~ g", rows, method="mle", seed=1)
    with pytest.raises(pml.ModelError, match="not for 'sigma'"):
        scored(fit, written(tmp_path, rows), of="sigma", explain=True)
