"""Curves, their test and concordance, against R's survival package."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import reference

import pmlcore as pml
from pmlcore.design import Times
from pmlcore.nonparametric import concordance


def test_the_curves_are_survfits():
    table, case = reference("km_lung")
    found, km = pml.kaplan_meier(case["formula"], table), case["km"]
    assert found.log_rank.statistic == pytest.approx(km["logrank_chisq"])
    for sex, expected in km["groups"].items():
        at = found.at(km["times"]).loc[sex]
        for ours, theirs in {
            "survival": "survival",
            "sd": "survival_se",
            "at_risk": "at_risk",
        }.items():
            assert_allclose(at[ours], expected[theirs])
        for name in "n", "events", "median":
            assert found.summary().loc[sex, name] == expected[name]
        area = found.restricted_mean(km["tau"]).loc[sex]
        assert_allclose(area[["estimate", "sd"]], [expected["rmst"], expected["rmst_se"]])


@pytest.mark.parametrize("name", ["rossi", "strata_veteran", "startstop_heart", "entry_channing"])
def test_concordance_is_coxphs(name):
    table, case = reference(f"cox_{name}")
    fit = pml.fit(case["formula"], table, method="mle")
    slopes = pd.Series(case["estimates"]).reindex(fit.encoder.terms, fill_value=0)
    risk = np.round(fit.design.X @ slopes, 12)
    times = Times.of(fit.family.encode(fit.design.response))
    assert concordance(times, risk, strata=fit.design.strata) == pytest.approx(case["concordance"])
