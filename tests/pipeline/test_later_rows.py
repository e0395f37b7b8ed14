"""An analysis on rows that come later, and with costs that depend on the row."""

import re

import numpy as np
import pandas as pd
import pytest
from analyses import PRICES, held_out, loans, run

import pmlcore as pml
from pmlcore.pipeline.decisions import Decisions
from pmlcore.pipeline.sections import actions
from pmlcore.pipeline.sections.dates import tells_time

BY_AMOUNT = (
    "costs: {no: {lend: -0.2 * amount, review: 2 - 0.2 * amount, refuse: 0},"
    " yes: {lend: 0.2 * amount, review: 2, refuse: 0}}"
)
MODEL = "models: {m: {formula: y ~ x, method: mle}}"


def with_amounts(table):
    return table.assign(amount=5.0 + table.index % 41)


def by_hand(p, rows):
    """Each row's action, and what that cost."""
    a = rows.amount.to_numpy()[:, None]
    good, bad = [0, 2, 0] - a * [0.2, 0.2, 0], [0, 2, 0] + a * [0.2, 0, 0]
    chosen = (good + np.asarray(p)[:, None] * (bad - good)).argmin(axis=1)
    return chosen, np.where((rows.y == "yes").to_numpy()[:, None], bad, good)[range(len(a)), chosen]


@pytest.fixture(scope="module")
def lending(tmp_path_factory):
    """Rows are lost to the model's own gaps, to another model's, and to the costs'."""
    folder, whole = tmp_path_factory.mktemp("lending"), with_amounts(loans(500))
    whole.loc[[2, 310], "x"], whole.loc[5, "z"], whole.loc[[9, 320], "amount"] = [np.nan] * 3
    models = "models: {m: {formula: y ~ x, method: mle}, n: {formula: y ~ z, method: mle}}"
    settings = "folds: 2", BY_AMOUNT, "test: new.csv", "predict: new.csv", models
    with pytest.warns(pml.FitWarning, match="of 200 rows (got no action|could not be judged)"):
        return folder, whole, run(folder, whole[:300], *settings, new=whole[300:])


def test_the_tables_of_actions_and_deciles_follow_each_rows_own_costs(lending):
    folder, whole, text = lending
    rows = whole[:300].dropna(subset=["x", "z"]).assign(p=held_out(folder, "m").beliefs[:, 1])
    rows = rows.dropna().sort_values("p")
    (chosen, paid), bad = by_hand(rows.p, rows), (rows.y == "yes").to_numpy()
    for k, name in enumerate(["lend", "review", "refuse"]):
        share, rate = np.mean(chosen == k), bad[chosen == k].mean()
        assert f"{name} {share:.1%} {rate:.1%}" in text
    stated = re.search(r"cases (?:that|it) costs (\S+) ±", text)[1].replace("\N{MINUS SIGN}", "-")
    assert float(stated) == pytest.approx(paid.mean(), abs=0.005)
    low = slice(30)
    shares = " ".join(f"{np.mean(chosen[low] == k):.1%}" for k in range(3))
    observed = f"{rows.p[low].mean():.1%} {bad[low].mean():.1%} {bad[low].sum() / bad.sum():.1%}"
    assert f"1 30 {observed} {shares}" in text
    assert "The costs have no value in 1 row" in text and "For a typical row, with amount" in text


def test_new_rows_and_test_rows_meet_their_own_costs(lending):
    folder, whole, text = lending
    rows, found = whole[300:].dropna(), pd.read_csv(folder / "a/m/predictions.csv")
    assert found["note"][20] == "The cost -0.2 * amount has no value"
    assert found["estimate"].notna()[20] and found["action"].isna()[20]
    chosen, paid = by_hand(found["estimate"].drop(20).dropna(), rows)
    assert list(found["action"].dropna()) == list(np.take(["lend", "review", "refuse"], chosen))
    written = pd.read_csv(folder / "a/m/test.csv", index_col="loss")
    assert list(written.loc["cost", ["rows", "risk"]]) == pytest.approx([198, paid.mean()])
    assert "predicted 199 of the 200 rows of new.csv" in text
    assert "Log loss in the folds Log loss in the test" in text and "Cost in the test" in text


def test_the_examples_of_a_rule_are_medians_and_nobodys_row(lending):
    held, rng = held_out(lending[0], "m"), np.random.default_rng(0)
    rows = pd.DataFrame({"amount": rng.permutation(300) + 10, "fee": rng.random(300)})
    costs = pd.DataFrame({"lend": [0, "amount"], "refuse": ["fee", 0]}, ["no", "yes"])
    decisions, used = Decisions.of(held, costs, rows), rows.iloc[held.rows].sort_values("amount")
    typical = decisions.typical_row(2)
    amount, fee = used[119:179].quantile(0.5, interpolation="higher")
    assert typical.loc[0].to_dict() == {"amount": amount, "fee": fee} and rows.merge(typical).empty
    assert decisions.rule(typical)[0] == ("lend", 0, pytest.approx(fee / (amount + fee)))


