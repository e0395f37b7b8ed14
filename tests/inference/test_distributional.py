"""Formulas for a family's other parameters: posteriors, the default prior, and what is refused."""

from functools import cache

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from support import SIGMAS, Quadrature, assert_agree, assert_expectation

import pmlcore as pml
from pmlcore.inference import marginal_estimates, multilevel, subsampling
from pmlcore.inference.groups import moves
from pmlcore.priors import Flat, HalfNormal, Horseshoe, Normal, Ridge

ZIP, ZINB = "zero_inflated_poisson", "zero_inflated_negative_binomial"
HURDLE_NB = "hurdle_negative_binomial"


@cache
def table(rows=300):
    rng = np.random.default_rng(rows)
    x, z = rng.standard_normal((2, rows))
    kept, mean = rng.random(rows) > special.expit(z - 0.5), np.exp(1.5 + 0.4 * x)
    columns = {
        "y": 1 + x + np.exp(0.5 * z) * rng.standard_normal(rows),
        "n": kept * rng.poisson(mean),
        "plain": rng.poisson(mean),
        "amount": kept * mean * rng.gamma(2, 0.5, rows),
        "f": np.array([*"abc"])[np.arange(rows) % 3],
        "g": rng.integers(10, size=rows),
    }
    return pd.DataFrame(columns).assign(x=x, z=z)


def gaussian(y, eta, log_sigma):
    return stats.norm.logpdf(y, eta, np.exp(log_sigma))


def inflated(y, eta, logit):
    counted = special.log_expit(-logit) + stats.poisson.logpmf(y, np.exp(eta))
    return np.where(y == 0, np.logaddexp(special.log_expit(logit), counted), counted)


def hurdle(y, eta, logit):
    above = stats.poisson.logpmf(y, np.exp(eta)) - np.log(-np.expm1(-np.exp(eta)))
    return np.where(y == 0, special.log_expit(logit), special.log_expit(-logit) + above)


def gamma(y, eta, log_shape):
    return stats.gamma.logpdf(y, np.exp(log_shape), scale=np.exp(eta - log_shape))


SMALL = {
    "gaussian": ("y", "sigma", gaussian),
    ZIP: ("n", "zero", inflated),
    "hurdle_poisson": ("n", "zero", hurdle),
    "gamma": ("I(amount + 1)", "shape", gamma),
}


@pytest.mark.parametrize("family", SMALL)
def test_the_posterior_and_the_evidence_are_those_of_quadrature(family):
    (response, parameter, density), data = SMALL[family], table(12)
    y = data["amount"] + 1 if family == "gamma" else data[response]

    def log_joint(b):
        rows = zip(y, data["z"], strict=True)
        likelihood = sum(density(own, b[..., 0], b[..., 1] + b[..., 2] * z) for own, z in rows)
        return likelihood + stats.norm.logpdf(b).sum(axis=-1)

    exact = Quadrature(log_joint, np.linspace(-3, 5, 161), *[np.linspace(-5.5, 5.5, 67)] * 2)
    terms = ["Intercept", f"{parameter}: Intercept", f"{parameter}: z"]
    prior = Normal(0, dict.fromkeys(terms, 1))
    fit = pml.fit(f"{response} ~ 1; {parameter} ~ z", data, family=family, prior=prior, seed=1)
    assert fit.terms == terms == [*fit.summary().index]
    for j, draws in enumerate(np.moveaxis(fit.draws["beta"], -1, 0)):
        assert_expectation(draws, exact.mean(j))
        for power in 2, 3:
            moment = exact.marginal(j) @ (exact.axes[j] - exact.mean(j)) ** power
            assert_expectation((draws - exact.mean(j)) ** power, moment)
    evidence = fit.log_evidence()
    assert abs(evidence.estimate - exact.log_evidence) < SIGMAS * evidence.se


