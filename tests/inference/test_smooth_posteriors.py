"""Smooths and Gaussian processes against their true kernels, which know nothing of our bases."""

import numpy as np
import pandas as pd
import pytest
from linear_posteriors import (
    SPLINE_VARIANCE,
    LinearPosterior,
    assert_evidence,
    gram,
    half_t,
    least_ess,
    spline_kernel,
    spline_sd,
)
from scipy import special, stats
from support import SIGMAS, assert_expectation

import pmlcore as pml
from pmlcore.families import Gaussian
from pmlcore.priors import HalfNormal, Normal

OPTIONS = {"prior": Normal(0, 1), "seed": 1, "threads": 1}
SIGMA = {"sigma": stats.halfnorm.logpdf}
NOISE = 0.3
KERNELS = {
    "squared_exponential": lambda r: np.exp(-(r**2) / 2),
    "matern52": lambda r: (1 + 5**0.5 * r + 5 * r**2 / 3) * np.exp(-(5**0.5) * r),
    "matern32": lambda r: (1 + 3**0.5 * r) * np.exp(-(3**0.5) * r),
}


def noisy(mean, **columns):
    return pd.DataFrame(columns).assign(y=np.random.default_rng(0).normal(mean, NOISE), sd=NOISE)


def length_prior(x):
    return stats.lognorm(1, scale=0.2 * np.ptp(x)).logpdf


def both_samplers(formula, table, **options):
    """Sigma is half-normal, unless the family knows it."""
    options = OPTIONS | (options or {"scale_prior": HalfNormal(1)})
    fits = [pml.fit(formula, table, method=method, **options) for method in ("auto", "gibbs")]
    assert [fit.method for fit in fits] == ["independence", "sweeps"]
    return fits


def assert_exact(fits, table, covariance, priors, **options):
    exact = LinearPosterior(fits[0], table["y"], covariance, priors, **options)
    for fit in fits:
        exact.assert_draws(fit, table)
        assert_evidence(fit, exact.log_evidence)
    exact.assert_loo(fits[0])


@pytest.fixture(scope="module")
def wave():
    """The gaps are uneven, but none is so wide that the spline is stiffened in it."""
    x = np.random.default_rng(1).uniform(0.02, 0.14, 36).cumsum()
    return noisy(np.sin(3 * x), x=x)


def test_a_knot_at_every_row_gives_the_smoothing_spline(wave):
    lines, kernel = 1 + gram(wave.x - wave.x.mean()), spline_kernel(wave.x.to_numpy())
    priors = SIGMA | {"sd(s(x, k=36))": spline_sd(wave.y)}
    fits = both_samplers("y ~ s(x, k=36)", wave)
    assert_exact(fits, wave, lambda _, sd: lines + sd**2 * kernel, priors)


def test_a_cycle_has_the_bernoulli_polynomial_for_its_kernel():
    hour = np.arange(48.0)
    table = noisy(np.exp(np.sin(hour * np.pi / 12)), hour=hour)
    lag = np.subtract.outer(hour, hour) / 24 % 1
    kernel = 1 - 30 * (lag * (1 - lag)) ** 2
    priors = SIGMA | {"sd(s(hour, period=24))": spline_sd(table.y)}
    fits = both_samplers("y ~ s(hour, period=24)", table)
    assert_exact(fits, table, lambda _, sd: 1 + sd**2 * kernel, priors)


def test_each_level_has_its_own_curve_and_sd():
    x, b = np.tile(np.linspace(-1, 1, 16), 2), np.repeat([0, 1], 16)
    table = noisy(np.where(b, 3 * x**2, np.sin(4 * x)), x=x, f=np.where(b, "b", "a"))
    lines, kernel = 1 + gram(b, x * b, x * (1 - b)), spline_kernel(x[:16])
    fits = both_samplers("y ~ f + s(x, by=f)", table)
    priors = SIGMA | dict.fromkeys([k for k in fits[0].draws if "sd(" in k], spline_sd(table.y))
    assert_exact(
        fits, table, lambda _, *sds: lines + np.kron(np.diag(np.square(sds)), kernel), priors
    )


def test_a_surface_adds_the_two_inputs_penalties():
    grid = np.linspace(-1, 1, 6)
    x, z = (each.ravel() for each in np.meshgrid(grid, 2 * grid, indexing="ij"))
    table = noisy(2 * np.sin(3 * x) * np.cos(z) + z**2 / 2, x=x, z=z)
    # The product of two functions whose mean squares are 1 has a mean square of 1.
    penalty = np.linalg.pinv(spline_kernel(grid), 1e-10, hermitian=True)
    sizes, axes = np.linalg.eigh(penalty)
    axes, sizes = np.kron(axes, axes), sizes * (sizes > 1e-10)
    lines = 1 + gram(x, z, x * z)

    def covariance(along_x, along_z):
        precisions = np.add.outer(sizes / along_x**2, sizes / along_z**2).ravel() / 6
        return lines + axes / np.where(precisions, precisions, np.inf) @ axes.T

    fits = both_samplers("y ~ s(x, z)", table, family=Gaussian(known_sd="sd"))
    priors = {f"sd(s(x, z): {name})": spline_sd(table.y) for name in "xz"}
    assert_exact(fits, table, covariance, priors, noise=NOISE)


