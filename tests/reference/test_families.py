"""Amounts, shares, zeros and spreads, against the fits of glmmTMB, survreg, pscl and mgcv."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import reference

import pmlcore as pml

CASES = ["gamma_cps1985", "lognormal_leinhardt", "beta_foodexpenditure", "betabinomial_orob2"]
CASES += ["locscale_salaries", "zip_biochemists", "hurdle_nb_biochemists"]
OTHERS = ["zinb_biochemists", "zip_group_salamanders", "zinb_group_owls"]


def fitted(name, method):
    table, case = reference(name)
    options = {"family": case["family"], "method": method, "seed": 1, **case["options"]}
    formula = "; ".join([case["formula"], *map(" ".join, case["formulas"].items())])
    return pml.fit(formula, table, **options), case


@pytest.mark.parametrize("name", CASES + OTHERS)
def test_the_mle_is_rs(name):
    fit, case = fitted(name, "mle")
    names = {"precision": "phi", "shape": "shape" if name[0] == "g" else "theta"}
    summary = fit.summary().rename(
        lambda row: names.get(row, row.replace("sd(", "sd(Intercept | "))
    )
    estimates = pd.Series(case["estimates"] | case["parameters"])
    errors = pd.Series(case["se"] | case.get("parameters_se", {}))
    assert ((summary["estimate"] - estimates).abs() < 1e-4 * summary["sd"]).all()
    # glmmTMB takes its Hessian from differences, with steps of 0.001.
    assert_allclose(summary["sd"][errors.index], errors, rtol=1e-3)
    assert fit.log_likelihood == pytest.approx(case["loglik"], abs=1e-5)
    rows = pd.DataFrame((expected := case["predictions"])["rows"])
    for of in expected.keys() & {"mean", "median", "sigma"}:
        assert_allclose(
            fit.predict(rows, of, groups="typical")["estimate"], expected[of], rtol=1e-5
        )
    if "p_zero" in expected and not fit.groups:
        zeros = rows.assign(**{fit.encoder.response_name: 0})
        assert_allclose(np.exp(fit.log_density(zeros)), expected["p_zero"], rtol=1e-5)


@pytest.mark.parametrize("method", ["reml", "mle"])
def test_smooths_in_the_mean_and_the_spread_are_mgcvs(method):
    """Another basis moves mgcv's own curves by 0.6 standard errors."""
    fit, case = fitted("locscale_smooth_mcycle", method)
    rows = pd.DataFrame((curve := case["curve"])["rows"])
    mean, sigma = (fit.predict(rows, of)["estimate"] for of in ("mean", "sigma"))
    assert (np.abs(mean - curve["link"]) < curve["se"]).all()
    assert (np.abs(np.log(sigma) - curve["sigma_link"]) < curve["sigma_se"]).all()


def test_the_posterior_of_both_smooths_holds_mgcvs():
    fit, case = fitted("locscale_smooth_mcycle", "auto")
    rows = pd.DataFrame((curve := case["curve"])["rows"])
    for of, expected in {"mean": curve["link"], "sigma": np.exp(curve["sigma_link"])}.items():
        found = fit.predict(rows, of)
        assert ((found["lower"] < expected) & (expected < found["upper"])).all()


@pytest.mark.parametrize("name", CASES)
def test_the_default_prior_leaves_determined_coefficients_alone(name):
    fit, case = fitted(name, "map" if name.startswith("zip") else "auto")  # That one is skewed.
    for term, estimate in case["estimates"].items():
        assert abs(fit.summary()["estimate"][term] - estimate) < 0.25 * case["se"][term]