def test_a_zero_without_a_formula_is_a_chance():
    y = table(30)["n"].to_numpy()
    centre = special.logit((np.sum(y == 0) + 0.5) / 31 / 2)

    def log_joint(b):
        likelihood = sum(inflated(own, b[..., 0], b[..., 1]) for own in y)
        return likelihood + stats.norm.logpdf(b, [0, centre], [1, 2]).sum(axis=-1)

    exact = Quadrature(log_joint, np.linspace(0.5, 2.5, 101), logits := np.linspace(-5, 3, 101))
    fit = pml.fit("n ~ 1", table(30), family=ZIP, prior=Normal(0, 1), seed=1)
    assert_expectation(fit.draws["zero"], exact.marginal(1) @ special.expit(logits))
    scalar = pml.fit("n ~ 1", table(30), family=ZIP, method="mle").summary().loc["zero"]
    logit = pml.fit("n ~ 1; zero ~ 1", table(30), family=ZIP, method="mle").summary().iloc[1]
    ends = ["estimate", "lower", "upper"]
    assert_allclose(scalar[ends], special.expit(logit[ends]), rtol=1e-6)


def test_each_linear_predictor_has_its_own_offset():
    data = table()
    fit = pml.fit("y ~ x + offset(2 * x); sigma ~ 1 + offset(z)", data, method="mle")

    def descent(b):
        return -gaussian(data["y"], b[0] + (b[1] + 2) * data["x"], b[2] + data["z"]).sum()

    best = optimize.minimize(descent, np.zeros(3))
    assert_allclose(fit.estimate, best.x, atol=1e-5)
    assert fit.log_likelihood == pytest.approx(-best.fun)


def test_reml_gives_each_level_its_sample_sd():
    data = table(12)
    fit = pml.fit("y ~ f; sigma ~ 0 + f", data, method="reml")
    assert_allclose(np.exp(fit.estimate[3:]), data.groupby("f")["y"].std(), rtol=1e-4)
    each = (pml.fit("y ~ 1", own, method="reml").log_likelihood for _, own in data.groupby("f"))
    assert fit.log_likelihood == pytest.approx(sum(each))


def test_a_hurdle_is_a_logit_beside_a_model_of_the_rest():
    data, options = table(), {"method": "mle", "family": "hurdle_gamma"}
    whole = pml.fit("amount ~ x + (1 | g); zero ~ s(z) + (1 | f)", data, **options)
    zeros = pml.fit("I(amount == 0) ~ s(z) + (1 | f)", data, method="mle")
    rest = pml.fit("amount ~ x + (1 | g)", data.query("amount > 0"), method="mle", family="gamma")
    assert whole.log_likelihood == pytest.approx(zeros.log_likelihood + rest.log_likelihood)
    assert whole.edf["zero: s(z)"] == pytest.approx(zeros.edf["s(z)"], abs=0.01)
    assert {"sd(g)", "zero: sd(f)", "zero: sd(s(z))"} < set(whole.summary().index)


def test_a_redundant_column_is_judged_within_its_own_predictor():
    fit = pml.fit("y ~ x + z; sigma ~ z + I(2 * z)", table(), method="mle")
    assert fit.redundant == ["sigma: I(2 * z)"]
    assert_allclose(fit.estimate, pml.fit("y ~ x + z\nsigma ~ z", table(), method="mle").estimate)


@pytest.mark.parametrize("method", ["mle", "auto"])
def test_a_wide_factor_gives_what_its_columns_give(method, monkeypatch):
    formula, options = "y ~ x + C(g); sigma ~ z + I(2 * z) + f", {"method": method, "seed": 1}
    dense = pml.fit(formula, table(), **options)
    monkeypatch.setattr("pmlcore.design.columns.WIDE_LEVELS", 2)
    monkeypatch.setattr("pmlcore.design.columns.WIDE_CELLS", 0)
    wide = pml.fit(formula, table(), **options)
    assert wide.encoder.indexed == ("C(g)",) and wide.redundant == dense.redundant
    if method == "mle":
        assert_allclose(wide.summary(), dense.summary(), atol=1e-6)
    else:
        assert_agree(wide, dense)


