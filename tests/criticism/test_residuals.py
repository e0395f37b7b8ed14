"""Every family's are also tested in tests/families/test_contract.py."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from support import SIGMAS, simulated

import pmlcore as pml
from pmlcore.families import BetaBinomial, Gamma, NegativeBinomial, Poisson, Tweedie

ROWS = 2000


def assert_standard_normal(residuals):
    assert stats.kstest(residuals, "norm").pvalue > 1e-4
    assert abs(residuals.var() - 1) < SIGMAS * (2 / len(residuals)) ** 0.5


def responses(seed):
    rng = np.random.default_rng(seed)
    x, g = rng.standard_normal(ROWS), np.arange(ROWS) // 3
    effects = np.random.default_rng(0).standard_normal(ROWS)
    entry, end = rng.uniform(0, 0.3, ROWS), rng.uniform(0.3, 3, ROWS)
    time = rng.weibull(2, ROWS) * np.exp(x / 2)
    late = np.exp(x / 2) * np.hypot(entry * np.exp(-x / 2), rng.weibull(2, ROWS))
    frail = time * np.exp(effects[g // 4] / 2)
    return pd.DataFrame(
        {
            **{"x": x, "g": g, "ward": g // 4, "site": g % 3, "entry": entry},
            "paired": x + effects[g] + rng.standard_normal(ROWS),
            "count": rng.poisson(np.exp(1 + x / 2 + effects[g // 4] / 2)),
            "uneven": rng.normal(x, np.exp(x)),
            "zeros": rng.poisson(np.exp(1 + x / 2)) * (rng.random(ROWS) > special.expit(x)),
            **{"time": np.minimum(time, end), "event": time < end},
            **{"late": np.minimum(late, end), "late_event": late < end},
            **{"frail": np.minimum(frail, end), "frail_event": frail < end},
            **{"before": np.floor(2 * time) / 2, "after": np.ceil(2 * time) / 2},
        }
    )


@pytest.mark.parametrize(
    ("formula", "family", "method"),
    [
        ("paired ~ x + (1 | g)", None, "auto"),
        ("paired ~ x + (1 | g)", None, "reml"),
        ("count ~ x + (1 | ward)", "poisson", "mle"),
        ("uneven ~ x; sigma ~ x", None, "auto"),
        ("zeros ~ x; zero ~ x", "zero_inflated_poisson", "mle"),
        ("Surv(time, event) ~ x", "weibull", "auto"),
        ("Surv(entry, late, late_event) ~ x", "weibull", "mle"),
        ("Surv(before, after, type='interval2') ~ x", "weibull", "mle"),
        ("Surv(time, event) ~ x + strata(site)", "cox", "auto"),
        ("Surv(entry, late, late_event) ~ x", "cox", "mle"),
        ("Surv(after) ~ x", "cox", "mle"),
        ("Surv(frail, frail_event) ~ x + (1 | ward)", "cox", "mle"),
    ],
)
def test_they_are_standard_normal_in_old_rows_and_new(formula, family, method):
    fit = pml.fit(formula, responses(1), family=family, method=method, seed=1)
    assert_standard_normal(fit.residuals())
    assert_standard_normal(fit.residuals(responses(2)))


def test_a_wrong_family_shows():
    assert pml.fit("zeros ~ x", responses(1), family="poisson", seed=1).residuals().var() > 1.5


def test_a_linear_models_are_its_scaled_residuals_on_the_rows_index():
    table = simulated("gaussian").set_axis(np.arange(200)[::-1] * 2)
    table.loc[10, "x"] = np.nan
    fit = pml.fit("y ~ x + z", table, method="mle")
    table.loc[20, "y"] = 25
    expected = (table["y"] - fit.predict(table)["estimate"]) / fit.estimate[-1]
    pd.testing.assert_series_equal(fit.residuals(table), expected.rename("residual"))
    pd.testing.assert_series_equal(
        fit.residuals().drop(20), expected.drop([10, 20]).rename("residual")
    )


def test_a_loaded_fit_gives_the_same_for_its_own_table(tmp_path):
    table = responses(1)[:300]
    fit = pml.fit("count ~ x + (1 | ward)", table, family="poisson", seed=1)
    fit.save(tmp_path / "fit.nc")
    loaded = pml.load(tmp_path / "fit.nc")
    pd.testing.assert_series_equal(loaded.residuals(table), fit.residuals(), atol=1e-4)
    with pytest.raises(pml.DataError, match="holds none of the rows"):
        loaded.residuals()


def test_matched_sets_are_refused():
    fit = pml.fit("Surv(time, event) ~ x + strata(g)", responses(1)[:300], method="mle")
    with pytest.raises(pml.ModelError, match="in 100 strata"):
        fit.residuals()


@pytest.mark.parametrize(
    ("family", "parameters", "exact", "y"),
    [
        (Poisson(), [], stats.poisson(200), [0, 40, 600]),
        (NegativeBinomial(), [50], stats.nbinom(50, 0.2), [0, 20, 900]),
        (Gamma(), [50], stats.gamma(50, scale=4), [10, 900]),
    ],
)
def test_far_tails_keep_their_digits(family, parameters, exact, y):
    found = family.tails(
        np.c_[y], np.ones(()), np.log([[200.0]]), [*map(np.atleast_1d, parameters)]
    )
    np.testing.assert_allclose(found[..., 0], [exact.cdf(y), exact.sf(y)], 1e-8)


@pytest.mark.parametrize("precision", [0.5, 30, 1e5])
def test_the_tails_of_many_trials_are_scipys(precision):
    y, parameters = np.array([0, 50, 150, 560, 600, 650, 1950, 2000]), [[precision], [2000]]
    found = BetaBinomial().tails(
        np.c_[y], np.ones(()), special.logit([[0.3]]), np.array(parameters)
    )
    expected = stats.betabinom(2000, 0.3 * precision, 0.7 * precision).cdf(y)
    np.testing.assert_allclose(found[0, :, 0], expected, atol=1e-5)


def test_the_tails_of_a_sum_of_many_amounts_are_those_of_the_whole_series():
    count, shape, y = 2 * 100**0.5 / 0.01, 1, np.array([90, 99, 100, 108.0])
    n = np.arange(1, 4000)
    expected = special.gammainc(n * shape, y[:, None] * count / 100) @ stats.poisson.pmf(n, count)
    found = Tweedie().tails(np.c_[y], np.ones(()), np.log([[100.0]]), np.array([[0.01], [1.5]]))
    np.testing.assert_allclose(found[0, :, 0], expected, 1e-6)
