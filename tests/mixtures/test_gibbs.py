import numpy as np
import pytest
from sklearn.datasets import load_iris
from support import SIGMAS, reference

import pmlcore as pml
from pmlcore.mixtures import gibbs
from pmlcore.mixtures.gaussians import Gaussians


def test_pdb_gauss_mix():
    table, expected = reference("pdb_gauss_mix")
    summary = pml.fit_mixture(table, 2, method="gibbs", seed=1).summary()
    ours = summary.loc[["mean[0, y]", "mean[1, y]", "sd[0, y]", "sd[1, y]", "weight[0]"]]
    mean, sd = (np.array(list(expected["recomputed"][key].values())) for key in ("mean", "sd"))
    # The reference's prior pulls a mean by mu sd^2 / 4 = 0.04 sd. At sigma = 1 the slopes of the
    # two log priors differ by about 1, which moves sigma by sd^2 = 0.04 sd.
    slack = 0.05 * sd
    assert (abs(ours["estimate"] - mean) < slack + SIGMAS * ours["mcse"]).all()
    assert (abs(ours["sd"] / sd - 1) < 0.01 + SIGMAS / np.sqrt(2 * ours["ess_bulk"])).all()


@pytest.mark.parametrize("covariance", ["full", "diagonal", "shared", "shared_diagonal"])
def test_far_clusters_are_not_widened_and_threads_change_nothing(covariance):
    X = np.random.default_rng(0).normal(size=(200, 2)) + np.repeat([[0], [1e4]], 100, axis=0)
    options = {"covariance": covariance, "seed": 1}
    one, two = (pml.fit_mixture(X, 2, method="gibbs", threads=n, **options) for n in (1, 2))
    assert np.array_equal(one.draws["means"], two.draws["means"])
    optimum = pml.fit_mixture(X, 2, **options)
    # The conjugate posterior mean: the prior adds df rows of about the same scatter.
    rows, df = 200 if "shared" in covariance else 100, 3 if "diagonal" in covariance else 4
    harmonic = np.linalg.inv(np.linalg.inv(optimum.covariances).mean(axis=0))
    expected = (rows * optimum.covariances + df * harmonic) / (rows + 1)
    np.testing.assert_allclose(one.covariances, expected, atol=SIGMAS * 0.17 / 4000**0.5)
    np.testing.assert_allclose(one.log_density(X), optimum.log_density(X), atol=0.7)


def test_overlapping_species_of_iris_both_keep_their_component():
    weights = pml.fit_mixture(load_iris().data, 3, method="gibbs", seed=0).summary()[:3]
    assert (abs(weights["estimate"] - 1 / 3) < weights["sd"]).all() and weights["sd"].max() < 0.07


def test_duplicates_collapse_no_draw():
    X = np.append(np.random.default_rng(0).normal(size=200), np.full(100, 6.0))
    assert pml.fit_mixture(X, 2, method="gibbs", seed=0).draws["covariances"].min() > 1e-3


def test_relabelling_undoes_any_permutation():
    rng = np.random.default_rng(0)
    variances = np.array([1.0, 25, 1]).reshape(3, 1, 1)
    pivot = Gaussians(np.array([0.3, 0.3, 0.4]), np.array([[0.0], [0], [9]]), variances)
    orders = rng.permuted(np.tile(np.arange(3), (2, 20, 1)), axis=-1)
    restored = gibbs.relabel(pivot.each(lambda array: array[orders]), pivot)
    assert (restored.means == pivot.means).all() and (restored.covariances == variances).all()


def test_failed_checks_warn_or_raise(monkeypatch):
    X = np.random.default_rng(0).normal(size=300)
    with pytest.warns(pml.FitWarning, match="more draws"):
        pml.fit_mixture(X, 2, method="gibbs", draws=50, seed=0)
    monkeypatch.setattr(gibbs, "EFFORT", 0)
    with pytest.raises(pml.ConvergenceError, match="Use fewer") as caught:
        pml.fit_mixture(np.append(X, X + 1), 3, method="gibbs", chains=1, seed=0)
    assert caught.value.fit.components == 3
