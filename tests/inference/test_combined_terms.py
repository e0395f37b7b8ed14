"""Groups and smooths beside every kind of prior, and in the multinomial family."""

import numpy as np
import pandas as pd
import pytest
from linear_posteriors import (
    LinearPosterior,
    assert_evidence,
    gram,
    half_t,
    inverse_gamma_sd,
    least_ess,
    same,
    spline_kernel,
    spline_sd,
)
from scipy import special, stats
from support import SIGMAS, Quadrature, assert_expectation

import pmlcore as pml
from pmlcore import priors

ROWS = 32
SEEDED = {"seed": 1, "threads": 1}
HALF_NORMAL = stats.halfnorm(0, 2).logpdf
GIVEN = SEEDED | {"group_prior": priors.HalfNormal(2)}
SIGMA = {"scale_prior": priors.HalfNormal(2)}


@pytest.fixture(scope="module")
def table():
    """x and z have mean 0 and sd 1, so that no prior rescales them."""
    rng, g = np.random.default_rng(0), np.arange(ROWS) % 8
    x, z = rng.permuted(stats.zscore(rng.uniform(1, 3, (2, ROWS)).cumsum(1), axis=1), axis=1)
    y = 1 + 0.8 * x - 0.6 * z + np.linspace(-2, 2, 8)[g] + rng.normal(0, 0.5, ROWS)
    return pd.DataFrame({"x": x, "z": z, "g": g, "y": y, "bent": y + 2 * np.sin(2 * x)})


def assert_exact(fit, table, y, covariance, densities, **options):
    exact = LinearPosterior(fit, y, covariance, {"sigma": HALF_NORMAL} | densities, **options)
    exact.assert_draws(fit, table)
    assert_evidence(fit, exact.log_evidence)
    exact.assert_loo(fit)


@pytest.mark.parametrize("method", ["auto", "gibbs"])
@pytest.mark.slow
def test_a_smooth_beside_groups(table, method):
    options = GIVEN | SIGMA | {"prior": priors.Normal(0, 1), "method": method}
    fit = pml.fit("bent ~ z + s(x, k=32) + (1 | g)", table, **options)
    lines, kernel, g = 1 + gram(table.x, table.z), spline_kernel(table.x.to_numpy()), same(table.g)
    densities = {"sd(s(x, k=32))": spline_sd(table.bent), "sd(g)": HALF_NORMAL}
    assert_exact(
        fit, table, table.bent, lambda _, a, b: lines + a**2 * kernel + b**2 * g, densities
    )


@pytest.mark.parametrize("method", ["auto", "gibbs"])
@pytest.mark.parametrize("prior", ["conjugate", "g"])
def test_slopes_scale_with_sigma_and_group_effects_do_not(table, prior, method):
    X, g = np.c_[np.ones(ROWS), table[["x", "z"]]], same(table.g)
    if prior == "g":
        options = {"prior": priors.ZellnerG(3), "scale_prior": priors.InverseGamma(3, 2)}
        lines, centre = 3 * X @ np.linalg.pinv(X), table.y.mean()
    else:
        options = {"prior": priors.NormalInverseGamma(0.5, 0.2, 3, 2)}
        lines, centre = 0.2 * X @ X.T, 0.5 * X.sum(axis=1)
    fit = pml.fit("y ~ x + z + (1 | g)", table, method=method, **options, **GIVEN)
    densities = {"sigma": inverse_gamma_sd(3, 2), "sd(g)": HALF_NORMAL}
    assert_exact(
        fit, table, table.y, lambda s, sd: s**2 * lines + sd**2 * g, densities, centre=centre
    )


def test_sensitivity_raises_the_scales_priors_to_a_power(table):
    options = {"group_prior": priors.HalfNormal(0.4), "scale_prior": priors.HalfNormal(0.2)}
    fit = pml.fit(
        "bent ~ z + s(x, k=32) + (1 | g)", table, prior=priors.Normal(0, 100), **options, seed=1
    )
    lines, kernel, g = 1 + gram(table.x, table.z), spline_kernel(table.x.to_numpy()), same(table.g)
    densities = {
        "sigma": stats.halfnorm(0, 0.2).logpdf,
        "sd(s(x, k=32))": spline_sd(table.bent),
        "sd(g)": stats.halfnorm(0, 0.4).logpdf,
    }
    exact = LinearPosterior(
        fit, table.bent, lambda _, a, b: 1e4 * lines + a**2 * kernel + b**2 * g, densities
    )
    log_prior = sum(exact.log_priors.values()) + exact.logs["sigma"]
    found, spread = fit.sensitivity(), np.cov(log_prior, aweights=exact.mass, ddof=0) ** 0.5
    for column, power in ("weaker_sds", 0.8), ("stronger_sds", 1.25):
        change = special.softmax(np.log(exact.mass + 1e-300) + (power - 1) * log_prior) - exact.mass
        error = 2 * abs(power - 1) * spread / least_ess(fit) ** 0.5  # of a product of two scores
        for name, logs in exact.logs.items():
            move = change @ np.exp(logs) / fit.draws[name].std()
            assert abs(found.loc[name, column] - move) < SIGMAS * error
        assert abs(move) > 2 * SIGMAS * error


