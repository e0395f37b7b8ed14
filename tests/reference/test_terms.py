"""Mixed models, smooths and a Gaussian process, against lme4, mgcv and the exact process."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import reference

import pmlcore as pml

MIXED = [
    ("lmm_slopes_sleepstudy", "reml"),
    ("lmm_slopes_sleepstudy", "mle"),
    ("lmm_crossed_penicillin", "reml"),
    ("lmm_crossed_penicillin", "mle"),
    ("glmm_binomial_cbpp", "mle"),
    ("glmm_poisson_grouseticks", "mle"),
]
SMOOTHS = [
    "mcycle",
    "logit_swisslabor",
    "by_auto",
    "2d_topo",
    "cyclic_weather",
    "group_chickweight",
]


def fitted(name, method):
    table, case = reference(name)
    options = {"family": case["family"], "method": method, "seed": 1, **case["options"]}
    return pml.fit(case["formula"], table, **options), case


def assert_estimates(summary, expected, **tolerance):
    names = [name.replace("sd(Intercept | ", "sd(") for name in expected]
    assert_allclose(summary[names], list(expected.values()), **tolerance)


def curve(fit, case):
    return fit.predict(pd.DataFrame(case["curve"]["rows"]), of="link", groups="typical")


@pytest.mark.parametrize(("name", "method"), MIXED)
def test_mixed_models_have_lme4s_estimates(name, method):
    fit, case = fitted(name, method)
    expected = case["variants"]["ml"] if name[0] == "l" and method == "mle" else case
    summary = fit.summary()
    assert_estimates(summary["estimate"], expected["estimates"], rtol=2e-4)
    assert_estimates(summary["estimate"], expected["parameters"], rtol=1e-3)
    assert_estimates(summary["sd"], expected["se"], rtol=1e-3)
    assert fit.log_likelihood == pytest.approx(expected["loglik"], abs=1e-4)
    assert fit.aic == pytest.approx(2 * len(summary) - 2 * expected["loglik"], abs=1e-3)
    if expected is case:
        rows = pd.DataFrame(case["predictions"]["rows"])
        found = fit.predict(rows, groups="typical")["estimate"]
        assert_allclose(found, case["predictions"]["mean"], rtol=1e-4)
        effects = fit.group_effects()["estimate"]
        for grouping, levels in case["group_effects"].items():
            own = effects[grouping].rename(index=str)
            for level, components in levels.items():
                found = [own[component, level] for component in components]
                assert_allclose(found, list(components.values()), rtol=2e-3, atol=1e-4)


@pytest.mark.parametrize("name", dict(MIXED))
def test_a_mixed_posterior_lies_around_lme4s_estimates(name):
    fit, case = fitted(name, "auto")
    summary = fit.summary().rename(
        lambda row: row.replace("sd(", "sd(Intercept | ", "|" not in row)
    )
    for row, estimate in case["estimates"].items():
        assert abs(summary["estimate"][row] - estimate) < 0.25 * case["se"][row]
    for row, estimate in case["parameters"].items():
        assert summary["lower"][row] < estimate < summary["upper"][row]


@pytest.mark.parametrize("name", SMOOTHS)
def test_reml_smooths_are_as_near_to_mgcvs_as_its_own_bases_are(name):
    fit, case = fitted(f"smooth_{name}", "reml")
    found, expected = curve(fit, case), case["curve"]
    gaps = (found["estimate"] - expected["link"]).abs() / expected["se"]
    assert gaps.max() < expected["other_basis_gap_in_se"] + 0.15
    assert_allclose(np.median(found["sd"] / expected["se"]), 1, atol=0.1)
    assert_estimates(fit.summary()["estimate"], case["parameters"], rtol=0.03)
    edf = [value for term, value in case["edf"].items() if term.startswith("s(")]
    assert_allclose(list(fit.edf.values()), edf, rtol=0.12)


@pytest.mark.parametrize("name", [*(f"smooth_{name}" for name in SMOOTHS), "gp_mcycle"])
def test_a_posterior_curve_lies_around_the_optimized_one(name):
    """Its band is wider, since it does not take the wiggliness as known."""
    fit, case = fitted(name, "auto")
    found, expected = curve(fit, case), case["curve"]
    assert ((found["lower"] < expected["link"]) & (expected["link"] < found["upper"])).all()
    assert np.median((found["estimate"] - expected["link"]).abs() / found["sd"]) < 0.5
    assert 1 < np.median(found["sd"] / expected["se"]) < 1.25


def test_a_gaussian_process_has_the_exact_ones_maximum():
    fit, case = fitted("gp_mcycle", "reml")
    exact, summary = case["variants"]["flat_intercept"], fit.summary()
    summary = summary.rename(lambda row: row.removesuffix("(gp(times))"))
    assert_estimates(summary["estimate"], exact["estimates"] | exact["parameters"], rtol=1e-3)
    assert_estimates(summary["sd"], exact["se"] | exact["parameters_se"], rtol=5e-3)
    assert fit.log_likelihood == pytest.approx(exact["loglik"], abs=1e-3)
    assert_allclose(curve(fit, case)["estimate"], exact["curve"]["link"], atol=0.01)
    assert_allclose(curve(fit, case)["sd"], exact["curve"]["se"], rtol=1e-3)
