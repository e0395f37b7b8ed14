"""What every kind of classifier does alike, and the baselines."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.svm import SVC
from support import simulated

import pmlcore as pml
from pmlcore.classifiers import baseline

FORMULA = "y ~ x + z + g"
SAVED = {
    "hinge": partial(pml.minimize_risk, loss="hinge", penalty=0.1),
    "logistic": partial(pml.minimize_risk, loss="logistic"),
    "pinball": partial(pml.minimize_risk, loss=pml.losses.Pinball(0.4), penalty=0.01),
    "generative": partial(pml.fit_generative, covariance="class", priors={"bad": 0.4, "ok": 0.6}),
}
FITTERS = SAVED | {
    "tree": partial(pml.fit_baseline, estimator="tree"),
    "forest": partial(pml.fit_baseline, estimator=RandomForestClassifier(3)),
    "svc": partial(pml.fit_baseline, estimator=SVC()),
}


@pytest.fixture
def table():
    table = simulated("probit", 120).assign(y=lambda t: np.where(t.y, "bad", "ok"))
    table.loc[2, "x"] = np.nan
    return table.set_axis(np.arange(120) // 2)


@pytest.mark.parametrize("kind", FITTERS)
def test_the_protocol(kind, table):
    model = FITTERS[kind](FORMULA, table, event="bad")
    assert (model.rows, model.dropped, model.event) == (119, {"x": 1}, "bad")
    assert "y = bad" in repr(model)
    predicted = model.predict(table.drop(columns="y"))
    assert predicted.index.equals(table.index)
    assert np.flatnonzero(predicted["estimate"].isna()).tolist() == [2]
    assert (predicted["class"] == table.y).mean() > 0.65
    assert model.decide(table, "zero_one")["action"].equals(predicted["class"])
    assert model.predict(table[:0]).empty and model.predict(table[2:3]).isna().all(axis=None)
    pd.testing.assert_frame_equal(model.refit(table).predict(table), predicted)
    assert model.refit(table[:60]).rows == 59
    if model.has_probabilities:
        p = model.predict_proba(table)["bad"]
        np.testing.assert_allclose(predicted["estimate"], p)
        np.testing.assert_allclose(
            np.exp(model.log_density(table)), p.where(table.y == "bad", 1 - p)
        )
        costs = pd.DataFrame({"lend": [4, 0], "refuse": [0, 1]}, ["bad", "ok"])
        assert (model.decide(table, costs)["action"] == "refuse").equals(p > 0.2)


@pytest.mark.parametrize("kind", SAVED)
def test_saving(kind, table, tmp_path):
    model = SAVED[kind](FORMULA, table)
    model.save(tmp_path / "model.nc")
    loaded = pml.load(tmp_path / "model.nc")
    assert repr(loaded) == repr(model)
    for other in loaded, loaded.refit(table):
        pd.testing.assert_frame_equal(other.predict(table), model.predict(table))


def test_a_baseline_is_a_clone_that_sees_the_design_and_the_labels(table):
    table, estimator = table.dropna(), LogisticRegression(class_weight={"bad": 3, "ok": 1})
    model = pml.fit_baseline("y ~ x + z", table, estimator, event="bad")
    assert not hasattr(estimator, "coef_")
    X = table[["x", "z"]]
    expected = estimator.fit(X, table.y).predict_proba(X)
    np.testing.assert_allclose(model.predict_proba(table)[["bad", "ok"]], expected)
    line = pml.fit_baseline("x ~ z", table, LinearRegression()).decide(table, "squared")["action"]
    np.testing.assert_allclose(line, np.polyval(np.polyfit(table.z, table.x, 1), table.z))


@pytest.mark.parametrize("name", baseline.BASELINES)
def test_named_baselines_learn_what_a_line_cannot_in_any_units(name):
    table = simulated("gaussian", 600)
    table = table.assign(y=1e6 * table.x.abs(), far=table.x.abs() > 0.7, x=table.x + 1e9)
    training, new = table[:400], table[400:]
    predicted = pml.fit_baseline("y ~ x", training, name, seed=0).predict(new)["estimate"]
    assert pml.empirical_risk(new.y, predicted, "squared") < new.y.var() / 5
    logs = pml.fit_baseline("far ~ x", training, name, seed=0).log_density(new.assign(far=~new.far))
    assert np.isfinite(logs).all() and logs.median() < np.log(0.1)


def test_what_a_baseline_refuses(table, tmp_path, monkeypatch):
    with pytest.raises(pml.ModelError, match="pickle"):
        pml.fit_baseline(FORMULA, table, "tree").save(tmp_path / "tree.nc")
    for estimator, message in ("tre", "'tree'"), (SVC, "cannot be"), (LinearRegression(), "labels"):
        with pytest.raises(pml.PmlError, match=message):
            pml.fit_baseline(FORMULA, table, estimator)
    monkeypatch.setattr(baseline, "find_spec", lambda name: None)
    with pytest.raises(pml.ModelError, match="pip install"):
        pml.fit_baseline(FORMULA, table, "tree")


def boosted(rows, response):
    """The rows, and what boosting predicts of a response that follows x."""
    table = pd.DataFrame({"x": np.linspace(-1, 1, rows)})
    table["y"] = response(table["x"])
    return table, pml.fit_baseline("y ~ x", table, "boosting", seed=1).predict(table)


@pytest.mark.parametrize(("rows", "unit"), [(30, 1), (2000, 1e-8)])
@pytest.mark.slow
def test_boosting_learns_from_few_rows_and_in_small_units(rows, unit):
    table, found = boosted(rows, lambda x: unit * x)
    assert np.std(found["estimate"] - table["y"]) < 0.25 * table["y"].std()


def test_boosting_takes_a_class_with_one_row_among_many():
    table, found = boosted(2000, lambda x: ["odd", *np.where(x[1:] > 0, "high", "low")])
    assert (found["class"] == table["y"]).mean() > 0.99
