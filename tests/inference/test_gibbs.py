"""Geweke's (2004) test: alternating a sweep with new data must leave the prior invariant."""

import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import special, stats
from support import SIGMAS, Quadrature, assert_means, binary_log_posterior, table_t

import pmlcore as pml
from pmlcore._native.densities.density import ScaleDensity
from pmlcore._native.samplers.gibbs import LatentGibbs, LinearGibbs
from pmlcore.families import Logit, Probit
from pmlcore.model import RowBlocks
from pmlcore.priors import HalfCauchy, HalfNormal, HalfStudentT, InverseGamma, Normal

ROUNDS = 6000
ROOT, TARGET = np.array([1.0, 2.0]), np.array([0.3, -0.5])
# Orthogonal columns, as the linear sweep requires.
X = np.array([[1, 1, 1, 1], [-1.5, -0.5, 0.5, 1.5]]).T


def worst_departure(uniforms):
    """The largest z-score among the first two moments of what should be uniform."""
    centred = np.array(uniforms).T - 0.5
    moments = [*centred, *(centred**2 - 1 / 12), centred[0] * centred[1]]
    return max(abs(m.mean()) / array_stats.mcse(m[None], 0, 1) for m in moments)


def latent_uniforms(family, wrong):
    rng, theta, uniforms = np.random.default_rng(1), TARGET / ROOT, []
    for _ in range(ROUNDS):
        y = (rng.random(len(X)) < family.mean(X @ theta, [])).astype(float)
        rows = RowBlocks.pack(family.kernel(), X * (1.5 if wrong else 1), y).density()
        theta = LatentGibbs(theta, rng, rows=rows, root=ROOT, target=TARGET).run(1, 2)[0]
        uniforms.append(special.ndtr(ROOT * theta - TARGET))
    return uniforms


def linear_uniforms(prior, sigma_cdf, noise_scaled, wrong):
    rng, point, uniforms = np.random.default_rng(2), np.append(TARGET / ROOT, 0), []
    density = ScaleDensity(2, *prior.scale_form())
    for _ in range(ROUNDS):
        y = X @ point[:2] + np.exp(point[2]) * rng.standard_normal(len(X))
        chain = LinearGibbs(
            point,
            rng,
            slope=y @ X,
            curvature=(X**2).sum(axis=0),
            squares=y @ y,
            count=len(X) + wrong,
            root=ROOT,
            target=TARGET,
            noise_scaled=noise_scaled,
            scale_prior=density,
        )
        point = chain.run(1, 2)[0]
        sigma = np.exp(point[2])
        z = (ROOT * point[:2] - TARGET) / (sigma if noise_scaled else 1)
        uniforms.append([*special.ndtr(z), sigma])
    uniforms = np.array(uniforms)
    uniforms[:, 2] = sigma_cdf(uniforms[:, 2])
    return uniforms


@pytest.mark.parametrize("family", [Probit(), Logit()], ids=str)
def test_data_augmentation_passes_geweke_and_a_wrong_conditional_fails(family):
    assert worst_departure(latent_uniforms(family, wrong=False)) < SIGMAS
    assert worst_departure(latent_uniforms(family, wrong=True)) > SIGMAS


@pytest.mark.parametrize(
    ("prior", "cdf", "noise_scaled"),
    [
        (InverseGamma(3, 2), lambda s: stats.invgamma.cdf(s**2, 3, scale=2), True),
        (InverseGamma(3, 2), lambda s: stats.invgamma.cdf(s**2, 3, scale=2), False),
        (HalfNormal(2), stats.halfnorm(scale=2).cdf, False),
        (HalfStudentT(4, 2), lambda s: 2 * stats.t.cdf(s / 2, 4) - 1, False),
        (HalfCauchy(2), stats.halfcauchy(scale=2).cdf, False),
    ],
    ids=["conjugate", "inverse-gamma", "half-normal", "half-t", "half-Cauchy"],
)
def test_linear_sweep_passes_geweke(prior, cdf, noise_scaled):
    assert worst_departure(linear_uniforms(prior, cdf, noise_scaled, wrong=False)) < SIGMAS


@pytest.mark.parametrize("noise_scaled", [False, True])
def test_a_wrong_conditional_for_sigma_fails_geweke(noise_scaled):
    def cdf(sigma):
        return stats.invgamma.cdf(sigma**2, 3, scale=2)

    uniforms = linear_uniforms(InverseGamma(3, 2), cdf, noise_scaled, wrong=True)
    assert worst_departure(uniforms) > SIGMAS


@pytest.mark.parametrize("family", ["probit", "logit"])
def test_gibbs_matches_quadrature(family):
    table = table_t()
    design, y = np.column_stack([np.ones(8), table["x"]]), table["y"] == "yes"
    axis = np.linspace(-14, 14, 281)
    exact = Quadrature(binary_log_posterior(family, design, y, 3), axis, axis)
    fit = pml.fit("y ~ x", table, family=family, prior=Normal(0, 3), method="gibbs", seed=1)
    assert_means(fit, {"Intercept": exact.mean(0), "x": exact.mean(1)})


def test_gibbs_that_cannot_mix_says_to_use_auto(monkeypatch):
    monkeypatch.setattr("pmlcore.inference.gibbs.VARIATE_COST", 1e9)  # so that it gives up soon
    y = np.arange(3000) < 3
    with pytest.raises(pml.ConvergenceError, match='R-hat.*method="auto"') as caught:
        pml.fit_arrays(np.ones((3000, 1)), y, family="probit", method="gibbs", seed=1)
    assert not all(check.passed for check in caught.value.fit.checks)
