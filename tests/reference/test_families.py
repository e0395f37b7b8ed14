"""Amounts and shares, against the maximum likelihood fits of glmmTMB and survreg."""

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import reference

import pmlcore as pml

CASES = ["gamma_cps1985", "lognormal_leinhardt", "beta_foodexpenditure", "betabinomial_orob2"]


def fitted(name, method):
    table, case = reference(name)
    options = {"family": case["family"], "method": method, "seed": 1, **case["options"]}
    return pml.fit(case["formula"], table, **options), case


@pytest.mark.parametrize("name", CASES)
def test_the_mle_is_rs(name):
    fit, case = fitted(name, "mle")
    summary = fit.summary().rename({"precision": "phi"})
    estimates = pd.Series(case["estimates"] | case["parameters"])
    errors = pd.Series(case["se"] | case["parameters_se"])
    assert ((summary["estimate"] - estimates).abs() < 1e-4 * errors).all()
    # glmmTMB takes its Hessian from differences, with steps of 0.001.
    assert_allclose(summary["sd"][errors.index], errors, rtol=1e-3)
    assert fit.log_likelihood == pytest.approx(case["loglik"], abs=1e-5)
    found = fit.predict(pd.DataFrame(case["predictions"]["rows"]))["estimate"]
    assert_allclose(found, case["predictions"]["mean"], rtol=1e-5)


@pytest.mark.parametrize("name", CASES)
def test_the_default_prior_leaves_determined_coefficients_alone(name):
    fit, case = fitted(name, "auto")
    for term, estimate in case["estimates"].items():
        assert abs(fit.summary()["estimate"][term] - estimate) < 0.25 * case["se"][term]
