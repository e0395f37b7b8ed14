"""Weights, strata and clusters, against R's survey and sandwich packages."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import reference

import pmlcore as pml

SURVEYS = [
    "survey_weights_apistrat",
    "survey_weights_logit_apistrat",
    "survey_strata_apistrat",
    "survey_cluster_apiclus1",
    "survey_design_logit_nhanes",
]
CLUSTERED = ["robust_cluster_fatalities", "robust_cluster_logit_bacteria"]


def fitted(name, method):
    table, case = reference(name)
    if name in CLUSTERED:
        case |= {"se": case["robust_se"]["CR0_G"], "design_df": case["clusters"] - 1}
    fit = pml.fit(case["formula"], table, method=method, seed=1, **case["options"])
    return fit, fit.summary().loc[list(case["se"])], case


@pytest.mark.parametrize("name", SURVEYS + CLUSTERED)
def test_the_mle_has_rs_errors_and_degrees_of_freedom(name):
    fit, summary, case = fitted(name, "mle")
    estimates, errors, df = pd.Series(case["estimates"]), pd.Series(case["se"]), case["design_df"]
    assert fit.design_df == df
    assert_allclose(summary["estimate"], estimates, rtol=1e-7)
    assert_allclose(summary["sd"], errors, rtol=1e-6)
    assert_allclose(summary["upper"], estimates + stats.t.ppf(0.975, df) * errors, rtol=1e-6)
    assert_allclose(summary["p_value"], 2 * stats.t.sf(np.abs(estimates / errors), df), rtol=1e-3)


@pytest.mark.parametrize("name", SURVEYS)
def test_predictions_have_svyglms_errors_and_students_tails(name):
    fit, _, case = fitted(name, "mle")
    rows = pd.DataFrame(case["predictions"]["rows"])
    found, link = fit.predict(rows), fit.predict(rows, "link")
    assert_allclose(found["estimate"], case["predictions"]["mean"], rtol=1e-7)
    assert_allclose(found["sd"], case["predictions"]["mean_se"], rtol=1e-5)
    upper = link["estimate"] + stats.t.ppf(0.975, case["design_df"]) * link["sd"]
    assert_allclose(link["upper"], upper)
    assert_allclose(found["upper"], fit.family.mean(upper.to_numpy(), ()))


@pytest.mark.parametrize("method", ["auto", "bootstrap"])
@pytest.mark.parametrize("name", SURVEYS + CLUSTERED)
def test_draws_spread_as_rs_estimates_do_or_more_where_few_units_count(name, method):
    _, summary, case = fitted(name, method)
    errors = pd.Series(case["se"])
    assert (np.abs(summary["estimate"] - pd.Series(case["estimates"])) < 0.25 * errors).all()
    ratios = summary["sd"] / errors
    assert ratios.min() > 0.95 and ratios.median() < 1.3 and ratios.max() < 2
