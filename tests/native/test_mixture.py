import numpy as np
import pytest
from scipy import special, stats
from support import assert_expectation

from pmlcore._native.learning.mixture import Components, MixtureGibbs
from pmlcore.model.row_blocks import as_blocks


@pytest.mark.parametrize("diagonal", [False, True])
@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (128, 4), (300, 9)])
def test_the_e_step_is_scipys(rows, columns, diagonal):
    rng = np.random.default_rng(0)
    X, means = rng.normal(size=(rows, columns)), rng.normal(size=(3, columns))
    weights, mask = np.array([0.2, 0.3, 0.5]), np.eye(columns) if diagonal else np.tri(columns)
    roots = mask * rng.uniform(0, 0.3, (3, columns, columns)) + np.eye(columns)
    pairs = zip(means, np.linalg.inv(roots.mT @ roots), strict=True)
    logs = np.array([np.ravel(stats.multivariate_normal(*pair).logpdf(X)) for pair in pairs])
    logs += np.log(weights)[:, None]

    kernel = Components(weights, means, roots, diagonal)
    np.testing.assert_allclose(kernel.log_joint(as_blocks(X))[:, :rows], logs)
    log_likelihood, moments = kernel.expect(as_blocks(X), rows)
    assert log_likelihood == pytest.approx(special.logsumexp(logs, axis=0).sum())
    centred = np.insert(X - means[:, None], 0, 1, axis=2)
    expected = (centred.mT * special.softmax(logs, axis=0)[:, None]) @ centred
    used = np.ones((columns + 1, columns + 1), dtype=bool)
    used[0, 1:], used[1:, 1:] = False, mask
    np.testing.assert_allclose(moments[:, used], expected[:, used], atol=1e-10)


@pytest.mark.parametrize("form", ["full", "diagonal", "shared"])
def test_with_certain_allocations_the_sweeps_draw_from_the_conjugate_posterior(form):
    rng, strength, df = np.random.default_rng(0), 2, 5
    centres, scale = np.array([[-60.0, 0], [60, 9]]), np.array([[2, 0.5], [0.5, 1]])
    parts = [c + rng.normal(size=(n, 2)) @ scale for c, n in zip(centres, (12, 20), strict=True)]
    chain = MixtureGibbs(
        np.concatenate([[0.5, 0.5], centres.ravel(), np.tile(np.eye(2).ravel(), 2)]),
        rng,
        x=as_blocks(np.vstack(parts)),
        rows=32,
        centres=centres + 1,
        scales=np.array([scale, scale]),
        concentration=4,
        df=df,
        strength=strength,
        diagonal=form == "diagonal",
        shared=form == "shared",
    )
    weights, means, roots = np.split(chain.run(8000), [2, 6], axis=1)
    root = roots.reshape(-1, 2, 2, 2)[:, 0]
    covariance = np.linalg.inv(root.mT @ root)

    parts = [x - centre - 1 for x, centre in zip(parts, centres, strict=True)]
    informing = parts if form == "shared" else parts[:1]
    scatter = scale + sum(
        x.T @ x - np.outer(x.sum(0), x.sum(0)) / (len(x) + strength) for x in informing
    )
    spare = df + sum(map(len, informing)) - (2 if form == "diagonal" else 3)
    expected = scatter / spare * (np.eye(2) if form == "diagonal" else 1)
    errors = means[:, :2] - centres[0] - 1 - parts[0].sum(axis=0) / (12 + strength)
    assert_expectation(weights[None, :, 0], (4 + 12) / (8 + 32))
    assert_expectation(errors[None, :, 0], 0)
    for i, j in [(0, 0), (1, 1), *([] if form == "diagonal" else [(0, 1)])]:
        assert_expectation(covariance[None, :, i, j], expected[i, j])
        assert_expectation(errors[None, :, i] * errors[:, j], expected[i, j] / (12 + strength))
