"""Leave-one-out in small groups, against densities whose effects are integrated out exactly."""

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


def student(y, eta, sigma, df):
    return stats.t.pdf(0, df) / sigma * (1 + ((y - eta) / sigma) ** 2 / df) ** (-(df + 1) / 2)


def censored(y, eta, sigma):
    return np.where(y > 0, stats.norm.pdf(y, eta, sigma), special.ndtr(-eta / sigma))


def binary(y, eta):
    return special.expit((2 * y - 1) * eta)


def poisson(y, eta):
    return np.exp(y * eta - np.exp(np.minimum(eta, 20)) - special.gammaln(y + 1))


@pytest.mark.parametrize(
    ("family", "grouping", "simulate", "density"),
    [
        ("student", "pair", lambda rng, eta: eta + rng.standard_t(3, ROWS), student),
        (Tobit(lower=0), "pair", lambda rng, eta: rng.normal(eta).clip(0), censored),
        ("logit", "pair", lambda rng, eta: 1 * (rng.logistic(2 * eta) > 0), binary),
        ("poisson", "row", lambda rng, eta: rng.poisson(np.exp(1 + eta / 2)), poisson),
    ],
    ids=["student", "tobit", "logit with frequencies", "poisson in groups of one"],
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
