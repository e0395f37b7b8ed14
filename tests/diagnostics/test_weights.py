import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import signal, special

from pmlcore.diagnostics.weights import efficiency, harmonic_mean, pareto_smooth


def log_weights(draws):
    """From nearly even to hopeless."""
    z = np.random.default_rng(0).standard_normal((12, draws))
    return np.geomspace(0.01, 0.9, 12)[:, None] * z**2 - 300


@pytest.mark.parametrize("draws", [100, 400, 2500])
def test_smoothing_agrees_with_arviz(draws):
    """At sizes where the tail's length is whole, since ArviZ rounds that down."""
    logs = log_weights(draws)
    expected, expected_shape = array_stats.psislw(-logs, axis=-1)
    smoothed, shape = pareto_smooth(logs)
    np.testing.assert_allclose(shape, expected_shape, atol=1e-8)
    np.testing.assert_allclose(smoothed, expected, atol=1e-8)


@pytest.mark.parametrize(
    ("draws", "shapes", "largest"),
    [
        (101, [0.42561054, 0.68894010, 1.08817240], [-4.57027545, -3.17357928, -0.97382429]),
        (1000, [0.20998147, 0.37319270, 1.74995349], [-6.76541271, -4.90636177, -1.34575090]),
    ],
)
def test_smoothing_gives_the_figures_of_rs_loo_package(draws, shapes, largest):
    smoothed, shape = pareto_smooth(log_weights(1000)[[0, 8, 11], :draws])
    np.testing.assert_allclose([shape, smoothed.max(axis=1)], [shapes, largest], atol=1e-7)


def test_correlated_chains_give_the_figures_of_rs_loo_package():
    """There, relative_eff gives 2.32, 0.991, 0.346 and 0.0393, for tails of 63, 96, 162 and 200."""
    noise = np.random.default_rng(1).standard_normal((4, 4, 250))
    pairs = zip([-0.5, 0, 0.6, 0.95], noise, strict=True)
    z = np.reshape([signal.lfilter([np.sqrt(1 - r**2)], [1, -r], e) for r, e in pairs], (4, -1))
    elpd, _, shape, _ = harmonic_mean(-0.3 * (z - 1) ** 2, chains=4)
    np.testing.assert_allclose(shape, [0.49863728, 0.87807311, 0.63118017, 0.77513127], atol=1e-7)
    np.testing.assert_allclose(elpd, [-1.0765466, -1.0419820, -0.9399126, -1.2466299], atol=1e-7)


def test_harmonic_mean_is_the_mean_under_smoothed_weights():
    logs = -log_weights(900)
    before = logs.copy()
    smoothed, shape = array_stats.psislw(logs, axis=-1)
    expected = [
        special.logsumexp(logs + smoothed, axis=1),
        special.logsumexp(logs, axis=1) - np.log(900),
        shape,
        900 * special.softmax(-logs, axis=1).max(axis=1),
    ]
    np.testing.assert_allclose(harmonic_mean(logs), expected, atol=1e-8)
    np.testing.assert_array_equal(logs, before)


def test_a_constant_density_is_its_own_mean():
    reweighted, plain, shape, largest = harmonic_mean(np.full((1, 400), -3.0))[:, 0]
    assert (reweighted, plain, largest) == pytest.approx((-3, -3, 1))
    assert shape < 0


def test_one_weight_alone_is_degenerate():
    logs = np.append(np.full(399, -2000.0), 0)
    assert pareto_smooth(logs)[1] == np.inf
    assert efficiency(logs) == pytest.approx(1 / 400)
