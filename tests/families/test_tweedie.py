"""The Tweedie family, against direct sums over the number of gamma amounts."""

import mpmath as mp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats
from support import assert_expectation, reference

import pmlcore as pml
from pmlcore.families.tweedie import Tweedie
from pmlcore.model import RowBlocks

FAMILY = Tweedie()
POWERS = [1.01, 1.06, 1.14, 1.5, 1.8, 1.93, 1.99]
SUBSETS = [(), (0,), (1,), (0, 1)]


def compound(mean, dispersion, power):
    """The expected number of amounts, and their gamma's shape and scale."""
    count = mean ** (2 - power) / (dispersion * (2 - power))
    return count, (2 - power) / (power - 1), dispersion * (power - 1) * mean ** (power - 1)


def exact(y, eta, log_dispersion, logit):
    """Over a wide peak, every few terms stand for all to far more digits than are compared."""
    power = 1 + 1 / (1 + mp.exp(-logit))
    count, shape, scale = compound(mp.exp(eta), mp.exp(log_dispersion), power)
    if y == 0:
        return -count
    peak = compound(y, mp.exp(log_dispersion), power)[0]
    sd, log_z = mp.sqrt(peak * (power - 1)), mp.log(count) + shape * mp.log(y / scale)
    counts = range(max(int(peak - 10 * sd - 2), 1), int(peak + 10 * sd + 25), max(int(sd / 3), 1))
    terms = (mp.exp(j * log_z - mp.loggamma(j + 1) - mp.loggamma(j * shape)) for j in counts)
    return mp.log(counts.step * mp.fsum(terms) / y) - count - y / scale


def exact_with_scores(y, *free):
    with mp.workdps(50):
        y, free, step = mp.mpf(y), np.array([*map(mp.mpf, free)]), mp.mpf("1e-22")
        value = exact(y, *free)
        return [value, *((exact(y, *(free + step * e)) - value) / step for e in np.eye(3))]


def computed(y, eta, log_dispersion, logit, chosen=()):
    """Each row's value, scores in the order of the arguments, and curvature."""
    free, order = (log_dispersion, logit), [*chosen, *(k for k in (0, 1) if k not in chosen)]
    X = np.column_stack(np.broadcast_arrays(y, eta, *(free[k] for k in chosen))[1:])
    point = np.array([1.0] * X.shape[1] + [free[k] for k in order[len(chosen) :]])
    kernel, owners = FAMILY.kernel().modelling(chosen), tuple(range(X.shape[1]))
    rows = RowBlocks.pack(kernel, X, FAMILY.columns(y, None), owners=owners).density()
    _, scores, curvature = rows.derivatives(point)
    value = rows.pointwise(point[None])
    return np.vstack([value, scores[0], scores[1:][np.argsort(order)], curvature])


def distribution_function(y, mean, dispersion, power):
    count, shape, scale = compound(mean, dispersion, power)
    reach = 12 * np.sqrt(np.max(count)) + 30
    j = np.arange(max(int(np.min(count) - reach), 1), np.max(count) + reach)[:, None]
    below = special.gammainc(j * shape, y / scale)
    return np.exp(-count) + (stats.poisson.pmf(j, count) * below).sum(axis=0)


def table(rows=300, dispersion=2.0, power=1.5):
    rng = np.random.default_rng(0)
    x = rng.standard_normal(rows)
    count, shape, scale = compound(np.exp(x / 2), dispersion, power)
    return pd.DataFrame({"x": x, "y": rng.gamma(rng.poisson(count) * shape, scale)})


def fit(data, formula="y ~ x", **options):
    return pml.fit(formula, data, family=FAMILY, seed=1, threads=1, **options)


