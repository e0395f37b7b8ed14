"""Every step of an analysis, run in this process, against the library and scikit-learn."""

import re

import numpy as np
import pandas as pd
import pytest
from analyses import COSTS, PRICES, held_out, loans, run
from scipy import stats
from support import simulated

import pmlcore as pml
from pmlcore.pipeline.calibration import Calibration
from pmlcore.pipeline.config import read_config
from pmlcore.pipeline.decisions import Decisions
from pmlcore.pipeline.sections import decision, ranking
from pmlcore.pipeline.simulation import Simulation
from pmlcore.report import as_figure


@pytest.fixture(scope="module")
def lending(tmp_path_factory):
    folder, table = tmp_path_factory.mktemp("lending"), loans()
    new = table.head(60).assign(x=table.x + 2, id="007")
    new.loc[1, "x"] = np.nan
    models = [
        "  bayes: {formula: y ~ x + z}",
        "  mle: {formula: y ~ x + z, method: mle}",
        "  empty: {formula: y ~ 1, method: map}",
        "  lda: {formula: y ~ x + z, kind: generative}",
        "  svm: {formula: y ~ x + z, kind: discriminant, loss: hinge, penalty: 0.01}",
        "  tree: {formula: y ~ x + z, kind: tree}",
    ]
    settings = "folds: {count: 3, groups: Branch}", COSTS, "predict: new.csv", "models:", *models
    with pytest.warns(pml.FitWarning, match="1 of 60 rows could not be scored"):
        return folder, run(folder, table, *settings, new=new)


def test_all_kinds_meet_the_same_folds_and_groups_stay_whole(lending):
    first, *others = (held_out(lending[0], name).fold for name in ("bayes", "lda", "svm", "tree"))
    assert all(np.array_equal(first, fold) for fold in others)
    assert (pd.Series(first).groupby(loans().branch).nunique() == 1).all()


def test_the_cost_and_the_curves_agree_with_scikit_learn(lending):
    from sklearn.calibration import calibration_curve
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import confusion_matrix, log_loss, roc_auc_score
    from sklearn.model_selection import PredefinedSplit, cross_val_predict

    table, held = loans(), held_out(lending[0], "mle")
    y, estimator = table.y == "yes", LogisticRegression(C=1e12, tol=1e-10)
    split = PredefinedSplit(held.fold)
    p = cross_val_predict(estimator, table[["x", "z"]], y, cv=split, method="predict_proba")[:, 1]
    decisions = Decisions(held, PRICES)

    def cost(threshold):
        return np.where(p > threshold, 1 * ~y, 3 * y).mean()

    assert held.mean(decisions.paid(decisions.actions))[0] == pytest.approx(cost(0.25))
    assert held.mean(decisions.paid(decisions.for_likeliest))[0] == pytest.approx(cost(0.5))
    assert held.mean(decisions.paid(decisions.constant))[0] == pytest.approx(min(cost(0), cost(1)))
    curve = decisions.cost_curve()
    np.testing.assert_allclose(curve, list(map(cost, curve.index)))
    np.testing.assert_array_equal(decisions.confusion(), confusion_matrix(y, p > 0.25))
    assert held.roc(1)[1] == pytest.approx(roc_auc_score(y, p))
    observed, predicted = calibration_curve(y, p, n_bins=10, strategy="quantile")
    np.testing.assert_allclose(Calibration.of_class(held, 1).table["estimate"], observed)
    np.testing.assert_allclose(Calibration.of_class(held, 1).table.index, predicted, atol=1e-5)
    assert f"AUC {roc_auc_score(y, p):.2f} Of two held-out cases" in lending[1]
    assert not re.search("was fitted to|flatter", lending[1])
    lost = log_loss(y, np.full(len(y), y.mean())) - log_loss(y, p)
    assert held.bits == pytest.approx(lost / np.log(2), abs=1e-5)


def test_a_reject_option_has_two_thresholds_and_a_useless_action_none(lending):
    costs = PRICES.assign(review=0.3, waste=9)
    names, lows, _ = zip(*Decisions(held_out(lending[0], "mle"), costs).rule(), strict=True)
    assert names == ("lend", "review", "refuse")
    np.testing.assert_allclose(lows, [0, 0.1, 0.7])


