"""Fits under scale mixtures, against quadrature and against each other."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from support import LOG_CDF, SIGMAS, Quadrature, assert_expectation, simulated

import pmlcore as pml
from pmlcore.priors import Horseshoe, Laplace, Normal, Ridge, StudentT

# The slope is on a grid that is fine near zero, where the horseshoe has its pole.
T = np.linspace(-14, 14, 140)
LOG_SCALES = np.linspace(-16, 7, 70)


def slope_at(t):
    return 1e-5 * np.sinh(t)


def log_half_t(log_x, scale):
    return np.log(2) + stats.t.logpdf(np.exp(log_x), 3, 0, scale) + log_x


def log_slope_prior(prior, t, log_scale, slab=None):
    """By partial fractions, a horseshoe under a slab is the difference of two without one."""

    def density(scale):
        return np.exp(prior.log_density(slope_at(t) / scale)) / scale

    scale = np.exp(log_scale)
    mixed = (slab * density(scale) - scale * density(slab)) / (slab - scale) if slab else None
    own = prior.log_density(slope_at(t) / scale) - log_scale
    return (np.log(mixed) if slab else own) + np.log(1e-5 * np.cosh(t))


def assert_posterior(fit, exact, x):
    """`exact` is over (something, t, log scale)."""
    slopes = fit.draws["beta"][..., 1] * x.std()
    assert_expectation(slopes, exact.marginal(1) @ slope_at(T))
    assert_expectation(slopes**2, exact.marginal(1) @ slope_at(T) ** 2)
    assert_expectation(np.log(fit.draws["slope_scale"]), exact.mean(2))


@pytest.mark.parametrize(
    "prior", [Ridge(), StudentT(), Laplace(), Horseshoe(slab=False), Horseshoe(slab=0.3)], ids=str
)
def test_gaussian_matches_quadrature(prior):
    table = simulated("gaussian", 14, seed=3)
    x, y, unit = table["x"].to_numpy(), table["y"].to_numpy() - table["y"].mean(), table["y"].std()
    z = (x - x.mean()) / x.std()

    def log_joint(grid):
        log_sigma, t, log_scale = grid[:, :1, :1, 0], grid[:1, :, :1, 1], grid[:1, :1, :, 2]
        b, variance = slope_at(t), np.exp(2 * log_sigma)
        squares = y @ y - 2 * b * (z @ y) + 14 * b**2
        likelihood = -13 * log_sigma - squares / variance / 2 - 7 * np.log(2 * np.pi)
        likelihood -= np.log(variance + 14 * (2.5 * unit) ** 2) / 2  # the intercept's part
        size = np.exp(log_sigma) / np.sqrt(14) if prior.sparse else 2.5 * unit
        scales = log_half_t(log_sigma, unit) + log_half_t(log_scale, size)
        slab = prior.sparse and prior.slab
        return likelihood + scales + log_slope_prior(prior, t, log_scale, slab)

    exact = Quadrature(log_joint, np.linspace(-1.5, 2.2, 40), T, LOG_SCALES)
    fit = pml.fit("y ~ x", table, prior=prior, seed=0)
    assert_posterior(fit, exact, x)
    assert_expectation(np.log(fit.draws["sigma"]), exact.mean(0))
    evidence = fit.log_evidence()
    assert abs(evidence.estimate - exact.log_evidence) < SIGMAS * evidence.se + 0.005


@pytest.mark.parametrize("method", ["auto", "gibbs"])
@pytest.mark.parametrize(("family", "prior"), [("logit", Ridge()), ("probit", Laplace())], ids=str)
def test_binary_matches_quadrature(family, prior, method):
    table = simulated(family, 40, seed=1)
    x, y = table["x"].to_numpy(), table["y"].to_numpy()
    z = (x - x.mean()) / x.std()
    link, weak = (special.logit, 2.5) if family == "logit" else (special.ndtri, 2.5 / 1.6)
    fit = pml.fit("y ~ x", table, family=family, prior=prior, method=method, seed=0)

    def log_joint(grid):
        a, t, log_scale = grid[:, :1, :1, 0], grid[:1, :, :1, 1], grid[:1, :1, :, 2]
        eta = a[..., None] + slope_at(t)[..., None] * z
        likelihood = LOG_CDF[family]((2 * y - 1) * eta).sum(axis=-1)
        priors = stats.t.logpdf(a, 3, link(y.mean()), weak) + log_half_t(log_scale, weak)
        return likelihood + priors + log_slope_prior(prior, t, log_scale)

    exact = Quadrature(log_joint, np.linspace(-3, 4, 50), T, LOG_SCALES)
    assert_posterior(fit, exact, x)
    evidence = fit.log_evidence()
    assert abs(evidence.estimate - exact.log_evidence) < SIGMAS * evidence.se + 0.005


@pytest.mark.parametrize("method", ["auto", "gibbs"])
def test_a_separated_slope_has_the_mean_and_evidence_of_quadrature(method):
    z = np.repeat([-1.0, 1.0], 6)
    fit = pml.fit_arrays(z[:, None], z > 0, prior=Horseshoe(), method=method, seed=0)

    def log_joint(grid):
        t, log_scale = grid[..., 0], grid[..., 1]
        priors = log_half_t(log_scale, 2 / np.sqrt(12))
        priors += log_slope_prior(Horseshoe(), t, log_scale, slab=2.5)
        return 12 * special.log_expit(slope_at(t)) + priors

    ts = np.linspace(-14, 21, 400)
    exact = Quadrature(log_joint, ts, LOG_SCALES)
    assert_expectation(fit.draws["beta"][..., 0], exact.marginal(0) @ slope_at(ts))
    assert_expectation(np.log(fit.draws["slope_scale"]), exact.mean(1))
    evidence = fit.log_evidence()
    assert abs(evidence.estimate - exact.log_evidence) < SIGMAS * evidence.se + 0.005


@pytest.mark.parametrize("prior", [Horseshoe(), StudentT(1), Laplace(), Ridge()], ids=str)
def test_a_separated_slope_repeats_across_seeds(prior):
    X = np.c_[np.ones(60), np.random.default_rng(0).normal(size=(60, 10))]
    fits = (pml.fit_arrays(X, X[:, 1] > 0, prior=prior, seed=seed) for seed in range(3))
    rows = pd.DataFrame([fit.summary().loc["x1"] for fit in fits])
    assert rows["estimate"].between(2, 50).all()
    assert np.ptp(rows["estimate"]) < SIGMAS * np.sqrt(2) * rows["mcse"].mean() < 10


@pytest.mark.parametrize(
    ("family", "prior"), [("logit", Horseshoe()), ("gaussian", Horseshoe()), ("logit", Ridge())]
)
def test_a_huge_slope_that_the_data_determine_is_kept(family, prior):
    """The column is so skewed that the logit's slope for one sd, and its intercept, are huge."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.lognormal(0, 3, 1500), "z": rng.normal(size=1500)})
    latent = 2 * table["x"] - 2 + rng.logistic(size=1500)
    table["y"] = latent > 0 if family == "logit" else latent
    best = pml.fit("y ~ x + z", table, method="mle").summary().loc["x"]
    ours = pml.fit("y ~ x + z", table, prior=prior, seed=0).summary().loc["x"]
    # The slope's tail and the intercept's each pull it back by 4 / z standard errors.
    pull = 8 * best["sd"] / best["estimate"]
    assert abs(ours["estimate"] - best["estimate"]) < pull * best["sd"] + SIGMAS * ours["mcse"]