@pytest.mark.parametrize("prior", [Ridge(), Horseshoe()])
def test_a_shrinkage_prior_leaves_the_other_predictors_alone(prior):
    noise = np.random.default_rng(0).standard_normal((300, 20))
    data = table()[["y", "z"]].join(pd.DataFrame(noise).add_prefix("w"))
    shrunk = pml.fit("y ~ .; sigma ~ z", data, prior=prior, seed=1).summary()
    plain = pml.fit("y ~ 1; sigma ~ z", data, method="mle").summary().loc["sigma: z"]
    assert abs(shrunk["estimate"]["sigma: z"] - plain["estimate"]) < 0.5 * plain["sd"]
    assert shrunk["estimate"]["slope_scale"] < 0.1


@pytest.mark.parametrize("formula", ["y ~ x; sigma ~ z + f + offset(x / 4)", "n ~ x; zero ~ z"])
def test_subsampled_and_partitioned_rows_give_the_whole_posterior(formula, monkeypatch):
    data, options = table(40_000), {"family": ZIP if formula[0] == "n" else None, "seed": 1}
    subsampled = pml.fit(formula, data, **options)
    partitioned = pml.fit(formula, dd.from_pandas(data, npartitions=3), threads=1, **options)
    monkeypatch.setattr(subsampling, "LEAST_ROWS", np.inf)
    whole = pml.fit(formula, data, **options)
    assert (subsampled.method, whole.method) == ("subsampling", "independence")
    assert_agree(subsampled, whole)
    assert_agree(partitioned, whole)


def test_a_tall_tables_marginal_likelihood_is_the_plain_searchs(monkeypatch):
    arguments, options = ("amount ~ x; zero ~ s(z, k=6)", table(40_000)), {"method": "reml"}
    quick = pml.fit(*arguments, family="hurdle_gamma", **options)
    monkeypatch.setattr(marginal_estimates, "tall_maximum", lambda *_: None)
    plain = pml.fit(*arguments, family="hurdle_gamma", **options)
    assert quick.log_likelihood == pytest.approx(plain.log_likelihood, abs=1e-3)
    assert_allclose(quick.summary().iloc[:5, :2], plain.summary().iloc[:5, :2], rtol=1e-3)


def test_a_lognormal_is_a_gaussian_of_the_logarithm():
    data = table().query("amount > 0")
    for terms in "x + (1 | g)", "s(x, k=6)":
        own = pml.fit(f"amount ~ {terms}", data, family="lognormal", seed=1)
        logs = pml.fit(f"log(amount) ~ {terms}", data, seed=2)
        assert_agree(own, logs)
        assert own.loo().elpd + np.log(data["amount"]).sum() == pytest.approx(
            logs.loo().elpd, abs=0.5
        )


# The default prior


def test_units_origins_and_references_change_no_prediction():
    data = table(40)
    other = data.assign(y=1e6 * data["y"] + 1e8, z=data["z"] / 1000 + 50)
    one = pml.fit("y ~ x; sigma ~ z + f", data, method="map")
    two = pml.fit("y ~ x; sigma ~ z + C(f, ref='c')", other, method="map")
    sigmas = (f.predict(d, of="sigma")["estimate"] for f, d in [(one, data), (two, other)])
    assert_allclose(1e6 * next(sigmas), next(sigmas), rtol=1e-5)


@pytest.mark.parametrize("noise", [1, 1e-5])
def test_what_the_rows_determine_is_left_alone(noise):
    data = table().assign(year=lambda t: 2000 + 10 * t["z"])
    data["y"] = data["x"] + noise * (data["y"] - data["x"]) * np.where(data["f"] == "a", 1000, 1)
    formula = "y ~ x; sigma ~ f + year + I(year ** 2)"
    mode, best = (pml.fit(formula, data, method=how).summary() for how in ("map", "mle"))
    assert ((mode["estimate"] - best["estimate"]).abs() < 0.25 * best["sd"]).all()


def test_the_rows_win_where_a_skewed_column_separates_the_zeros():
    rng = np.random.default_rng(0)
    skewed = np.exp(3 * rng.standard_normal(2000))
    data = table(2000).assign(w=skewed, n=lambda t: (t["plain"] + 1) * (skewed < 1))
    fit = pml.fit("n ~ x; zero ~ w", data, family="hurdle_poisson", method="map")
    low, high = fit.predict(pd.DataFrame({"x": 0, "w": [0.7, 1.4]}), of="zero")["estimate"]
    assert low < 0.02 and high > 0.98