@pytest.mark.parametrize("power", POWERS)
def test_values_and_scores_are_those_of_the_series(power):
    """The peaks include both sides of each change of method, and y comes in any unit."""
    rng, a, b = np.random.default_rng(0), power - 1, 2 - power
    changes = np.outer([12 / b, 1.7 / a, min(600 * a, 140)], [0.999, 1.001])
    peaks = np.r_[1, 1e-8, 0.02, np.geomspace(0.5, 2000, 9), changes.ravel(), 1e6, 1e10]
    y = 10 ** rng.uniform(-12, 12, len(peaks))
    eta = np.log(y) + rng.standard_normal(len(y)) / np.sqrt(1 + peaks * b)
    log_dispersion, logit = np.log(y**b / (peaks * b)), special.logit(a)
    y[0] = 0
    rows = zip(y, eta, log_dispersion, strict=True)
    expected = np.array([exact_with_scores(*row, logit) for row in rows], float).T
    for chosen in [(0,), (0, 1)]:
        found = computed(y, eta, log_dispersion, logit, chosen)[:4]
        assert_allclose(found, expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("power", POWERS)
@pytest.mark.parametrize("dispersion", [0.01, 0.3, 3])
def test_the_density_has_its_mass_mean_and_variance(power, dispersion):
    eta, logit = 0.4, special.logit(power - 1)
    logs = np.r_[np.linspace(-200, -5, 4000, endpoint=False), np.linspace(-5, 6, 20_001)]
    y = np.exp(logs)
    density = np.exp(computed(y, eta, np.log(dispersion), logit)[0]) * y
    zero = np.exp(computed(np.zeros(1), eta, np.log(dispersion), logit)[0, 0])
    tiny = distribution_function(y[0], np.exp(eta), dispersion, power)[0]
    mass, mean, square = (integrate.simpson(density * y**k, x=logs) for k in range(3))
    assert zero == pytest.approx(distribution_function(0, np.exp(eta), dispersion, power)[0])
    assert tiny + mass == pytest.approx(1, abs=1e-8)
    assert mean == pytest.approx(FAMILY.mean(np.array(eta), ()), rel=1e-8)
    variance = FAMILY.variance(np.array(eta), [dispersion, power])
    assert square - mean**2 == pytest.approx(variance, rel=1e-7)


@pytest.mark.parametrize("chosen", SUBSETS, ids=str)
@pytest.mark.parametrize("power", [1.03, 1.5, 1.97])
def test_the_scores_are_smooth_and_match_differences(chosen, power):
    """Differences of the scores are symmetric only if they have no seams."""
    rng, rows = np.random.default_rng(0), 700
    eta = rng.uniform(-4, 9, rows)
    y = np.exp(eta + rng.normal(0, 0.2, rows)) * (rng.random(rows) < 0.8)
    free = [eta, -1.0, special.logit(power - 1)]
    for k in chosen:
        free[k + 1] += rng.normal(0, 0.5, rows)

    def moved(steps):
        return computed(y, *(x + step for x, step in zip(free, steps, strict=True)), chosen)

    here = moved(np.zeros(3))
    slopes = np.array([moved(steps) - moved(-steps) for steps in 1e-5 * np.eye(3)]) / 2e-5
    size = 1 + np.abs(slopes).max(axis=(0, 1))
    assert_allclose(slopes[:, 0] / size, here[1:4] / size, atol=1e-6)
    assert_allclose(slopes[:, 1:4] / size, slopes[:, 1:4].swapaxes(0, 1) / size, atol=1e-6)
    assert_allclose(-slopes[0, 1], here[4], rtol=1e-6)


@pytest.mark.parametrize("chosen", SUBSETS, ids=str)
def test_absurd_parameters_give_no_nan_and_no_reward(chosen):
    y, far = table(150)["y"].to_numpy(), [-1e9, -700, -40, 0, 40, 700, 1e9]
    for free in np.stack(np.meshgrid(far, far, far), axis=-1).reshape(-1, 3):
        assert computed(y, *free, chosen)[0].sum() < 0, free


@pytest.mark.parametrize("power", [1.002, *POWERS[:-1]])
@pytest.mark.parametrize("dispersion", [3e-6, 0.01, 0.5, 40])
def test_quantiles_invert_the_distribution_function(power, dispersion):
    u = np.r_[1e-6, np.linspace(0.01, 0.99, 15), 0.999, 1 - 1e-7]
    y = FAMILY.quantile(u, np.log([[2.0]]), [np.array(dispersion), np.array(power)])[0]
    zero = np.exp(-compound(2, dispersion, power)[0])
    assert ((y == 0) == (u <= zero)).all()
    found = distribution_function(y, 2, dispersion, power)
    assert_allclose(found, np.maximum(u, zero), atol=5e-9)


@pytest.mark.parametrize("power", [1.03, 1.12, 1.2, 1.5, 1.9])
def test_quantiles_of_many_draws_are_close_and_ignore_other_rows(power):
    rng, draws = np.random.default_rng(0), 400
    u, eta = rng.random(draws), np.arange(-4, 5, 2)[:, None] + rng.normal(0, 0.2, draws)
    dispersion = rng.lognormal(0, 0.2, eta.shape)
    powers = 1 + special.expit(special.logit(power - 1) + rng.normal(0, 0.1, draws))
    outcomes = FAMILY.quantile(u, eta, [dispersion, powers])
    for y, own_eta, own in zip(outcomes, eta, dispersion, strict=True):
        found = distribution_function(y, np.exp(own_eta), own, powers)
        assert_allclose(np.where(y > 0, found, np.minimum(found, u)), u, atol=1e-3)
        assert (FAMILY.quantile(u, own_eta[None], [own, powers]) == y).all()


def test_simulated_outcomes_follow_the_distribution_function():
    rng, draws = np.random.default_rng(0), 4000
    eta, powers = np.array([[-1.0], [3.0]]), rng.uniform(1.1, 1.9, draws)
    dispersion = rng.lognormal(0, 0.3, (2, draws))
    outcomes = FAMILY.simulate(rng, eta, [dispersion, powers], draws)
    for y, mean, own in zip(outcomes, np.exp(eta), dispersion, strict=True):
        below = distribution_function(y, mean, own, powers)
        assert stats.kstest(np.where(y > 0, 1, rng.random(draws)) * below, "uniform").pvalue > 1e-3


def test_the_mle_is_that_of_glmmtmb():
    data, case = reference("tweedie_rainibk")
    ours = fit(data, case["formula"], method="mle")
    summary = ours.summary().rename({"dispersion": "phi"})
    estimates = pd.Series(case["estimates"] | case["parameters"])
    errors = pd.Series(case["se"] | case["parameters_se"])
    assert ((summary["estimate"] - estimates).abs() < 1e-3 * errors).all()
    assert_allclose(summary["sd"][errors.index], errors, rtol=1e-3)
    assert ours.log_likelihood == pytest.approx(case["loglik"], abs=1e-5)
    found = ours.predict(pd.DataFrame(case["predictions"]["rows"]))["estimate"]
    assert_allclose(found, case["predictions"]["mean"], rtol=1e-5)


@pytest.mark.parametrize("unit", [1e-6, 1e3])
def test_the_unit_of_the_response_does_not_matter(unit):
    data = table(1000, dispersion=40)
    plain, scaled = fit(data, draws=10_000), fit(data.assign(y=data["y"] * unit))
    intercept, slope, dispersion, power = np.moveaxis(scaled.result.values, -1, 0)
    converted = intercept - np.log(unit), slope, dispersion * unit ** (power - 2), power
    for draws, mean in zip(converted, plain.estimate, strict=True):
        assert_expectation(draws, mean)


def test_an_exposure_multiplies_the_mean():
    data = table().assign(years=4.0)
    plain, exposed = fit(data, method="map"), fit(data, method="map", offset="log(years)")
    assert_allclose(exposed.estimate + np.log([4, 1, 1, 1]), plain.estimate, atol=1e-5)


def test_a_negative_response_is_refused():
    data = table()
    data.loc[[7, 9], "y"] = -1
    with pytest.raises(pml.DataError, match=r"negative in 2 rows \(index 7, 9\).*gaussian"):
        fit(data)


@pytest.mark.parametrize("value", [0.0, 2.5])
def test_a_constant_response_is_refused(value):
    with pytest.raises(pml.DataError, match=f"only the value {value:g} "):
        fit(table().assign(y=value))


def test_without_zeros_the_estimate_is_the_gamma_limit():
    data = table()
    data["y"] = np.random.default_rng(1).lognormal(data["x"] / 2)
    assert 1.85 < fit(data).summary()["estimate"]["power"] < 1.99
    with pytest.raises(pml.ModelError, match=r'power is 2\. Use family="gamma"'):
        fit(data, method="mle")


def test_a_level_with_only_zeros_rests_on_the_prior():
    data = table().assign(g=["b"] * 20 + ["a"] * 280)
    data.loc[:19, "y"] = 0
    assert -10 < fit(data, "y ~ x + g").summary()["estimate"]["g[T.b]"] < -2
    with pytest.raises(pml.ModelError, match=r"zero in all the rows that are set apart by g"):
        fit(data, "y ~ x + g", method="mle")


@pytest.mark.parametrize("mean", [0.3, 2, 20])
def test_small_counts_are_refused(mean):
    data = table()
    data["y"] = np.random.default_rng(1).poisson(mean * np.exp(data["x"] / 2))
    with pytest.raises(pml.DataError, match=r"small whole numbers.*negative_binomial"):
        fit(data)


def test_two_values_are_refused():
    data = table()
    with pytest.raises(pml.DataError, match=r"only 0 and 2\.5.*logit"):
        fit(data.assign(y=2.5 * (data["y"] > 0)))


@pytest.mark.parametrize("method", ["mle", "auto"])
def test_multiples_of_one_amount_have_no_estimate(method):
    data = table()
    data["y"] = 2.5 * np.random.default_rng(1).poisson(np.exp(data["x"] / 2))
    with pytest.raises(pml.ModelError, match=r'power is 1\. Use family="poisson"'):
        fit(data, method=method)


def test_rounding_large_amounts_changes_little():
    data = table()
    plain, rounded = (fit(data.assign(y=y)).summary() for y in (40 * data.y, (40 * data.y).round()))
    assert ((rounded["estimate"] - plain["estimate"]).abs() < plain["sd"]).all()
