import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn.mixture import GaussianMixture
from support import SIGMAS

import pmlcore as pml
from pmlcore.mixtures.em import Problem
from pmlcore.mixtures.gaussians import Gaussians

THEIRS = {"full": "full", "diagonal": "diag", "shared": "tied"}


def clusters(centres, rows=150, seed=0):
    rng, centres = np.random.default_rng(seed), np.array(centres, dtype=float)
    return np.repeat(centres, rows, axis=0) + rng.normal(
        size=(rows * len(centres), len(centres[0]))
    )


@pytest.mark.parametrize("covariance", THEIRS)
@pytest.mark.parametrize("columns", [1, 3, 6])
def test_the_optimum_is_scikit_learns(covariance, columns):
    mixing = np.eye(columns) + np.random.default_rng(1).normal(0, 0.2, (columns, columns))
    X = clusters(np.outer([0, 4, 9], np.ones(columns))) @ mixing
    ours = pml.fit_mixture(X, 3, covariance=covariance, seed=1)
    options = {"covariance_type": THEIRS[covariance], "tol": 1e-12, "max_iter": 2000}
    peer = GaussianMixture(3, reg_covar=0, random_state=0, **options).fit(X)
    order = peer.means_[:, 0].argsort()
    assert ours.log_likelihood == pytest.approx(peer.score(X) * len(X), abs=1e-5)
    np.testing.assert_allclose(ours.weights, peer.weights_[order], atol=1e-4)
    np.testing.assert_allclose(ours.means, peer.means_[order], atol=1e-3)
    np.testing.assert_allclose(ours.predict_proba(X), peer.predict_proba(X)[:, order], atol=1e-3)
    parts = zip(ours.means, ours.covariances, strict=True)
    logs = np.array([stats.multivariate_normal(*part).logpdf(X) for part in parts]).T
    np.testing.assert_allclose(ours.log_density(X), special.logsumexp(logs, 1, ours.weights))


@pytest.mark.parametrize("covariance", THEIRS)
def test_units_and_origins_do_not_matter(covariance):
    X, units = clusters([[0, 0], [3, 2]]), np.array([1e-9, 1e6])
    plain, other = (
        pml.fit_mixture(x, 2, covariance=covariance, seed=1) for x in (X, (X + 1e6) * units)
    )
    np.testing.assert_allclose(other.means / units - 1e6, plain.means, atol=1e-4)
    expected = plain.log_likelihood - len(X) * np.log(units).sum()
    assert other.log_likelihood == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(("seed", "gap", "unit"), [(0, 8, 1), (1, 20, 1e-8), (2, 1e5, 1e8)])
def test_two_separated_clusters_are_two_with_their_own_widths(seed, gap, unit):
    X = clusters([[0, 0], [gap, gap]], 100, seed) * unit
    mixture = pml.fit_mixture(X, range(1, 5), covariance="full", seed=seed)
    assert mixture.components == 2
    assert mixture.scores["chosen"].tolist() == [False, True, False, False]
    assert mixture.scores.loc[2, "log_density"] == pytest.approx(
        mixture.log_likelihood / 200, abs=0.2
    )
    own = [np.cov(part.T, ddof=0) for part in np.split(X / unit, 2)]
    np.testing.assert_allclose(mixture.covariances / unit**2, own, atol=1e-5)


def test_repeating_every_row_adds_no_components():
    X = np.repeat(clusters([[0, 0], [9, 9]], 40), 5, axis=0)
    assert pml.fit_mixture(X, range(1, 5), seed=0).components == 2


@pytest.mark.parametrize("covariance", ["full", "diagonal"])
def test_no_component_collapses_onto_duplicates(covariance):
    X = np.vstack([clusters([[0, 0], [9, 9]]), np.full((60, 2), 4.0)])
    mixture = pml.fit_mixture(X, 3, covariance=covariance, seed=0)
    np.testing.assert_allclose(mixture.means[1], 4)
    assert np.linalg.eigvalsh(mixture.covariances).min() > 1e-3


def test_a_narrow_cluster_and_a_strong_correlation_keep_their_widths():
    narrow, wide = clusters([[0]], seed=1) / 1000, clusters([[9]])
    found = pml.fit_mixture(np.vstack([narrow, wide]), 2, seed=0).covariances.ravel()
    np.testing.assert_allclose(found, [narrow.var(), wide.var()])
    X = clusters([[0, 0]]) @ [[1, 1], [0, 1e-3]]
    found = pml.fit_mixture(X, 1).covariances[0]
    np.testing.assert_allclose(*map(np.linalg.eigvalsh, (found, np.cov(X.T, ddof=0))), rtol=1e-6)


@pytest.mark.parametrize("covariance", ["full", "diagonal"])
def test_a_narrow_cluster_of_few_rows_keeps_its_width(covariance):
    wide, narrow = clusters([[0, 0]], 950), 7 + clusters([[0, 0]], 50, seed=1) / 100
    found = pml.fit_mixture(np.vstack([wide, narrow]), 2, covariance=covariance, seed=0)
    np.testing.assert_allclose(found.covariances[1].diagonal(), narrow.var(axis=0))


