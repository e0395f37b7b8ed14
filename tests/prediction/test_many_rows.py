"""The shortcuts for many rows, against plain arithmetic on all the draws."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import pmlcore as pml
from pmlcore.criticism import reweighting
from pmlcore.diagnostics.weights import harmonic_mean
from pmlcore.families import Tobit
from pmlcore.losses import Pinball
from pmlcore.prediction.streaming import Stream

pytestmark = pytest.mark.filterwarnings("ignore::pmlcore.NewGroupWarning")

ROWS, ENDS = 3000, [0.025, 0.975]
RESPONSES = {
    "gaussian": lambda eta, rng: rng.normal(eta),
    "student": lambda eta, rng: eta + rng.standard_t(3, len(eta)),
    "tobit": lambda eta, rng: rng.normal(eta).clip(0),
    "logit": lambda eta, rng: 1 * (rng.logistic(eta - 2) > 0),
    "poisson": lambda eta, rng: rng.poisson(np.exp(eta - 1)),
    "negative_binomial": lambda eta, rng: rng.negative_binomial(2, special.expit(-eta - 5)),
    "ordinal": lambda eta, rng: np.digitize(rng.logistic(eta), [-1, 0, 2]),
    "multinomial": lambda eta, rng: rng.gumbel(np.outer(eta, [0, 1, -1])).argmax(axis=1),
}
CASES = [(name, False) for name in RESPONSES] + [("logit", True), ("negative_binomial", True)]


@cache
def fitted(name, grouped, rows=ROWS):
    """The table has far rows, levels of three rows, and groups of uneven size."""
    rng = np.random.default_rng(1)
    x, z = rng.normal(size=(2, rows))
    z[20:24] = [8, -12, 20, 40]
    f = np.where(np.arange(rows) < 12, 3 + np.arange(rows) // 3, rng.integers(3, size=rows))
    g = (60 * rng.random(rows) ** 2).astype(int)
    eta = 0.7 * x + 0.02 * z + 0.1 * f + grouped * rng.normal(0, 0.5, 60)[g]
    table = pd.DataFrame({"x": x, "z": z, "f": f, "g": g, "y": RESPONSES[name](eta, rng)})
    family = Tobit(lower=0) if name == "tobit" else name
    fit = pml.fit("y ~ x + z + C(f)" + " + (1 | g)" * grouped, table, family=family, seed=1)
    return fit, table


def arithmetic(name, grouped, rows=ROWS):
    """The fit, its table, and SciPy's distribution or the classes' chances (..., row, draw)."""
    fit, table = fitted(name, grouped, rows)
    draws = {k: np.concatenate(v[:, :: fit.result.effects_every]) for k, v in fit.draws.items()}
    X = np.c_[table[["x", "z"]], table["f"].to_numpy()[:, None] == np.arange(1, 7)]
    beta = np.moveaxis(draws["beta"], 0, -1)
    eta = (X if name == "ordinal" else np.c_[np.ones(rows), X]) @ beta
    if grouped:
        effects = np.concatenate(fit.result.effects[0])[..., 0].T
        eta += effects[pd.Index(fit.encoder.groups[0].levels).astype(int).get_indexer(table["g"])]
    match name:
        case "gaussian" | "tobit":
            each = stats.norm(eta, draws["sigma"])
        case "student":
            each = stats.t(draws["df"], eta, draws["sigma"])
        case "poisson":
            each = stats.poisson(np.exp(eta))
        case "negative_binomial":
            each = stats.nbinom(draws["shape"], special.expit(np.log(draws["shape"]) - eta))
        case "logit":
            each = special.expit([-eta, eta])
        case "ordinal":
            below = special.expit(draws["cutpoint"].T[:, None] - eta)
            each = np.diff(below, axis=0, prepend=0, append=1)
        case "multinomial":
            each = special.softmax([0 * eta[0], *eta], axis=0)
    return fit, table, each


def expected_responses(name, each):
    if name == "multinomial":
        return each[each.mean(axis=2).argmax(axis=0), np.arange(each.shape[1])]
    if isinstance(each, np.ndarray):
        return np.tensordot(np.arange(len(each)), each, 1)
    if name == "tobit":
        eta, sigma = each.args
        return eta * special.ndtr(eta / sigma) + sigma * stats.norm.pdf(eta / sigma)
    return each.args[1] if name == "student" else each.mean()


@pytest.mark.slow
@pytest.mark.parametrize(("name", "grouped"), CASES)
def test_predictions_are_the_arithmetic_on_all_draws(name, grouped):
    fit, table, each = arithmetic(name, grouped)
    means, found = expected_responses(name, each), fit.predict(table)
    ends = np.quantile(means, ENDS, axis=1, method="inverted_cdf")
    assert_allclose(found[["lower", "upper"]], ends.T, rtol=1e-8, atol=1e-12)
    if fit.family.log_link:
        low, high = np.quantile(means, [0.25, 0.75], axis=1, method="inverted_cdf")[..., None]
        means = np.minimum(means, high + 20 * (high - low))
    moments = np.c_[means.mean(axis=1), means.std(axis=1)]
    assert_allclose(found[["estimate", "sd"]], moments, rtol=1e-8, atol=1e-12)
    if fit.has_probabilities:
        assert_allclose(fit.predict_proba(table), each.mean(axis=2).T, rtol=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "grouped"), CASES)
def test_few_draws_reweight_a_row_to_within_monte_carlo_error(name, grouped):
    fit, table, each = arithmetic(name, grouped)
    y = table[["y"]].to_numpy()
    if isinstance(each, np.ndarray):
        logs = np.log(each[y[:, 0], np.arange(ROWS)])
    elif fit.family.log_link:
        logs = each.logpmf(y)
    else:
        logs = np.where((name == "tobit") & (y == 0), each.logcdf(0), each.logpdf(y))
    smoothed = harmonic_mean(logs, 4)
    draws = reweighting.PosteriorDraws(fit, plug_in=False)
    rows, response = fit.design.inputs, fit.family.encode(table["y"])
    found = reweighting.reweight(draws, rows, response, 4)
    few = reweighting._from_few(Stream(draws, rows), draws.likelihood(rows, response))
    short = ~np.isnan(few[:, 0])
    assert_allclose(found[:, ~short], smoothed[:, ~short], atol=1e-6)
    assert short.mean() > 0.8
    assert (smoothed[2, short] < 0.5).all()

    weights = np.exp(-logs[short])
    error = weights.std(axis=1) / weights.mean(axis=1) / np.sqrt(logs.shape[1])
    plain = -np.log(weights.mean(axis=1)), np.log((1 / weights).mean(axis=1))
    errors = (found[:2, short] - plain) / error
    assert np.abs(errors).max() < 2
    assert errors.std() < 0.25
    ratios = (weights / weights.mean(axis=1, keepdims=True)).sum(axis=0)
    total_error = ratios.std() / np.sqrt(logs.shape[1])
    assert abs(np.sum(found[0, short] - plain[0])) < total_error


@pytest.mark.parametrize("q", [0.025, 0.5, 0.975])
@pytest.mark.parametrize(
    "case",
    [
        ("poisson", False),
        ("negative_binomial", False),
        ("negative_binomial", True),
        ("negative_binomial", False, 40),
    ],
    ids=str,
)
def test_counts_have_the_quantiles_of_the_mixture_over_all_draws(case, q):
    fit, table, each = arithmetic(*case)
    each = each.dist(*(x[:40] if np.ndim(x) == 2 else x for x in each.args))
    action, _ = fit.decide(table[:40], Pinball(q)).to_numpy().T
    error = np.sqrt(q * (1 - q) / 4000)
    assert (each.cdf(action[:, None]).mean(axis=1) > q - error).all()
    assert (each.cdf(action[:, None] - 1).mean(axis=1) < q + error).all()


@pytest.mark.parametrize("family", ["poisson", "logit"])
def test_large_counts_in_known_and_new_groups(family):
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"g": np.arange(120) // 4, "n": 3000})
    rates = special.expit(rng.normal(0, 0.3, 30))[table["g"]]
    options = {"trials": "n"} if family == "logit" else {}
    table["y"] = rng.binomial(3000, rates) if options else rng.poisson(2000 * rates)
    fit = pml.fit("y ~ 1 + (1 | g)", table, family=family, seed=1, **options)
    new = pd.DataFrame({"g": [0, 1, 99], "n": 3000})
    at = reweighting.PosteriorDraws(fit, plug_in=False)
    eta = at.over_draws(fit.encoder.encode(new, known=True).inputs).eta
    each = stats.binom(3000, special.expit(eta)) if options else stats.poisson(np.exp(eta))
    found = fit.predict(new, of="outcome")
    for q, end in zip(ENDS, ("lower", "upper"), strict=True):
        error = np.sqrt(q * (1 - q) / 4000)
        assert (each.cdf(found[[end]]).mean(axis=1) > q - error).all()
        assert (each.cdf(found[[end]] - 1).mean(axis=1) < q + error).all()
    if options:  # A decision is about one trial.
        return
    action, loss = fit.decide(new, Pinball(0.9)).to_numpy().T
    residuals = each.rvs((50, *eta.shape), rng) - action[:, None]
    losses = np.maximum(0.9 * residuals, -0.1 * residuals)
    assert (np.abs(loss - losses.mean(axis=(0, 2))) < losses.std(axis=(0, 2)) / 4000**0.5).all()