@pytest.mark.slow
def test_the_rows_win_where_they_bound_a_slope_of_the_zeros_on_one_side():
    rng, covered = np.random.default_rng(0), 0
    for seed in range(10):
        days = (rng.random(5000) < 0.14) * rng.choice([1, 1, 2, 2, 3, 4, 5, 7, 10, 14, 14], 5000)
        kept = rng.random(5000) > special.expit(0.3 - 2 * days)
        data = pd.DataFrame({"days": days, "n": kept * rng.poisson(0.7, 5000)})
        slope = pml.fit("n ~ 1; zero ~ days", data, family=ZIP, seed=seed).summary().iloc[-1]
        covered += slope["lower"] < -2 < slope["upper"]
    assert covered >= stats.binom.ppf(0.001, 10, 0.95)


def test_slides_leave_the_posterior_as_it_is(monkeypatch):
    options = {"formula": "n ~ x + (1 | g); zero ~ z", "data": table(100), "family": ZIP, "seed": 1}
    usual, plain, made = pml.fit(**options), multilevel._sweeps, []

    def sturdy(*arguments):
        made.append(plain(*arguments).aiming(0.9, 0))
        return made[-1]

    monkeypatch.setattr(moves, "ROOMY", 0)
    monkeypatch.setattr(multilevel, "_sweeps", sturdy)
    assert_agree(usual, pml.fit(**options, method="gibbs"))
    assert len(made[0].slides) == moves.MOST_SLIDES


def silent_level():
    data = table()
    others = data["f"] != "b"
    return data.assign(
        n=data["n"] * others,
        amount=data["amount"] * others,
        ones=data["n"].where(others, data["n"].clip(upper=1)),
        skewed=np.resize([0, 0, 1, 1, 1, 1, 1, 1, 1, 1, 2, 40], len(data)),
    )


UNIDENTIFIED = [
    ("plain ~ x", ZIP, 'no more zeros than .* zero is 0. Use family="poisson"'),
    ("plain ~ x; zero ~ 1", ZIP, "no more zeros than the counts themselves give, so"),
    ("I(plain + 1) ~ x", "hurdle_poisson", "never 0, so the estimate of zero is 0"),
    ("n ~ x; zero ~ f", ZIP, r"always 0 in the rows that are set apart by zero: f\[T.b\]"),
    ("n ~ x + f; zero ~ f", ZINB, "so the estimate"),
    ("n ~ x + f", "hurdle_poisson", r"0 in all the rows that are set apart by f\[T.b\]"),
    ("ones ~ x + f", "hurdle_poisson", r"all 0 or 1 in the rows that are set apart by f\[T.b\]"),
    ("amount ~ x; shape ~ f", "hurdle_gamma", r"0 in all the rows .* by shape: f\[T.b\]"),
    ("skewed ~ 1", HURDLE_NB, "more skewed than .* shape is 0"),
    ("skewed ~ 1; shape ~ 1", HURDLE_NB, "more skewed than .* logarithm of shape is infinite"),
    ("amount ~ x + f", "hurdle_gamma", r"0 in all the rows that are set apart by f\[T.b\]"),
    ("amount ~ x + f + (1 | g)", "hurdle_lognormal", r"set apart by f\[T.b\]"),
    ("I(plain // 3 + 1) ~ x; shape ~ 1", "negative_binomial", "no more than Poisson's do, so"),
]


@pytest.mark.parametrize(("formula", "family", "message"), UNIDENTIFIED)
def test_what_the_rows_leave_open_is_moderate_or_named(formula, family, message):
    data = silent_level().assign(plain=lambda t: t["plain"].where(t["plain"] > 0, t.index % 2))
    fit = pml.fit(formula, data, family=family, seed=1)
    assert np.abs(fit.summary().loc[fit.terms, ["lower", "upper"]]).max(axis=None) < 15
    with pytest.raises(pml.ModelError, match=message):
        pml.fit(formula, data, family=family, method="mle")


