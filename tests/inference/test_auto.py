"""The default sampler on hard data."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import stats
from support import (
    LOG_CDF,
    Quadrature,
    assert_agree,
    assert_means,
    assert_quantile,
    binary_log_posterior,
    simulated,
)

import pmlcore as pml
from pmlcore.inference.gaussian.dense import DenseGaussian
from pmlcore.inference.independence import Independence, Proposal
from pmlcore.inference.mode import find_mode
from pmlcore.inference.sampling import mixing_checks
from pmlcore.priors import Flat, Jeffreys, Normal

FAMILIES = ["probit", "logit"]


def counts(*cells):
    """A table from (x, events, rows) triples."""
    rows = [(x, int(i < events)) for x, events, total in cells for i in range(total)]
    return pd.DataFrame(rows, columns=["x", "y"])


def assert_trustworthy(fit):
    summary = fit.summary()
    assert summary["r_hat"].max() <= 1.01
    assert summary[["ess_bulk", "ess_tail"]].min().min() >= 400


SKEWED = {
    "few rows": counts((0, 1, 4), (1, 3, 4)),
    "separated": counts((0, 0, 3), (1, 3, 3)),
    "a level without events": counts((0, 30, 100), (1, 0, 20)),
    "few events in a level": counts((0, 150, 300), (1, 4, 200)),
    "nearly Gaussian": counts((0, 40, 100), (1, 70, 100)),
}


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("case", SKEWED)
def test_means_and_tail_quantiles_match_quadrature(family, case):
    table = SKEWED[case]
    fit = pml.fit("y ~ x", table, family=family, prior=Normal(0, 5), seed=1, draws=10_000)
    beta = fit.draws["beta"]
    axes = (np.linspace(*(b.mean() + b.std() * np.array([-9, 9])), 601) for b in beta.T)
    X = np.column_stack([np.ones(len(table)), table["x"]])
    exact = Quadrature(binary_log_posterior(family, X, table["y"], 5), *axes)
    assert_means(fit, {"Intercept": exact.mean(0), "x": exact.mean(1)})
    for j in range(2):
        for q in (0.005, 0.05, 0.95, 0.995):
            assert_quantile(beta[..., j], q, exact.quantile(j, q))


def test_the_sampler_suits_the_posterior():
    def method(case):
        return pml.fit("y ~ x", SKEWED[case], prior=Normal(0, 10), seed=1).method

    assert method("nearly Gaussian") == "independence"
    assert method("a level without events") == "hmc"


def test_weights_expose_a_proposal_that_is_too_narrow():
    model = pml.fit("y ~ x", SKEWED["nearly Gaussian"], method="map").model("this test")
    laplace = find_mode(model).laplace()

    def passes(width):
        proposal = Proposal(DenseGaussian(laplace.mean, width * laplace.root))
        sampler = Independence(model, proposal, np.random.default_rng(1).spawn(4))
        sampler.draw(1000, 1)
        return sampler.checks()[0].passed

    assert passes(1.0)
    assert not passes(0.5)


@pytest.mark.parametrize("family", FAMILIES)
def test_jeffreys_posterior_is_beta(family):
    """With one parameter for each cell, each probability is Beta(events + 1/2, others + 1/2)."""
    table = SKEWED["separated"].astype({"x": str})
    table["x"] = "cell " + table["x"]
    fit = pml.fit("y ~ 0 + x", table, family=family, prior=Jeffreys(), seed=1)
    probability = np.exp(LOG_CDF[family](fit.draws["beta"][..., 0]))
    for q in (0.05, 0.5, 0.95):
        assert_quantile(probability, q, stats.beta.ppf(q, 0.5, 3.5))


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("method", ["auto", "gibbs", "map", "em", "vb"])
@pytest.mark.parametrize("case", ["separated", "a level without events"])
def test_an_improper_posterior_is_an_error(family, method, case):
    with pytest.raises(pml.ModelError, match="separation: x .*improper"):
        pml.fit("y ~ x", SKEWED[case], family=family, prior=Flat(), method=method)


@pytest.mark.parametrize("family", FAMILIES)
def test_fifty_levels_some_tiny_and_some_without_events(family):
    rng = np.random.default_rng(3)
    g = np.repeat(np.arange(50), np.r_[np.ones(10, int), rng.integers(2, 40, 40)])
    y = (rng.random(len(g)) < rng.uniform(0.05, 0.6, 50)[g]) & (g % 7 != 0)
    table = pd.DataFrame({"g": [f"level {k:02}" for k in g], "y": y})
    fit = pml.fit("y ~ g", table, family=family, seed=1)
    assert_trustworthy(fit)
    assert_agree(fit, pml.fit("y ~ g", table, family=family, method="gibbs", seed=2))


@pytest.mark.parametrize("family", FAMILIES)
def test_more_columns_than_rows(family):
    rng = np.random.default_rng(4)
    X = rng.standard_normal((30, 50))
    y = X[:, 0] + X[:, 1] > 0
    options = {"family": family, "prior": Normal(0, 1)}
    fit = pml.fit_arrays(X, y, seed=1, **options)
    assert len(fit.terms) == 50
    assert_trustworthy(fit)
    assert_agree(fit, pml.fit_arrays(X, y, method="gibbs", seed=2, **options))


@pytest.mark.parametrize("family", FAMILIES)
def test_agrees_with_a_long_gibbs_run(family):
    table = simulated(family)
    fit = pml.fit("y ~ x * z + g", table, family=family, seed=1, draws=5000)
    long = pml.fit("y ~ x * z + g", table, family=family, method="gibbs", seed=2, draws=20_000)
    assert_agree(fit, long)


@pytest.mark.parametrize("family", FAMILIES)
def test_rare_events(family):
    table = counts((0, 3, 10_000), (1, 12, 10_000))
    fit = pml.fit("y ~ x", table, family=family, prior=Normal(0, 5), seed=1)
    X = np.column_stack([np.ones(len(table)), table["x"]])
    axes = np.linspace(-15, -2, 400), np.linspace(-3, 8, 400)
    exact = Quadrature(binary_log_posterior(family, X, table["y"], 5), *axes)
    assert_means(fit, {"Intercept": exact.mean(0), "x": exact.mean(1)})


@pytest.mark.parametrize(
    ("rows", "family", "method"),
    [(6000, "probit", "auto"), (15, "logit", "auto"), (100, "logit", "gibbs"), (50, None, "auto")],
)
def test_threads_change_no_draw_and_chains_differ(rows, family, method):
    table = simulated(family or "gaussian", rows)
    one, two = (
        pml.fit("y ~ x + z", table, family=family, method=method, seed=7, threads=threads)
        for threads in (1, 2)
    )
    assert_array_equal(one.draws["beta"], two.draws["beta"])
    slopes = one.draws["beta"][..., 1]
    assert np.abs(np.corrcoef(slopes) - np.eye(4)).max() < 0.3


def test_among_thousands_a_few_may_just_miss():
    def passes(size, r_hats, last=1.0):
        diagnostics = {name: np.full(size, 900.0) for name in ("ess_bulk", "ess_tail")}
        diagnostics["r_hat"] = np.r_[r_hats, np.ones(size - len(r_hats) - 1), last]
        checks = mixing_checks(diagnostics, list(range(size)), coefficients=size - 1)
        return all(check.passed for check in checks)

    assert passes(2000, [1.015] * 3)
    assert not passes(2000, [], last=1.015)
    assert not passes(20, [1.015])
    assert not passes(2000, [1.015] * 50)
    assert not passes(2000, [1.2])
    assert not passes(2000, [np.nan])
