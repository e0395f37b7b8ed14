"""Gamma, lognormal, beta and beta-binomial: their digits, quantiles, units, priors and refusals."""

import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from support import SIGMAS

import pmlcore as pml
from pmlcore.families import Beta, BetaBinomial, Gamma, Lognormal
from pmlcore.model import RowBlocks

ROWS, DRAWS = 300, 2000
RNG = np.random.default_rng(0)
X, NOISE = RNG.standard_normal((2, ROWS))
U = RNG.random(DRAWS)
AMOUNTS = RNG.gamma(3, np.exp(0.5 * X))
SHARES = RNG.beta(6 * special.expit(X), 6 * special.expit(-X))
TABLE = pd.DataFrame({"x": X, "n": 20, "exposure": np.exp(3 * NOISE)})
INVERSE_LINKS = {"gamma": np.exp, "lognormal": np.exp, "beta": special.expit}


def fit(y, family, formula="y ~ x", method="mle", **options):
    return pml.fit(formula, TABLE.assign(y=y), family=family, method=method, seed=1, **options)


def assert_digits(family, y, known, eta, parameter, exact):
    """One row's value, scores and curvature against `exact(eta, log of the parameter)`."""
    point = np.array([eta, np.log(parameter)])
    rows = RowBlocks.pack(family.kernel(), np.ones((1, 1)), family.columns(np.array([y]), known))
    value, gradient, curvature = rows.expansion(point)
    with mpmath.workdps(400):
        at = [mpmath.mpf(x) for x in point]
        orders = (0, 0), (1, 0), (0, 1), (2, 0)
        expected = [float(mpmath.diff(exact, at, order, h=1e-30)) for order in orders]
    # The rounding of y alone moves the value by so much.
    rounding = 1e-15 * (1 + abs(eta)) * abs(expected[1])
    assert_allclose([value, gradient[1]], expected[::2], 1e-10, 1e-10 + 10 * rounding)
    assert_allclose([gradient[0], -curvature[0, 0]], expected[1::2], 1e-7, 1e-10)


def shapes(eta, log_precision):
    return [mpmath.exp(log_precision) / (1 + mpmath.exp(x)) for x in (-eta, eta)]


def log_beta(a, b):
    return mpmath.loggamma(a) + mpmath.loggamma(b) - mpmath.loggamma(a + b)


@pytest.mark.slow
@pytest.mark.parametrize("shape", [1e-12, 0.02, 3, 1e5, 1e14])
@pytest.mark.parametrize(
    ("y", "eta"), [(2.0, 0.1), (1.009, 0), (1 + 1e-7, 0), (1e-200, 3), (1e50, 115), (7.0, -300)]
)
def test_the_gamma_keeps_its_digits(shape, y, eta):
    def exact(eta, log_shape):
        k, t = mpmath.exp(log_shape), mpmath.log(y) - eta
        return k * (log_shape + t - mpmath.exp(t)) - mpmath.loggamma(k) - mpmath.log(y)

    assert_digits(Gamma(), y, None, eta, shape, exact)


@pytest.mark.parametrize("precision", [1e-12, 0.02, 3, 1e5, 1e14])
@pytest.mark.parametrize(
    ("y", "eta"), [(0.3, 1), (0.5 + 1e-7, 0), (1e-200, -3), (1 - 1e-15, 30), (0.4, -800), (0.4, 50)]
)
@pytest.mark.slow
def test_the_beta_keeps_its_digits(precision, y, eta):
    def exact(*point):
        a, b = shapes(*point)
        return (a - 1) * mpmath.log(y) + (b - 1) * mpmath.log1p(-y) - log_beta(a, b)

    assert_digits(Beta(), y, None, eta, precision, exact)


@pytest.mark.slow
@pytest.mark.parametrize("precision", [1e-12, 0.02, 3, 1e5, 1e14])
@pytest.mark.parametrize(
    ("y", "n", "eta"),
    [(3, 7, 1), (1, 1, -2), (0, 9, 4), (9, 9, 50), (2, 5, -800), (4, 10_000, -8), (700, 2000, 0)],
)
def test_the_beta_binomial_keeps_its_digits(precision, y, n, eta):
    def exact(*point):
        a, b = shapes(*point)
        return mpmath.log(mpmath.binomial(n, y)) + log_beta(a + y, b + (n - y)) - log_beta(a, b)

    assert_digits(BetaBinomial(), float(y), np.array([n]), eta, precision, exact)


def by_row_and_draw(eta, parameter):
    noise = np.random.default_rng(1).normal(0, 0.3, (2, 3, DRAWS))
    return eta + noise[0], parameter * np.exp(noise[1])


@pytest.mark.parametrize("shape", [0.03, 0.5, 4, 1e4, 1e12])
def test_interpolated_gamma_quantiles_invert_scipys_distribution(shape):
    eta, shape = by_row_and_draw(2, shape)
    found = Gamma().quantile(U, eta, [shape])
    assert_allclose(special.gammainc(shape, shape * found / np.exp(eta)) - U, 0, atol=5e-4)