@pytest.mark.parametrize("family", ["hurdle_gamma", "hurdle_lognormal"])
def test_a_level_without_amounts_is_said_to_rest_on_the_prior(family):
    (caution,) = pml.fit("amount ~ x + f", silent_level(), family=family, seed=1).cautions
    assert "f[T.b]" in caution and "rests on the prior" in caution


def test_noise_far_below_the_responses_spread_is_no_exact_fit():
    data = table().assign(y=lambda t: t["y"] + 1e7 * t["x"])
    rows = pml.fit("y ~ x; sigma ~ z", data, seed=1).summary().iloc[-2:]
    assert (np.abs(rows["estimate"] - [0, 0.5]) < SIGMAS * rows["sd"]).all()
    with pytest.raises(pml.ModelError, match="reproduce the response exactly"):
        pml.fit("I(2 * x) ~ x; sigma ~ z", data, seed=1)


def test_a_spread_may_range_over_many_orders_of_magnitude():
    rng = np.random.default_rng(0)
    size = rng.lognormal(0, 3, 2000)
    data = pd.DataFrame({"size": size, "y": size * rng.normal(2, 0.3, 2000)})
    summary = pml.fit("y ~ 0 + size; sigma ~ log(size)", data, seed=1).summary()
    assert (np.abs(summary["estimate"] - [2, np.log(0.3), 1]) < SIGMAS * summary["sd"]).all()


def test_a_mean_that_could_pass_through_every_row_leaves_sigma_its_size():
    rng = np.random.default_rng(0)
    ids = np.arange(240) // 2
    z, effects = rng.standard_normal(240), rng.standard_normal(120)
    y = effects[ids] + np.exp(0.3 * z) * rng.standard_normal(240)
    data = pd.DataFrame({"y": y, "z": z, "id": ids.astype(str)})
    rows = pml.fit("y ~ id; sigma ~ z", data, seed=1).summary().iloc[-2:]
    assert (np.abs(rows["estimate"] - [0, 0.3]) < SIGMAS * rows["sd"]).all()


def test_the_funnel_of_a_levels_only_row_is_sampled_to_its_neck():
    data = table().query("amount > 0").reset_index().assign(single=lambda t: 1.0 * (t.index == 0))
    prior = Normal(sd={"single": 2, "shape: single": 2.5})
    fit = pml.fit("amount ~ single; shape ~ single", data, family="gamma", prior=prior, seed=1)
    level, shape = fit.summary()["estimate"][["Intercept", "shape: Intercept"]]
    # The row's mean is integrated out at quantiles of the gamma's own noise.
    logs, u = np.linspace(-9, 12, 85), np.linspace(0.0005, 0.9995, 1000)[:, None]
    noise = np.maximum(stats.gamma.ppf(u, k := np.exp(shape + logs)) / k, 1e-300)
    heights = stats.norm.pdf(np.log(data["amount"][0] / noise), level, 2).mean(axis=0)
    expected = np.average(logs, weights=heights * stats.norm.pdf(logs, 0, 2.5))
    row = fit.summary().loc["shape: single"]
    assert abs(row["estimate"] - expected) < SIGMAS * row["mcse"]


