"""Frequencies, trials and offsets, against the rows written out in full."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import SIGMAS, simulated, table_t

import pmlcore as pml
from pmlcore.families import Quantile, Tobit

COUNTED = pd.DataFrame({"x": [0, 0, 1, 1], "y": ["no", "yes"] * 2, "n": [3, 1, 1, 3]})
GROUPED = pd.DataFrame({"x": [0, 1], "y": [1, 3], "n": [4, 4]})


def claims():
    rng = np.random.default_rng(0)
    x, years = rng.standard_normal(60), rng.uniform(0.5, 4, 60)
    return pd.DataFrame({"y": rng.poisson(years * np.exp(x / 2)), "x": x, "years": years})


T = {
    "frequency": ("y ~ .", COUNTED, {"frequency": "n"}),
    "frequency array": ("y ~ x", COUNTED, {"frequency": [3, 1, 1, 3]}),
    "frequency series": ("y ~ x", COUNTED, {"frequency": COUNTED["n"][[1, 0, 3, 2]]}),
    "trials": ("y ~ .", GROUPED, {"trials": "N"}),
    "trials number": ("y ~ x", GROUPED, {"trials": 4}),
    "cbind": ("cbind(y, n - y) ~ .", GROUPED, {}),
    "share": ("I(p * n) ~ x", GROUPED.assign(p=[0.25, 0.75]), {"trials": "n"}),
}


@pytest.mark.parametrize("form", T)
def test_table_t_in_any_form_has_one_slope_and_one_posterior(form):
    formula, data, options = T[form]
    slope = pml.fit(formula, data, method="mle", **options).summary().loc["x"]
    assert list(slope[:2]) == pytest.approx([np.log(9), 1.632993], abs=1e-6)
    for prior in (None, pml.priors.Jeffreys()):
        ours = pml.fit(formula, data, method="map", prior=prior, **options)
        full = pml.fit("y ~ x", table_t(), method="map", prior=prior)
        pd.testing.assert_frame_equal(ours.summary(), full.summary(), atol=1e-6)


@pytest.mark.parametrize(
    "family",
    [
        "gaussian",
        "student",
        Tobit(lower=0),
        Quantile(0.3),
        "poisson",
        "negative_binomial",
        "ordinal",
        "multinomial",
    ],
)
def test_frequencies_give_the_posterior_of_the_expanded_rows(family):
    data = simulated("gaussian", 80).assign(n=np.resize([1, 0, 3, 2, 7], 80))
    if family in ("poisson", "negative_binomial", "ordinal", "multinomial"):
        data["y"] = np.digitize(data["y"], [0, 1])
    data.loc[1, "g"] = "only in a row that never occurred"
    full = data.loc[data.index.repeat(data["n"])]
    options = {"family": family, "method": "map"}
    ours, theirs = (
        pml.fit("y ~ x + g", data, frequency="n", **options),
        pml.fit("y ~ x + g", full, **options),
    )
    pd.testing.assert_frame_equal(ours.summary(), theirs.summary(), atol=1e-5, rtol=1e-3)
    assert ours.log_likelihood == pytest.approx(theirs.log_likelihood)
    assert ours.rows == 64 and not ours.dropped


@pytest.mark.parametrize("form", ["frequency", "trials"])
def test_the_bootstrap_resamples_observations_and_not_rows(form):
    formula, data, options = T[form]
    data = data.assign(n=100 * data["n"], y=data["y"] * (100 if form == "trials" else 1))
    draws = pml.fit(formula, data, method="bootstrap", draws=100, seed=1, **options).draws["beta"]
    assert draws[..., 1].std() == pytest.approx(0.1632993, rel=SIGMAS / 800**0.5)


def test_a_binomial_fit_keeps_its_constants_and_tells_a_trial_from_a_row():
    fit, new = pml.fit("y ~ x", GROUPED, trials="n", method="mle"), GROUPED.assign(n=100)
    p = np.array([0.25, 0.75])
    assert fit.log_likelihood == pytest.approx(stats.binom.logpmf([1, 3], 4, p).sum())
    np.testing.assert_allclose(fit.predict(new[["x"]])["estimate"], p)
    np.testing.assert_allclose(fit.predict_proba(new[["x"]])[1], p)
    np.testing.assert_allclose(fit.log_density(new), stats.binom.logpmf([1, 3], 100, p))
    outcome = fit.predict(new, of="outcome", plug_in=True)
    np.testing.assert_allclose(outcome["estimate"], 100 * p)
    np.testing.assert_allclose(outcome["upper"], stats.binom.ppf(0.975, 100, p))
    assert fit.summary(exponentiate=True).loc["x", "estimate"] == pytest.approx(9)


@pytest.mark.parametrize("method", ["auto", "mle"])
def test_twice_the_exposure_gives_twice_the_count(method, tmp_path):
    data = claims()
    pml.fit("y ~ .", data, family="poisson", offset="log(years)", method=method, seed=1).save(
        tmp_path / "f.nc"
    )
    fit = pml.load(tmp_path / "f.nc", data)
    assert fit.terms == ["Intercept", "x"]
    doubled = fit.predict(data.assign(years=2 * data["years"]))
    pd.testing.assert_frame_equal(doubled, 2 * fit.predict(data))
    with pytest.raises(pml.DataError, match="no column 'years'"):
        fit.predict(data[["x"]])
    with pytest.raises(pml.DataError, match="not the table"):
        pml.load(tmp_path / "f.nc", data.assign(years=1.0))


@pytest.mark.parametrize("method", ["mle", "map", "auto"])
def test_a_gaussian_offset_is_taken_from_the_response(method):
    data = simulated("gaussian", 40)
    ours = pml.fit("y ~ x", data, offset="z", method=method, seed=1)
    theirs = pml.fit("I(y - z) ~ x", data, method=method, seed=1)
    shifted = theirs.predict(data, of="outcome") + np.outer(data["z"], [1, 0, 1, 1])
    pd.testing.assert_frame_equal(ours.predict(data, of="outcome"), shifted)
    pd.testing.assert_series_equal(ours.log_density(data), theirs.log_density(data))


def test_an_offset_given_as_an_array_is_needed_again(tmp_path):
    data, options = claims(), {"family": "poisson", "method": "mle"}
    offset, X = np.log(data["years"].to_numpy()), np.c_[np.ones(60), data["x"]]
    expected = pml.fit("y ~ x", data, offset="log(years)", **options).predict(data)
    fits = (
        pml.fit("y ~ x", data, offset=offset, **options),
        pml.fit_arrays(X, data["y"], offset=offset, **options),
    )
    for fit, new in zip(fits, (data, X), strict=True):
        fit.save(tmp_path / "fit.nc")
        loaded = pml.load(tmp_path / "fit.nc")
        pd.testing.assert_frame_equal(loaded.predict(new, offset=offset), expected)
        with pytest.raises(pml.DataError, match="pass offset="):
            loaded.predict(new)
    with pytest.raises(pml.DataError, match="made without `offset`"):
        pml.fit("y ~ x", data, **options).predict(data, offset=offset)


def test_missing_values_beside_the_formula_drop_rows_and_are_counted():
    data, options = (
        claims().rename(columns={"years": "log years"}),
        {"family": "poisson", "method": "mle"},
    )
    n = np.r_[np.nan, 0, np.ones(58)]
    data.loc[[5, 6], "log years"] = np.nan
    fit = pml.fit("y ~ x", data, offset="log years", frequency=n, **options)
    clean = pml.fit("y ~ x", data[2:].dropna(), offset="log years", **options)
    X = np.c_[np.ones(60), data["x"]]
    arrays = pml.fit_arrays(X, data["y"], offset=data["log years"], frequency=n, **options)
    assert (fit.rows, fit.dropped) == (56, {"log years": 2, "(frequency)": 1})
    assert (arrays.rows, arrays.dropped) == (56, {"(offset)": 2, "(frequency)": 1})
    np.testing.assert_allclose([fit.estimate, arrays.estimate], [clean.estimate] * 2)
    assert list(np.flatnonzero(fit.predict(data)["estimate"].isna())) == [5, 6]


def test_frequencies_change_what_was_observed_and_an_offset_does_not():
    plain, shifted, counted = (
        pml.fit("y ~ x", COUNTED, method="mle", **options).provenance
        for options in ({}, {"offset": "n"}, {"frequency": "n"})
    )
    assert plain.digest != shifted.digest
    assert plain.response_digest == shifted.response_digest != counted.response_digest


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x", {"frequency": [1.5, 2]}, "Survey weights are a different thing"),
        ("y ~ x", {"frequency": "-n"}, r"from 0 up.*index 0, 1"),
        ("y ~ x", {"frequency": [0, 0]}, "0 in every row"),
        ("y ~ x", {"frequency": [1, 2, 3]}, "each of the 2 rows"),
        ("y ~ x", {"frequency": ["a", "b"]}, "a column's name, or numbers"),
        ("y ~ x", {"trials": [2, 2]}, "exceed the trials.*3 in 2"),
        ("y ~ x", {"trials": "y", "method": "mle"}, "estimate is infinite"),
        ("y ~ x", {"trials": "n", "family": "poisson"}, "takes no trials"),
        ("y ~ x", {"trials": "n", "event": 1}, "Leave `event` out"),
        ("y ~ x", {"trials": "nn"}, "Did you mean 'n'"),
        ("I(y / n) ~ x", {"trials": "n"}, r"I\(share \* trials\)"),
        ("y ~ x", {"offset": "log(x)"}, "needs values above 0"),
        ("y ~ x", {"offset": [0, np.inf]}, "infinite"),
        ("y ~ x", {"offset": "open(x)"}, "cannot call 'open'"),
        ("y ~ x", {"offset": "n", "family": "multinomial"}, "no meaning"),
        ("cbind(y, n) ~ x", {"trials": "n"}, "Leave `trials` out"),
        ("cbind(y) ~ x", {}, "two counts"),
        ("cbind(y, y - n) ~ x", {}, "from 0 up"),
        ("y ~ cbind(x, n)", {}, "left of ~"),
    ],
)
def test_mistakes_are_explained(formula, options, message):
    with pytest.raises(pml.PmlError, match=message):
        pml.fit(formula, GROUPED, **options)
