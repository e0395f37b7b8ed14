"""Fits to responses that are written Surv(...), for the families that `Censored` wraps."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from support import SIGMAS, Quadrature, assert_expectation

import pmlcore as pml
from pmlcore.families import Gaussian, Tobit

RIGHT, ENTRY = "Surv(time, event)", "Surv(entry, time, event)"
INTERVAL = 'Surv(lower, upper, type="interval2")'
CASES = {
    "gaussian": (stats.norm, 0.7),
    "student": (lambda eta, sigma, df: stats.t(df, eta, sigma), 0.7, 2.0),
    "lognormal": (lambda eta, sigma: stats.lognorm(sigma, 0, np.exp(eta)), 0.6),
    "weibull": (lambda eta, sigma: stats.weibull_min(1 / sigma, 0, np.exp(eta)), 0.7),
    "gamma": (lambda eta, shape: stats.gamma(shape, 0, np.exp(eta) / shape), 2.5),
    "beta": (lambda eta, phi: stats.beta(phi * special.expit(eta), phi * special.expit(-eta)), 8),
}
every_family = pytest.mark.parametrize("name", CASES)


def lifetimes(name="weibull", rows=200, seed=0):
    """Columns for each kind of response. All follow the family, with a slope of 0.5 on x."""
    (make, *parameters), rng = CASES[name], np.random.default_rng(seed)
    x, z = rng.standard_normal((2, rows))
    response, usual = make(0.3 + 0.5 * x, *parameters), make(0.3, *parameters)
    y, (entry, last) = response.rvs(random_state=rng), np.sort(usual.rvs((2, rows), rng), axis=0)
    late = response.isf(rng.random(rows) * response.sf(entry))
    table = pd.DataFrame({"x": x, "z": z, "g": np.arange(rows) % 10, "y": y, "entry": entry})
    table["lower"] = np.select([y > last, y > entry], [last, entry], np.nan)
    table["upper"] = np.select([y > last, y > entry], [np.nan, last], entry)
    return {
        INTERVAL: table,
        RIGHT: table.assign(time=np.minimum(y, last), event=y < last),
        ENTRY: table.assign(time=np.minimum(late, last), event=late < last),
    }


def log_likelihood(left, table, response):
    if left == INTERVAL:
        lower, upper = table["lower"].fillna(-np.inf), table["upper"].fillna(np.inf)
        return np.log(response.cdf(upper) - response.cdf(lower))
    logs = np.where(table["event"], response.logpdf(table["time"]), response.logsf(table["time"]))
    return logs - response.logsf(table["entry"] if left == ENTRY else -np.inf)


def fit(formula, table, family="weibull", **options):
    return pml.fit(formula, table, family=family, seed=1, threads=1, **options)


@every_family
@pytest.mark.parametrize("left", [RIGHT, INTERVAL, ENTRY])
def test_the_mle_is_scipys_maximum(name, left):
    (make, *parameters), table = CASES[name], lifetimes(name, 500)[left]
    ours = fit(f"{left} ~ x", table, name, method="mle")

    def logs(free):
        return log_likelihood(left, table, make(free[0] + free[1] * table["x"], *np.exp(free[2:])))

    best = optimize.minimize(lambda free: -logs(free).sum(), [0.3, 0.5, *np.log(parameters)])
    assert_allclose(free := ours.layout.unconstrain(ours.estimate), best.x, atol=1e-4)
    assert ours.log_likelihood == pytest.approx(-best.fun, abs=1e-7)
    assert_allclose(ours.log_density(table), logs(free), atol=1e-8)


@pytest.mark.parametrize("name", ["weibull", "lognormal"])
@pytest.mark.parametrize("left", [RIGHT, INTERVAL, ENTRY])
def test_the_posterior_and_the_evidence_match_quadrature(name, left):
    table, priors = lifetimes(name, 40)[left], pml.priors
    options = {"prior": priors.Normal(0, 1), "scale_prior": priors.HalfNormal(1)}
    ours = fit(f"{left} ~ 1", table, name, **options)

    def log_posterior(points):
        eta, sigma = points[..., :1], np.exp(points[..., 1:])
        with np.errstate(all="ignore"):
            logs = np.nan_to_num(log_likelihood(left, table, CASES[name][0](eta, sigma)), nan=-1e9)
        prior = stats.norm.logpdf(eta) + stats.halfnorm.logpdf(sigma) + np.log(sigma)
        return logs.clip(-1e9).sum(axis=-1) + prior[..., 0]

    exact = Quadrature(log_posterior, np.linspace(-5, 4, 181), np.linspace(-2.2, 2, 85))
    free = ours.layout.unconstrain(ours.result.values)
    for j in range(2):
        assert_expectation(free[..., j], exact.mean(j))
        assert_expectation((free[..., j] - exact.mean(j)) ** 2, exact.sd(j) ** 2)
    assert ours.log_evidence().estimate == pytest.approx(exact.log_evidence, abs=0.05)


@pytest.mark.parametrize("method", ["mle", "em"])
def test_tobit_is_a_gaussian_with_the_same_limits_in_every_row(method):
    table = lifetimes("gaussian")[INTERVAL]
    y = table["y"].clip(0, 1)
    table = table.assign(lower=y.where(y > 0), upper=y.where(y < 1))
    options = {"method": method, "prior": pml.priors.Flat()}
    if method == "em":
        options["scale_prior"] = pml.priors.HalfNormal(1)
    tobit = fit("y ~ x", table, Tobit(0, 1), **options)
    ours = fit(f"{INTERVAL} ~ x", table, "gaussian", **options)
    pd.testing.assert_frame_equal(ours.summary(), tobit.summary(), rtol=1e-5)
    assert ours.log_likelihood == pytest.approx(tobit.log_likelihood)


def test_known_sds_give_a_probit_where_only_the_sides_are_seen():
    table = lifetimes("gaussian")[INTERVAL].assign(sd=2.0).eval("above = y > z")
    table = table.assign(lower=table["z"][table["above"]], upper=table["z"][~table["above"]])
    ours = fit(f"{INTERVAL} ~ x", table, Gaussian("sd"), method="mle")
    probit = fit("above ~ x", table, "probit", method="mle", offset="-z / 2")
    assert_allclose(ours.estimate, 2 * probit.estimate, rtol=1e-6)


@pytest.mark.parametrize("name", ["weibull", "lognormal", "gamma"])
def test_splitting_rows_or_adding_empty_ones_changes_nothing(name):
    table = lifetimes(name)[RIGHT]
    whole = fit(f"{RIGHT} ~ x", table, name, method="mle")
    middle = table["time"] / 3
    split = pd.concat([table.assign(entry=0, time=middle, event=False), table.assign(entry=middle)])
    padded = pd.concat([table, table[:9].assign(time=0, event=False)])
    for left, rows in (ENTRY, split), (RIGHT, padded):
        other = fit(f"{left} ~ x", rows, name, method="mle")
        pd.testing.assert_frame_equal(other.summary(), whole.summary(), rtol=1e-5)
        assert other.log_likelihood == pytest.approx(whole.log_likelihood)


def test_an_offset_rescales_time_and_a_frequency_repeats_rows():
    table = lifetimes()[ENTRY].eval("count = 1 + g % 3")
    ours = fit(f"{ENTRY} ~ x", table, method="map", offset="z", frequency="count")
    scaled = table.eval("time = time / exp(z)\nentry = entry / exp(z)")
    repeated = fit(f"{ENTRY} ~ x", scaled.loc[table.index.repeat(table["count"])], method="map")
    assert_allclose(ours.estimate, repeated.estimate, rtol=1e-5)


@every_family
@pytest.mark.parametrize("at_random", [False, True])
def test_the_default_prior_leaves_heavily_censored_rows_their_say(name, at_random):
    """19 rows in 20 are censored, all at one limit or each at its own."""
    table = lifetimes(name, 4000)[RIGHT]
    y, rng = table["y"], np.random.default_rng(1)
    last = y.quantile(rng.uniform(0, 0.1, len(y)) if at_random else 0.05)
    table = table.assign(time=np.minimum(y, np.array(last)), event=y < np.array(last))
    # The lowest twentieth says little of Student's df, on which its centre then depends.
    alone = {"method": "map", "prior": pml.priors.Flat()} if name == "student" else {}
    mle = fit(f"{RIGHT} ~ x", table, name, **(alone or {"method": "mle"})).summary()[:2]
    ours = fit(f"{RIGHT} ~ x", table, name, method="map").summary()[:2]
    assert ((ours["estimate"] - mle["estimate"]).abs() < 0.25 * mle["sd"]).all()


def test_a_level_without_events_rests_on_the_prior():
    table = lifetimes()[RIGHT].eval("rare = g == 0").eval("event = event & ~rare")
    ours = fit(f"{RIGHT} ~ x + rare", table)
    assert 0.5 < ours.estimate[2] < 5
    assert "censored in all the rows that are set apart by rare" in ours.cautions[0]
    with pytest.raises(pml.ModelError, match="censored in all the rows .* estimate is infinite"):
        fit(f"{RIGHT} ~ x + rare", table, method="mle")


@pytest.mark.parametrize("family", ["weibull", "lognormal", "gamma"])
def test_intervals_that_a_line_passes_through_have_no_mle(family):
    table = lifetimes()[INTERVAL].eval("lower = floor(exp(x))\nupper = lower + 1")
    with pytest.raises(pml.ModelError, match="every other row within its limits"):
        fit(f"{INTERVAL} ~ x", table, family, method="mle")
    assert fit(f"{INTERVAL} ~ x", table, family, method="map").estimate[1] == pytest.approx(1, 0.1)


def test_as_few_events_as_coefficients_are_refused():
    table = pd.DataFrame({"time": [1, 2, 0.5, 0.4], "event": [1, 1, 0, 0], "x": [0, 1, 0.3, 0.5]})
    with pytest.raises(pml.ModelError, match="events are as few as the coefficients"):
        fit(f"{RIGHT} ~ x", table)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("right", "options"),
    [
        *(("x", {"method": method}) for method in ("auto", "map", "reml", "vb")),
        ("x", {"method": "bootstrap", "draws": 50}),
        ("x + s(z)", {}),
        ("x + (1 | g)", {}),
        ("x + (1 | g)", {"method": "mle"}),
        ("x + z", {"prior": pml.priors.Horseshoe()}),
        ("x; sigma ~ z", {}),
    ],
    ids=str,
)
@pytest.mark.parametrize("left", [INTERVAL, ENTRY])
def test_other_methods_and_terms_land_near_the_mle(left, right, options):
    table = lifetimes(rows=600)[left]
    mle = fit(f"{left} ~ x", table, method="mle").summary().loc["x"]
    other = fit(f"{left} ~ {right}", table, **options).summary().loc["x"]
    assert abs(other["estimate"] - mle["estimate"]) < mle["sd"]


def test_groups_that_are_each_inspected_once_are_not_constant():
    table = lifetimes(rows=400)[INTERVAL].eval("visit = 0.5 + g / 5").eval("alive = y > visit")
    visit, alive = table["visit"], table["alive"]
    table = table.assign(lower=visit[alive], upper=visit[~alive])
    ours = fit(f"{INTERVAL} ~ x + (1 | g)", table, method="mle")
    assert abs(ours.summary()["estimate"]["x"] - 0.5) < SIGMAS * ours.summary()["sd"]["x"]


@pytest.mark.parametrize("left", [RIGHT, INTERVAL, ENTRY])
def test_a_partitioned_table_gives_the_same_answer(left, tmp_path):
    table = lifetimes(rows=6000)[left]
    for k in range(3):
        table[k::3].to_parquet(tmp_path / f"{k}.parquet")
    whole, parts = (fit(f"{left} ~ x", rows, method="mle") for rows in (table, tmp_path))
    pd.testing.assert_frame_equal(parts.summary(), whole.summary(), rtol=1e-5)
    sampled, mle = fit(f"{left} ~ x", tmp_path).summary(), whole.summary()
    assert ((sampled["estimate"] - mle["estimate"]).abs() < 0.25 * mle["sd"]).all()


@every_family
@pytest.mark.filterwarnings("ignore::pmlcore.errors.ExtrapolationWarning")
def test_a_saved_fit_is_of_the_uncensored_response(name, tmp_path):
    table = lifetimes(name)[RIGHT]
    before = fit(f"{RIGHT} ~ x", table, name, method="mle")
    before.save(tmp_path / "fit.nc")
    after = pml.load(tmp_path / "fit.nc", table)
    assert after.family == before.family and repr(after) == repr(before)
    intercept, slope, *parameters = before.estimate
    response = CASES[name][0](intercept + slope * table["x"], *parameters)
    for of in ("mean", "median"):
        assert_allclose(after.predict(table, of)["estimate"], getattr(response, of)(), rtol=1e-3)


@pytest.mark.parametrize(
    ("formula", "family", "change", "message"),
    [
        (f"{RIGHT} ~ x", "weibull", "time = time * (g > 0)", "an event at 0 in .*interval2"),
        (f"{RIGHT} ~ x", "gamma", "time = time - 1", "a negative time"),
        (f"{RIGHT} ~ x", "beta", "x = x", "a value of 1 or more"),
        (f"{RIGHT} ~ x", "lognormal", "time = 5", "only the value 5"),
        (f"{INTERVAL} ~ x", "weibull", "lower = 0\nupper = y", "left-censored in every row"),
        (f"{RIGHT} ~ x + strata(g)", "weibull", "x = x", "'; sigma ~ g'.*cox"),
    ],
)
def test_what_cannot_be_fitted_says_why(formula, family, change, message):
    with pytest.raises((pml.DataError, pml.ModelError), match=message):
        fit(formula, lifetimes()[RIGHT].eval(change), family)


@pytest.mark.parametrize("term", ["s(z)", "(1 | g)"])
@pytest.mark.parametrize("name", ["weibull", "lognormal", "student"])
def test_terms_are_found_where_most_rows_are_censored_many_sigmas_early(name, term):
    table, rng = lifetimes()[RIGHT], np.random.default_rng(2)
    y = 3 * table["x"] + 0.02 * CASES["student"][0](0, 1, 8).rvs(len(table), rng)
    time = np.minimum(y, -1) if name == "student" else np.exp(np.minimum(y, -1))
    found = fit(f"{RIGHT} ~ x + {term}", table.assign(time=time, event=y < -1), name).summary()
    assert abs(found["estimate"]["x"] - 3) < SIGMAS * found["sd"]["x"] < 0.05