def assert_same_posterior(first, second):
    a, b = first.summary(), second.summary()
    gaps = (a["estimate"] - b["estimate"]) / np.hypot(a["mcse"], b["mcse"])
    assert len(a) == len(b)
    assert gaps.abs().max(skipna=False) < SIGMAS


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_frequencies_are_repeated_rows(family):
    table = simulated("gaussian", 25).assign(n=np.arange(25) % 3 + 1)
    table["y"] = np.round(np.exp(table["y"] / 2))
    options = {"family": family, "prior": Laplace(), "offset": "z", "seed": 0}
    counted = pml.fit("y ~ x + g", table, frequency="n", **options)
    repeated = pml.fit("y ~ x + g", table.loc[table.index.repeat(table["n"])], **options)
    assert_same_posterior(counted, repeated)


@pytest.mark.parametrize("family", ["gaussian", "negative_binomial"])
def test_ridge_with_a_scale_is_a_normal_prior(family):
    table = simulated("gaussian", 40)
    table["y"] = np.round(np.exp(table["y"]))
    sd = {name: 0.3 / table[name].std(ddof=0) for name in "xz"}
    fits = (
        pml.fit("y ~ 0 + x + z", table, family=family, prior=prior, seed=0)
        for prior in (Ridge(0.3), Normal(0, sd))
    )
    assert_same_posterior(*fits)
    for method in ("map", "vb"):
        ridge, normal = (
            pml.fit("y ~ 0 + x + z", table, family=family, prior=p, method=method, seed=0).summary()
            for p in (Ridge(0.3), Normal(0, sd))
        )
        pd.testing.assert_frame_equal(ridge, normal, rtol=0.03, atol=0.01)


@pytest.mark.parametrize("family", ["multinomial", "ordinal"])
def test_a_negligible_scale_leaves_the_classes_shares(family):
    table = simulated("gaussian", 150)
    table["y"] = pd.cut(table["y"], [-np.inf, -0.5, 1, np.inf], labels=["low", "mid", "high"])
    shares = table["y"].value_counts(normalize=True, sort=False).to_numpy()
    flat = pml.fit("y ~ x + z", table, family=family, prior=Laplace(1e-4), seed=0)
    np.testing.assert_allclose(flat.predict_proba(table[:1]).iloc[0], shares, atol=0.015)
    learned = pml.fit("y ~ x + z", table, family=family, prior=Horseshoe(), seed=0)
    best = pml.fit("y ~ x + z", table, family=family, method="mle")
    assert learned.log_likelihood > best.log_likelihood - 2 > flat.log_likelihood


def test_the_horseshoe_finds_a_few_signals_among_more_columns_than_rows():
    rng = np.random.default_rng(0)
    X, beta = rng.standard_normal((40, 80)), np.append([3.0, -2.0], np.zeros(78))
    fit = pml.fit_arrays(X, X @ beta + 0.5 * rng.standard_normal(40), prior=Horseshoe(), seed=0)
    summary = fit.summary(level=0.999)[:81]
    assert ((summary["lower"] < [*beta, 0.5]) & (summary["upper"] > [*beta, 0.5])).all()
    assert summary["sd"].max() < 0.2
    assert "sigma and its interval rest on the prior" in " ".join(fit.cautions)


def test_rare_events_pass_the_checks():
    rng = np.random.default_rng(0)
    X = np.column_stack([np.ones(1500), rng.standard_normal((1500, 4))])
    y = 1 * (X[:, 1] - 5 + rng.logistic(size=1500) > 0)
    summary = pml.fit_arrays(X, y, prior=Horseshoe(), seed=0).summary(level=0.999)
    assert summary.loc["x1", "lower"] < 1 < summary.loc["x1", "upper"]
    assert summary["ess_bulk"].min() >= 400