def test_each_cost_curve_moves_one_threshold_of_the_whole_rule(lending):
    held = held_out(lending[0], "mle")
    decisions, p, y = Decisions(held, PRICES.assign(review=0.3)), held.beliefs[:, 1], loans().y

    def cost(low, high):
        return np.select([p <= low, p > high], [3 * (y == "yes"), y == "no"], 0.3).mean()

    first, second = map(decisions.cost_curve, range(2))
    np.testing.assert_allclose(first, [cost(low, 0.7) for low in first.index])
    np.testing.assert_allclose(second, [cost(0.1, high) for high in second.index])
    paid = held.mean(decisions.paid(decisions.actions))[0]
    np.testing.assert_allclose([first[0.1], second[0.7]], paid)


def test_models_with_opposite_events_name_them_and_share_the_plots(tmp_path):
    models = (
        "models: {m: {formula: y ~ x, method: mle}, n: {formula: y ~ x, method: map, event: no}}"
    )
    text = run(tmp_path, loans(), COSTS, "folds: 2", "predict: new.csv", models)
    assert "The estimators" not in text
    m, n = (pd.read_csv(tmp_path / "a" / name / "predictions.csv") for name in "mn")
    np.testing.assert_allclose(m["P(yes)"] + n["P(no)"], 1, atol=0.01)
    held = {name: held_out(tmp_path, name) for name in "mn"}
    figure = as_figure(decision.section(decision.advise(held, PRICES)).blocks[-1].panels)
    first, second = (line.get_ydata() for line in figure.axes[1].lines[-2:])
    np.testing.assert_allclose(first, second, atol=0.05)
    assert len(figure.axes[0].get_legend().get_texts()) == 2


@pytest.mark.parametrize(
    "families",
    [
        ["poisson", "negative_binomial"],
        ["gaussian", "student"],
        ["gaussian", "poisson", "negative_binomial"],
    ],
)
def test_families_with_one_mean_are_ranked_by_log_density(tmp_path, families):
    table = loans().assign(y=np.random.default_rng(0).negative_binomial(0.5, 0.1, 300))
    models = (f"  {f}: {{formula: y ~ 1, family: {f}, method: mle}}" for f in families)
    text = run(tmp_path, table, "folds: 3", "models:", *models)
    assert f"“{families[-1]}” predicts y best, by a clear margin. Its cross-validated log" in text
    held = held_out(tmp_path, families[0])
    others = [table.y[held.fold != k].mean() for k in range(3)]
    np.testing.assert_allclose(held.losses["squared"], (table.y - np.take(others, held.fold)) ** 2)


def test_the_report_states_the_rule_the_noise_the_estimators_and_the_shift(lending):
    text = lending[1]
    rule = "Choose “refuse” when the probability of y = yes is above 25%, and otherwise “lend”."
    assert text.startswith("a t.csv · 300 rows") and f"Findings {rule}" in text
    assert re.search(r"predicts y best, but its lead over [a-z“”, ]* is within noise", text)
    assert "The estimators of y ~ x + z agree" in text
    assert "look unlike the training rows in x." in text
    assert all(words in text for words in ("Log evidence", "By the likeliest class", "Model: svm"))


@pytest.mark.parametrize("model", ["bayes", "lda", "tree", "svm"])
def test_predictions_keep_the_users_columns_and_add_actions(lending, model):
    found = pd.read_csv(lending[0] / "a" / model / "predictions.csv", dtype={"id": str})
    assert set(found["id"]) == {"007"}
    assert found.loc[1, ["estimate", "action"]].isna().all()
    found, threshold = found.drop(1), 0 if model == "svm" else 0.25
    assert list(found["action"] == "refuse") == list(found["estimate"] > threshold)


@pytest.mark.parametrize(
    ("formula", "message"),
    [("y ~ x", "no line for 'yes'.*It has 'no', 'yse'"), ("z ~ x", "takes 'z' for a number")],
)
def test_costs_that_do_not_suit_stop_the_analysis_before_any_fit(tmp_path, formula, message):
    model = f"models: {{m: {{formula: {formula}}}}}"
    with pytest.raises(pml.PmlError, match=message):
        run(tmp_path, loans(), COSTS.replace("YES", "yse"), model)
    assert not (tmp_path / "a/m").exists()


def test_true_and_false_meet_costs_for_yes_and_no_whichever_is_the_event(tmp_path):
    table = loans().assign(y=lambda t: t.y == "yes")
    model = "models: {m: {formula: y ~ x, method: mle, event: false}}"
    text = run(tmp_path, table, COSTS, "folds: 2", model)
    assert "“lend” when the probability of y = False is above 75%" in text


