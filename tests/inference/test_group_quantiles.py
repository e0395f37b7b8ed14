"""Quantiles with group terms: coverage and bias, where the truth is known."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from support import SIGMAS

import pmlcore as pml
from pmlcore.families import Quantile

pytestmark = pytest.mark.filterwarnings("ignore:The fit failed its checks")


def fit(table, q, seed=1):
    options = {"draws": 300, "chains": 1, "threads": 1, "seed": seed}
    return pml.fit("y ~ x + (1 | g)", table, family=Quantile(q), **options)


def normal_scores(count):
    return stats.norm.ppf((np.arange(count) + 0.5) / count)


@pytest.mark.slow
def test_intervals_cover_the_best_line_through_a_curve_with_uneven_spread():
    x, noise = np.meshgrid(*[normal_scores(400)] * 2)
    y = np.exp(x + noise / 2)
    best = optimize.minimize(lambda b: np.abs(y - b[0] - b[1] * x).mean(), [1, 1], method="Powell")
    g, scores = np.arange(400) % 16, []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        x, noise = rng.standard_normal((2, len(g)))
        y = np.exp(x + noise / 2) + rng.standard_normal(16)[g]
        slope = fit(pd.DataFrame({"g": g, "x": x, "y": y}), 0.5, seed).summary().loc["x"]
        scores.append((slope.estimate - best.x[1]) / slope.sd)
    # Intervals that cover 75% of the time would give 2.9.
    assert np.mean(np.square(scores)) == pytest.approx(1, abs=SIGMAS * np.sqrt(2 / len(scores)))


def test_effects_cover_in_quiet_groups_and_in_noisy_ones():
    rng, g = np.random.default_rng(0), np.arange(5000) % 200
    effects, x = rng.standard_normal(200), rng.standard_normal(len(g))
    y = effects[g] + np.where(g % 2, 2.4, 0.4) * rng.standard_normal(len(g))
    found = fit(pd.DataFrame({"g": g, "x": x, "y": y}), 0.5).predict(
        {"g": g[:200], "x": 0 * x[:200]}
    )
    covered = ((found.lower < effects) & (effects < found.upper)).to_numpy()
    assert min(covered[::2].mean(), covered[1::2].mean()) > 0.95 - SIGMAS * np.sqrt(
        0.05 * 0.95 / 100
    )


@pytest.mark.parametrize(("q", "size", "noise"), [(0.5, 4, stats.expon), (0.9, 10, stats.t(3))])
def test_many_small_groups_leave_no_bias_beyond_the_interval(q, size, noise):
    rng, g = np.random.default_rng(0), np.arange(1500 * size) // size
    y = normal_scores(1500)[g] + noise.rvs(size=len(g), random_state=rng)
    found = fit(pd.DataFrame({"g": g, "x": rng.standard_normal(len(g)), "y": y}), q).summary()
    for name, truth in ("Intercept", noise.ppf(q)), ("x", 0), ("sd(g)", 1):
        assert abs(found.estimate[name] - truth) < SIGMAS * found.sd[name] < 0.5


@pytest.mark.parametrize(
    ("q", "sizes", "needed"),
    [
        (0.95, [5] * 100, 15),
        (0.05, [5] * 100, 15),
        (0.5, [2] * 100, 3),
        (0.5, [1] * 200 + [900], 3),
    ],
)
def test_groups_that_are_too_small_are_refused(q, sizes, needed):
    g = np.repeat(np.arange(len(sizes)), sizes)
    x, y = np.random.default_rng(0).standard_normal((2, len(g)))
    with pytest.raises(pml.ModelError, match=f"groups of g are too small .* about {needed} rows"):
        fit(pd.DataFrame({"g": g, "x": x, "y": y}), q)


def test_a_median_among_tied_ratings_stays_on_them():
    rng = np.random.default_rng(0)
    y = rng.choice([2, 3, 4, 5, 6], 600, p=[0.05, 0.1, 0.2, 0.35, 0.3])
    found = fit(
        pd.DataFrame({"g": np.arange(600) % 12, "x": rng.integers(2, size=600), "y": y}), 0.5
    )
    assert found.estimate[:2] == pytest.approx([5, 0], abs=0.02)


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x + (1 | g)"])
def test_a_far_quantile_that_misses_a_curve_has_the_sandwich_sd(formula):
    """By symmetry the best line through x^2 + noise is level."""
    rows, x = 5000, normal_scores(5000)
    level = optimize.brentq(lambda b: stats.norm.cdf(b - x**2).mean() - 0.9, 0, 10)
    below, density = stats.norm.cdf(level - x**2), stats.norm.pdf(level - x**2)
    expected = np.sqrt(x**2 @ (0.01 * below + 0.81 * (1 - below))) / (x**2 @ density)
    y = x**2 + np.random.default_rng(0).standard_normal(rows)
    table = pd.DataFrame({"g": np.arange(rows) % 10, "x": x, "y": y})
    found = pml.fit(formula, table, family=Quantile(0.9), draws=500, chains=1, seed=1).summary()
    # A variance of q (1 - q) in every row would give half of it.
    assert found.sd["x"] == pytest.approx(expected, rel=2 * rows**-0.25)
