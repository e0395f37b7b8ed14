"""Maximum likelihood, REML and the mode, with effects integrated out."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import pmlcore as pml
from pmlcore.inference.marginal import LaplaceMarginal
from pmlcore.priors import HalfNormal, Normal

LEVELS, SIZE = 12, 5


def balanced(sd=1.0, seed=0):
    rng = np.random.default_rng(seed)
    g, x = np.repeat(np.arange(LEVELS), SIZE), rng.standard_normal(LEVELS * SIZE)
    eta = 0.5 * x + sd * rng.standard_normal(LEVELS)[g]
    noise = rng.standard_t(4, len(g))
    columns = {"y": eta + noise, "count": rng.poisson(np.exp(1 + eta) * rng.gamma(2, 0.5, len(g)))}
    columns |= {"rating": np.digitize(eta + noise, [-1, 0.5]), "event": eta + noise > 0}
    return pd.DataFrame(
        {"g": g, "x": x, "treated": g % 2, "h": rng.integers(4, size=len(g))} | columns
    )


def test_reml_gives_the_analysis_of_variance_and_its_t_test():
    table = balanced()
    summary = pml.fit("y ~ treated + (1 | g)", table, method="reml").summary()
    means = table.groupby(["treated", "g"])["y"].mean()
    test = stats.ttest_ind(means[1], means[0])
    within = table.groupby("g")["y"].var().mean()
    between = means.groupby("treated").var().mean() - within / SIZE
    assert_allclose(summary["estimate"][["sigma", "sd(g)"]] ** 2, [within, between], rtol=1e-4)
    assert summary["p_value"]["treated"] == pytest.approx(test.pvalue, rel=1e-3)
    interval = summary.loc["treated", ["lower", "upper"]]
    assert_allclose(interval, test.confidence_interval(), rtol=1e-3)
    assert summary["p_value"][["sigma", "sd(g)"]].isna().all()


def test_reml_without_terms_is_least_squares():
    table = balanced()
    reml, mle = (pml.fit("y ~ x", table, method=method).summary() for method in ("reml", "mle"))
    assert_allclose(reml[:2], mle[:2], rtol=1e-3)
    assert reml["estimate"]["sigma"] == pytest.approx(mle["estimate"]["sigma"], rel=1e-5)


def test_the_mode_maximizes_the_marginal_likelihood_times_the_prior():
    table, unit = balanced(), HalfNormal(1)
    priors = {"prior": Normal(0, 0.3), "scale_prior": unit, "group_prior": unit}
    fit = pml.fit("y ~ x + (1 | g)", table, method="map", **priors)
    same = np.equal.outer(*[table["g"].to_numpy()] * 2)

    def log_likelihood(point):
        sigma, sd = np.exp(point[2:])
        covariance = sigma**2 * np.eye(len(table)) + sd**2 * same
        return stats.multivariate_normal(point[0] + point[1] * table["x"], covariance).logpdf(
            table["y"]
        )

    def descent(point):
        scales = point[2:] + stats.halfnorm.logpdf(np.exp(point[2:]))
        return -log_likelihood(point) - stats.norm.logpdf(point[:2], 0, 0.3).sum() - scales.sum()

    mode = optimize.minimize(descent, np.zeros(4)).x
    assert_allclose(fit.estimate, [*mode[:2], *np.exp(mode[2:])], atol=1e-4)
    assert fit.log_likelihood == pytest.approx(log_likelihood(mode), abs=1e-3)
    assert fit.aic is None


def test_an_ordinal_marginal_is_laplaces():
    table = balanced()
    fit = pml.fit("rating ~ x + (1 | g)", table, family="ordinal", method="mle")
    slope, *cuts, sd = fit.estimate
    cuts, total = np.array([-np.inf, *cuts, np.inf]), 0.0

    def log_joint(u, rows):
        y, eta = rows["rating"].to_numpy(), slope * rows["x"].to_numpy() + u
        chances = special.expit(cuts[y + 1] - eta) - special.expit(cuts[y] - eta)
        return np.log(chances).sum() + stats.norm.logpdf(u, 0, sd)

    for _, rows in table.groupby("g"):
        joint = partial(log_joint, rows=rows)
        u = optimize.minimize_scalar(lambda u, f: -f(u), (-1, 1), args=(joint,)).x
        curvature = (2 * joint(u) - joint(u + 1e-3) - joint(u - 1e-3)) / 1e-6
        total += joint(u) - np.log(curvature / (2 * np.pi)) / 2
    assert fit.log_likelihood == pytest.approx(total, abs=1e-4)


@pytest.mark.parametrize("restricted", [False, True])
@pytest.mark.parametrize(
    ("response", "family"),
    [
        ("y", "gaussian"),
        ("y", "student"),
        ("event", "probit"),
        ("count", "negative_binomial"),
        ("rating", "ordinal"),
        ("rating", "multinomial"),
    ],
)
def test_the_marginals_gradient_is_its_slope(response, family, restricted):
    formula = f"{response} ~ s(x, k=6) + (1 + x | g) + (1 | h)"
    model = pml.fit(formula, balanced(), family=family, method="map").model("this test")
    marginal = LaplaceMarginal(model, model.terms[not restricted :], hyperprior=True)
    start = model.start.copy()
    start[model.index.scales] = np.linspace(-1, 0, len(start[model.index.scales]))
    peak = marginal.peak(start)
    steps = 1e-4 * np.eye(len(start))[marginal.outer]
    rises = [
        marginal.peak(peak.state + s).value - marginal.peak(peak.state - s).value for s in steps
    ]
    assert_allclose(marginal.gradient(peak), np.array(rises) / 2e-4, atol=2e-3)


def test_an_sd_at_zero_is_named_and_keeps_an_upper_limit():
    table = balanced().assign(y=lambda rows: rows["y"] - rows.groupby("g")["y"].transform("mean"))
    fit = pml.fit("y ~ (1 | g)", table, method="mle")
    plain, sd = pml.fit("y ~ 1", table, method="mle"), fit.summary().loc["sd(g)"]
    assert fit.log_likelihood == pytest.approx(plain.log_likelihood, abs=1e-3)
    # With equal group means, the deviance rises by levels log(1 + size sd^2 / sigma^2).
    limit = fit.estimate[1] * np.sqrt(np.expm1(stats.chi2.ppf(0.95, 1) / LEVELS) / SIZE)
    assert sd["estimate"] < 0.01 and sd["upper"] == pytest.approx(limit, rel=0.15)
    assert "sd(g) is estimated at about zero" in fit.cautions[0]


def test_the_printout_names_the_likelihood():
    table = balanced()
    assert "restricted log likelihood" in str(pml.fit("y ~ (1 | g)", table, method="reml"))
    assert "marginal log likelihood" in str(pml.fit("y ~ s(x)", table, method="mle"))


@pytest.mark.parametrize("method", ["mle", "reml", "map"])
def test_a_quantile_has_no_laplace_approximation(method):
    with pytest.raises(pml.ModelError, match=r"needs a curvature.*These can: 'auto'"):
        pml.fit("y ~ s(x)", balanced(), family=pml.families.Quantile(0.5), method=method)