def test_trials_cost_as_much_as_their_rows_written_out(tmp_path):
    table = pd.DataFrame({"x": np.arange(12), "n": 10, "k": [0, 1, 1, 2, 3, 5, 4, 6, 8, 8, 9, 9]})
    run(tmp_path, table, COSTS, "models: {m: {formula: k ~ x, trials: n, method: mle}}")
    decisions = Decisions(held := held_out(tmp_path, "m"), PRICES)
    total = np.where(held.beliefs[:, 1] > 0.25, 10 - table.k, 3 * table.k).sum()
    assert held.mean(decisions.paid(decisions.actions))[0] == pytest.approx(total / 120)
    wrong = np.where(held.beliefs[:, 1] > 0.5, 10 - table.k, table.k).sum()
    assert held.mean(held.losses["zero_one"])[0] == pytest.approx(wrong / 120)


def test_several_classes_get_probabilities_and_actions(tmp_path):
    costs = "costs: {a: {u: 0, v: 1}, b: {u: 2, v: 0}, c: {u: 0, v: 1}}"
    models = "models: {m: {formula: g ~ x, method: mle}, q: {formula: g ~ x, kind: generative}}"
    text = run(tmp_path, loans(), costs, "folds: 2", "predict: new.csv", models)
    assert "By the likeliest class" in text
    for model in "mq":
        found = pd.read_csv(tmp_path / "a" / model / "predictions.csv")
        assert list(found["action"] == "v") == list(found["P(b)"] > 1 / 3)


def test_leave_one_out_ranks_only_models_of_one_response(tmp_path, monkeypatch):
    formulas = {"small": "y ~ z", "large": "y ~ x + z", "other": "x ~ z"}
    models = ["models:", *(f"  {name}: {{formula: {text}}}" for name, text in formulas.items())]
    text = run(tmp_path, simulated("gaussian"), *models)
    assert re.findall(r"\w+” predicts \w+ best[^.]*", text) == [
        "large” predicts y best, by a clear margin"
    ]
    monkeypatch.setattr(ranking, "MOST_ROWS", 10)
    fits = {name: pml.load(tmp_path / "a" / name / "fit.nc") for name in formulas}
    assert "Set `folds`" in ranking.section(ranking.rankings(fits, {})).blocks[0].text


def test_several_labels_can_be_judged_by_log_loss(tmp_path):
    table = loans().assign(late=lambda t: t.g == "b")
    model = "models: {m: {formula: y + late ~ x, kind: labels, method: mle}}"
    text = run(tmp_path, table, "folds: {count: 2, loss: log}", model)
    assert "Of two held-out cases, one with y = yes" in text
    held = held_out(tmp_path, "m")
    happened = np.column_stack([table.y == "yes", table.late])
    logs = np.log(np.where(happened, held.beliefs, 1 - held.beliefs))
    np.testing.assert_allclose(held.pointwise, -logs.sum(axis=1))


def test_several_labels_are_judged_by_hamming_loss(tmp_path):
    table = loans().assign(late=lambda t: t.g == "b")
    model = "models: {m: {formula: y + late ~ x, kind: labels, method: mle}}"
    text = run(tmp_path, table, "folds: 2", "predict: new.csv", model)
    assert "Hamming loss" in text and "was fitted to" not in text
    fold, chance = held_out(tmp_path, "m").fold, np.empty(len(table))
    for k in range(2):
        fit = pml.fit("y ~ x", table[fold != k], method="mle")
        chance[fold == k] = fit.predict(table[fold == k])["estimate"]
    area = np.mean(chance[table.y == "yes", None] > chance[table.y == "no"])
    assert f"AUC {area:.2f} Of two held-out cases, one with y = yes" in text
    found = pd.read_csv(tmp_path / "a/m/predictions.csv")["late_estimate"]
    np.testing.assert_allclose(
        found, pml.fit("late ~ x", table, method="mle").predict(table[:40])["estimate"]
    )


