"""Priors that the user sets."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import simulated

import pmlcore as pml
from pmlcore._native.densities.density import ScaleDensity
from pmlcore.priors import (
    PRIORS,
    Flat,
    HalfCauchy,
    HalfNormal,
    HalfStudentT,
    InverseGamma,
    Normal,
    NormalInverseGamma,
)


@pytest.mark.parametrize(
    ("prior", "log_pdf"),
    [
        (HalfNormal(2), stats.halfnorm(scale=2).logpdf),
        (HalfCauchy(2), stats.halfcauchy(scale=2).logpdf),
        (HalfStudentT(5, 2), lambda s: np.log(2) + stats.t.logpdf(s, 5, scale=2)),
        (InverseGamma(3, 2), lambda s: np.log(2 * s) + stats.invgamma.logpdf(s**2, 3, scale=2)),
    ],
    ids=lambda prior: getattr(prior, "name", ""),
)
def test_scale_priors_have_scipys_density(prior, log_pdf):
    s, density = np.linspace(-2, 3, 6), ScaleDensity(0, *prior.scale_form())
    assert_allclose(density.values(s[:, None]), log_pdf(np.exp(s)) + s)
    slope = (log_pdf(np.exp(s + 1e-6)) - log_pdf(np.exp(s - 1e-6))) / 2e-6 + 1
    assert_allclose(density.gradients(s[:, None])[:, 0], slope, atol=1e-6)
    grid = np.geomspace(1e-4, 1e5, 20_001)
    cdf = np.cumsum(np.exp(log_pdf(grid)) * np.gradient(grid))
    draws = prior.sample(np.random.default_rng(0), 5000)
    assert stats.kstest(draws, lambda x: np.interp(x, grid, cdf)).pvalue > 1e-4


def test_a_dict_may_name_only_some_terms():
    table = simulated("logit", 1000)
    fit = pml.fit("y ~ x + z", table, prior=Normal({"x": 3}, {"x": 1e-4}), method="map")
    table["known"] = 3 * table["x"]
    peer = pml.fit("y ~ z", table, offset="known", method="mle").summary()
    assert_allclose(fit.estimate[1], 3, atol=1e-4)
    assert (abs(fit.estimate[[0, 2]] - peer["estimate"]) < 0.25 * peer["sd"]).all()


def test_dicts_series_and_sequences_say_the_same():
    table, sds = simulated("logit"), {"z": 0.1, "Intercept": 0.3, "x": 0.2}
    first, *others = (
        pml.fit("y ~ x + z", table, prior=Normal(0, sd), method="map").estimate
        for sd in (sds, pd.Series(sds), [0.3, 0.2, 0.1])
    )
    assert_allclose(others, [first] * 2)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Normal(0, 0), "sd must be positive"),
        (lambda: Normal("a", 1), "mean must be a finite number"),
        (lambda: Normal(0, {"X": 1}), "'X', which is not a term. Did you mean 'x'"),
        (lambda: Normal(0, [1, 2, 3]), "3 values for the 2 terms"),
        (lambda: Normal({"x": 1}, {"Intercept": 1}), "a mean but no sd for x"),
        (lambda: NormalInverseGamma(0, [[1, 2], [2, 1]], 1, 1), "positive definite"),
        (lambda: NormalInverseGamma(0, [[1, 0.5], [0, 1]], 1, 1), "symmetric"),
        (lambda: NormalInverseGamma(0, 1, -1, 1), "shape must be a positive number"),
        (lambda: HalfNormal(1), "not a prior on coefficients"),
        (lambda: {"normal": {"scale": 1}}, "unexpected keyword argument 'scale'"),
    ],
)
def test_a_bad_prior_is_named(make, message):
    with pytest.raises(pml.ModelError, match=message):
        pml.fit("y ~ x", simulated("gaussian"), prior=make())


def test_priors_are_written_as_plain_values():
    prior = NormalInverseGamma({"x": 1}, np.eye(2), 3, 2)
    plain = {"mean": {"x": 1}, "cov": [[1, 0], [0, 1]], "shape": 3, "scale": 2}
    assert PRIORS.to_plain(prior) == {"normal_inverse_gamma": plain}


def test_improper_posteriors_for_sigma_are_errors():
    line = pd.DataFrame({"x": np.arange(9) / 7, "y": 0.1 + 3 * np.arange(9) / 7})
    with pytest.raises(pml.ModelError, match="reproduce the response exactly"):
        pml.fit("y ~ x", line)
    with pytest.raises(pml.ModelError, match="too few"):
        pml.fit("y ~ x", simulated("gaussian", 3), prior=Flat(), scale_prior=Flat())
