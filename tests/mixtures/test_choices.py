"""The default's choices of a start, a covariance and a number of components."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.datasets import load_iris, load_wine
from sklearn.metrics import adjusted_rand_score

import pmlcore as pml
from pmlcore._native.learning.mixture_runs import ShortRun
from pmlcore.mixtures.em import Problem
from pmlcore.mixtures.gaussians import Gaussians
from pmlcore.mixtures.structures import STRUCTURES


def chosen(tables):
    return [pml.fit_mixture(X, range(1, 4), seed=1).components for X in tables]


@pytest.mark.slow
def test_two_small_clusters_are_two():
    noise = np.random.default_rng(0).normal(size=(10, 60, 5))
    assert chosen(noise + np.outer(np.arange(60) < 30, [5, 0, 0, 0, 0])).count(2) >= 9


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rows", "columns", "correlation"), [(30, 2, 0), (30, 5, 0.7), (60, 20, 0.5), (30, 50, 0.3)]
)
def test_one_cluster_is_one_however_its_columns_correlate(rows, columns, correlation):
    covariance = correlation + (1 - correlation) * np.eye(columns)
    tables = np.random.default_rng(0).multivariate_normal(np.zeros(columns), covariance, (8, rows))
    assert chosen(tables).count(1) >= 7


@pytest.mark.parametrize("covariance", ["auto", "full"])
@pytest.mark.parametrize(("rows", "count"), [(100, 2), (300, 3), (30_000, 3)])
def test_long_parallel_clusters_are_not_cut_across(rows, count, covariance):
    rng, labels = np.random.default_rng(0), np.arange(rows) % count
    for X in rng.normal(size=(3, rows, 5)):
        X[:, 0], X[:, 1] = 20 * X[:, 0], X[:, 1] + 8 * labels
        X = X @ rng.normal(size=(5, 5))
        found = pml.fit_mixture(X, count, covariance=covariance, seed=1).predict(X)["estimate"]
        assert adjusted_rand_score(labels, found) > 0.95


@pytest.mark.slow
def test_long_parallel_clusters_are_counted():
    rng = np.random.default_rng(0)
    for X in rng.normal(size=(5, 400, 8)):
        X[:, 0], X[:, 1] = 20 * X[:, 0], X[:, 1] + 8 * (np.arange(400) % 4)
        assert pml.fit_mixture(X @ rng.normal(size=(8, 8)), range(1, 6), seed=1).components == 4


def test_held_out_rows_overrule_the_bic_of_many_correlations():
    X = np.random.default_rng(0).normal(size=(100, 10))
    X[:50, 0] += 10
    mixture = pml.fit_mixture(X, range(1, 4), covariance="full", seed=1)
    assert (mixture.components, mixture.scores["bic"].idxmin()) == (2, 1)


@pytest.mark.parametrize("truth", STRUCTURES)
def test_the_true_covariance_is_chosen_and_named(truth):
    rng = np.random.default_rng(0)
    root = np.eye(3) + (0 if "diagonal" in truth else np.eye(3, k=1))
    first, second = rng.normal(size=(2, 200, 3)) @ root
    X = np.vstack([first, 20 + second * (1 if "shared" in truth else [3, 1, 0.3])])
    mixture = pml.fit_mixture(X * [1e-6, 1, 1e6], 2, seed=1)
    assert mixture.covariance == truth
    assert f"{truth.replace('_', ' ')} covariance, chosen" in repr(mixture)
    given = pml.fit_mixture(X, 2, covariance=truth, seed=1)
    assert mixture.log_likelihood == pytest.approx(given.log_likelihood)


def test_a_shared_diagonal_is_the_pooled_variances():
    parts = np.random.default_rng(0).normal([[[0, 0]], [[30, 9]]], [1, 3], (2, 80, 2))
    mixture = pml.fit_mixture(np.vstack(parts), 2, covariance="shared_diagonal", seed=1)
    np.testing.assert_allclose(mixture.covariances, [np.diag(parts.var(axis=1).mean(axis=0))] * 2)


def test_the_bic_is_the_usual_one_with_its_correction():
    X = np.random.default_rng(0).normal(size=(500, 2)) @ [[1, 1], [0, 1]]
    scores = pml.fit_mixture(X, [1, 2], covariance="full", seed=1).scores
    best = stats.multivariate_normal(X.mean(axis=0), np.cov(X.T, ddof=0)).logpdf(X).sum()
    # Exactly, the optimism of one Gaussian's deviance is n d (d + 3) / (n - d - 2).
    assert scores["bic"][1] == pytest.approx(-2 * best + 5 * np.log(500) + 5000 / 496 - 10)


@pytest.mark.parametrize(("load", "components"), [(load_iris, 3), (load_wine, range(1, 6))])
def test_known_kinds_are_found(load, components):
    X, kinds = load(return_X_y=True)
    found = pml.fit_mixture(X, components, seed=1).predict(X)["estimate"]
    assert found.nunique() == 3 and adjusted_rand_score(kinds, found) > 0.85


def test_more_columns_than_rows_are_all_used():
    X = np.random.default_rng(0).normal(size=(20, 40))
    X[:10, 30:] += 5
    mixture = pml.fit_mixture(X, range(1, 4), seed=1)
    assert mixture.redundant == []
    assert adjusted_rand_score(np.arange(20) < 10, mixture.predict(X)["estimate"]) == 1


def test_values_of_wildly_different_sizes_are_fitted():
    X = 10.0 ** np.random.default_rng(0).uniform(-40, 40, (300, 3))
    for seed in range(3):
        assert np.isfinite(pml.fit_mixture(X, range(1, 4), seed=seed).scores["bic"]).all()


def test_a_posterior_and_a_single_gaussian_keep_their_correlations():
    X = np.random.default_rng(0).normal(size=(100, 2))
    np.testing.assert_allclose(pml.fit_mixture(X, 1).covariances[0], np.cov(X.T, ddof=0))
    X[:50] += 9
    assert pml.fit_mixture(X, 2, seed=1).covariance == "shared_diagonal"
    assert pml.fit_mixture(X, 2, method="gibbs", seed=1).covariance == "full"


@pytest.mark.parametrize("covariance", STRUCTURES)
def test_a_short_run_takes_the_steps_of_em_on_the_floor_too(covariance):
    Z = np.random.default_rng(0).normal(size=(150, 3)) @ [[4, 2, 0], [0, 3, 0.2], [0, 0, 0.4]]
    problem = Problem(Z, covariance, 1)
    run = ShortRun(problem.panels, 150, np.arange(150) % 2, 2, *problem.structure)
    value, expected = problem.step(Gaussians(*run.estimate()).each(np.copy))
    run.advance(1, 0)
    assert run.log_likelihood == pytest.approx(value)
    np.testing.assert_allclose(run.estimate()[2], expected.covariances, atol=1e-9)
    assert np.linalg.eigvalsh(expected.covariances).min() == pytest.approx(1)


def test_a_mixture_of_format_1_keeps_its_full_covariance():
    saved = pml.load(Path(__file__).parents[1] / "posterior" / "saved" / "mixture.nc")
    rows = np.random.default_rng(0).normal(size=(100, len(saved.columns)))
    again = saved.refit(pd.DataFrame(rows, columns=saved.columns))
    assert saved.covariance == again.covariance == "full"