@pytest.mark.slow
@pytest.mark.parametrize("kernel", KERNELS)
def test_a_process_has_its_kernel_within_and_beyond_the_rows(wave, kernel):
    term, table = f"gp(x, kernel='{kernel}')", pd.concat([wave, pd.DataFrame({"x": [-0.2, 3.5]})])
    distances = np.abs(np.subtract.outer(*[table.x.to_numpy()] * 2))
    fit = pml.fit(f"y ~ {term}", wave, scale_prior=HalfNormal(1), **OPTIONS)
    amplitude, length = (key for key in fit.draws if "gp(" in key)
    priors = SIGMA | {amplitude: half_t(2.5 * wave.y.std()), length: length_prior(wave.x)}
    assert_exact(
        [fit], table, lambda _, a, length: 1 + a**2 * KERNELS[kernel](distances / length), priors
    )


@pytest.mark.slow
def test_a_process_of_two_inputs_has_a_length_scale_for_each():
    x, z = np.random.default_rng(1).uniform(0, 1, (2, 50)) * [[1], [10]]
    table = noisy(3 * np.sin(5 * x) * np.cos(z / 3), x=x, z=z)
    squares = np.dstack([np.subtract.outer(each, each) ** 2 for each in (x, z)])
    fit = pml.fit("y ~ gp(x, z)", table, family=Gaussian(known_sd="sd"), **OPTIONS)
    priors = {"amplitude(gp(x, z))": half_t(2.5 * table.y.std())}
    priors |= {f"lengthscale(gp(x, z): {name})": length_prior(table[name]) for name in "xz"}

    def covariance(amplitude, *lengths):
        return 1 + amplitude**2 * np.exp(-squares @ np.power(lengths, -2) / 2)

    assert_exact([fit], table, covariance, priors, noise=NOISE)


@pytest.mark.parametrize("method", ["auto", "gibbs"])
def test_a_logit_curve_matches_importance_sampling(method):
    x, wins, tries = np.linspace(-1, 1, 6), np.array([2, 9, 14, 8, 3, 6]), 16
    table = pd.DataFrame({"x": x.repeat(tries), "y": (np.arange(tries) < wins[:, None]).ravel()})
    rng, count = np.random.default_rng(0), 200_000
    proposal = stats.t(8, special.logit(wins / tries), 0.7)
    eta, sd = proposal.rvs((count, 6), rng), np.sqrt(SPLINE_VARIANCE.rvs((count, 1), rng))
    # The lines and the kernel span different directions, so the same axes serve every sd.
    lines, kernel = 1 + gram(x), spline_kernel(x)
    axes = np.linalg.eigh(lines + kernel).eigenvectors
    variances = np.diag(axes.T @ lines @ axes) + sd**2 * np.diag(axes.T @ kernel @ axes)
    each = wins * eta - tries * np.logaddexp(0, eta)
    logs = each + stats.norm.logpdf(eta @ axes, 0, np.sqrt(abs(variances))) - proposal.logpdf(eta)
    weights = special.softmax(logs := logs.sum(axis=1))

    fit = pml.fit("y ~ s(x)", table, method=method, **OPTIONS)
    effective = 1 / (weights @ weights)
    assert effective > 2 * least_ess(fit)
    assert_expectation(np.log(fit.draws["sd(s(x))"]), weights @ np.log(sd[:, 0]))
    assert_evidence(fit, special.logsumexp(logs) - np.log(count), effective**-0.5)
    mean, predicted = weights @ eta, fit.predict(table[::tries], of="link")
    spread, error = (
        np.sqrt(weights @ (eta - mean) ** 2),
        (1 / least_ess(fit) + 1 / effective) ** 0.5,
    )
    assert np.abs((predicted["estimate"] - mean) / spread).max() < SIGMAS * error
    assert np.abs(predicted["sd"] / spread - 1).max() < SIGMAS * error
    odds_against = np.where(table.y, *(np.repeat(weights @ np.exp(e), tries) for e in (-eta, eta)))
    gaps = fit.loo().pointwise + np.log1p(odds_against)
    assert np.abs(gaps / spread.repeat(tries)).max() < SIGMAS * error


@pytest.mark.parametrize("term", ["s(x)", "gp(x)"])
def test_the_prior_predictive_has_the_kernel(wave, term):
    rng, count, x = np.random.default_rng(0), 20_000, wave.x.to_numpy()
    drawn = pml.fit(f"y ~ {term}", wave, scale_prior=HalfNormal(0.2), **OPTIONS)
    drawn = drawn.prior_predictive(count, seed=0)
    sigma = 0.2 * rng.standard_normal(count)
    squares = SPLINE_VARIANCE if term == "s(x)" else stats.f(1, 3, scale=2.5**2)
    sd = wave.y.std() * np.sqrt(squares.rvs(count, rng))
    lengths = rng.lognormal(np.log(0.2 * np.ptp(x)), 1, (count, 1, 1))
    for rows, contrast in ([0], [1]), ([10, 16], [1, -1]), ([0, 18, 35], [1, -2, 1]):
        if term == "s(x)":
            kernel, lines = spline_kernel(x)[np.ix_(rows, rows)], 1 + gram(x[rows] - x.mean())
        else:
            kernel = KERNELS["squared_exponential"](np.subtract.outer(x[rows], x[rows]) / lengths)
            lines = np.ones((len(rows), len(rows)))
        variances = sd**2 * (kernel @ contrast @ contrast) + lines @ contrast @ contrast
        expected = rng.normal(0, np.sqrt(variances + sigma**2 * np.dot(contrast, contrast)))
        assert stats.ks_2samp(drawn[:, rows] @ contrast, expected).pvalue > 1e-5