def test_a_clustering_places_each_row_and_replaces_an_earlier_models_files(tmp_path):
    table = loans(100).assign(x=lambda t: t.x + 20 * (t.index >= 75))
    table.loc[3, "z"] = np.nan
    (stray := tmp_path / "a/m/checks.csv").parent.mkdir(parents=True)
    stray.touch()
    text = run(tmp_path, table, "models: {m: {kind: mixture, columns: [X, z], components: [1, 2]}}")
    assert "described by 2 clusters" in text
    assert "25% Cluster 1 has high X" in text
    found = pd.read_csv(tmp_path / "a/m/memberships.csv")
    assert list(found) == [*table, "cluster", "P(0)", "P(1)", "note"]
    np.testing.assert_array_equal(found["cluster"], (table.index >= 75) + 0 * table.z)
    assert not stray.exists()


def test_a_smooth_is_fitted_ranked_and_predicted(tmp_path):
    table = simulated("gaussian").assign(y=lambda t: np.cos(2 * t.x) + t.z / 5)
    models = [
        "  line: {formula: y ~ x}",
        "  curve: {formula: y ~ s(x)}",
        "  reml: {formula: y ~ s(x), method: reml}",
    ]
    text = run(tmp_path, table, "folds: 3", "predict: new.csv", "models:", *models)
    assert re.search(r"Model “(curve|reml)” predicts y best", text)
    assert "The estimators of y ~ s(x) agree" in text
    assert text.count("follows a curve in x") == 2
    expected = pml.fit("y ~ s(x)", table, method="reml").predict(table.head(40))["estimate"]
    found = pd.read_csv(tmp_path / "a/reml/predictions.csv")["estimate"]
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("family", "truth", "models"),
    [
        ("gaussian", {"sigma: z": 0.7}, ['y ~ x; sigma ~ z"', 'y ~ x"']),
        (
            "lognormal",
            {"sigma": 1.2},
            [f'y ~ x", family: {name}' for name in ("lognormal", "gamma", "gaussian")],
        ),
        (
            "hurdle_gamma",
            {"shape": 3, "zero: z": 2},
            ['y ~ x\\nzero ~ z", family: hurdle_gamma', 'y ~ x", family: tweedie'],
        ),
    ],
)
def test_the_true_spread_family_or_zeros_win_by_log_density(tmp_path, family, truth, models):
    table = Simulation({"Intercept": 1, "x": 0.5} | truth, 500, family).draw(1)
    listed = ", ".join(f'm{k}: {{formula: "{model}}}' for k, model in enumerate(models))
    text = run(tmp_path, table, f"models: {{{listed}}}", "folds: 3", "predict: new.csv")
    assert "“m0” predicts y best, by a clear margin. Its cross-validated log loss" in text


def test_a_simulated_parameter_follows_its_own_terms():
    truth = {"x": 1, "sigma: Intercept": -1, "sigma: z": 0.5}
    table = Simulation(truth, 2000).draw(1)
    standard = (table.y - table.x) / np.exp(table.z / 2 - 1)
    assert stats.kstest(standard, "norm").pvalue > 0.001


@pytest.mark.parametrize(
    ("family", "truth", "message"),
    [
        ("hurdle_poisson", {"zero": 1.5}, "'zero' between 0 and 1"),
        ("gaussian", {"sigma": 1, "sigma: x": 1}, "both 'sigma' and terms"),
        ("poisson", {"zero: x": 1}, "no parameter 'zero'"),
        ("beta_binomial", {"precision": 1}, "needs more than"),
    ],
)
def test_a_truth_that_the_family_cannot_have_is_refused(family, truth, message):
    with pytest.raises(pml.ModelError, match=message):
        Simulation(truth, family=family)


