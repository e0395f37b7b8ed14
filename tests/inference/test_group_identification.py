"""Group terms that the rows cannot tell from the noise, and responses that groups all but fix."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from support import SIGMAS, Quadrature, assert_expectation

import pmlcore as pml
from pmlcore.families import Gaussian, Quantile, Tobit
from pmlcore.priors import HalfNormal, Normal

QUICK = {"seed": 1, "threads": 1}


@pytest.fixture(scope="module")
def table():
    rng, row = np.random.default_rng(0), np.arange(120)
    x, noise = rng.standard_normal((2, 120))
    eta = x + rng.standard_normal(60)[row // 2]
    return pd.DataFrame(
        {
            "row": row,
            "nearly": row % 117,
            "some": row % 100,
            "pair": row // 2,
            "visit": row % 2,
            "arm": np.array(["a", "b"])[row % 2],
            "x": x,
            "number": eta + noise,
            "event": eta + noise > 0,
            "rating": np.digitize(eta + noise, [-1, 0, 1]),
            "count": rng.poisson(np.exp(eta + 1)),
            "won": rng.binomial(9, special.expit(eta)),
            "one": 1,
            "nine": 9,
        }
    )


@pytest.mark.parametrize(
    ("response", "options"),
    [
        ("number", {}),
        ("number", {"family": "student"}),
        ("number", {"family": Tobit(lower=0)}),
        ("number", {"family": Quantile(0.5)}),
        ("event", {}),
        ("event", {"family": "probit", "frequency": "one"}),
        ("I(1 * event)", {"trials": "one"}),
        ("rating", {"family": "ordinal"}),
    ],
    ids=str,
)
@pytest.mark.parametrize("term", ["(1 | row)", "(1 | pair/arm)", "(1 | nearly)"])
def test_one_row_in_each_group_is_refused(table, response, options, term):
    with pytest.raises(
        pml.ModelError, match=r"Each level of (row|pair:arm|nearly) has only one row"
    ):
        pml.fit(f"{response} ~ x + {term}", table, **options, **QUICK)


@pytest.mark.parametrize(
    "term", ["(visit | pair)", "(0 + arm | pair)", "(0 + arm || pair)", "(I(visit + 2000) | pair)"]
)
@pytest.mark.parametrize("response", ["number", "event"])
def test_an_effect_for_each_row_of_a_group_is_refused(table, response, term):
    with pytest.raises(pml.ModelError, match="levels of pair have no more rows than effects"):
        pml.fit(f"{response} ~ x + {term}", table, **QUICK)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("count ~ x + (1 | row)", {"family": "poisson"}),
        ("won ~ x + (1 | row)", {"trials": "nine"}),
        ("number ~ x + (1 | row)", {"family": Gaussian(known_sd="one")}),
        ("number ~ x + (0 + x | row)", {}),
        ("number ~ x + (1 | some)", {}),
        ("number ~ x + (x | pair)", {}),
        ("number ~ x + (visit || pair)", {}),
        ("number ~ x + (1 | row)", {"group_prior": HalfNormal(0.3)}),
    ],
    ids=str,
)
def test_what_tells_effects_from_noise_is_fitted(table, formula, options):
    slope = pml.fit(formula, table, **options, **QUICK).summary().loc["x"]
    assert abs(slope.estimate - 1) < SIGMAS * slope.sd < 1


@pytest.mark.parametrize(
    ("response", "options"),
    [
        ("I(pair > 30)", {}),
        ("I(pair > 30)", {"frequency": "nine"}),
        ("I(9 * (pair > 30))", {"trials": "nine"}),
        ("I(1 * (pair > 20) + (pair > 40))", {"family": "ordinal"}),
        ("I(1 * pair)", {"family": Tobit(lower=10)}),
        ("I(pair + x)", {"family": "gaussian", "offset": "I(x)"}),
    ],
    ids=str,
)
def test_a_response_that_is_fixed_within_groups_is_refused(table, response, options):
    with pytest.raises(pml.ModelError, match="same in all rows of a group"):
        pml.fit(f"{response} ~ visit + (1 | g)", table.assign(g=table.pair), **options, **QUICK)


def test_slopes_that_separate_each_groups_classes_are_refused():
    g, x = np.arange(600) // 3, np.random.default_rng(0).standard_normal(600)
    table = pd.DataFrame({"g": g, "x": x, "y": (x > 0) ^ (g % 2 == 0)})
    with pytest.raises(pml.ModelError, match="effects of g predict the response almost perfectly"):
        pml.fit("y ~ x + (x | g)", table, **QUICK)


def test_a_response_that_seldom_varies_within_groups_matches_quadrature():
    events = np.repeat([0, 1, 2, 3], [45, 4, 3, 28])
    table = pd.DataFrame({"g": np.arange(240) // 3, "y": (np.arange(3) < events[:, None]).ravel()})
    edges = np.r_[-np.inf, np.linspace(-15, 15, 301), np.inf]
    eta = np.clip((edges[1:] + edges[:-1]) / 2, -50, 50)[:, None]
    patterns = special.expit(eta) ** np.arange(4) * special.expit(-eta) ** np.arange(4)[::-1]

    def log_density(point):
        intercept, log_sd = point[..., 0], point[..., 1]
        cells = np.diff(special.ndtr((edges - point[..., :1]) / np.exp(point[..., 1:])))
        priors = stats.norm.logpdf(intercept, 0, 3) + stats.halfnorm.logpdf(np.exp(log_sd), 0, 20)
        return np.log(cells @ patterns) @ np.bincount(events) + priors + log_sd

    exact = Quadrature(log_density, np.linspace(-16, 10, 79), np.linspace(0.8, 4.8, 61))
    fit = pml.fit("y ~ (1 | g)", table, prior=Normal(0, 3), group_prior=HalfNormal(20), **QUICK)
    assert fit.draws["sd(g)"].shape[1] <= 4000
    assert_expectation(fit.draws["beta"][..., 0], exact.mean(0))
    assert_expectation(np.log(fit.draws["sd(g)"]), exact.mean(1))
