"""Multiple imputation, against R's mice."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import SIGMAS, reference

import pmlcore as pml


@pytest.mark.parametrize("method", ["mle", "auto"])
def test_the_pooled_fit_is_mices(method):
    """How far mice's two models of a number lie apart is allowed for, beside Monte Carlo error."""
    table, case = reference("missing_nlsyv")
    fit = pml.fit(case["formula"], table, method=method, missing="impute", seed=1)
    assert (fit.rows, fit.dropped) == (case["n"], {})
    assert fit.gaps == {name: count for name, count in case["missing"].items() if count}

    normal, matched = (
        pd.DataFrame({key: own[key] for key in ("estimates", "se", "mcse", "fmi")})
        for own in (case, case["variants"]["pmm"])
    )
    found, apart = fit.summary().loc[normal.index], (normal - matched).abs()
    mcse = np.hypot(
        0.1 * normal["se"] * np.sqrt(normal["fmi"] / normal["fmi"].max()), normal["mcse"]
    )
    assert (
        (found["estimate"] - normal["estimates"]).abs() < apart["estimates"] + SIGMAS * mcse
    ).all()
    # The variance between m imputations has the relative error sqrt(2 / m).
    error = normal["fmi"] * np.sqrt(2 / fit.imputations + 2 / 100)
    assert ((found["fmi"] - normal["fmi"]).abs() < apart["fmi"] + SIGMAS * error).all()
    of_draws = (method == "auto") / np.sqrt(8000)
    allowed = apart["se"] / normal["se"] + SIGMAS * np.hypot(error / 2, of_draws)
    assert ((found["sd"] / normal["se"] - 1).abs() < allowed).all()
    assert found["fmi"].idxmax() == "income"

    predicted = fit.predict(pd.DataFrame(case["predictions"]["rows"]))
    assert_allclose(
        (predicted["estimate"] - case["predictions"]["mean"]) / predicted["sd"], 0, atol=0.2
    )