@pytest.mark.parametrize(
    ("eta", "precision"), [(-2, 3), (0, 3), (1, 40), (-7, 300), (0.5, 1e9), (-25, 1e12)]
)
def test_interpolated_beta_quantiles_invert_scipys_distribution(eta, precision):
    eta, precision = by_row_and_draw(eta, precision)
    found = Beta().quantile(U, eta, [precision])
    a, b = precision * special.expit(eta), precision * special.expit(-eta)
    assert_allclose(special.betainc(a, b, found) - U, 0, atol=5e-4)
    assert_allclose(Beta().quantile(U, eta[:1], [precision[:1]]), found[:1], rtol=1e-10)


@pytest.mark.parametrize("trials", [0, 1, 7, 80, 81, 1000, 50_000])
@pytest.mark.parametrize("precision", [0.1, 5, 1e6])
@pytest.mark.parametrize("eta", [-7.0, 0.1, 3.0])
def test_beta_binomial_quantiles_invert_scipys_distribution(trials, precision, eta):
    parameters = [np.array(precision), np.array([[float(trials)]])]
    found = BetaBinomial().quantile(U, np.array([[eta]]), parameters)[0].astype(int)
    a, b = precision * special.expit([eta, -eta])
    below = np.append(0, stats.betabinom.pmf(np.arange(trials + 1), trials, a, b).cumsum())
    slack = 1e-8 if trials <= 80 else 5e-4
    assert (below[found] < U + slack).all() and (below[found + 1] > U - slack).all()


@pytest.mark.parametrize(
    ("family", "parameter"), [(Gamma(), 3), (Lognormal(), 0.3), (Beta(), 5), (BetaBinomial(), 5)]
)
def test_simulated_outcomes_have_the_mean_and_variance(family, parameter):
    eta, parameter = by_row_and_draw(0.5, parameter)
    parameters = [parameter] + [np.array([[2.0], [9], [500]])] * bool(family.scores)
    y = family.simulate(np.random.default_rng(2), eta, parameters, DRAWS)
    z = (y - family.mean(eta, parameters)) / np.sqrt(family.variance(eta, parameters))
    for values in (z, z**2 - 1):
        assert (np.abs(values.mean(axis=1)) < SIGMAS * stats.sem(values, axis=1)).all()


@pytest.mark.parametrize("family", ["gamma", "lognormal"])
@pytest.mark.parametrize("unit", [1e-40, 1e40])
def test_the_unit_of_an_amount_changes_nothing(family, unit):
    plain, scaled = (fit(AMOUNTS * size, family, method="map") for size in (1, unit))
    assert_allclose(scaled.estimate - plain.estimate, [np.log(unit), 0, 0], atol=1e-7)
    outcomes = [each.predict(TABLE, of="outcome", plug_in=True) for each in (plain, scaled)]
    assert_allclose(outcomes[1] / unit, outcomes[0], rtol=1e-6)


def test_the_lognormal_is_the_linear_model_of_logarithms_with_a_jacobian():
    ours, linear = fit(AMOUNTS, "lognormal"), fit(AMOUNTS, "gaussian", "log(y) ~ x")
    assert ours.log_likelihood == pytest.approx(linear.log_likelihood - np.log(AMOUNTS).sum())
    assert_allclose(ours.estimate, linear.estimate * [1, 1, (1 - 2 / ROWS) ** 0.5])


@pytest.mark.parametrize("family", INVERSE_LINKS)
@pytest.mark.parametrize("formula", ["y ~ x + rare", "y ~ x + rare + offset(log(exposure))"])
def test_the_default_prior_yields_to_a_rare_and_large_effect(family, formula):
    table, noise = TABLE.assign(rare=np.arange(ROWS) < 2), np.roll(NOISE, 1)
    eta = 0.1 * X + 4 * table["rare"] + 0.05 * noise + ("offset" in formula) * 3 * NOISE
    table["y"] = INVERSE_LINKS[family](eta - 2)
    mle, mode = (
        pml.fit(formula, table, family=family, method=method, seed=1).summary()[:3]
        for method in ("mle", "map")
    )
    assert ((mode["estimate"] - mle["estimate"]).abs() < 0.25 * mle["sd"]).all()


@pytest.mark.parametrize("family", INVERSE_LINKS)
def test_a_response_without_noise_is_refused(family):
    with pytest.raises(pml.ModelError, match="reproduce the response exactly"):
        fit(INVERSE_LINKS[family](0.3 + 0.5 * X), family)
    for method in ("auto", "mle"):
        with pytest.raises(pml.DataError, match=r"only the value 0\.3 "):
            fit(0.3, family, method=method)