def test_times_to_an_event_are_ranked_decided_and_predicted(tmp_path):
    truth = {"Intercept": 3, "x": 0.8, "sigma": 0.6}
    table = Simulation(truth, 400, "weibull", follow_up=50).draw(1)
    table["event"] = np.where(table["event"], "yes", "no")
    models = [
        "  cox: {formula: 'Surv(time, event) ~ x', method: mle}",
        "  empty: {formula: 'Surv(time, event) ~ 1', method: mle, family: weibull}",
    ]
    settings = "folds: 3", "time: 12", COSTS, "predict: new.csv", "models:", *models
    text = run(tmp_path, table, *settings)
    assert "Model “cox” predicts the times of the events best, by a clear margin" in text
    assert "Log loss Brier score Concordance" in text
    assert "“refuse” when the probability of the event by time 12 is above 25%" in text

    fit, seed = (
        pml.load(tmp_path / "a/cox/fit.nc"),
        read_config(tmp_path / "c.yaml").analyses[0].seed,
    )
    found = pml.cross_validate(fit, table, loss=PRICES, folds=3, horizon=12, seed=seed("", "folds"))
    decisions = Decisions(held := held_out(tmp_path, "cox"), PRICES)
    weights = found.outcomes.sum(axis=1)
    ratio_error = np.std(found.pointwise - found.risk * weights, ddof=1) / 20 / weights.mean()
    expected = found.risk, ratio_error
    assert held.mean(decisions.paid(decisions.actions)) == pytest.approx(expected)
    assert held.mean(Decisions(held, PRICES * 0 + 2).paid(0)) == pytest.approx((2, 0))
    written, new = pd.read_csv(tmp_path / "a/cox/predictions.csv"), table.head(40)
    np.testing.assert_allclose(written["survival(12)"], fit.predict(new, time=12)["estimate"])
    assert (written["action"] == np.where(written["survival(12)"] > 0.75, "lend", "refuse")).all()
    assert "estimate" not in written and "No (" not in text


def test_without_a_time_predictions_and_folds_share_a_round_one(tmp_path):
    table = Simulation({"Intercept": 3, "x": 0.3, "sigma": 1}, 200, "lognormal", 90).draw(1)
    model = "models: {m: {formula: 'Surv(time, event) ~ x', family: lognormal, method: mle}}"
    assert "the event by time 20 " in run(tmp_path, table, "folds: 2", "predict: new.csv", model)
    assert "survival(20)" in pd.read_csv(tmp_path / "a/m/predictions.csv")


def lifetimes():
    return Simulation({"Intercept": 3, "x": 0.8, "sigma": 1}, 300, "weibull", 60).draw(1)


def test_coarse_times_are_ranked_by_folds_alone(tmp_path):
    table = lifetimes().assign(time=lambda rows: np.ceil(rows["time"] / 12))
    models = [
        f"  {k}: {{formula: 'Surv(time, event) ~ x', family: {k}}}" for k in ("cox", "weibull")
    ]
    text = run(tmp_path, table, "folds: 2", "models:", *models)
    assert "Its cross-validated log loss" in text
    assert "eave-one-out" not in text


def test_each_fold_has_its_concordance_and_every_stratum_a_prediction(tmp_path):
    table = lifetimes().assign(site=np.arange(300) % 2).query("site == 0 or time < 4.5")
    model = "models: {m: {formula: 'Surv(time, event) ~ x + strata(site)', method: mle}}"
    run(tmp_path, table, "folds: {count: 3, loss: concordance}", "predict: new.csv", model)
    assert pd.read_csv(tmp_path / "a/m/predictions.csv")["survival(4)"].notna().all()
    held, written = held_out(tmp_path, "m"), pd.read_csv(tmp_path / "a/m/folds.csv")
    assert (written["loss"] == "concordance").all()
    for fold, risk in enumerate(written["risk"]):
        rows, chance = table[held.fold == fold], held.beliefs[held.fold == fold, 1]
        first = (rows[["time"]].to_numpy() < rows["time"].to_numpy()) & (
            rows[["event"]] == 1
        ).values
        assert risk == pytest.approx(np.mean((chance[:, None] < chance)[first]))


def test_concordance_within_strata_is_not_ranked_against_that_across_them(tmp_path):
    models = [
        "  sets: {formula: 'Surv(time, event) ~ x + strata(set)', method: mle}",
        "  plain: {formula: 'Surv(time, event) ~ x', method: mle}",
    ]
    folds = "folds: {count: 2, loss: concordance, groups: set}"
    text = run(tmp_path, lifetimes().assign(set=np.arange(300) // 4), folds, "models:", *models)
    assert all(f"“{name}” was tested on rows it had not seen" in text for name in ("sets", "plain"))


def test_numbers_with_limits_are_predicted_and_judged_without_a_time(tmp_path):
    table = simulated("gaussian", 100).assign(y=lambda rows: rows["y"].clip(0))
    formula = f'Surv(y, y > 0, type="left") ~ {table.columns.drop("y")[0]}'
    model = f"models: {{m: {{formula: '{formula}', family: gaussian, method: mle}}}}"
    text = run(tmp_path, table, "folds: 2", "predict: new.csv", model)
    assert "Log loss" in text and "Concordance" not in text
    assert "estimate" in pd.read_csv(tmp_path / "a/m/predictions.csv")
