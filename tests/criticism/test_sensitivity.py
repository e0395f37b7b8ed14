import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import Quadrature, simulated

import pmlcore as pml
from pmlcore.priors import HalfNormal, Horseshoe, Jeffreys, Normal, NormalInverseGamma, Ridge


def test_moves_agree_with_quadrature():
    table, axis = pd.DataFrame({"y": [1] * 9 + [0] * 3}), np.linspace(-5, 5, 1001)

    def posterior(power):
        def density(b):
            prior = stats.norm.logpdf(b[:, 0], -0.5, 0.7)
            return stats.binom.logpmf(9, 12, stats.logistic.cdf(b[:, 0])) + power * prior

        return Quadrature(density, axis)

    fit = pml.fit("y ~ 1", table, prior=Normal(-0.5, 0.7), draws=10_000, seed=1)
    found, base = fit.sensitivity().loc["Intercept"], posterior(1)
    for name, power in [("weaker", 0.8), ("stronger", 1.25)]:
        move = posterior(power).mean(0) - base.mean(0)
        assert found[name] - found["estimate"] == pytest.approx(move, rel=0.05)
        assert found[f"{name}_sds"] == pytest.approx(move / base.sd(0), rel=0.05)
    assert found["prior_share"] == pytest.approx((base.sd(0) / 0.7) ** 2, abs=0.08)
    exact = stats.entropy(base.mass, stats.norm.pdf(axis, -0.5, 0.7), base=2)
    assert found["bits"] == pytest.approx(exact, rel=0.08)


@pytest.mark.parametrize(
    ("prior", "rows"), [(None, 40), (None, 1000), (Ridge(), 60), (Horseshoe(), 60)]
)
@pytest.mark.parametrize("family", ["gaussian", "logit"])
def test_weak_priors_on_ordinary_data_are_not_flagged(prior, family, rows):
    fit = pml.fit("y ~ x + z + g", simulated(family, rows), prior=prior, seed=1)
    assert set(fit.sensitivity().loc[fit.terms, "diagnosis"]) == {""}
    assert "conflict" not in set(fit.sensitivity()["diagnosis"])


@pytest.mark.parametrize("family", ["student", "negative_binomial"])
def test_a_shape_that_the_data_leave_open_is_no_conflict(family):
    table = simulated("gaussian")
    if family == "negative_binomial":
        table["y"] = np.random.default_rng(0).poisson(np.exp(table["x"] / 2))
    found = pml.fit("y ~ x", table, family=family, seed=1).sensitivity()
    assert "conflict" not in set(found["diagnosis"])


@pytest.mark.parametrize("family", ["gaussian", "logit"])
@pytest.mark.parametrize(("mean", "sd"), [(-1, 0.2), (-2, 0.1), (-30, 1)])
def test_a_prior_far_from_the_data_is_a_conflict(family, mean, sd):
    prior = Normal({"x": mean}, {"x": sd})
    found = pml.fit("y ~ x + z", simulated(family), prior=prior, seed=1).sensitivity().loc["x"]
    assert found["diagnosis"] == "conflict"
    assert found["stronger"] < found["estimate"] < found["weaker"]


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x + (1 | g)"])
@pytest.mark.parametrize(("rows", "noise"), [(6, 1e-3), (9, 0.3)])
def test_a_prior_that_is_flat_around_a_small_sigma_is_no_conflict(formula, rows, noise):
    x = np.arange(rows)
    table = {"x": x, "g": x % 3, "y": np.random.default_rng(0).normal(3 * x, noise)}
    assert "conflict" not in set(pml.fit(formula, table, seed=1).sensitivity()["diagnosis"])


def test_a_conflict_about_sigma():
    fit = pml.fit("y ~ x", simulated("gaussian"), scale_prior=HalfNormal(0.1), seed=1)
    assert fit.sensitivity()["diagnosis"].tolist() == ["", "", "conflict"]


def test_a_tight_prior_that_agrees_with_the_data_dominates():
    prior = Normal({"x": 0.8}, {"x": 0.01})
    found = pml.fit("y ~ x + z", simulated("logit"), prior=prior, seed=1).sensitivity()
    assert found["diagnosis"].tolist() == ["", "prior dominates", ""]
    assert found.loc["x", "bits"] < 0.02


def test_a_flat_prior_moves_nothing_and_has_no_divergence():
    fit = pml.fit("y ~ x", simulated("gaussian"), prior=Jeffreys(), seed=1)
    np.testing.assert_allclose(fit.sensitivity()[["weaker_sds", "stronger_sds"]], 0, atol=1e-9)
    assert fit.sensitivity()["bits"].isna().all()
    with pytest.raises(pml.ModelError, match="improper"):
        fit.prior_predictive()


def test_the_conjugate_prior_predicts_a_multivariate_t():
    table = simulated("gaussian", 4).assign(shift=[0, 10, 20, 30])
    prior = NormalInverseGamma([1, 2], [3, 0.5], 10, 18)
    fit = pml.fit("y ~ x", table, prior=prior, offset="shift", method="exact")
    draws, X = fit.prior_predictive(20_000, seed=1), fit.design.X
    covariance = 2 * (np.eye(4) + X * [3, 0.5] @ X.T)
    z = np.linalg.solve(np.linalg.cholesky(covariance), (draws - X @ [1, 2] - [0, 10, 20, 30]).T)
    np.testing.assert_allclose(z.mean(axis=1), 0, atol=0.032)
    np.testing.assert_allclose(np.cov(z), np.eye(4), atol=0.05)


def test_the_prior_predictive_of_a_probit_has_a_closed_form():
    fit = pml.fit("y ~ x", simulated("probit", 12), family="probit", prior=Normal(0.5, 2), seed=1)
    X, draws = fit.design.X, fit.prior_predictive(20_000, seed=1)
    expected = stats.norm.cdf(0.5 * X.sum(axis=1) / np.sqrt(1 + 4 * np.sum(X**2, axis=1)))
    np.testing.assert_allclose(draws.mean(axis=0), expected, atol=0.016)
    np.testing.assert_array_equal(fit.prior_predictive(5), fit.prior_predictive(5))
