"""Fast waves in noise, which may also be taken for a slow curve, against whole kernel matrices."""

import numpy as np
import pytest
from linear_posteriors import half_t, spline_kernel, spline_sd
from scipy import special, stats
from support import SIGMAS

import pmlcore as pml
from pmlcore.formula.transforms.resolution import Resolution
from pmlcore.inference.groups.strata import MAX_ERROR
from pmlcore.priors import Flat


def waves(rows, height, frequency):
    rng = np.random.default_rng(0)
    x = (np.arange(rows) + rng.uniform(0.2, 0.8, rows)) / rows
    return {"x": x, "y": rng.normal(height * np.sin(frequency * x))}


def restricted(y, kernel, free, sds, sigmas):
    """The log likelihood of what the `free` columns leave of y, as (sd, sigma)."""
    rest = np.linalg.qr(free, mode="complete").Q[:, free.shape[1] :]
    sizes, axes = np.linalg.eigh(rest.T @ kernel @ rest)
    variances = sds[:, None, None] ** 2 * sizes.clip(0) + sigmas[:, None] ** 2
    return -np.sum(np.log(variances) + (y @ rest @ axes) ** 2 / variances, axis=-1) / 2


SDS, SIGMAS_TRIED = np.geomspace(1e-6, 300, 200), np.geomspace(0.6, 2, 40)


def of_spline(table):
    x, y = table.values()
    return restricted(y, spline_kernel(x), np.vander(x, 2), SDS, SIGMAS_TRIED)


def with_priors(heights, y, sd_prior):
    """The log density of the log sd, with sigma integrated out."""
    noise = half_t(y.std(ddof=1))(SIGMAS_TRIED) + np.log(SIGMAS_TRIED)
    return special.logsumexp(heights + noise, axis=-1) + sd_prior(SDS) + np.log(SDS)


def test_a_spline_s_two_modes_get_their_shares():
    table = waves(100, 1.45, 45)
    mass = special.softmax(with_priors(of_spline(table), table["y"], spline_sd(table["y"])))
    exact = mass[SDS > 4].sum()
    assert 0.1 < exact < 0.9
    fit = pml.fit("y ~ s(x, k=100)", table, prior=Flat(), seed=1)
    assert fit.checks[-1].name == "Shares of the modes"
    share = np.mean(fit.draws["sd(s(x, k=100))"] > 4)
    assert abs(share - exact) < SIGMAS * MAX_ERROR


@pytest.mark.parametrize(("height", "is_line"), [(1.2, True), (1.45, False)])
def test_reml_finds_the_higher_of_a_spline_s_two_maxima(height, is_line):
    table = waves(100, height, 45)
    profile = of_spline(table).max(axis=1)
    line, curve = profile[SDS < 1].max(), profile[SDS > 4].max()
    assert min(line, curve) > profile[(SDS > 1) & (SDS < 4)].min() and (line > curve) == is_line
    (edf,) = pml.fit("y ~ s(x, k=100)", table, method="reml").edf.values()
    assert edf < 2 if is_line else edf > 15


@pytest.mark.parametrize("method", ["auto", "reml"])
def test_a_process_finds_weak_waves_that_its_first_basis_lacks(method):
    x, y = (table := waves(200, 0.95, 60)).values()
    lengths, gaps = np.geomspace(0.004, 2, 20), np.subtract.outer(x, x)
    kernels = (np.exp(-((gaps / length) ** 2) / 2) for length in lengths)
    heights = [restricted(y, each, np.vander(x, 1), SDS[::2], SIGMAS_TRIED) for each in kernels]
    densities = with_priors(np.repeat(heights, 2, axis=1), y, half_t(2.5 * y.std(ddof=1)))
    prior = stats.norm.logpdf(np.log(lengths / 0.2))
    mass = special.softmax(special.logsumexp(densities, axis=1) + prior)
    assert mass[lengths < 0.04].sum() > 0.99
    fit = pml.fit("y ~ gp(x)", table, method=method, seed=1)
    assert fit.summary().loc["lengthscale(gp(x))", "upper"] < 0.04
    assert not fit.cautions


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, x: rng.standard_normal(x.shape),
        lambda rng, x: rng.standard_t(2, x.shape),
        lambda rng, x: (rng.random(x.shape) < 0.03) - 0.03,
        lambda rng, x: rng.normal(0, np.exp(6 * x)),
    ],
    ids=["normal", "outliers", "rare events", "uneven"],
)
def test_independent_scores_seldom_seem_to_have_a_pattern(draw):
    rng, x, trials = np.random.default_rng(0), np.linspace(0, 1, 400), 1000
    found = (Resolution(x, draw(rng, x)[None], x).has_pattern(x, 20) for _ in range(trials))
    assert sum(found) <= stats.binom.isf(1e-4, trials, 0.01)
