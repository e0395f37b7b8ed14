"""Accelerated failure time models, against the fits of survreg."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import reference

import pmlcore as pml

CASES = ["aft_weibull_lung", "aft_lognormal_lung", "aft_interval_bcdeter"]


def fitted(name, method):
    table, case = reference(name)
    return pml.fit(case["formula"], table, family=case["family"], method=method, seed=1), case


@pytest.mark.parametrize("name", CASES)
@pytest.mark.filterwarnings("ignore::pmlcore.errors.ExtrapolationWarning")
def test_the_mle_is_survregs(name):
    fit, case = fitted(name, "mle")
    summary = fit.summary().rename({"sigma": "scale"})
    estimates = pd.Series(case["estimates"] | case["parameters"])
    errors = pd.Series(case["se"] | case["parameters_se"])
    assert_allclose(summary["estimate"][estimates.index], estimates, rtol=1e-6)
    assert_allclose(summary["sd"][errors.index], errors, rtol=1e-5)
    assert fit.log_likelihood == pytest.approx(case["loglik"], abs=1e-5)

    rows = pd.DataFrame((expected := case["predictions"])["rows"])
    for of in ("mean", "median"):
        assert_allclose(fit.predict(rows, of)["estimate"], expected[of], rtol=1e-5)
    curves = fit.predict(rows, "survival", time=expected["times"])["estimate"]
    assert_allclose(curves, np.ravel(expected["survival"]), rtol=1e-5)


@pytest.mark.parametrize("name", CASES)
def test_the_default_prior_leaves_determined_coefficients_alone(name):
    fit, case = fitted(name, "map")
    for term, estimate in case["estimates"].items():
        assert abs(fit.summary()["estimate"][term] - estimate) < 0.25 * case["se"][term]
