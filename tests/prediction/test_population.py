"""Answers for the population of groups, for a typical group, and for a new one."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import pmlcore as pml
from pmlcore.design import Grouping
from pmlcore.design.groups import NEW
from pmlcore.prediction.population import Population
from pmlcore.prediction.quantities import Quantity

pytestmark = pytest.mark.filterwarnings("ignore::pmlcore.NewGroupWarning")
COLUMNS = ["estimate", "lower", "upper"]


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    g, x = np.arange(360) % 30, rng.normal(size=360)
    eta = 0.3 * x + rng.normal(0, 0.8, 30)[g] + rng.normal(0, 0.4, 30)[g] * x
    responses = {
        "gaussian": eta + rng.normal(0, 0.3, 360),
        "probit": eta + rng.normal(size=360) > 0,
        "poisson": rng.poisson(np.exp(eta + 1)),
    }
    return pd.DataFrame({"x": x, "g": g, **responses})


@pytest.fixture(scope="module", params=["gaussian", "probit", "poisson"])
def fit(request, table):
    return pml.fit(f"{request.param} ~ x + (x | g)", table, family=request.param, seed=1, threads=1)


def closed_form(fit, x, spread=1):
    """The mean response (row, draw) over groups, whose sds are multiplied by `spread`."""
    a, b, r = (np.ravel(fit.draws[key]) for key in ("sd(g)", "sd(x | g)", "cor(Intercept, x | g)"))
    x, (intercept, slope) = np.asarray(x)[:, None], np.concatenate(fit.draws["beta"]).T
    eta, variance = intercept + slope * x, spread * (a**2 + 2 * r * a * b * x + (b * x) ** 2)
    if fit.family.name == "probit":
        return special.ndtr(eta / np.sqrt(1 + variance))
    return np.exp(eta + variance / 2) if fit.family.name == "poisson" else eta


def summarized(draws, median=False):
    centre = np.median(draws, axis=-1) if median else draws.mean(axis=-1)
    return np.array([centre, *np.quantile(draws, [0.025, 0.975], axis=-1)]).T


@pytest.mark.parametrize(("groups", "spread"), [("typical", 0), ("population", 1)])
def test_predictions_need_no_group_and_match_closed_forms(fit, groups, spread):
    x, median = [-1.0, 0.5, 2.0], spread and fit.family.log_link
    found = fit.predict({"x": x}, groups=groups)
    expected = summarized(closed_form(fit, x, spread), median)
    np.testing.assert_allclose(found[COLUMNS], expected, rtol=0.005, atol=0.002)
    pd.testing.assert_frame_equal(fit.predict({"x": x, "g": [0, None, 99]}, groups=groups), found)


@pytest.mark.parametrize(("groups", "spread"), [("typical", 0), (None, 1)])
def test_effects_match_closed_forms_and_are_the_population_s_by_default(fit, table, groups, spread):
    change = closed_form(fit, table.x + 1e-5, spread) - closed_form(fit, table.x - 1e-5, spread)
    expected = summarized(change.mean(axis=0) / 2e-5, spread and fit.family.log_link)
    np.testing.assert_allclose(fit.effects(groups=groups).loc["x", COLUMNS], expected, atol=1e-3)


def test_among_many_groups_a_new_one_is_expected_to_be_their_average(fit):
    average = fit.predict({"x": [1]}, groups="population")
    new = fit.predict({"x": [1], "g": [99]})
    assert new["estimate"][0] == pytest.approx(average["estimate"][0], abs=0.01)
    assert new["sd"][0] > 2 * average["sd"][0]
    outcomes = fit.predict({"x": [1]}, "outcome", groups="population")
    pd.testing.assert_frame_equal(outcomes, fit.predict({"x": [1], "g": [99]}, "outcome"))


def population_mean(family, eta, sd, parameters):
    rows = Grouping("g", ("Intercept",), (), np.array([NEW]), np.ones((1, 1)))
    return Population([sd[:, None, None]], seed=0).mean(Quantity(family), eta, [rows], parameters)[
        0
    ]


@pytest.mark.parametrize("sd", [0.3, 3, 10])
def test_the_average_over_groups_matches_quadrature(sd):
    exact = integrate.quad(lambda z: special.expit(sd * z - 4) * stats.norm.pdf(z), -9, 9)[0]
    found = population_mean(pml.families.Logit(), np.array([-4.0]), np.array([sd]), ())
    assert found == pytest.approx(exact, rel=1e-5)


@pytest.mark.parametrize("unit", [1e-3, 1e3])
def test_a_censored_mean_over_groups_is_that_of_the_total_spread(unit):
    family, eta = pml.families.Tobit(lower=0), np.array([0.3 * unit])
    found = population_mean(family, eta, np.array([4 * unit]), [np.array([unit])])
    assert found == pytest.approx(family.mean(eta, [np.array([17**0.5 * unit])]), rel=1e-5)


def test_without_varying_slopes_effects_keep_the_rows_in_their_groups(table):
    fit = pml.fit("poisson ~ x + (1 | g)", table, family="poisson", seed=1, threads=1)
    pd.testing.assert_frame_equal(fit.effects(), fit.effects(groups="own"))
    with pytest.raises(pml.ModelError, match="Did you mean 'population'"):
        fit.predict(table, groups="populaton")


@pytest.mark.parametrize("rates", [(10, 40, 90), (0, 3, 20), (1, 100, 10_000)])
@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
def test_a_new_group_s_count_is_stable_though_it_has_no_mean(rates, family):
    counts = np.random.default_rng(0).poisson(np.repeat(rates, 20))
    table, new = pd.DataFrame({"g": np.repeat(list("abc"), 20), "y": counts}), {"g": ["d"]}
    found = []
    for seed in (1, 2):
        fit = pml.fit("y ~ (1 | g)", table, family=family, seed=seed, threads=1)
        for row in (fit.predict(new, of).iloc[0] for of in ("mean", "outcome")):
            assert row["lower"] < row["estimate"] < min(row["upper"], 1.5 * max(rates))
        average = fit.predict(new, groups="population").iloc[0]
        assert average["lower"] < average["estimate"] < 1.5 * max(rates)
        losses = [fit.decide(new, loss)["expected_loss"][0] for loss in ("squared", "absolute")]
        found.append([row["estimate"], row["sd"], losses[0] ** 0.5, losses[1]])
    # The fence follows a quartile of the draws, whose logarithm has an error of up to 0.15 here.
    np.testing.assert_allclose(*np.log(found), atol=0.9)


def test_the_risk_in_new_groups_is_of_the_size_of_their_differences():
    counts = np.random.default_rng(0).poisson(np.repeat([10, 40, 90], 20))
    table = pd.DataFrame({"g": np.repeat(list("abc"), 20), "y": counts})
    options = {"family": "poisson", "groups": "g", "folds": 3, "seed": 1, "threads": 1}
    assert pml.cross_validate("y ~ (1 | g)", table, loss="squared", **options).risk < 80**2


def test_a_vague_coefficient_does_not_throw_a_count_out_of_its_interval():
    table = pd.DataFrame({"x": [0, 0, 0, 0, 1e-3], "y": [2, 3, 1, 2, 2]})
    fit = pml.fit("y ~ x", table, family="poisson", prior=pml.priors.Normal(0, 10), seed=1)
    row = fit.predict({"x": [1]}).iloc[0]
    assert row["lower"] < row["estimate"] < row["upper"]


def test_an_optimum_predicts_the_population_s_probability_at_that_point(table):
    fit = pml.fit("probit ~ x + (1 | g)", table, family="probit", method="mle", seed=1, threads=1)
    x, (intercept, slope, sd) = np.array([0.0, 3.0, 8.0]), fit.summary()["estimate"]
    expected = special.ndtr((intercept + slope * x) / np.hypot(1, sd))
    found = fit.predict({"x": x}, groups="population")
    np.testing.assert_allclose(found["estimate"], expected, rtol=0.005)
