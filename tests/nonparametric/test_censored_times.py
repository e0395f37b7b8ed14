"""Curves and scores of censored times, against their definitions written as loops."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from pmlcore.design import Times
from pmlcore.nonparametric import (
    censoring_weights,
    concordance,
    concordant_pairs,
    horizon,
    log_rank,
    survival_curve,
)


def watched(time, event, entry=-np.inf):
    time = np.asarray(time, dtype=float)
    return Times(np.broadcast_to(entry, time.shape) * 1.0, time, np.where(event, time, np.inf))


def tied(rng, rows=150, delayed=True):
    entry = rng.integers(0, 6, rows) * delayed
    return watched(entry + rng.integers(1, 12, rows), rng.random(rows) < 0.6, entry)


def inspected(rng, rows, exact=0.2, digits=1):
    """Exact times, and others that are censored on the left, on the right or on both sides."""
    time, visit = rng.weibull(1.5, rows).round(digits) + 0.1, rng.random(rows).round(digits)
    visits = np.array([np.full(rows, -np.inf), visit + 0.1, visit + 0.6, np.full(rows, np.inf)])
    after, seen = (visits < time).sum(axis=0), rng.random(rows) < exact
    ends = (np.where(seen, time, visits[k, np.arange(rows)]) for k in (after - 1, after))
    return Times(np.full(rows, -np.inf), *ends)


def test_the_curve_and_its_interval_are_scipys():
    times = tied(np.random.default_rng(1), delayed=False)
    expected = stats.ecdf(stats.CensoredData.right_censored(times.lower, ~times.happened)).sf
    found = survival_curve(times).at(grid := np.arange(1, 11, 0.5), level=0.9)
    interval = expected.confidence_interval(0.9, method="log-log")
    assert_allclose(found["survival"], expected.evaluate(grid))
    assert_allclose(found["lower"], interval.low.evaluate(grid))
    assert_allclose(found["upper"], interval.high.evaluate(grid))


def test_a_row_is_at_risk_only_after_its_entry():
    times = tied(np.random.default_rng(2))
    grid = np.arange(1.0, 14)
    at_risk = np.array([np.sum((times.entry < t) & (t <= times.lower)) for t in grid])
    events = np.array([np.sum(times.upper == t) for t in grid])
    found = survival_curve(times).at(grid)
    assert_allclose(found["at_risk"], at_risk)
    assert_allclose(found["survival"], np.cumprod(1 - events / at_risk))


def test_without_censoring_the_summaries_are_the_samples():
    time = np.random.default_rng(3).exponential(size=40)
    curve = survival_curve(watched(time, True))
    assert curve.median()[0] == pytest.approx(np.median(time))
    capped = np.minimum(time, 1.0)
    assert_allclose(curve.restricted_mean(1.0), [capped.mean(), capped.std() / np.sqrt(40)])


def test_nothing_is_stated_past_the_last_follow_up():
    curve = survival_curve(watched([1, 2, 3], [True, False, False]))
    assert curve.at([0, 3, 3.1])["survival"].tolist() == pytest.approx(
        [1, 2 / 3, np.nan], nan_ok=True
    )
    assert np.isnan([curve.median()[0], *curve.restricted_mean(4)]).all()


def test_the_log_rank_test_is_scipys():
    rng = np.random.default_rng(4)
    times, group = tied(rng, delayed=False), rng.random(150) < 0.4
    samples = [
        stats.CensoredData.right_censored(times.lower[rows], ~times.happened[rows])
        for rows in (group, ~group)
    ]
    expected = stats.logrank(*samples)
    assert_allclose(log_rank(times, group), [expected.statistic**2, 1, expected.pvalue])


def test_frequencies_are_repeated_rows():
    rng = np.random.default_rng(5)
    counts, risk = rng.integers(1, 4, 150), rng.integers(0, 3, 150)
    for times in inspected(rng, 150), tied(rng):
        written = Times(*(np.repeat(column, counts) for column in times))
        assert_allclose(
            *(c.at([1, 4]) for c in (survival_curve(times, counts), survival_curve(written)))
        )
        assert concordance(times, risk, counts) == concordance(written, np.repeat(risk, counts))
        assert horizon(times, counts) == horizon(written)
    assert_allclose(log_rank(times, risk, counts), log_rank(written, np.repeat(risk, counts)))
    weights = np.repeat(censoring_weights(times, 7, counts), counts)
    assert_allclose(weights, censoring_weights(written, 7))


@pytest.mark.parametrize("exact", [0, 0.3])
def test_turnbulls_estimate_is_where_plain_em_ends(exact):
    times = inspected(np.random.default_rng(6), 80, exact)
    ends = np.unique(np.append(times.lower, times.upper))[1:]
    lower, upper = times.lower[:, None], times.upper[:, None]
    covers = ((lower < ends) & (ends <= upper)) | ((lower == ends) & (ends == upper))
    mass = np.full(len(ends), 1 / len(ends))
    for _ in range(30_000):
        mass *= (1 / (covers @ mass)) @ covers / 80
    found = survival_curve(times).at(ends[:-1])
    assert_allclose(found["survival"], 1 - mass.cumsum()[:-1], atol=1e-4)


def test_turnbulls_estimate_of_current_status_is_isotonic_regression():
    from scipy.optimize import isotonic_regression

    rng = np.random.default_rng(7)
    visit = np.sort(rng.uniform(0, 3, 20_000))
    happened = rng.exponential(size=len(visit)) < visit
    ends = np.where(happened, -np.inf, visit), np.where(happened, visit, np.inf)
    found = survival_curve(Times(np.full(len(visit), -np.inf), *ends)).at(visit)
    assert_allclose(1 - found["survival"], isotonic_regression(happened).x, atol=1e-5)


@pytest.mark.parametrize("make", [tied, inspected])
def test_concordant_pairs_are_those_of_a_double_loop(make):
    rng = np.random.default_rng(8)
    times, risk, strata = make(rng, 150), rng.integers(0, 20, 150), rng.integers(0, 3, 150)
    expected = np.zeros((2, 150))
    for i in np.flatnonzero(times.happened):
        for j in np.flatnonzero((strata == strata[i]) & (times.entry < times.upper[i])):
            gap = times.lower[j] - times.upper[i]
            if gap > 0 or (gap == 0 and not times.exact[j]):
                expected[:, [i, j]] += [[1], [(1 + np.sign(risk[i] - risk[j])) / 2]]
    assert_allclose(concordant_pairs(times, risk, strata=strata), expected)


def test_censoring_weights_give_back_the_kaplan_meier_curve():
    times = tied(np.random.default_rng(9), delayed=False)
    for time in 3, 6.5, 11:
        weights = censoring_weights(times, time)
        assert weights.mean() == pytest.approx(1)
        survival = survival_curve(times).at(time)["survival"].item()
        assert np.mean(weights * (times.upper > time)) == pytest.approx(survival)


def test_censoring_weights_recover_the_uncensored_brier_score_after_delayed_entry():
    rng, rows = np.random.default_rng(10), 200_000
    entry, rate = rng.uniform(0, 1.5, rows), rng.lognormal(size=rows)
    time, lost = entry + rng.exponential(1 / rate), entry + rng.exponential(1, rows)
    errors = (entry < 1) * ((time <= 1) + np.expm1(-rate * (1 - entry).clip(0))) ** 2
    weights = censoring_weights(watched(np.minimum(time, lost), time <= lost, entry), 1)
    differences = (weights - 1) * errors
    assert abs(differences.mean()) < 4.5 * differences.std() / np.sqrt(rows)


@pytest.mark.parametrize(
    ("scale", "end", "expected"),
    [(300, np.inf, 200), (0.004, np.inf, 0.0025), (200, 52, 50), (1e4, 365, 250), (8, 30, 5)],
)
def test_the_horizon_is_round_and_near_the_median_or_the_end(scale, end, expected):
    time = stats.expon(scale=scale).ppf(np.linspace(0.0005, 0.9995, 1000))
    assert horizon(watched(np.minimum(time, end), time <= end)) == expected


def test_the_horizon_on_a_scale_of_age_ignores_the_first_few_rows():
    entry = np.append(40, np.linspace(60, 80, 500))
    time = entry + np.append(1, np.random.default_rng(11).uniform(0, 18, 500))
    assert horizon(watched(time, True, entry)) in (70, 80)