def test_the_likelihood_never_falls_even_at_the_floor():
    problem = Problem(np.vstack([clusters([[0, 0]]) * 9, np.full((30, 2), 3.0)]), "full", 1)
    start = Gaussians(
        np.full(3, 1 / 3), problem.Z[-32:-29], np.multiply.outer([80, 80, 4], np.eye(2))
    )
    climbs = [problem.climb(start, 0, cycles) for cycles in range(12)]
    assert (np.diff([climb.log_likelihood for climb in climbs]) >= 0).all()
    assert np.linalg.eigvalsh(climbs[-1].found.covariances).min() == pytest.approx(1)


def test_a_step_from_a_diagonal_start_finds_the_correlation():
    X = clusters([[0, 0]]) @ [[9, 5], [0, 9]]
    _, found = Problem(X, "full", 1).step(Gaussians(np.ones(1), X[:1], np.eye(2)[None]))
    np.testing.assert_allclose(found.covariances[0], np.cov(X.T, ddof=0))


def test_threads_change_nothing():
    X = clusters(6 * np.eye(10)[:4], 10_000)
    one, two = (pml.fit_mixture(X, 4, starts=1, seed=3, threads=n) for n in (1, 2))
    assert np.array_equal(one.covariances, two.covariances)


def test_redundant_columns_are_named_and_change_no_membership():
    table = pd.DataFrame(clusters([[0, 0], [3, 3]]), columns=["a", "b"])
    wider = table.assign(same=0.1, total=table.a + table.b + 1)
    plain, padded = (pml.fit_mixture(t, 2, seed=0) for t in (table, wider))
    assert padded.redundant == ["same", "total"]
    pd.testing.assert_frame_equal(
        padded.predict_proba(wider), plain.predict_proba(table), atol=1e-4
    )
    drawn = padded.sample(5, seed=0)
    np.testing.assert_allclose(drawn.total, drawn.a + drawn.b + 1)


def test_samples_have_the_moments_of_the_rows():
    X = clusters([[0, 0], [4, 2]]) @ [[1, 0.5], [0, 2]]
    drawn = pml.fit_mixture(X, 2, seed=0).sample(20_000, seed=0).to_numpy()
    for moment in (lambda x: x[:, 0], lambda x: x[:, 1] ** 2, lambda x: x[:, 0] * x[:, 1]):
        assert abs(moment(drawn).mean() - moment(X).mean()) < SIGMAS * stats.sem(moment(drawn))


@pytest.mark.parametrize("options", [{"components": [1, 2]}, {"components": 2, "method": "gibbs"}])
def test_a_file_is_fitted_saved_loaded_and_refitted(options, tmp_path):
    table = pd.DataFrame(clusters([[0, 0], [8, 8]], 40), columns=["net income", "收入"])
    table.iloc[3, 1] = np.nan
    table.assign(name="a").to_csv(tmp_path / "rows.csv", index=False)
    mixture = pml.fit_mixture(tmp_path / "rows.csv", columns=list(table), **options, seed=0)
    assert (mixture.rows, mixture.dropped) == (79, {"收入": 1})
    assert mixture.predict(table)["estimate"][[0, 3, 79]].tolist() == [0, pd.NA, 1]
    assert mixture.decide(table, "zero_one")["action"][79] == 1
    mixture.save(tmp_path / "mixture.nc")
    for other in pml.load(tmp_path / "mixture.nc"), mixture.refit(tmp_path / "rows.csv"):
        assert repr(other) == repr(mixture)
        np.testing.assert_array_equal(
            other.log_density(table.to_numpy()), mixture.log_density(table)
        )
    assert mixture.predict_proba(table[:0]).shape == (0, 2)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (pd.DataFrame({"x": [1, 2, 3], "id": list("abc")}), {}, "labels in 'id'"),
        (np.ones((9, 2)), {"components": 1}, "rows used are the same"),
        ([1, 2, 1, 2], {"components": 3}, "distinct rows"),
        ([1, 2, 3, 4], {"components": range(1, 5)}, "held out"),
        ([1, 2, np.inf], {}, "infinite"),
        ([1, 2, 3], {"components": range(3)}, "whole number"),
        ([1, 2, 3], {"components": range(1, 10**12)}, "whole number"),
        ([1, 2, 3], {"components": []}, "empty"),
        ([1, 2, 3], {"covariance": "diag"}, "diagonal"),
    ],
)
def test_bad_input_is_named(data, options, message):
    with pytest.raises(pml.PmlError, match=message):
        pml.fit_mixture(data, **{"components": 2} | options)


def test_the_report_draws_the_clusters_and_keeps_names_as_text(tmp_path):
    table = pd.DataFrame(clusters([[0, 0], [9, 9]], 50, 0), columns=["<b>", "$x$"]).assign(c=1.0)
    pml.fit_mixture(table, [1, 2], seed=1, starts=2).report(tmp_path / "report.html")
    text = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Cluster 1 has high" in text
    assert "shared diagonal covariance, chosen from the data" in text
    assert text.count('role="img"') == 4
    assert "&lt;b&gt;" in text and ">nan" not in text
