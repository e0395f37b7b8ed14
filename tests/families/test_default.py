"""The family that a response gets, and responses that have only one value."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from support import Quadrature, assert_means

import pmlcore as pml
from pmlcore.priors import HalfNormal, Horseshoe, Normal, NormalInverseGamma

RNG = np.random.default_rng(0)
X = RNG.normal(size=400)
COUNTS = RNG.negative_binomial(1, 1 / (1 + np.exp(X)))


def family_of(y, **options):
    return pml.fit("y ~ x", {"x": X, "y": y}, **{"seed": 1} | options).family.name


@pytest.mark.parametrize(
    "y",
    [
        COUNTS,
        COUNTS * 1.0,
        1 + 3 * COUNTS,
        RNG.poisson(2, 400),
        RNG.negative_binomial(1, 0.01, 400),
    ],
)
def test_counts_are_never_predicted_below_zero(y):
    fit = pml.fit("y ~ x", {"x": X, "y": y}, seed=1)
    assert "negative_binomial" in str(fit)
    assert fit.predict({"x": X}, of="outcome")["lower"].min() >= 0


@pytest.mark.parametrize(
    "y",
    [
        COUNTS - 1,
        COUNTS / 2,
        RNG.poisson(30, 400),
        RNG.integers(0, 101, 400),
        RNG.choice([1, 2, 3, 4, 5], 400, p=[0.5, 0.2, 0.1, 0.1, 0.1]),
        RNG.lognormal(8, 1, 400).round(),
        np.ceil(RNG.gamma(2, 20, 400)),
        np.ceil(RNG.gamma(2, 200, 400)) * (X > 0),
    ],
    ids=[
        "negative",
        "halves",
        "far from zero",
        "percentages",
        "ratings",
        "prices",
        "distances",
        "amounts",
    ],
)
def test_other_numbers_are_gaussian(y):
    assert family_of(y) == "gaussian"


@pytest.mark.parametrize(
    "options", [{"prior": Normal(0, 5)}, {"scale_prior": HalfNormal(5)}, {"method": "gibbs"}]
)
def test_settings_made_for_numbers_keep_counts_gaussian(options):
    assert family_of(COUNTS, **options) == "gaussian"
    assert family_of(COUNTS, prior=Horseshoe()) == "negative_binomial"


def test_large_counts_in_an_exposure_are_counts():
    table = pd.DataFrame({"x": X, "years": np.linspace(20, 50, 400)})
    table["y"] = np.random.default_rng(0).poisson(5 * table["years"] * np.exp(0.2 * X))
    slope = pml.fit("y ~ x", table, offset="log(years)", seed=1).summary().loc["x"]
    assert slope.estimate == pytest.approx(0.2, abs=4 * slope.sd)


def test_means_that_overshoot_at_far_values_are_named():
    x = np.exp(1.5 * X)
    table = {"x": x, "y": np.random.default_rng(0).poisson(x)}
    assert "log1p" in pml.fit("y ~ x", table, seed=1).cautions[0]
    assert not pml.fit("y ~ log(x)", table, seed=1).cautions


def test_the_mle_of_counts_that_vary_little_is_poissons():
    y = RNG.binomial(6, 0.15, 400)
    assert family_of(y, method="mle") == "poisson"
    pml.cross_validate("y ~ x", {"x": X, "y": y}, method="mle", loss="log", folds=2, seed=1)
    with pytest.raises(pml.ModelError, match="shape is infinite"):
        family_of(y, method="mle", family="negative_binomial")


def test_equal_counts_in_unequal_exposures_give_a_rate_ratio():
    table = pd.DataFrame({"arm": ["a", "b"], "n": [20, 20], "years": [1000, 3000]})
    fit = pml.fit("n ~ arm", table, family="poisson", offset="log(years)", method="mle")
    assert fit.estimate == pytest.approx(np.log([20 / 1000, 1 / 3]))


@pytest.mark.parametrize(
    "options", [{"trials": "n"}, {"family": "poisson", "offset": "log(n)"}], ids=str
)
def test_no_events_bound_the_rate(options):
    """The rule of three puts it under 3 in 300."""
    fit = pml.fit("y ~ 1", {"y": [0, 0], "n": [100, 200]}, seed=1, **options)
    assert 1 / 300 < np.exp(fit.summary()["upper"].iloc[0]) < 3 / 300
    assert "Intercept" in fit.cautions[0]


def test_equal_estimates_with_known_errors_are_pooled():
    family = pml.families.Gaussian(known_sd="se")
    fit = pml.fit("y ~ 1", {"y": [2.0, 2.0], "se": [3, 4]}, family=family, method="mle")
    assert fit.summary().iloc[0][["estimate", "sd"]].tolist() == pytest.approx([2, 2.4])


@pytest.mark.parametrize("y", [[True] * 5, [1] * 5])
def test_a_prior_of_ones_own_serves_a_response_with_one_class(y):
    exact = Quadrature(
        lambda b: 5 * special.log_expit(b[..., 0]) + stats.norm.logpdf(b[..., 0], 0, 2),
        np.linspace(-6, 14, 400),
    )
    fit = pml.fit("y ~ 1", {"y": y}, family="logit", prior=Normal(0, 2), seed=1)
    assert_means(fit, {"Intercept": exact.mean(0)})
    with pytest.raises(pml.DataError, match="nothing to explain"):
        pml.fit("y ~ 1", {"y": y}, family="logit")


def test_a_conjugate_prior_serves_equal_measurements():
    prior = NormalInverseGamma(0, 1, 2, 2)
    fit = pml.fit("y ~ 1", {"y": [0.1] * 7}, prior=prior, method="exact")
    assert fit.estimate[0] == pytest.approx(0.7 / 8)
