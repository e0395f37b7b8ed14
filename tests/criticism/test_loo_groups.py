"""Leave-one-out in small groups, against densities whose effects are integrated out exactly."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from support import SIGMAS

import pmlcore as pml
from pmlcore.families import Tobit
from pmlcore.priors import Normal

ROWS = 80
LEAST_ERROR = 0.02  # the Monte Carlo error of a row that keeps its plain weights
MOST_ERROR = 0.12  # and that of a refitted row, as measured over twelve seeds


@pytest.fixture(scope="module")
def table():
    rng, row = np.random.default_rng(0), np.arange(ROWS)
    columns = {"row": row, "pair": row // 2, "four": row // 4, "other": rng.permutation(row // 4)}
    columns |= {"mixed": rng.integers(50, size=ROWS), "x": rng.standard_normal(ROWS)}
    return pd.DataFrame(columns)


def effect(table, column, sd):
    return np.random.default_rng(list(column.encode())).normal(0, sd, ROWS)[table[column]]


def assert_close(fit, logs):
    """`logs` (draw, row) are densities given the other rows and a draw's scales."""
    loo, exact = fit.loo(), np.log(len(logs)) - special.logsumexp(-logs, axis=0)
    assert not len(loo.unreliable) and len(loo.refitted) <= 2
    weights = np.exp(exact - logs)
    errors = np.hypot(weights.std(axis=0) / np.sqrt(len(logs)), LEAST_ERROR)
    assert (abs(loo.pointwise - exact) < SIGMAS * errors).all()
    total_error = np.hypot(weights.sum(axis=1).std() / np.sqrt(len(logs)), LEAST_ERROR * ROWS**0.5)
    assert abs(np.sum(loo.pointwise - exact)) < SIGMAS * total_error


@pytest.mark.parametrize(
    ("terms", "sds", "slope"),
    [
        ("(1 | pair)", {"pair": 2}, 0),
        ("(1 | pair)", {"pair": 1000}, 0),
        ("(1 | mixed)", {"mixed": 3}, 0),
        ("(x | four)", {"four": 3}, 2),
        ("(1 | four/pair)", {"four": 9, "pair": 3}, 0),
        ("(1 | four) + (1 | other)", {"four": 3, "other": 3}, 0),
    ],
    ids=str,
)
def test_gaussian_rows_match_their_conditional_normals(table, terms, sds, slope):
    y = np.random.default_rng(1).standard_normal(ROWS) + table.x * effect(table, "four", slope)
    y = (y + sum(effect(table, *each) for each in sds.items())).to_numpy()
    fit = pml.fit(f"y ~ {terms}", table.assign(y=y), prior=Normal(0, 10), seed=1, threads=1)
    sigmas, logs = fit.draws["sigma"].ravel(), []
    for draw in range(0, len(sigmas), len(sigmas) // 500):
        covariance = 100 + sigmas[draw] ** 2 * np.eye(ROWS)
        for group, roots in zip(fit.design.groups, fit.result.roots, strict=True):
            loadings = group.Z @ roots[np.unravel_index(draw, roots.shape[:2])]
            covariance += loadings @ loadings.T * np.equal.outer(group.codes, group.codes)
        precision = np.linalg.inv(covariance)
        variance = 1 / np.diag(precision)
        logs.append(stats.norm.logpdf(precision @ y * variance, 0, np.sqrt(variance)))
    assert_close(fit, np.array(logs))


@pytest.mark.slow
def test_student_rows_match_quadrature_over_every_parameter(table):
    """One pair's responses lie 11 apart, so weights for its rows have no variance to speak of.

    A reference that reweighted the fit's draws would then miss by more than the fit does.
    """
    y = effect(table, "pair", 2) + np.random.default_rng(1).standard_t(3, ROWS)
    fit = pml.fit("y ~ (1 | pair)", table.assign(y=y), family="student", seed=1, threads=1)
    null_model, eta = fit.model("").null_model, np.linspace(-20, 20, 321)

    def log_half_t(sd, scale):
        return stats.t.logpdf(sd, 3, 0, scale * null_model.unit) + np.log(sd)

    grid = np.meshgrid(np.linspace(-2.6, 1.4, 15), np.geomspace(0.8, 4.5, 15))
    intercept, sd = (axis.ravel() for axis in grid)
    population, heights, logs = stats.norm.pdf(eta[:, None], intercept, sd), [], []
    prior = stats.norm.logpdf(intercept, null_model.centre, 2.5 * null_model.unit)
    for sigma, df in product(np.geomspace(0.2, 2.7, 18), np.geomspace(0.5, 600, 22)):
        each = stats.t.pdf(y[:, None], df, eta, sigma)
        pairs = np.log(each[::2] * each[1::2] @ population + 1e-300)
        noise = log_half_t(sigma, 1) + stats.norm.logpdf(np.log(df / 10))
        heights.append(pairs.sum(axis=0) + prior + log_half_t(sd, 2.5) + noise)
        logs.append(pairs[table.pair] - np.log(each @ population)[table.row ^ 1])
    mass, logs = special.log_softmax(np.concatenate(heights)), np.hstack(logs)
    exact = -special.logsumexp(mass - logs, axis=1)
    variances = np.expm1(special.logsumexp(mass + 2 * (exact[:, None] - logs), axis=1))

    loo, errors = fit.loo(), np.hypot(np.sqrt(variances / 500), LEAST_ERROR).clip(max=MOST_ERROR)
    assert not len(loo.unreliable) and len(loo.refitted) <= 2
    assert (abs(loo.pointwise - exact) < SIGMAS * errors).all()
    assert abs(loo.elpd - exact.sum()) < SIGMAS * np.linalg.norm(errors)


def censored(y, eta, sigma):
    return np.where(y > 0, stats.norm.pdf(y, eta, sigma), special.ndtr(-eta / sigma))


def binary(y, eta):
    return special.expit((2 * y - 1) * eta)


def poisson(y, eta):
    return np.exp(y * eta - np.exp(np.minimum(eta, 20)) - special.gammaln(y + 1))


@pytest.mark.parametrize(
    ("family", "grouping", "simulate", "density"),
    [
        (Tobit(lower=0), "pair", lambda rng, eta: rng.normal(eta).clip(0), censored),
        ("logit", "pair", lambda rng, eta: 1 * (rng.logistic(2 * eta) > 0), binary),
        ("poisson", "row", lambda rng, eta: rng.poisson(np.exp(1 + eta / 2)), poisson),
    ],
    ids=["tobit", "logit with frequencies", "poisson in groups of one"],
)
def test_other_families_match_quadrature(table, family, grouping, simulate, density):
    y = simulate(np.random.default_rng(1), effect(table, grouping, 2))
    counts = 1 + (family == "logit") * (table.row.to_numpy() % 3 == 0)
    rows = table.assign(y=y, g=table[grouping], n=counts)
    fit = pml.fit("y ~ (1 | g)", rows, family=family, frequency="n", seed=1, threads=1)
    z, same, logs = np.linspace(-5, 5, 161), np.equal.outer(*[rows.g.to_numpy()] * 2), []
    draws = np.column_stack([fit.draws[key].ravel() for key in fit.draws])
    for intercept, *parameters, sd in draws[:: len(draws) // 500]:
        each = np.log(density(y[:, None], intercept + sd * z, *parameters) + 1e-300)
        whole = (same * counts) @ each - z**2 / 2
        logs.append(special.logsumexp(whole, axis=1) - special.logsumexp(whole - each, axis=1))
    assert_close(fit, np.array(logs))
