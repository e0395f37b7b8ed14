"""What is done with a design-based fit: files, folds, checks, the command and the estimators."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression, LogisticRegression
from support import SIGMAS
from surveys import DESIGN, TABLE, mle, sample

import pmlcore as pml
from pmlcore.cli.fit import fit as fit_command
from pmlcore.criticism.misfits import find_misfit
from pmlcore.criticism.replicates import Calibration, Replicates
from pmlcore.sklearn import BayesianClassifier, BayesianRegressor


@pytest.fixture(scope="module")
def fit():
    return pml.fit("b ~ x", TABLE, seed=1, **DESIGN)


@pytest.mark.parametrize("question", ["log_evidence", "loo", "sensitivity"])
def test_what_needs_a_true_likelihood_says_so(fit, question):
    with pytest.raises(pml.ModelError, match="cross_validate"):
        getattr(fit, question)()


def test_there_are_no_criteria_and_uneven_weights_are_reported():
    weights = TABLE["w"] ** 4
    fit, effective = mle("y ~ x", weights=weights), weights.sum() ** 2 / (weights @ weights)
    assert fit.aic is None and fit.bic is None and "likelihood" not in str(fit).split("95%")[1]
    assert fit.effective_rows == pytest.approx(effective)
    assert f"effective sample size of {effective:.0f}" in fit.cautions[0]
    assert not mle("y ~ x", weights="w").cautions


@pytest.mark.parametrize("method", ["auto", "mle"])
def test_a_saved_fit_keeps_its_design_and_none_of_the_rows(method, tmp_path):
    table = TABLE.assign(c="secret " + TABLE["c"].map(str))
    fit = pml.fit("b ~ x", table, method=method, seed=1, **DESIGN)
    fit.save(path := tmp_path / "fit.nc")
    assert b"secret" not in path.read_bytes()
    loaded = pml.load(path)
    assert str(loaded) == str(fit) and "24 clusters in 4 strata" in str(loaded)
    pd.testing.assert_frame_equal(loaded.predict(table[["x"]]), fit.predict(table[["x"]]))
    pd.testing.assert_frame_equal(pml.load(path, data=table).effects(), fit.effects())


def test_folds_hold_out_whole_clusters_and_weight_the_risk():
    table = TABLE[["y", "x", "w", "c", "h"]].assign(c=TABLE["c"] // 4)
    found = pml.cross_validate("y ~ .", table, loss="squared", folds=3, method="mle", **DESIGN)
    assert (found.fold.groupby(TABLE["c"]).nunique() == 1).all()
    rest, held = table[found.fold > 0], table[found.fold == 0]
    line = np.polyfit(rest["x"], rest["y"], 1, w=np.sqrt(rest["w"]))
    assert_allclose(found.predictions[held.index], np.polyval(line, held["x"]))
    shares = table["w"] / table["w"].sum()
    assert found.risk == pytest.approx(shares @ found.pointwise)
    totals = (shares * (found.pointwise - found.risk)).groupby(TABLE["c"]).sum()
    assert found.se == pytest.approx(np.sqrt(24 * totals.var()))


def test_a_row_of_large_weight_is_one_case_in_the_risks_error():
    found = pml.cross_validate("y ~ x", TABLE, loss="squared", folds=2, method="mle", weights="w")
    parts = TABLE["w"] / TABLE["w"].sum() * (found.pointwise - found.risk)
    assert found.se == pytest.approx(np.sqrt(len(parts) * parts.var()))


def test_accuracy_is_that_of_the_population(fit):
    chances = fit.predict(TABLE)["estimate"]
    brier = np.average((chances - TABLE["b"]) ** 2, weights=TABLE["w"])
    assert Calibration.by_class(fit)[1].brier() == pytest.approx(brier, abs=0.002)


def test_an_average_does_not_forget_weights_that_were_an_array():
    fit = mle("y ~ x", weights=TABLE["w"])
    with pytest.raises(pml.DataError, match="weights=1"):
        fit.predict(TABLE, by=[])
    for given, own in (TABLE["w"], TABLE["w"]), (1, None):
        expected = fit.estimate[0] + fit.estimate[1] * np.average(TABLE["x"], weights=own)
        assert fit.predict(TABLE, by=[], weights=given)["estimate"].item() == pytest.approx(
            expected
        )


def misfit(table, **options):
    fit = pml.fit("y ~ x + level", table, seed=1, **options)
    return find_misfit(fit, Replicates.of(fit))


def test_clusters_do_not_pass_for_a_misfit_though_a_curve_does():
    table = sample(3000, 40)
    table["level"] = np.random.default_rng(1).normal(size=40)[table["c"]]
    assert misfit(table).mean and not misfit(table, cluster="c", weights="w")
    bent = table.assign(y=table["y"] + 0.3 * table["x"] ** 2)
    assert [term.names for term in misfit(bent, cluster="c", weights="w").mean] == [("x",)]


def test_the_test_of_proportional_hazards_has_its_size():
    statistics = []
    for seed in range(60):
        table = sample(300, 300, seed).assign(
            t=np.random.default_rng([seed, 1]).exponential(size=300)
        )
        copies = table.loc[table.index.repeat(3)]
        fit = mle("Surv(t) ~ z", copies, weights="w", cluster="c", draws=10)
        statistics.append(fit.proportional_hazards()["statistic"].item())
    assert abs(np.mean(statistics) - 1) < SIGMAS * np.sqrt(2 / 60)


def test_the_command_and_the_report_take_the_design(tmp_path):
    TABLE.to_csv(path := tmp_path / "rows.csv", index=False)
    fit_command(path, "y ~ x", method="mle", out=tmp_path / "out", **DESIGN)
    found = pd.read_csv(tmp_path / "out/summary.csv")
    assert_allclose(found["sd"], mle("y ~ x", **DESIGN).summary()["sd"], rtol=1e-5)
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "24 clusters in 4 strata" in page and "shares are weighted" in page


@pytest.mark.parametrize("weights", [TABLE["w"], np.ceil(3 * TABLE["w"])], ids=["any", "whole"])
def test_the_estimators_weight_as_scikit_learns_do(weights):
    for ours, theirs, y in (
        (BayesianRegressor, LinearRegression(), TABLE["y"]),
        (BayesianClassifier, LogisticRegression(C=1e12, tol=1e-10), TABLE["b"]),
    ):
        arguments = TABLE[["x", "z"]], y, weights
        expected = theirs.fit(*arguments).coef_
        assert_allclose(ours(method="mle").fit(*arguments).coef_, expected, atol=1e-5)
