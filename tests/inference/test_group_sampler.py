"""The samplers for group effects, against models whose effects are integrated out independently."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from scipy.spatial.distance import squareform
from support import SIGMAS, Quadrature, assert_expectation, assert_means, assert_quantile, reference

import pmlcore as pml
from pmlcore.design import build_design
from pmlcore.diagnostics import diagnose_chains
from pmlcore.families import Gaussian, Logit, Quantile, Tobit
from pmlcore.inference.gaussian.blocks import partition
from pmlcore.inference.multilevel import blocked_approximation
from pmlcore.model import Blueprint
from pmlcore.priors import Flat, HalfCauchy, HalfNormal, Normal

PRIORS = {"prior": Normal(0, 2), "group_prior": HalfNormal(1)}
LOG_SD = np.linspace(-15, 2, 69)
INEXACT = {"gaussian.arrow.MOST_SQUARES": 0}
LEAPS = {"groups.tuning.SPARE_COST": 1}
BY_LEVEL = {"sweeps.LEAST_ROW_COST": 0, "groups.tuning.LEAST_BORDER": 0, "groups.tuning.AMPLE": 0}
# Each sampler's method, and the settings under which a small table takes it.
METHODS = {
    "collapsed": ("auto", {}),
    "leaps": ("auto", LEAPS),
    "independence": ("auto", INEXACT),
    "paths": ("gibbs", INEXACT),
    "levels": ("gibbs", INEXACT | LEAPS | BY_LEVEL),
}


def grouped(levels, size, sd, seed=0):
    rng = np.random.default_rng(seed)
    g, x = np.repeat(np.arange(levels), size), rng.standard_normal(levels * size)
    eta = 0.5 * x + sd * rng.standard_normal(levels)[g]
    noise = rng.standard_normal(len(g))
    return pd.DataFrame(
        {
            "x": x,
            "g": g,
            "school": g // 3,
            "h": rng.integers(4, size=len(g)),
            "number": eta + noise,
            "event": eta + 1.6 * noise > 0,
            "count": rng.poisson(np.exp(eta)),
            "rating": np.digitize(eta + noise, [-1, 0, 1.5]),
            "floored": np.maximum(eta + noise, 0),
            "error": 1.0,
        }
    )


def log_half_normal(log_sd):
    return log_sd + stats.halfnorm.logpdf(np.exp(log_sd))


def same(column):
    return np.equal.outer(*[np.asarray(column)] * 2)


def log_normal(y, covariance):
    solved = np.linalg.solve(covariance, np.asarray(y))
    return -(solved @ y + np.linalg.slogdet(2 * np.pi * covariance)[1]) / 2


def assert_evidence(fit, expected):
    evidence = fit.log_evidence()
    assert abs(evidence.estimate - expected) < SIGMAS * evidence.se < 0.1


def assert_sd(fit, key, exact, axis):
    assert_expectation(fit.draws[key], exact.marginal(axis) @ np.exp(exact.axes[axis]))
    assert_expectation(np.log(fit.draws[key]), exact.mean(axis))


def fit_by(sampler, formula, table, **options):
    method, settings = METHODS[sampler]
    with pytest.MonkeyPatch.context() as patch:
        for name, value in settings.items():
            patch.setattr(f"pmlcore.inference.{name}", value)
        fit = pml.fit(formula, table, method=method, seed=1, **PRIORS | options)
    checks = {check.name for check in fit.result.checks}
    assert (fit.method == "independence") == (sampler == "independence")
    assert ("Divergences" in checks) == (sampler == "paths")
    assert ("Steps accepted" in checks) == (sampler == "levels")
    return fit


@pytest.mark.parametrize("sampler", METHODS)
def test_eight_schools(sampler):
    table, expected = reference("pdb_eight_schools")
    options = {"prior": Normal(0, 5), "group_prior": HalfCauchy(5), "draws": 5000}
    fit = fit_by(sampler, "y ~ 1 + (1 | school)", table, family=Gaussian(known_sd="se"), **options)
    exact = expected["recomputed"]
    for ours, theirs in (
        (fit.draws["beta"][..., 0], "Intercept"),
        (fit.draws["sd(school)"], "tau"),
    ):
        assert_expectation(ours, exact["mean"][theirs])
        assert_quantile(ours, 0.05, exact["q05"][theirs])
        assert_quantile(ours, 0.95, exact["q95"][theirs])
    schools = fit.draws["beta"] + fit.result.effects[0][..., 0]
    for j in range(8):
        assert_expectation(schools[..., j], exact["mean"][f"theta[{j + 1}]"])


@pytest.mark.parametrize("sampler", METHODS)
def test_sigma_and_a_group_sd(sampler):
    table = grouped(6, 3, 0.7)

    def log_density(point):
        sigma, sd = np.exp(2 * point).transpose(2, 0, 1)[..., None, None]
        covariance = 4 + sigma * np.eye(18) + sd * same(table["g"])
        return log_normal(table["number"].to_numpy(), covariance) + log_half_normal(point).sum(-1)

    exact = Quadrature(log_density, np.linspace(-1.5, 1.7, 41), LOG_SD)
    fit = fit_by(sampler, "number ~ (1 | g)", table, scale_prior=HalfNormal(1), draws=4000)
    assert_evidence(fit, exact.log_evidence)
    assert_sd(fit, "sigma", exact, 0)
    assert_sd(fit, "sd(g)", exact, 1)


@pytest.mark.parametrize(
    ("other", "blocks", "sampler"),
    [
        *product(["school", "h"], [1], METHODS),
        *product(["h"], [2], ["collapsed", "paths", "levels"]),
    ],
)
def test_nested_and_crossed(other, blocks, sampler, monkeypatch):
    if blocks == 2:
        monkeypatch.setattr("pmlcore.inference.gaussian.blocks.BORDER_COST", -1e9)
    table = grouped(9, 2, 1.0)

    def log_density(point):
        first, second = np.exp(2 * point).transpose(2, 0, 1)[..., None, None]
        covariance = 4 + np.eye(18) + first * same(table["g"]) + second * same(table[other])
        return log_normal(table["number"].to_numpy(), covariance) + log_half_normal(point).sum(-1)

    exact = Quadrature(log_density, LOG_SD, LOG_SD)
    formula, family = f"number ~ (1 | g) + (1 | {other})", Gaussian(known_sd="error")
    fit = fit_by(sampler, formula, table, family=family, draws=4000)
    assert len(partition(fit.specification.model(fit.design))) == blocks
    assert_sd(fit, "sd(g)", exact, 0)
    assert_sd(fit, f"sd({other})", exact, 1)


def test_two_blocks_agree_with_one_when_sigma_is_learned(monkeypatch):
    table, formula = grouped(12, 4, 1.0), "number ~ x + (1 | g) + (1 + x | h)"
    one = pml.fit(formula, table, seed=1, **PRIORS).summary()
    monkeypatch.setattr("pmlcore.inference.gaussian.blocks.BORDER_COST", -1e9)
    two = pml.fit(formula, table, seed=2, **PRIORS).summary()
    gap = (one["estimate"] - two["estimate"]).abs()
    assert (gap < SIGMAS * np.hypot(one["mcse"], two["mcse"])).all()


@pytest.mark.parametrize("family", ["gaussian", "logit"])
@pytest.mark.parametrize(
    ("formula", "blocks"), [("x + (x | s) + (x | i)", 2), ("(x | s) + (x | i)", 1)]
)
def test_crossed_terms_are_split_unless_they_share_a_slope_that_is_not_fixed(
    family, formula, blocks
):
    rng, (s, i) = np.random.default_rng(0), np.divmod(np.arange(1600), 40)
    x = rng.standard_normal(len(s))
    y = x * (rng.standard_normal(40)[s] + rng.standard_normal(40)[i]) + rng.logistic(size=len(s))
    table = pd.DataFrame({"s": s, "i": i, "x": x, "y": y > 0 if family == "logit" else y})
    design = build_design(f"y ~ {formula}", table)
    model = Blueprint(design, Logit() if family == "logit" else Gaussian(), Normal(0, 2)).model()
    assert len(blocked_approximation(model, rng).blocks) == blocks


def test_a_signal_that_dwarfs_the_noise_is_tested_against_the_rows():
    table = grouped(200, 10, 0)
    noise, effects = (
        table["number"] - 0.5 * table["x"],
        np.random.default_rng(1).normal(0, 2e5, 200),
    )
    fit = pml.fit("number ~ (1 | g)", table.assign(number=noise + effects[table["g"]]), seed=1)
    within = np.sqrt(noise.groupby(table["g"]).var().mean())
    # The posterior of sigma^2 is a scaled inverse chi-square on 1,800 degrees of freedom.
    assert_expectation(fit.draws["sigma"] ** -2, within**-2 * 1799 / 1800)


def test_correlated_slopes_by_importance_sampling_from_the_prior():
    table = grouped(6, 3, 1.0)
    table["number"] *= 1 + table["x"]
    Z, rng = np.c_[np.ones(18), table["x"]], np.random.default_rng(0)
    sds, correlation = np.abs(rng.standard_normal((40_000, 2))), rng.uniform(-1, 1, 40_000)
    sigma = sds[:, None] * sds[..., None] * np.where(np.eye(2), 1, correlation[:, None, None])
    covariance = 4 + np.eye(18) + Z @ sigma @ Z.T * same(table["g"])
    logs = log_normal(table["number"].to_numpy(), covariance)
    weights = special.softmax(logs)
    draws = pd.DataFrame(np.c_[sds, correlation])
    draws.columns = ["sd(g)", "sd(x | g)", "cor(Intercept, x | g)"]
    means = weights @ draws
    error = np.sqrt(weights**2 @ (draws - means) ** 2)

    family = Gaussian(known_sd="error")
    fit = pml.fit("number ~ (1 + x | g)", table, family=family, seed=1, draws=2500, **PRIORS)
    assert_means(fit, means.to_dict(), slack=3 * error)
    evidence, expected = fit.log_evidence(), special.logsumexp(logs) - np.log(len(logs))
    assert abs(evidence.estimate - expected) < SIGMAS * np.hypot(
        evidence.se, np.linalg.norm(weights)
    )


def test_three_effects_have_the_normal_density_under_uniform_correlations():
    table = grouped(5, 4, 1.0)
    model = pml.fit("number ~ (1 + x + h | g)", table, seed=1, **PRIORS).specification
    model = model.model(build_design("number ~ (1 + x + h | g)", table))
    (term,), rng = model.groups, np.random.default_rng(0)
    prior, state = term.prior, np.zeros(model.index.size)

    def gap(scales, effects):
        assert_allclose(prior.unconstrain(prior.root(scales)), scales)
        reported = prior.constrain(scales)
        covariance = np.outer(*[reported[:3]] * 2) * (np.eye(3) + squareform(reported[3:]))
        rise = (prior.constrain(scales + 1e-6 * np.eye(6)) - reported) / 1e-6
        expected = stats.multivariate_normal(cov=covariance).logpdf(effects).sum()
        expected += log_half_normal(scales[:3]).sum()
        state[term.coefficients], state[term.scales] = effects, scales
        ours = prior.density(term, model.index).values(state[None])
        return ours[0] - expected - np.linalg.slogdet(rise[3:, 3:])[1]

    gaps = [gap(rng.normal(0, 0.5, 6), rng.standard_normal((5, 3))) for _ in range(4)]
    # The 3 x 3 correlation matrices fill a volume of pi^2 / 2.
    assert_allclose(gaps, -np.log(np.pi**2 / 2), atol=1e-4)
    correlations = model.constrain(model.sample_prior(rng, 5000))[:, -3:]
    for column in correlations.T:
        assert stats.kstest(column, stats.beta(1.5, 1.5, -1, 2).cdf).pvalue > 1e-4


@pytest.mark.parametrize(
    ("family", "response", "log_likelihood"),
    [
        ("logit", "event", lambda y, eta: special.log_expit(np.where(y, eta, -eta))),
        ("poisson", "count", lambda y, eta: y * eta - np.exp(eta) - special.gammaln(y + 1)),
    ],
)
@pytest.mark.parametrize(
    ("sampler", "size", "sd"), [("paths", 3, 1), ("levels", 3, 1), ("independence", 20, 0.3)]
)
def test_other_families_by_quadrature(family, response, log_likelihood, sampler, size, sd):
    table = grouped(8, size, sd)
    y, z = table[response].to_numpy().reshape(8, size), np.linspace(-6, 6, 121)

    def log_density(point):
        eta = point[..., :1] + np.exp(point[..., 1:]) * z
        given = {value: log_likelihood(value, eta) for value in np.unique(y)}
        each = (sum(given[value] for value in rows) for rows in y)
        total = sum(
            special.logsumexp(group + special.log_softmax(-(z**2) / 2), -1) for group in each
        )
        return total + stats.norm.logpdf(point[..., 0], 0, 2) + log_half_normal(point[..., 1])

    exact = Quadrature(log_density, np.linspace(-6, 6, 161), LOG_SD)
    fit = fit_by(sampler, f"{response} ~ (1 | g)", table, family=family, draws=5000)
    assert_means(fit, {"Intercept": exact.mean(0)})
    assert_evidence(fit, exact.log_evidence)
    assert_sd(fit, "sd(g)", exact, 1)


def test_skewed_effects_of_tiny_groups_are_left_to_the_sweeps():
    assert (
        pml.fit("count ~ (1 | g)", grouped(200, 2, 2.0), family="poisson", seed=1).method
        == "groups"
    )


@pytest.mark.parametrize("rows", [2, 127, 129, 300])
@pytest.mark.parametrize("count", [0, 1, 7, 8, 21])
def test_the_kernel_scores_any_number_of_states(rows, count):
    table = (
        grouped(100, 3, 1.0)
        .sample(rows, random_state=0)
        .assign(g=np.arange(rows) % 2, h=np.arange(rows) % 5)
    )
    table["event"] = np.arange(rows) % 3 == 0
    design = build_design("event ~ 1 + (1 + x | g) + (1 | h)", table)
    model = Blueprint(design, Logit(), Normal(0, 2), None, HalfNormal(1)).model()
    states = np.random.default_rng(0).standard_normal((count, model.index.size))
    eta = model.regression.constrain(states[:, :1]).T
    for term, grouping in zip(model.groups, design.groups, strict=True):
        eta = eta + np.vecdot(states[:, term.coefficients[grouping.codes]], grouping.Z).T
    expected = special.log_expit(np.where(table[["event"]], eta, -eta)).sum(axis=0)
    assert_allclose(model.likelihood.values(states), expected)


@pytest.mark.parametrize("response", ["number", "event"])
@pytest.mark.parametrize(
    ("levels", "size", "sd"), [(2, 300, 1), (300, 2, 1), (30, 30, 0), (30, 10, 3)]
)
def test_defaults_mix(response, levels, size, sd):
    summary = pml.fit(f"{response} ~ x + (1 | g)", grouped(levels, size, sd), seed=1).summary()
    assert summary["r_hat"].max() <= 1.01
    assert summary["ess_bulk"].min() >= 400


@pytest.mark.parametrize(
    ("family", "response"),
    [
        ("probit", "event"),
        ("cloglog", "event"),
        ("student", "number"),
        ("negative_binomial", "count"),
        ("ordinal", "rating"),
        (Tobit(lower=0), "floored"),
        (Quantile(0.7), "number"),
    ],
    ids=str,
)
def test_a_vanishing_group_sd_gives_the_model_without_groups(family, response):
    table = grouped(20, 20, 0)
    plain = pml.fit(f"{response} ~ x", table, family=family, seed=1).summary()
    options = {"family": family, "group_prior": HalfNormal(1e-4), "seed": 2}
    fit = pml.fit(f"{response} ~ x + (1 | g)", table, **options)
    assert_means(
        fit,
        plain["estimate"].to_dict(),
        slack=3 * plain["mcse"] + 0.1 * plain["sd"] * isinstance(family, Quantile),
    )


@pytest.mark.parametrize(
    ("family", "sd"),
    [(Quantile(0.9), 1), (Quantile(0.5), 100), ("student", 1e4)],
    ids=str,
)
def test_lone_rows_without_curvature_leave_the_sd_finite(family, sd):
    rng = np.random.default_rng(0)
    g, x = np.r_[:20, rng.integers(20, 30, 280)], rng.standard_normal(300)
    effects = sd * rng.standard_normal(30)
    table = pd.DataFrame({"g": g, "x": x, "y": x + effects[g] + rng.standard_normal(300)})
    found = pml.fit("y ~ x + (1 | g)", table, family=family, seed=1).summary()
    for name, truth in ("x", 1), ("sd(g)", effects.std()):
        assert abs(found["estimate"][name] - truth) < SIGMAS * found["sd"][name] < 2 * truth


def test_a_quantiles_interval_allows_for_an_uneven_spread():
    rng, g = np.random.default_rng(0), np.arange(2000) % 10
    spread = 0.3 + (x := rng.exponential(size=len(g)))
    y = x + rng.standard_normal(10)[g] + spread * rng.standard_normal(len(g))
    table = pd.DataFrame({"g": g, "x": x, "y": y})
    found = pml.fit("y ~ x + (1 | g)", table, family=Quantile(0.5), seed=1).summary()
    # The variance of quantile regression is q (1 - q) H^-1 X'X H^-1, where H = X' density X.
    X = np.column_stack([x, np.eye(10)[g]])
    influence = np.linalg.solve((X.T * stats.norm.pdf(0) / spread) @ X, X.T)[0]
    # With one kink for each row, a posterior's sd varies by about rows^(-1/4) around that.
    expected = np.linalg.norm(influence) / 2
    assert found["sd"]["x"] == pytest.approx(expected, rel=2 * len(g) ** -0.25)
    loss = spread.mean() * stats.norm.pdf(0)
    assert abs(found["estimate"]["sigma"] - loss) < SIGMAS * found["sd"]["sigma"]


@pytest.mark.parametrize("origin", [2000, 1e9])
def test_a_slopes_unit_and_origin_change_no_prediction(origin):
    table = grouped(10, 6, 1.0)
    tables = table, table.assign(x=origin + 5 * table["x"])
    fits = [pml.fit("number ~ x + (1 + x | g)", rows, seed=1) for rows in tables]
    sds = fits[0].predict(table[:2].assign(g=[0, 99]))[["sd"]].to_numpy()
    for plug_in in False, True:
        first, second = (
            fit.predict(rows[:2].assign(g=[0, 99]), plug_in=plug_in)[["estimate", "sd"]]
            for fit, rows in zip(fits, tables, strict=True)
        )
        assert (abs(first - second) < SIGMAS * np.sqrt(2 / 1000) * sds).all(axis=None)
    one, other = (fit.log_evidence() for fit in fits)
    assert abs(one.estimate - other.estimate) < SIGMAS * np.hypot(one.se, other.se)


@pytest.mark.parametrize("response", ["g + 1e-5 * number", "g + number + 1e9 * x"])
def test_a_precise_response_keeps_its_digits(response):
    table = grouped(10, 25, 0).eval(f"y = {response}")
    found = pml.fit("y ~ x + (1 | g)", table, seed=1).summary()
    exact = pml.fit("y ~ x + C(g)", table, method="mle").summary()
    assert found["sd"]["x"] == pytest.approx(exact["sd"]["x"], rel=SIGMAS / np.sqrt(2 * 1000))


@pytest.mark.parametrize("family", ["gaussian", "student", Quantile(0.5)], ids=str)
def test_a_response_that_is_the_same_within_each_group_is_named(family):
    with pytest.raises(pml.ModelError, match="same in all rows of a group"):
        pml.fit("y ~ x + (1 | g)", grouped(30, 4, 0).eval("y = g ** 2"), family=family, seed=1)


@pytest.mark.parametrize("sampler", METHODS)
def test_thinned_effects_are_those_of_their_draws_on_any_threads(sampler, monkeypatch):
    table = grouped(130, 3, 1.0)
    whole = fit_by(sampler, "number ~ (1 | g)", table, threads=1).result
    monkeypatch.setattr("pmlcore.inference.draws.MOST_EFFECTS", 200_000)
    thinned = fit_by(sampler, "number ~ (1 | g)", table, threads=2).result
    assert (whole.effects_every, thinned.effects_every) == (1, 3)
    assert_array_equal(thinned.values, whole.values)
    assert_array_equal(thinned.effects[0], whole.effects[0][:, ::3])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "vb"}, "one Gaussian cannot follow coefficients whose spread is itself"),
        ({"method": "exact"}, "have no conjugate prior"),
        ({"prior": Flat(), "group_prior": Flat()}, "2 levels of g are too few"),
    ],
)
def test_what_cannot_be_done_says_so(options, message):
    with pytest.raises(pml.ModelError, match=message):
        pml.fit("number ~ x + (1 | g)", grouped(2, 10, 1.0), **options)


@pytest.mark.slow
def test_levels_whose_rows_all_agree_reach_their_priors_tail():
    rng, g = np.random.default_rng(0), np.repeat(np.arange(500), 20)
    y = rng.random(len(g)) < -np.expm1(-np.exp(1.8 * rng.standard_normal(500)[g]))
    fit = pml.fit("y ~ (1 | g)", {"g": g, "y": y}, family="cloglog", seed=5)
    assert "Steps accepted" in {check.name for check in fit.result.checks}
    # Such levels have the same data, so each must have the tail that they have together.
    twins = fit.result.effects[0][:, :, y.reshape(500, 20).all(axis=1), 0]
    assert_quantile(twins[..., 0], 0.975, np.quantile(twins, 0.975))
    assert diagnose_chains(np.ascontiguousarray(twins))["r_hat"].max() < 1.03


def test_a_single_draw_by_level():
    with pytest.warns(pml.FitWarning):
        fit = pml.fit(
            "count ~ x + (1 | g)", grouped(600, 17, 0.7), family="poisson", draws=1, seed=1
        )
    assert np.isfinite(fit.result.effects[0]).all()
