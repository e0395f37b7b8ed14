"""The regression against dense algebra, and the chains against the joint distribution."""

import numpy as np
import pytest
from scipy import special, stats
from support import SIGMAS

from pmlcore._native.algebra.shrinkage_regression import regression
from pmlcore._native.densities.density import Density, ScaleDensity
from pmlcore._native.densities.slab import Slab
from pmlcore._native.densities.terms import LocalScales
from pmlcore._native.likelihoods.logit import Logit
from pmlcore._native.samplers.shrinkage import LatentMixtureGibbs, MixtureGibbs
from pmlcore._native.samplers.shrinkage_hamiltonian import MixtureHamiltonian
from pmlcore.model import RowBlocks
from pmlcore.priors import HalfNormal, Horseshoe, Laplace


@pytest.mark.parametrize(("rows", "size"), [(150, 6), (6, 150), (7, 7), (1, 3), (40, 41)])
def test_regression_is_the_gaussian_posterior(rows, size):
    rng = np.random.default_rng(0)
    A, y = rng.standard_normal((rows, size)), rng.standard_normal(rows)
    local, shrunk = np.exp(rng.standard_normal(size)), np.arange(size) >= 2
    sd = local * np.where(shrunk, 0.3, 1)
    ours = regression(A.T.copy(), y, local, shrunk.astype(np.uint8))

    marginal = stats.multivariate_normal(cov=(A * sd**2) @ A.T + 0.49 * np.eye(rows)).logpdf(y)
    assert ours.log_marginal(0.3, 0.7) - rows * np.log(2 * np.pi) / 2 == pytest.approx(marginal)

    covariance = np.linalg.inv(A.T @ A / 0.49 + np.diag(sd**-2))
    mean = ours.draw(np.zeros(size), np.zeros(rows))
    root = np.array([ours.draw(*np.split(z, [size])) - mean for z in np.eye(size + rows)])
    np.testing.assert_allclose(mean, covariance @ A.T @ y / 0.49, atol=1e-9)
    np.testing.assert_allclose(root.T @ root, covariance, atol=1e-9)


def geweke(kind, rows, size, local_prior, replicates=1500, width=None, assumed_width=None):
    """Draw the parameters and y from a horseshoe model, and take a few steps given y.

    A correct chain leaves the joint distribution as it was (Geweke 2004), so any function of the
    parameters and y changes by zero on average. This returns the largest z score of such changes.
    """
    rng = np.random.default_rng(1)
    X, shrunk = rng.standard_normal((rows, size)), (np.arange(size) > 0).astype(np.uint8)
    centre, unit, linear = 0.5 * (1 - shrunk), HalfNormal(1.0), kind == "linear"
    half_normal = ScaleDensity(0, *unit.scale_form())

    local_density = ScaleDensity(0, *local_prior.local())

    def draw_local(scale):
        while True:
            local = abs(rng.standard_cauchy())
            if not width or rng.random() < 1 / (1 + (scale * local / width) ** 2):
                return local

    def features(point, local, y):
        beta, eta = point[:size] - centre, X @ point[:size]
        misfit = np.log(np.mean((y - (eta if linear else special.expit(eta))) ** 2) + 1e-9)
        spreads = np.log(np.abs(beta[1:]) / local[1:]) - point[-1]
        logs = [*point[size:], np.log(local[1:]).mean(), spreads.mean(), misfit]
        return [*logs, *np.square(logs), *np.tanh([beta[0], beta[0] ** 2, beta[1]])]

    changes = []
    for _ in range(replicates):
        sigma, ratio = unit.sample(rng, 2)
        scale = ratio * (sigma if linear else 1)
        local = np.where(shrunk, [draw_local(scale) for _ in range(size)], 1)
        local[0] = np.sqrt(3 / rng.chisquare(3)) if width else 1
        theta = centre + np.where(shrunk, scale, 1) * local * rng.standard_normal(size)
        start = np.append(theta, np.log([sigma, scale] if linear else [scale]))
        if linear:
            y = X @ theta + sigma * rng.standard_normal(rows)
            columns, aim = X.T.copy(), y - X @ centre
            make, own = MixtureGibbs, {"noise_prior": ScaleDensity(size, *unit.scale_form())}
        else:
            y = 1.0 * (X @ theta + rng.logistic(size=rows) > 0)
            columns, aim = 0.4 * X.T.copy(), 2 * y - 1
            make, own = LatentMixtureGibbs, {"rows": RowBlocks.pack(Logit(), X, y).density()}
            if kind == "hamiltonian":
                make, own = MixtureHamiltonian, own | {"parameters_prior": Density()}
        before = features(start, local, y)
        prior = LocalScales(
            np.arange(size),
            np.array([len(start) - 1]),
            centre=centre,
            local=local,
            shrunk=shrunk,
            log_scale=np.log(scale),
            scale_prior=half_normal,
            unit=size if linear else None,
            slab=width and Slab(local_density, assumed_width or width),
        )
        chain = make(
            start,
            rng,
            regression=regression(columns, aim, local, shrunk),
            prior=prior,
            local_prior=local_density,
            intercept=width and (3, 1),
            **own,
        )
        changes.append(np.subtract(features(chain.run(6)[-1], local, y), before))
    return np.abs(stats.ttest_1samp(changes, 0).statistic).max()


@pytest.mark.parametrize("kind", ["linear", "latent", "hamiltonian"])
@pytest.mark.parametrize(("rows", "size", "width"), [(8, 3, 0.7), (4, 7, 0.7), (4, 7, None)])
def test_chains_keep_the_joint_distribution(kind, rows, size, width):
    assert geweke(kind, rows, size, Horseshoe(), width=width) < SIGMAS


@pytest.mark.parametrize("kind", ["linear", "hamiltonian"])
def test_a_wrong_conditional_does_not(kind):
    assert geweke(kind, 4, 7, Laplace(), replicates=400) > SIGMAS
    assert geweke(kind, 4, 7, Horseshoe(), 400, width=0.7, assumed_width=3) > SIGMAS