def test_costs_that_all_grow_with_one_amount_have_one_rule(lending):
    held, rows = held_out(lending[0], "m"), lending[1][["amount"]]
    decisions = Decisions.of(held, PRICES.map("{} * amount".format), rows)
    assert "above 25%, and otherwise “lend”" in actions.rule(decisions)
    p, used = decisions.held.beliefs[:, 1], lending[1][:300].dropna()
    curve, bad = decisions.cost_curve(), used.y == "yes"
    expected = [np.mean(used.amount * np.where(p > t, ~bad, 3 * bad)) for t in curve.index]
    np.testing.assert_allclose(curve, expected)


@pytest.mark.parametrize(
    ("cost", "message"),
    [
        ("amont", "depend on amont. .*Did you mean 'amount'"),
        ("2 * Y", "is of the response"),
        ("2 * g", "holds labels"),
        ("'(g == \"d\") * 2'", "no such label"),
        ("log(-amount)", "no value in any row"),
    ],
)
def test_a_cost_that_the_table_cannot_give_stops_the_analysis_first(tmp_path, cost, message):
    with pytest.raises(pml.PmlError, match=message):
        run(
            tmp_path, with_amounts(loans(50)), f"costs: {{no: {{a: 0}}, yes: {{a: {cost}}}}}", MODEL
        )
    assert not (tmp_path / "a/m").exists()


def test_a_model_that_random_folds_crown_is_challenged_by_the_test_rows(tmp_path):
    t = np.arange(160)
    series = pd.DataFrame({"t": t, "y": t / 20 + 2 * np.sin(t / 12) + np.sin(t**2) / 4})
    curves = {"wild": "poly(t, 7)", "line": "t"}
    models = [
        "models:",
        *(f"  {k}: {{formula: 'y ~ {x}', method: mle}}" for k, x in curves.items()),
    ]
    with pytest.warns(pml.FitWarning, match="In the test table"):
        text = run(tmp_path, series[:120], "folds: 3", "test: new.csv", *models, new=series[120:])
    opening = text.partition("Ranking")[0]
    assert "On the test rows, model “wild” does clearly worse than “line”." in opening
    assert "The folds ignore t" in opening and "“wild” predicts y best" in text


def test_a_test_on_the_training_rows_is_named(tmp_path):
    with pytest.warns(pml.FitWarning, match="In the test table: The model was fitted to these"):
        run(tmp_path, loans(60), "test: new.csv", MODEL, new=loans(60))


def test_in_time_the_baseline_knows_only_the_shares_of_earlier_rows(tmp_path):
    table = loans().assign(day=np.arange(300) // 100, y=["no"] * 90 + ["yes"] * 200 + ["no"] * 10)
    costs = "costs: {no: {lend: 0, refuse: 1}, yes: {lend: 3, refuse: 0}}"
    text = run(tmp_path, table, "folds: {count: 2, time: day}", costs, MODEL)
    held = held_out(tmp_path, "m")
    np.testing.assert_allclose(held.base, [[0.9, 0.1], [0.45, 0.55]])
    decisions = Decisions(held, PRICES)
    assert decisions.cost(decisions.blind)[0] == pytest.approx((100 * 3 + 10 * 1) / 200)
    assert "going by the shares of the classes in earlier rows alone" in text


def test_models_that_cannot_predict_the_same_rows_meet_on_those_that_all_can(tmp_path):
    table = loans().assign(g=lambda t: np.where(t.index == 7, "rare", t.g))
    models = "models: {m: {formula: y ~ x + g, method: map}, n: {formula: y ~ z, method: map}}"
    with pytest.warns(pml.FitWarning, match="1 of 300 held-out rows"):
        text = run(tmp_path, table, "folds: 2", models)
    assert "“m” predicts y best" in text and "It leaves out 1 row that some model" in text


def test_predictions_can_be_for_the_outcome(tmp_path):
    table = loans()
    others = "d: {formula: x ~ z, kind: discriminant, loss: squared}"
    models = f"models: {{m: {{formula: x ~ z, method: mle}}, {others}}}"
    run(tmp_path, table, "predict: {data: new.csv, of: outcome}", models)
    expected = pml.fit("x ~ z", table, method="mle").predict(table.head(40), "outcome")
    found = pd.read_csv(tmp_path / "a/m/predictions.csv")
    np.testing.assert_allclose(found["upper"], expected["upper"], rtol=0.02)
    with pytest.raises(pml.DataError, match=r"predict > of.*'d' is none"):
        run(tmp_path, table, "predict: {data: new.csv, of: link}", models)


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("Year", [2001, 1999, 2000], True),
        ("fiscal_year", [1999, 2000, 2001], True),
        ("year_built", [2001, 1999, 2000], False),
        ("price", [1999, 2000, 2001], False),
        ("month", range(1, 40), True),
        ("month", range(1, 13), False),
        ("week", [*range(20)] * 2, False),
    ],
)
def test_a_number_tells_time_only_where_that_is_evident(name, values, expected):
    assert tells_time(pd.Series(values, name=name)) == expected