def test_a_learned_ridge_beside_groups(table):
    fit = pml.fit("y ~ x + z + (1 | g)", table, prior=priors.Ridge(), **GIVEN, **SIGMA)
    wide, slopes, g = 2.5 * table.y.std(), gram(table.x, table.z), same(table.g)
    densities = {"slope_scale": half_t(wide / 2**0.5), "sd(g)": HALF_NORMAL}

    def covariance(_, scale, sd):
        return wide**2 + scale**2 * slopes + sd**2 * g

    assert_exact(fit, table, table.y, covariance, densities, centre=table.y.mean())


@pytest.mark.parametrize(
    ("prior", "local"),
    [
        (priors.Laplace(0.1), stats.rayleigh.logpdf),
        (priors.StudentT(3, 0.1), inverse_gamma_sd(1.5, 1.5)),
        (priors.Horseshoe(scale=0.1, slab=False), stats.halfcauchy.logpdf),
    ],
    ids=["Laplace", "t", "horseshoe"],
)
def test_a_local_scale_beside_groups(table, prior, local):
    fit = pml.fit("y ~ x + (1 | g)", table, prior=prior, **GIVEN, **SIGMA)
    wide, slope, g = 2.5 * table.y.std(), gram(0.1 * table.x), same(table.g)
    assert_exact(
        *(fit, table, table.y),
        lambda _, scale, sd: wide**2 + scale**2 * slope + sd**2 * g,
        {"local": local, "sd(g)": HALF_NORMAL},
        centre=table.y.mean(),
        hidden={"local": np.linspace(-5, 7, 25)},
    )


@pytest.mark.parametrize("terms", ["x + (1 + x | g)", "s(x, k=6)"])
def test_a_multinomial_of_two_classes_is_the_logit(terms):
    rng, g = np.random.default_rng(0), np.arange(160) % 8
    x = rng.uniform(-2, 2, 160)
    y = np.where(rng.logistic(np.sin(2 * x) + g / 3 - 1) > 0, "yes", "no")
    rows = pd.DataFrame({"x": x, "g": g, "y": y})
    ours, logit = (
        pml.fit(f"y ~ {terms}", rows, family=family, prior=priors.Normal(0, 2), seed=seed)
        for seed, family in enumerate(["multinomial", "logit"])
    )
    a, b = ours.summary().to_numpy(), logit.summary().to_numpy()
    error, mcse = np.hypot(least_ess(ours) ** -0.5, least_ess(logit) ** -0.5), 4
    assert (abs(a - b)[:, 0] < SIGMAS * np.hypot(a[:, mcse], b[:, mcse])).all()
    gaps = (ours.predict_proba(rows) - logit.predict_proba(rows))["yes"]
    assert (abs(gaps) < SIGMAS * error * logit.predict(rows)["sd"]).all()
    assert_evidence(ours, logit.log_evidence().estimate, logit.log_evidence().se)
    assert abs(ours.loo().elpd - logit.loo().elpd) < SIGMAS * error * (2 * logit.loo().p_loo) ** 0.5


@pytest.mark.parametrize("method", ["auto", "gibbs"])
@pytest.mark.parametrize(
    ("prior", "correlation"),
    [(priors.Normal(0, 2.5), 0), (priors.Default(adaptive=False), 0.5)],
    ids=["against the first class", "symmetric"],
)
def test_three_classes_in_groups_match_quadrature(prior, correlation, method):
    counts = np.array([[5, 1, 0], [1, 4, 1], [2, 2, 2], [0, 2, 4], [3, 0, 3], [1, 3, 2]])
    g, y = np.indices(counts.shape).reshape(2, -1).repeat(counts.ravel(), axis=1)
    rows = pd.DataFrame({"g": g, "y": np.array([*"abc"])[y]})
    options = SEEDED | {"prior": prior, "group_prior": priors.HalfNormal(0.7), "method": method}
    fit = pml.fit("y ~ (1 | g)", rows, **options)

    covariance = np.array([[1, correlation], [correlation, 1]])
    nodes, weights = special.roots_hermitenorm(18)
    effects = np.dstack(np.meshgrid(nodes, nodes)).reshape(-1, 2) @ np.linalg.cholesky(covariance).T
    weights = np.outer(weights, weights).ravel() / (2 * np.pi)

    def log_density(points):
        """The sd has both signs, which spares the grid an edge."""
        eta = points[..., None, :2] + points[..., None, 2:] * effects
        each = eta @ counts[:, 1:].T - 6 * np.log1p(np.exp(eta).sum(axis=-1, keepdims=True))
        intercepts = stats.multivariate_normal.logpdf(points[..., :2], cov=2.5**2 * covariance)
        sd = stats.norm.logpdf(points[..., 2], 0, 0.7)
        return np.log(weights @ np.exp(each)).sum(axis=-1) + intercepts + sd

    exact = Quadrature(log_density, *[np.linspace(-4, 4, 17)] * 3)
    for j in range(2):
        assert_expectation(fit.draws["beta"][..., j, 0], exact.mean(j))
        assert_expectation((fit.draws["beta"][..., j, 0] - exact.mean(j)) ** 2, exact.sd(j) ** 2)
    assert_expectation(fit.draws["sd(g)"] ** 2, exact.sd(2) ** 2)
    assert_evidence(fit, exact.log_evidence)
