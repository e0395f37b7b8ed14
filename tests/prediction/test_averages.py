"""Draws of predictions, and their averages within subgroups."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import special
from support import simulated

import pmlcore as pml
from pmlcore.prediction import approximation

QUICK = {"seed": 1, "draws": 250}


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    x, z, site = rng.normal(size=300), rng.normal(size=300), rng.integers(15, size=300)
    g = rng.choice(["b", "a", "c"], 300)
    eta = 0.6 * x + 0.4 * (g == "b") + rng.normal(0, 0.5, 15)[site]
    times = rng.exponential(np.exp(-eta))
    columns = {
        "number": eta + rng.normal(size=300),
        "flag": rng.random(300) < special.expit(eta),
        "count": rng.poisson(np.exp(eta)) * (rng.random(300) < 0.7),
        "amount": np.exp(eta + rng.normal(0, 0.5, 300)),
        "rating": np.digitize(eta + rng.logistic(size=300), [-0.5, 1]),
        "t": np.minimum(times, 2),
        "dead": times < 2,
    }
    return pd.DataFrame({"x": x, "z": z, "g": g, "site": site, "w": rng.random(300), **columns})


@pytest.fixture(scope="module")
def logit(table):
    return pml.fit("flag ~ x * g", table, **QUICK)


def averaged(draws, table, by="g"):
    sums = draws.mul(table.w, axis=1).T.groupby(table[by]).sum()
    return sums.div(table.w.groupby(table[by]).sum(), axis=0).T


def test_draws_are_the_inverse_link_of_the_coefficients(logit, table):
    rows = table[table.g == "a"].head(3).assign(x=[0.5, np.nan, 2])
    expected = special.expit(
        logit.draws["Intercept"].ravel()[:, None] + np.outer(logit.draws["x"], rows.x)
    )
    found = logit.predict_draws(rows)
    assert list(found.columns) == list(rows.index)
    assert_allclose(found, expected)


@pytest.mark.parametrize(
    ("formula", "family", "asked"),
    [
        ("number ~ s(x) + g", "student", {}),
        ("number ~ x; sigma ~ z", "gaussian", {"of": "sigma"}),
        ("flag ~ x + (x | site)", "logit", {}),
        ("flag ~ x + (x | site)", "probit", {"groups": "population"}),
        ("count ~ x + (1 | site); zero ~ z", "zero_inflated_poisson", {"groups": "typical"}),
        ("amount ~ x + offset(z)", "lognormal", {"of": "median"}),
        ("rating ~ x + g", "ordinal", {}),
        ("rating ~ x + g", "ordinal", {"of": "link"}),
        ("Surv(t, dead) ~ x + g", "cox", {"of": "restricted_mean", "time": 1}),
        ("Surv(t, dead) ~ x + g", "weibull", {"time": 1}),
    ],
)
@pytest.mark.filterwarnings("ignore::pmlcore.FitWarning")
def test_predictions_and_averages_are_arithmetic_on_the_draws(table, formula, family, asked):
    fit = pml.fit(formula, table, family=family, **QUICK)
    draws = fit.predict_draws(table, **asked)
    each = fit.predict(table, **asked)
    assert_allclose(draws.std(ddof=0), each["sd"], rtol=1e-4)
    assert ((draws.mean() - each["estimate"]).abs() < 0.1 * each["sd"]).all()
    expected = averaged(draws, table)
    assert_allclose(fit.predict_draws(table, by="g", weights="w", **asked), expected, rtol=1e-3)
    found = fit.predict(table, level=0.8, by="g", weights=table.w[::-1], **asked)
    assert list(found.index) == ["a", "b", "c"]
    summary = [expected.mean(), expected.std(), *expected.quantile([0.1, 0.9]).to_numpy()]
    assert_allclose(found.T, summary, rtol=2e-3)


@pytest.mark.parametrize("family", ["multinomial", "ordinal"])
def test_classes_come_side_by_side(table, family):
    fit = pml.fit("rating ~ x + g", table, family=family, **QUICK)
    draws, each = fit.predict_draws(table, "probability"), fit.predict(table, "probability")
    assert draws.columns.equals(each.index)
    assert_allclose(draws.mean().unstack(), fit.predict_proba(table), atol=1e-6)
    assert_allclose(draws.std(ddof=0), each["sd"])
    shares = fit.predict(table, "probability", by="g", weights="w")
    expected = averaged(draws.xs(2, axis=1, level="class"), table)
    assert_allclose(shares.xs(2, level="class")["sd"], expected.std())
    assert_allclose(fit.predict_draws(table).mean(), fit.predict(table)["estimate"], atol=1e-6)


def test_several_times_and_several_columns(table):
    fit = pml.fit("Surv(t, dead) ~ x + g", table, **QUICK)
    found = fit.predict(table, by=["g", "flag"], time=[0.5, 1])
    assert found.index.names == ["g", "flag", "time"]
    alone = fit.predict(table[(table.g == "b") & table.flag], by=[], time=1)
    assert_allclose(found.loc[("b", True, 1)], alone.loc["all"])
    assert fit.predict_draws(table, by=["g", "flag"], time=[0.5, 1]).columns.equals(found.index)
    with pytest.raises(pml.ModelError, match="last follow-up"):
        fit.predict(table, by="g", time=3)


def test_an_estimate_s_average_matches_statsmodels(table):
    table = table.assign(flag=1 * table.flag)
    theirs = smf.logit("flag ~ x * g", table).fit(disp=0)
    own = table[table.g == "b"]
    expected = theirs.get_prediction(own, average=True, agg_weights=own.w.to_numpy() / own.w.mean())
    found = pml.fit("flag ~ x * g", table, method="mle").predict(table, by="g", weights="w")
    mean, error = expected.summary_frame().iloc[0, :2]
    ends = special.logit(mean) + special.ndtri([0.025, 0.975]) * error / (mean * (1 - mean))
    assert_allclose(found.loc["b"], [mean, error, *special.expit(ends)], rtol=1e-5)


def test_an_estimate_s_average_in_a_group_has_that_group_s_uncertainty(table):
    fit = pml.fit("number ~ 1 + (1 | site)", table, method="reml", seed=1)
    found, each = fit.predict(table, by="site"), fit.predict(table).groupby(table.site).first()
    assert_allclose(found[["estimate", "sd"]], each[["estimate", "sd"]], rtol=1e-3)


def test_new_groups_have_effects_of_their_own(table):
    fit = pml.fit("number ~ 1 + (1 | site)", table, seed=1)
    new = pd.DataFrame({"site": np.arange(100, 125).repeat(2)})
    with pytest.warns(pml.NewGroupWarning):
        draws, whole = fit.predict_draws(new), fit.predict_draws(new, by=[])["all"]
        alone = fit.predict_draws(new[7:8])
    assert draws[0].equals(draws[1])
    assert_allclose(alone[7], draws[7])
    assert_allclose(whole, draws.mean(axis=1))
    errors = (whole - fit.draws["Intercept"].ravel()) / fit.draws["sd(site)"].ravel()
    assert errors.std() == pytest.approx(1 / 5, rel=4 / np.sqrt(2 * len(whole)))


def test_outcomes_are_independent_given_the_draw(logit, table):
    chances, outcomes = logit.predict_draws(table), logit.predict_draws(table, "outcome")
    assert set(np.unique(outcomes)) == {0, 1}
    for shares in outcomes.mean(axis=1), logit.predict_draws(table, "outcome", by=[])["all"]:
        scores = (shares - chances.mean(axis=1)) / np.sqrt(
            (chances * (1 - chances)).mean(axis=1) / 300
        )
        assert scores.std() == pytest.approx(1, abs=4 / np.sqrt(2000))
    assert logit.predict(table, "outcome", by=[])["sd"]["all"] == pytest.approx(shares.std(ddof=0))


@pytest.mark.parametrize(
    ("formula", "family", "method"),
    [
        ("flag ~ x * g + z + (1 | site)", "logit", "auto"),
        ("amount ~ x + z; sigma ~ x", "lognormal", "auto"),
        ("rating ~ x + z", "ordinal", "mle"),
        ("rating ~ x + z", "multinomial", "auto"),
    ],
)
@pytest.mark.filterwarnings("ignore::pmlcore.FitWarning")
def test_many_rows_are_averaged_to_within_the_tolerance(
    table, formula, family, method, monkeypatch
):
    fit = pml.fit(formula, table, family=family, method=method, seed=1, draws=100)
    many = table.sample(6000, replace=True, random_state=1)
    many = many.assign(x=np.random.default_rng(1).normal(size=6000))
    exact = fit.predict_draws(many, by="g", weights="w"), fit.effects(data=many, by="g")
    monkeypatch.setattr(approximation, "MOST_WHOLE", 0)
    found = fit.predict_draws(many, by="g", weights="w"), fit.effects(data=many, by="g")
    errors = ((found[0] - exact[0]) ** 2).mean() ** 0.5 / exact[0].std()
    assert errors.max() < 3 * 0.02  # 16 draws judge an error that has long tails.
    gaps = (found[1] - exact[1])[["estimate", "sd"]].div(exact[1]["sd"], axis=0)
    assert gaps.abs().max().max() < 3 * 0.02
    assert errors.max() + gaps.abs().max().max() > 0


@pytest.mark.parametrize("far", [(150, -150), (150, -600), (600, -150)])
def test_a_few_far_rows_are_not_lost_among_many(table, monkeypatch, far):
    fit = pml.fit("amount ~ x + z", table, family="gamma", **QUICK)
    many = table.sample(20_000, replace=True, random_state=1).reset_index(drop=True)
    many.loc[[70, 9000], "z"] = far
    monkeypatch.setattr(approximation, "MOST_WHOLE", np.inf)
    exact = fit.predict(many, by=[]), fit.effects(data=many)
    monkeypatch.setattr(approximation, "MOST_WHOLE", 0)
    for found, expected in zip(
        (fit.predict(many, by=[]), fit.effects(data=many)), exact, strict=True
    ):
        assert_allclose(found.iloc[:, :4], expected.iloc[:, :4], rtol=0.01)


def test_outcomes_of_other_rows_are_independent_between_calls(table):
    fit = pml.fit("number ~ x", table, **QUICK)
    first, second = (fit.predict_draws(table[k : k + 1], "outcome")[k] for k in (0, 1))
    assert abs(first.corr(second)) < 4 / np.sqrt(1000)


def test_memory_does_not_grow_with_rows_times_draws():
    table = simulated("logit", 30_000).assign(cell=np.arange(30_000) % 50)
    fit = pml.fit("y ~ x + z", table, seed=1, threads=1)
    tracemalloc.start()
    fit.predict(table, by="cell")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 30_000 * 4000 / 40


def test_an_average_that_no_rows_determine(table):
    fit = pml.fit("number ~ g * flag", table[(table.g != "c") | table.flag], **QUICK)
    with pytest.warns(pml.FitWarning) as caught:
        found = fit.predict(table, by="g")["estimate"]
    assert "The average of c is NaN. The rows do not" in str(caught[-1].message)
    assert list(found.isna()) == [False, False, True]


def test_rows_that_cannot_count_are_named(logit, table):
    gappy = table.assign(x=table.x.mask(table.index < 5))
    with pytest.warns(pml.FitWarning, match="5 of 300 rows lack a predictor"):
        assert_allclose(logit.predict(gappy, by="g"), logit.predict(table[5:], by="g"))
    with pytest.warns(pml.FitWarning, match="rows of a have a weight of 0"):
        assert logit.predict(table, by="g", weights=table.g != "a").loc["a"].isna().all()


def test_frequencies_count_in_new_rows_that_have_them(table):
    table = table.assign(n=np.arange(300) % 3 + 1)
    fit = pml.fit("flag ~ x", table, frequency="n", method="mle")
    assert fit.predict(table, by=[])["estimate"]["all"] == pytest.approx(
        np.average(table.flag, weights=table.n)
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "gg"}, "Did you mean 'g'"),
        ({"by": "g", "weights": "x"}, "from 0 up"),
        ({"by": "g", "weights": "g"}, "numbers"),
        ({"by": "g", "weights": [1, 2]}, "each of the 300 rows"),
        ({"by": 3}, "columns' names"),
        ({"by": ["g", "g"]}, "different names"),
        ({"weights": "w"}, r"by=\[\]"),
        ({"by": "g", "of": "probability"}, "must be one of"),
    ],
)
def test_mistakes(logit, table, options, message):
    for ask in logit.predict, logit.predict_draws:
        with pytest.raises(pml.PmlError, match=message):
            ask(table, **options)