@pytest.mark.parametrize(
    ("family", "value", "message"),
    [
        ("gamma", 0, r'is 0 in 1 row \(index 7\).*"hurdle_gamma" or "tweedie"'),
        ("lognormal", 0, '"hurdle_lognormal"'),
        ("gamma", -1, r'negative in 1 row \(index 7\).*"gaussian"'),
        ("beta", -0.1, '"gaussian"'),
        ("beta", 0, r'exactly 0 or 1 in 1 row \(index 7\).*"beta_binomial"'),
        ("beta", 1, '"beta_binomial"'),
        ("beta", 35, "divide them by 100"),
        ("beta", 350, 'and 1. For amounts, use family="gamma"'),
    ],
)
def test_a_value_out_of_range_is_named_with_the_family_that_takes_it(family, value, message):
    y = np.where(np.arange(ROWS) == 7, value, SHARES)
    with pytest.raises(pml.DataError, match=message):
        fit(y, family)
    with pytest.raises(pml.DataError, match=message):
        fit(SHARES, family).log_density(TABLE.assign(y=y))


@pytest.mark.parametrize("family", ["gamma", "lognormal"])
@pytest.mark.parametrize(
    ("y", "better"), [(np.arange(ROWS) % 5, "poisson"), (2.5 * (X > 0), "logit")]
)
def test_zeros_that_the_tweedie_would_refuse_are_not_sent_to_it(family, y, better):
    with pytest.raises(pml.DataError, match=f'"{better}"') as refusal:
        fit(y, family)
    assert "tweedie" not in str(refusal.value)


@pytest.mark.parametrize("family", ["logit", "probit"])
def test_shares_given_as_events_are_sent_to_the_beta_if_it_takes_them(family):
    with pytest.raises(pml.DataError, match='family="beta"'):
        fit(SHARES, family)
    with pytest.raises(pml.DataError, match=r"more\. For shares of known totals"):
        fit(SHARES / SHARES.max(), family)


def test_amounts_given_as_counts_are_sent_to_the_gamma():
    with pytest.raises(pml.DataError, match='family="gamma"'):
        fit(AMOUNTS, "poisson")


def test_no_rows_add_nothing_to_an_amounts_statistics():
    family, logs = Gamma(), np.log(AMOUNTS)
    none, every = (family.statistics(y, np.ones(len(y)), None) for y in (logs[:0], logs))
    summed = tuple(a + b + c for a, b, c in zip(none, every, none, strict=True))
    assert_allclose(family.null_model(summed).centre, np.log(AMOUNTS.mean()))


@pytest.mark.parametrize(
    ("y", "trials", "message"),
    [
        (np.rint(20 * SHARES), None, "needs each row's number of trials"),
        (np.rint(SHARES), np.ones(ROWS), "Every row has one trial"),
        (np.rint(20 * special.expit(X)), "n", 'precision is infinite. Use family="logit"'),
        (20 * np.rint(SHARES), "n", "all the trials succeed or none does"),
    ],
)
def test_a_precision_that_the_counts_cannot_tell_is_refused(y, trials, message):
    with pytest.raises(pml.PmlError, match=message):
        fit(y, "beta_binomial", trials=trials)


def test_rare_events_among_many_trials_have_a_finite_precision():
    rng, mean = np.random.default_rng(3), special.expit(0.5 * X - 15)
    y = rng.binomial(10**7, rng.beta(1e7 * mean, 1e7 * (1 - mean)))
    found = fit(y, "beta_binomial", trials=np.full(ROWS, 10**7)).summary().loc["precision"]
    assert abs(np.log(found["estimate"] / 1e7)) < SIGMAS * found["sd"] / found["estimate"]


def test_the_beta_binomial_predicts_one_trial_and_a_rows_outcome():
    ours = fit(np.rint(20 * SHARES), "beta_binomial", "cbind(y, n - y) ~ x")
    chances = special.expit(ours.estimate[0] + ours.estimate[1] * X)
    assert_allclose(ours.predict(TABLE[["x"]])["estimate"], chances)
    assert_allclose(ours.predict_proba(TABLE[["x"]])[1], chances)
    outcomes = ours.predict(TABLE.assign(y=0), of="outcome", plug_in=True)
    counts = stats.betabinom(20, ours.estimate[2] * chances, ours.estimate[2] * (1 - chances))
    expected = [counts.mean(), counts.std(), counts.ppf(0.025), counts.ppf(0.975)]
    assert_allclose(outcomes.T, expected)


def test_each_amounts_family_notices_the_others_noise():
    rng, x = np.random.default_rng(4), np.resize(X, 3000)
    noises = {"gamma": rng.gamma(1, 1, len(x)), "lognormal": rng.lognormal(0, 1, len(x))}
    for family in noises:
        for truth, noise in noises.items():
            table = pd.DataFrame({"x": x, "y": noise * np.exp(x)})
            cautions = pml.fit("y ~ x", table, family=family, method="mle").cautions
            assert [f'family="{truth}"' in text for text in cautions] == [True] * (truth != family)
