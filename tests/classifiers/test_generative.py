import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.naive_bayes import CategoricalNB, GaussianNB
from support import SIGMAS, simulated

import pmlcore as pml

PEERS = {
    "shared": lambda: LinearDiscriminantAnalysis(solver="lsqr"),
    "class": QuadraticDiscriminantAnalysis,
    "diagonal": lambda: GaussianNB(var_smoothing=0),
}
NUMBERS = ["y", "x", "z"]


@pytest.mark.parametrize("covariance", PEERS)
def test_probabilities_are_scikit_learns_in_any_units_and_under_any_priors(covariance):
    table = simulated("gaussian")
    other = table.assign(x=table.x * 1e-12, z=table.z * 1e9, y=table.y + 1e6)
    model = pml.fit_generative("g ~ .", other, covariance=covariance)
    expected = PEERS[covariance]().fit(table[NUMBERS], table.g).predict_proba(table[NUMBERS])
    np.testing.assert_allclose(model.predict_proba(other), expected, atol=1e-8)
    assert model.predict(other)["estimate"].tolist() == ["abc"[k] for k in expected.argmax(axis=1)]

    expected *= [0.9, 0.1, 0] / table.g.value_counts().sort_index().to_numpy()
    moved = model.with_priors({"c": 0, "b": 0.1, "a": 0.9}).predict_proba(other)
    np.testing.assert_allclose(moved, expected / expected.sum(axis=1, keepdims=True), atol=1e-8)


@pytest.mark.parametrize("formula", ["y ~ g + big", "y ~ 0 + g + big", "y ~ C(g, ref='b') + big"])
def test_factors_are_naive_bayes(formula):
    table = simulated("logit").assign(big=lambda t: t.x > 1)
    codes = np.column_stack([table.g.factorize()[0], table.big])
    expected = CategoricalNB(alpha=1).fit(codes, table.y).predict_proba(codes)
    np.testing.assert_allclose(pml.fit_generative(formula, table).predict_proba(table), expected)


@pytest.mark.parametrize("covariance", PEERS)
def test_singular_covariances(covariance):
    table = simulated("logit", 60)
    plain = pml.fit_generative("y ~ x", table, covariance=covariance)
    padded = pml.fit_generative("y ~ x + k", table.assign(k=0.1), covariance=covariance)
    assert padded.redundant == ["k"]
    np.testing.assert_allclose(padded.predict_proba(table.assign(k=7)), plain.predict_proba(table))

    telling = table.assign(k=table.y)
    model = pml.fit_generative("y ~ x + k", telling, covariance=covariance)
    assert model.predict(telling.assign(k=table.y + 0.01))["class"].tolist() == table.y.tolist()

    rng, y = np.random.default_rng(0), np.arange(200) % 2
    wide = pd.DataFrame(rng.normal(size=(200, 40)) + 2 * y[:, None]).add_prefix("x").assign(y=y)
    model = pml.fit_generative("y ~ .", wide[:20], covariance=covariance)
    assert (model.predict(wide[20:])["class"] == y[20:]).mean() > 0.95


def test_a_class_of_one_row_is_still_predicted_nearby():
    table = pd.DataFrame({"x": [0, 1, 2, 3, 4, 20], "y": list("aaaaab")})
    model = pml.fit_generative("y ~ x", table, covariance="class")
    assert model.predict(pd.DataFrame({"x": [19.0]}))["class"][0] == "b"


def test_samples_follow_the_model():
    table = simulated("logit")
    model = pml.fit_generative("y ~ x + z + g", table, covariance="class", priors={0: 0.8, 1: 0.2})
    drawn = model.sample(20_000, seed=0)
    ours, real = drawn[drawn.y == 1], table[table.y == 1]
    for values, expected in [
        (drawn.y, 0.2),
        (ours.x, real.x.mean()),
        (ours.x * ours.z, (real.x * real.z).mean()),
        (ours.g == "b", ((real.g == "b").sum() + 1) / (len(real) + 3)),
    ]:
        assert abs(values.mean() - expected) < SIGMAS * stats.sem(values)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x * g", {}, "interaction"),
        ("x ~ z", {}, "too many"),
        ("y ~ x", {"covariance": "full"}, "'class'"),
        ("y ~ x", {"priors": {0: 1}}, "lack the classes 1"),
        ("y ~ x", {"priors": {0: 1, 1: 1}}, "sum to 1"),
        ("y ~ x", {"priors": [0.5, 0.5]}, "by class"),
    ],
)
def test_bad_input_is_named(formula, options, message):
    with pytest.raises(pml.PmlError, match=message):
        pml.fit_generative(formula, simulated("logit"), **options)


@pytest.mark.parametrize("covariance", PEERS)
def test_a_far_row_keeps_the_class_of_its_direction(covariance):
    table = simulated("gaussian")
    model = pml.fit_generative("g ~ .", table, covariance=covariance)
    expected = PEERS[covariance]().fit(table[NUMBERS], table.g)
    found = model.predict_proba(table.head(2).assign(x=[1e20, -1e50]))
    near = table[NUMBERS].head(2).assign(x=[1e6, -1e6])
    np.testing.assert_allclose(found, expected.predict_proba(near), atol=1e-8)
