"""Proportional hazards, against the fits and the curves of R's survival package."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import SIGMAS, reference

import pmlcore as pml

CASES = ["cox_rossi", "cox_strata_veteran", "cox_startstop_heart", "cox_entry_channing"]


def fitted(name, method):
    table, case = reference(name)
    return pml.fit(case["formula"], table, method=method, seed=1), case


def curves(fit, expected):
    """(row, time, column), given survival to the time at which R's curves start."""
    rows = pd.DataFrame(expected["rows"])
    found = fit.predict(rows, "survival", time=expected["times"]).to_numpy().reshape(3, 3, 4)
    start = fit.predict(rows, "survival", time=expected.get("given", 0))["estimate"].to_numpy()
    return found / start[:, None, None]


@pytest.mark.parametrize("name", CASES)
def test_the_mle_is_coxphs(name):
    fit, case = fitted(name, "mle")
    summary = fit.summary()
    assert list(summary.index) == list(case["estimates"])
    assert_allclose(summary["estimate"], [*case["estimates"].values()], rtol=1e-5)
    assert_allclose(summary["sd"], [*case["se"].values()], rtol=1e-6)
    assert fit.log_likelihood == pytest.approx(case["loglik"], abs=1e-6)
    assert fit.bic == pytest.approx(len(summary) * np.log(case["events"]) - 2 * case["loglik"])
    assert fit.follow_up.events == case["events"]
    found = curves(fit, expected := case["predictions"])
    assert_allclose(found[..., 0], expected["survival"], rtol=1e-5)
    if "given" not in expected:  # The coefficients' part of the error comes from 4,000 draws.
        assert_allclose(found[..., 1], expected["survival_se"], rtol=SIGMAS / 8000**0.5)


@pytest.mark.parametrize("name", CASES)
def test_the_posterior_is_near_coxphs_fit(name):
    fit, case = fitted(name, "auto")
    summary, errors = fit.summary(), np.array([*case["se"].values()])
    assert (np.abs(summary["estimate"] - [*case["estimates"].values()]) < 0.25 * errors).all()
    assert_allclose(summary["sd"], errors, rtol=0.1)
    found = curves(fit, expected := case["predictions"])[..., 0]
    assert (np.abs(found - expected["survival"]) < 0.5 * np.array(expected["survival_se"])).all()


@pytest.mark.parametrize("name", CASES[:3])
def test_a_model_without_terms_has_coxphs_null_likelihood(name):
    table, case = reference(name)
    formula = case["formula"].split("~")[0] + "~ 1" + " + strata(celltype)" * ("strata" in name)
    fit = pml.fit(formula, table, method="mle")
    assert fit.summary().empty
    assert fit.log_likelihood == pytest.approx(case["loglik_null"], abs=1e-6)


def test_a_frailty_has_the_integrated_partial_likelihood():
    """R takes the coefficient at the joint mode, and pmlcore where that likelihood is greatest."""
    fit, case = fitted("cox_frailty_rats", "mle")
    summary = fit.summary()
    assert 0 <= fit.log_likelihood - case["loglik"] < 1e-3
    assert summary["estimate"]["rx"] == pytest.approx(case["estimates"]["rx"], abs=0.01)
    assert summary["sd"]["rx"] == pytest.approx(case["se"]["rx"], rel=0.01)
    assert summary["estimate"].iloc[1] == pytest.approx(*case["parameters"].values(), rel=0.005)
    posterior = fitted("cox_frailty_rats", "auto")[0].summary()
    assert (np.abs(posterior["estimate"] - summary["estimate"]) < 0.25 * summary["sd"]).all()
