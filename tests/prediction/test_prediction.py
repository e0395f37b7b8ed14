import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from support import SIGMAS, simulated

import pmlcore as pml
from pmlcore.losses import Pinball
from pmlcore.priors import Jeffreys

LINKS = {"gaussian": lambda eta: eta, "probit": special.ndtr, "logit": special.expit}


def fitted(family, rows=60, **options):
    table = simulated(family, rows)
    fit = pml.fit("y ~ x + z", table, family=family, seed=1, **options)
    new = table[:7].set_axis(list("abcdeff"))
    return fit, new, np.c_[np.ones(7), new[["x", "z"]]] @ fit.draws["beta"].reshape(-1, 3).T


@pytest.mark.parametrize("family", LINKS)
def test_the_expected_response_summarizes_the_draws(family):
    fit, new, eta = fitted(family)
    means = LINKS[family](eta)
    interval = np.quantile(means, [0.1, 0.9], axis=1, method="inverted_cdf")
    predicted = fit.predict(new, level=0.8)
    assert_allclose(predicted, np.c_[means.mean(axis=1), means.std(axis=1), interval.T])
    assert predicted.index.equals(new.index)
    assert list(predicted) == ["estimate", "sd", "lower", "upper"]


@pytest.mark.parametrize("family", ["probit", "logit"])
def test_probabilities_and_log_density_of_classes(family):
    fit, new, eta = fitted(family)
    p = LINKS[family](eta).mean(axis=1)
    assert_allclose(fit.predict_proba(new)[[0, 1]], np.c_[1 - p, p])
    assert_allclose(fit.log_density(new), np.log(np.where(new["y"], p, 1 - p)))
    at_mean = LINKS[family](eta.mean(axis=1))
    assert_allclose(fit.predict_proba(new, plug_in=True)[1], at_mean)


def test_a_new_outcome_follows_the_mixture_of_normals():
    fit, new, eta = fitted("gaussian", rows=12)
    each = stats.norm(eta, fit.draws["sigma"].ravel())
    assert_allclose(fit.log_density(new), np.log(each.pdf(new[["y"]]).mean(axis=1)))
    predicted = fit.predict(new, of="outcome")
    assert_allclose(predicted["sd"] ** 2, each.var().mean(axis=1) + eta.var(axis=1))
    below = each.cdf(predicted[["lower"]]).mean(axis=1)
    assert_allclose(below, 0.025, atol=SIGMAS * np.sqrt(0.025 * 0.975 / 4000))
    narrow = fit.predict(new, of="outcome", plug_in=True)
    assert_allclose(narrow["upper"] - narrow["estimate"], 1.959964 * fit.estimate[-1], rtol=1e-6)


@pytest.mark.parametrize("of", ["mean", "outcome"])
def test_a_row_is_predicted_alike_alone_and_in_company(of):
    fit, _, _ = fitted("gaussian")
    table = simulated("gaussian", 300, seed=5)
    table.loc[[0, 77], "x"] = np.nan
    together = fit.predict(table, of=of)
    assert together.isna().all(axis=1).to_numpy().nonzero()[0].tolist() == [0, 77]
    assert_allclose(fit.predict(table[250:251], of=of), together[250:251])
    assert fit.predict(table[:0], of=of).shape == (0, 4)


@pytest.mark.parametrize(
    ("loss", "cost"),
    [
        ("squared", lambda r: r**2),
        ("absolute", np.abs),
        (Pinball(0.9), lambda r: np.maximum(0.9 * r, -0.1 * r)),
    ],
)
def test_decisions_about_a_number_minimize_the_expected_loss(loss, cost):
    exact, new, _ = fitted("gaussian", rows=12, prior=Jeffreys(), method="exact")
    grid = np.linspace(-40, 40, 40_001)
    mass = np.exp(exact.log_density(new[:1].loc[["a"] * len(grid)].assign(y=grid))) * 0.002
    best = optimize.minimize_scalar(lambda action: cost(grid - action) @ mass, (-1, 1))
    assert_allclose(exact.decide(new, loss).iloc[0], [best.x, best.fun], atol=2e-3)

    sampled, _, _ = fitted("gaussian", rows=12, prior=Jeffreys(), draws=25_000)
    error = np.sqrt((cost(grid - best.x) - best.fun) ** 2 @ mass / 50_000)
    action, expected = sampled.decide(new, loss).iloc[0]
    assert_allclose([cost(grid - action) @ mass, expected], best.fun, atol=SIGMAS * error)


def test_decisions_about_a_class_take_the_cheapest_action():
    fit, new, eta = fitted("logit")
    new.loc["b", "x"] = np.nan
    costs = pd.DataFrame({"lend": [4, 0], "refuse": [0, 1], "ask": [0.4, 0.4]}, index=[1, 0])
    p = special.expit(eta).mean(axis=1)
    expected = pd.DataFrame({"lend": 4 * p, "refuse": 1 - p, "ask": 0.4}).drop(1)
    decided = fit.decide(new, costs)
    assert decided.loc["b"].isna().all()
    assert list(decided["action"].dropna()) == list(expected.idxmin(axis=1))
    assert_allclose(decided["expected_loss"].dropna(), expected.min(axis=1))


def test_memory_never_holds_rows_times_draws():
    fit, _, _ = fitted("gaussian", threads=2)
    table = simulated("gaussian", 10_000)
    tracemalloc.start()
    fit.predict(table, of="outcome"), fit.log_density(table), fit.decide(table, "absolute")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 10_000 * 4000 / 15


def test_mistakes_are_named():
    fit, new, _ = fitted("gaussian")
    with pytest.raises(pml.ModelError, match="has no classes"):
        fit.predict_proba(new)
    with pytest.raises(pml.ModelError, match='"mean", "outcome", "link"'):
        fit.predict(new, of="response")
    with pytest.raises(pml.ModelError, match="such as 0.95, not 95"):
        fit.predict(new, level=95)
