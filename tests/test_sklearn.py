import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import softmax
from sklearn.linear_model import BayesianRidge, LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import assert_agree

import pmlcore as pml
from pmlcore.sklearn import BayesianClassifier, BayesianRegressor


def linear(rows=300):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, 3))
    return X, 5 + X @ [2, -1, 0] + 0.5 * rng.standard_normal(rows)


def labelled(classes):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, 2))
    scores = X @ rng.standard_normal((2, classes)) + rng.gumbel(size=(200, classes))
    return X, np.array(["yes", "Yes", "NA", "no"])[scores.argmax(axis=1)]


@pytest.mark.slow
@parametrize_with_checks([BayesianRegressor(), BayesianClassifier()])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_the_regressor_agrees_with_bayesian_ridge():
    X, y = linear()
    ours, theirs = BayesianRegressor(random_state=1).fit(X, y), BayesianRidge().fit(X, y)
    # The coefficients' sds are 0.03, and the two priors on the scales differ a little.
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=0.005)
    assert ours.intercept_ == pytest.approx(theirs.intercept_, abs=0.005)
    new = np.array([[0, 0, 0], [20, 20, -20]])
    (mean, sd), (expected, spread) = (m.predict(new, return_std=True) for m in (ours, theirs))
    np.testing.assert_allclose(mean, expected, atol=0.1)
    np.testing.assert_allclose(sd, spread, rtol=0.05)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_without_a_prior_the_regressor_is_least_squares(fit_intercept):
    X, y = linear()
    ours = BayesianRegressor(method="mle", fit_intercept=fit_intercept).fit(X, y)
    theirs = LinearRegression(fit_intercept=fit_intercept).fit(X, y)
    np.testing.assert_allclose([ours.intercept_, *ours.coef_], [theirs.intercept_, *theirs.coef_])


@pytest.mark.parametrize("classes", [2, 4])
def test_without_a_prior_the_classifier_is_logistic_regression(classes):
    X, y = labelled(classes)
    ours = BayesianClassifier(method="mle").fit(X, y)
    theirs = LogisticRegression(C=1e12, tol=1e-10).fit(X, y)
    np.testing.assert_array_equal(ours.classes_, theirs.classes_)
    for name in ("coef_", "intercept_"):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-4)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-4)


def test_probabilities_average_over_the_posterior():
    X, y = labelled(3)
    model = BayesianClassifier(random_state=1).fit(X, y)
    slopes = model.fit_.draws["beta"].reshape(-1, 2, 3)
    scores = np.column_stack([np.zeros(len(slopes)), slopes @ [1, *X[0]]])
    np.testing.assert_allclose(model.predict_proba(X[:1])[0], softmax(scores, axis=1).mean(axis=0))


@pytest.mark.parametrize("prior", ["ridge", None])
@pytest.mark.parametrize("origin", [0, 1e9])
def test_a_perfect_fit_is_reproduced_with_almost_no_spread(prior, origin):
    X, _ = linear(30)
    X, y = np.c_[X, X[:, 1]], origin + 2 * X[:, 0]
    mean, sd = BayesianRegressor(prior=prior, random_state=1).fit(X, y).predict(X, return_std=True)
    np.testing.assert_allclose(mean, y, rtol=0, atol=1e-5)
    assert sd.max() < 1e-5


def test_a_constant_feature_does_not_become_the_intercept():
    X, y = linear()
    model = BayesianRegressor(random_state=1).fit(PolynomialFeatures(1).fit_transform(X), y)
    assert model.coef_[0] == 0
    assert model.intercept_ == pytest.approx(5, abs=0.15)


def test_more_features_than_rows_leave_new_rows_uncertain():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((215, 40)), rng.standard_normal(215)
    mean, sd = BayesianRegressor(random_state=1).fit(X[:15], y[:15]).predict(X[15:], True)
    assert np.mean(np.abs(y[15:] - mean) < 2 * sd) > 0.85


def test_a_search_over_a_pipeline_finds_the_curve():
    X, y = linear(90)
    steps = make_pipeline(PolynomialFeatures(), StandardScaler(), BayesianRegressor(random_state=1))
    search = GridSearchCV(steps, {"polynomialfeatures__degree": [1, 2]}, cv=2, error_score="raise")
    assert search.fit(X, y + X[:, 2] ** 2).best_params_ == {"polynomialfeatures__degree": 2}