def test_a_level_of_one_row_has_a_moderate_sigma():
    data = table(100).assign(f=lambda t: t["f"].mask(t.index == 0, "single"))
    summary = pml.fit("y ~ x + f; sigma ~ f", data, seed=1).summary()
    assert summary.loc["sigma: f[T.single]", ["lower", "upper"]].abs().max() < 5
    with pytest.raises(pml.ModelError, match=r"sigma: f\[T.single\]"):
        pml.fit("y ~ x + f; sigma ~ f", data, method="mle")


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x; zero ~ z", {}, "no parameter 'zero'.*zero_inflated"),
        ("y ~ x; shape ~ z", {}, "It has 'sigma'. For 'shape', .* 'gamma', 'negative_binomial'"),
        ("y ~ x; phi ~ z", {}, r"For 'precision', .* one of 'beta', 'beta_binomial'\."),
        ("y ~ x; slope ~ z", {}, "Choose from 'sigma'"),
        ("n ~ x | z", {"family": ZIP}, r"group term .* 'y ~ x; zero ~ z'"),
        ("amount ~ x", {"family": "zero_inflated_gamma"}, "Did you mean 'hurdle_gamma'"),
        ("amount ~ x", {"family": "zero_inflated_lognormal"}, "Did you mean 'hurdle_lognormal'"),
        ("y ~ x; sigma ~ 0 + offset(z)", {}, r"'sigma ~ offset\(z\)'.*Gaussian\(known_sd="),
        ("n ~ x; zero ~ 0 + offset(z)", {"family": ZIP}, r"'zero ~ offset\(z\)'\.$"),
        ("y ~ x; sigma ~ z", {"prior": "jeffreys"}, "not offered for .* a formula for sigma"),
        ("y ~ x; sd ~ z", {}, "Did you mean 'sigma'"),
        ("n ~ x; shape ~ z", {"family": "poisson"}, "poisson family has no parameter 'shape'"),
        ("y ~ x; sigma ~ z", {"family": pml.families.Quantile(0.5)}, "that takes a formula"),
        ("y ~ x; sigma ~ z; sigma ~ x", {}, "two formulas for sigma"),
        ("y ~ x, sigma ~ z", {}, "follows a semicolon"),
        ("y ~ x; sigma ~ 0", {}, "write 'sigma ~ 1'"),
        ("y ~ x; sigma ~ y", {}, "cannot also be a predictor"),
        ("y ~ x; sigma ~ z", {"scale_prior": HalfNormal(1)}, "sigma has a formula"),
        ("y ~ x; sigma ~ z", {"prior": Normal(0, {"sigma: x": 1})}, "'sigma: x', which is not"),
        ("y ~ x; sigma ~ z", {"method": "exact"}, "cannot serve"),
        ("amount ~ f; sigma ~ f", {}, r"exactly in the rows .* sigma: f\[T.b\], so sigma goes to"),
        ("I(exp(x)) ~ x", {"family": "gamma"}, "exactly, so shape goes to infinity"),
        ("n ~ x + f", {"family": "hurdle_poisson", "prior": Flat()}, "improper posterior"),
        ("y ~ x", {"family": "hurdle_gamma"}, 'negative in .*family="gaussian"'),
        ("I(0 * n) ~ x", {"family": ZIP}, "nothing to explain"),
    ],
)
def test_a_mistake_is_named(formula, options, message):
    with pytest.raises(pml.PmlError, match=message):
        pml.fit(formula, silent_level(), **options)


@pytest.mark.parametrize("method", ["gibbs", "em", "exact"])
@pytest.mark.parametrize(
    ("family", "parameter"),
    [
        ("gaussian", "sigma"),
        ("student", "df"),
        (pml.families.Tobit(lower=1), "sigma"),
        ("lognormal", "sigma"),
        ("gamma", "shape"),
        ("negative_binomial", "shape"),
    ],
)
def test_a_method_blames_a_formula_only_if_it_serves_without_it(family, parameter, method):
    def refusal(further):
        options = {"family": family, "method": method, "seed": 1}
        options |= {"prior": "jeffreys"} if (method, family) == ("exact", "gaussian") else {}
        try:
            pml.fit(f"I(plain + 1) ~ x{further}", table(), **options)
        except pml.ModelError as error:
            return str(error)
        return ""

    alone, message = refusal(""), refusal(f"; {parameter} ~ z")
    assert message and (f"a formula for {parameter}" in message) == (not alone)


def test_a_semicolon_in_a_name_or_a_label_splits_nothing():
    data = table().assign(**{"a;b": table()["x"], "; sigma ~ z": table()["z"]})
    data["f"] = data["f"].replace("a", "a; zero ~")
    fit = pml.fit(
        "y ~ a;b +\n `; sigma ~ z`;\n  sigma ~ I(f == 'a; zero ~') + x;", data, method="mle"
    )
    assert fit.terms[:4] == ["Intercept", "a;b", "; sigma ~ z", "sigma: Intercept"]


def test_counts_with_a_formula_for_sigma_stay_gaussian():
    assert pml.fit("n ~ x; sigma ~ z", table(), method="mle").family.name == "gaussian"
