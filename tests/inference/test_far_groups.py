"""Under Student errors, a far group's rows are either outliers or the sign of a large effect."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from support import SIGMAS, assert_expectation

import pmlcore as pml
from pmlcore.priors import HalfCauchy, HalfNormal, Normal

PRIORS = {"prior": Normal(0, 1e-3), "scale_prior": HalfNormal(2), "group_prior": HalfCauchy(2)}


def with_far_group(levels, distance):
    """Ten rows form a group of their own."""
    rng, rows = np.random.default_rng(0), np.arange(1000)
    g = np.where(rows < 10, levels, rows % levels)
    y = rng.normal(size=levels + 1)[g] + distance * (g == levels) + rng.standard_t(4, len(g))
    return pd.DataFrame({"g": g, "y": y})


def far_prediction(data):
    return pml.fit("y ~ (1 | g)", data, family="student", seed=1).predict(data[:1]).iloc[0]


@pytest.mark.parametrize("distance", [100, 1e5])
def test_a_far_group_among_few_keeps_its_effect(distance):
    data = with_far_group(10, distance)
    found = far_prediction(data)
    assert found.sd < 1
    assert found.estimate == pytest.approx(data.y[:10].median(), abs=2 * found.sd)


def test_a_lone_outlier_does_not_hide_a_far_group():
    data = with_far_group(10, 300)
    data.loc[len(data)] = 77, 1e12
    assert far_prediction(data).estimate == pytest.approx(data.y[:10].median(), abs=1)


def test_a_far_group_among_many_is_outliers():
    """The rows cost about 10 x 4 log(1000) that way, and a wide sd would cost 300 log(58)."""
    assert abs(far_prediction(with_far_group(300, 1000)).estimate) < 1


def small_table(levels, size, sd, last):
    """The last group has the given responses."""
    rng, g = np.random.default_rng(0), np.repeat(np.arange(levels), size)
    y = sd * rng.normal(size=levels)[g] + rng.standard_t(4, len(g))
    return pd.DataFrame({"g": np.append(g, [levels] * len(last)), "y": np.append(y, last)})


def by_quadrature(table, threshold):
    """P(the last effect > threshold) and E log sd, under PRIORS."""
    log_sigma, log_df, log_sd = np.mgrid[-1.2:0.9:0.1], np.mgrid[-1:5.5:0.3], np.mgrid[-6:6:0.15]
    sigma, df = np.exp(log_sigma)[:, None, None], np.exp(log_df)[:, None]
    logs = log_sigma[:, None, None] + stats.halfnorm.logpdf(sigma, 0, 2)
    logs = logs + stats.norm.logpdf(np.log(df), np.log(10))
    logs = logs + log_sd + stats.halfcauchy.logpdf(np.exp(log_sd), 0, 2)
    for _, rows in table.groupby("g")["y"]:
        edges = np.arange(min(rows.min(), 0) - 6, max(rows.max(), 0) + 6, 0.125) // 0.125 / 8
        u, cells = (
            edges[1:] - 1 / 16,
            np.diff(special.ndtr(edges[:, None] / np.exp(log_sd)), axis=0),
        )
        kernel = sum(np.log1p(((y - u) / sigma) ** 2 / df) for y in rows)
        given = (stats.t.pdf(0, df) / sigma) ** len(rows) * np.exp(-(df + 1) / 2 * kernel)
        marginal = given @ cells + 1e-300
        logs, beyond = logs + np.log(marginal), (given * (u > threshold)) @ cells / marginal
    mass = special.softmax(logs)
    return np.sum(mass * beyond), np.sum(mass * log_sd)


@pytest.mark.parametrize(
    ("levels", "size", "sd", "last", "threshold"),
    [
        (10, 5, 1, [99, 100, 101], 50),
        (20, 5, 1, [14, 15, 16], 8),
        (20, 20, 1, [8, 8.5], 4),
        (20, 2, 10, [-5, 15], 5),
    ],
    ids=["two sds", "two nearer sds", "one sd", "a pair that disagrees"],
)
def test_both_modes_are_sampled_by_their_mass(levels, size, sd, last, threshold):
    table = small_table(levels, size, sd, last)
    share, log_sd = by_quadrature(table, threshold)
    assert 0.05 < share < 0.95
    fit = pml.fit("y ~ (1 | g)", table, family="student", seed=1, threads=1, **PRIORS)
    assert_expectation(fit.result.effects[0][..., -1, 0] > threshold, share)
    assert_expectation(np.log(fit.draws["sd(g)"]), log_sd)


def test_modes_have_the_same_shares_when_crossed_terms_are_sampled_apart(monkeypatch):
    table = small_table(10, 5, 1, [29, 30, 31]).assign(h=lambda t: t.index % 4)

    def far(seed):
        fit = pml.fit("y ~ (1 | g) + (1 | h)", table, family="student", seed=seed, **PRIORS)
        assert fit.checks[-1].name == "Shares of the modes"
        return np.mean(fit.result.effects[0][..., -1, 0] > 15)

    together = far(1)
    monkeypatch.setattr("pmlcore.inference.gaussian.blocks.BORDER_COST", -1e9)
    assert far(2) == pytest.approx(together, abs=SIGMAS * 0.015)  # Each share errs by about 0.01.


def test_a_single_draw_still_gets_the_modes_shares():
    table = small_table(10, 5, 1, [99, 100, 101])
    with pytest.warns(pml.FitWarning):
        fit = pml.fit("y ~ (1 | g)", table, family="student", draws=1, chains=1, seed=1, **PRIORS)
    assert fit.draws["sd(g)"].shape == (1, 1)
    assert fit.checks[-1].name == "Shares of the modes"
