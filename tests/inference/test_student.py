"""Student errors with few rows for each coefficient, and with several modes."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from support import assert_expectation, assert_means

import pmlcore as pml
from pmlcore.priors import HalfNormal, Normal

PRIORS = {"family": "student", "prior": Normal(0, 20), "scale_prior": HalfNormal(2), "seed": 1}


def by_level(table, cut):
    """E sigma, and each level's P(mean > cut). Given sigma and df the levels are independent."""
    sigma = np.geomspace(0.1, 12, 40)[:, None]
    df, means = np.geomspace(0.1, 500, 24), np.linspace(-25, 55, 801)[:, None, None]
    logs = stats.halfnorm.logpdf(sigma, 0, 2) + np.log(sigma) + stats.norm.logpdf(np.log(df / 10))
    above = {}
    for level, rows in table.groupby("g"):
        joint = stats.norm.logpdf(means, 0, 20) + sum(
            n * stats.t.logpdf(y, df, means, sigma) for y, n in zip(rows.y, rows.n, strict=True)
        )
        logs = logs + special.logsumexp(joint, axis=0)
        above[level] = special.softmax(joint, axis=0)[means.ravel() > cut].sum(axis=0)
    mass = special.softmax(logs)
    return (mass * sigma).sum(), {level: (mass * p).sum() for level, p in above.items()}


@pytest.mark.parametrize("repeats", [1, 4])
def test_a_level_whose_rows_disagree_gets_both_modes_by_their_mass(repeats):
    rng = np.random.default_rng(0)
    y = [0.2, 30, -0.3, 0.5, 9, 0.1, 28, *rng.normal(size=8)]
    table = pd.DataFrame({"g": [*"aabbbcc", *"d" * 8], "y": y, "n": 1})
    table.loc[5, "n"], table.loc[7:, "n"] = 2, repeats
    fit = pml.fit("y ~ 0 + g", table, frequency="n", draws=4000, **PRIORS)
    sigma, above = by_level(table, 5.05)
    assert 0.15 < above["a"] < 0.4
    assert_means(fit, {"sigma": sigma})
    for k, level in enumerate("ab"):
        assert_expectation(fit.draws["beta"][..., k] > 5.05, above[level])


@pytest.mark.parametrize(("rows", "columns"), [(60, 30), (24, 20)])
def test_noise_is_not_taken_for_an_exact_fit(rows, columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    summary = pml.fit_arrays(
        X, X[:, 0] + rng.standard_t(5, rows), family="student", seed=1
    ).summary()
    assert summary.loc["sigma", "lower"] < 1 < summary.loc["sigma", "upper"]


def test_paired_rows_give_about_the_paired_estimate():
    rng, pair = np.random.default_rng(0), np.repeat(np.arange(15), 2)
    y = (rng.normal(0, 3, 15)[pair] + np.tile([0, 2], 15) + rng.normal(size=30)).round(1)
    table = pd.DataFrame({"pair": pair, "after": np.tile([0, 1], 15), "y": y})
    found = pml.fit("y ~ after + C(pair)", table, family="student", seed=1).summary().loc["after"]
    gaps = y[1::2] - y[::2]
    assert [found.estimate, found.sd] == pytest.approx([gaps.mean(), stats.sem(gaps)], rel=0.25)


@pytest.mark.parametrize("terms", ["x", "poly(x, 8)"])
def test_an_exact_fit_is_still_refused(terms):
    x = np.random.default_rng(0).normal(size=30)
    with pytest.raises(pml.ModelError, match="reproduce the response exactly"):
        pml.fit(f"y ~ {terms}", {"x": x, "y": 2 * x + (x > 1.3)}, family="student", seed=1)


def test_a_far_value_of_a_predictor_can_be_the_outlier():
    x, noise = np.random.default_rng(0).normal(size=(2, 500))
    table = {"x": np.append(9999, x[1:]), "y": 2 * x + noise}
    found = pml.fit("y ~ x", table, family="student", seed=1).summary().loc["x"]
    assert found.estimate == pytest.approx(2, abs=4 * found.sd)