def test_a_search_tunes_the_classifier_by_its_probabilities():
    X, y = labelled(2)
    steps = make_pipeline(StandardScaler(), BayesianClassifier(random_state=1))
    grid = {"bayesianclassifier__prior": [pml.priors.Ridge(1e-3), "ridge"]}
    search = GridSearchCV(steps, grid, cv=2, scoring="neg_log_loss", error_score="raise")
    assert search.fit(X, y).best_index_ == 1


def test_a_pickle_predicts_the_same_and_holds_no_rows():
    X, y = linear()
    model = BayesianRegressor(random_state=1).fit(X, y)
    expected, content = model.predict(X), pickle.dumps(model)
    np.testing.assert_array_equal(pickle.loads(content).predict(X), expected)
    assert not any(value.tobytes() in content for value in (*X[:20].ravel(), *y[:20]))


def test_settings_that_do_not_suit_the_labels_are_named():
    X, y = labelled(3)
    with pytest.raises(pml.ModelError, match="'probit', and y has 3 classes"):
        BayesianClassifier(link="probit").fit(X, y)
    with pytest.raises(pml.ModelError, match="ordinal family is for classes"):
        BayesianRegressor(family="ordinal").fit(X, np.arange(200) % 3)


@pytest.mark.slow
@pytest.mark.parametrize("signal", [0, 1])
def test_a_tall_ridge_is_sampled_by_proposals_that_agree_with_data_augmentation(signal):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(5000, 12))
    y = 1 * (rng.logistic(signal * X @ np.linspace(-0.5, 0.5, 12)) > 0)
    fit = BayesianClassifier(random_state=1).fit(X, y).fit_
    assert fit.method in ("subsampling", "independence")
    assert_agree(fit, BayesianClassifier(method="gibbs", random_state=2).fit(X, y).fit_)


def test_a_tall_ridge_with_many_columns_agrees_with_gibbs():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(1500, 45))
    y = rng.normal(X @ rng.normal(0, 0.05, 45))
    fit = BayesianRegressor(random_state=1).fit(X, y).fit_
    assert fit.method == "independence"
    assert_agree(fit, BayesianRegressor(method="gibbs", random_state=2).fit(X, y).fit_)


@pytest.mark.parametrize("family", ["gamma", "lognormal", "tweedie", "hurdle_gamma"])
def test_a_regressor_of_amounts_predicts_their_mean(family):
    rng, X = np.random.default_rng(0), np.repeat([[0.0], [1.0]], 1000, axis=0)
    y = np.exp(X[:, 0]) * rng.gamma(20, size=2000)
    y *= 1 if family in ("gamma", "lognormal") else rng.random(2000) > 0.3
    model = BayesianRegressor(family=family, random_state=1).fit(X, y)
    halves = y.reshape(2, -1)
    gaps = model.predict([[0], [1]]) - halves.mean(axis=1)
    assert (np.abs(gaps) < 3 * halves.std(axis=1) / 1000**0.5).all()
    assert model.coef_[0] == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_dataframes_names_are_the_terms(fit_intercept, tmp_path):
    X, y = linear()
    table = pd.DataFrame(X, columns=["x1", "y", "floor area"])
    named, plain = (
        BayesianRegressor(fit_intercept=fit_intercept, random_state=1).fit(x, y) for x in (table, X)
    )
    assert named.fit_.terms == ["Intercept"] * fit_intercept + [*table]
    np.testing.assert_allclose(named.fit_.summary()["estimate"], plain.fit_.summary()["estimate"])
    named.fit_.save(tmp_path / "fit.nc")
    loaded = pml.load(tmp_path / "fit.nc", data=(table, y))
    assert loaded.terms == named.fit_.terms
    np.testing.assert_allclose(loaded.predict(table.iloc[:, ::-1])["estimate"], plain.predict(X))
    np.testing.assert_allclose(named.fit_.explain(table), (X - X.mean(axis=0)) * named.coef_)


def test_sparse_features_give_the_dense_answer(monkeypatch):
    monkeypatch.setattr("pmlcore.sklearn.PIECE_CELLS", 150)
    X, y = labelled(3)
    X = X * (X > 0.5)
    ours, dense = (BayesianClassifier(random_state=1).fit(x, y) for x in (sparse.csc_array(X), X))
    np.testing.assert_allclose(ours.predict_proba(sparse.coo_matrix(X)), dense.predict_proba(X))


def test_sparse_features_that_would_fill_the_memory_are_refused():
    with pytest.raises(pml.DataError, match="1,000,000 columns would need"):
        BayesianRegressor().fit(sparse.eye_array(10**6), np.arange(10.0**6))
