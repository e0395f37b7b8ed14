"""What the default prior promises before any widening."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from support import simulated

import pmlcore as pml

FAMILIES = ["gaussian", "probit", "logit"]
FORMULA = "y ~ x * g + z + I(z ** 2) + flag + late + I(late ** 2) + skew * g + I(skew ** 2)"
quick = settings(derandomize=True, max_examples=12, deadline=None, database=None)
units = st.builds(lambda sign, e: sign * 10.0**e, st.sampled_from([-1, 1]), st.integers(-6, 6))


def small(family):
    """So few rows that the prior matters."""
    rows = np.arange(30)
    more = {"flag": 1.0 * (rows % 7 == 0), "late": rows * (rows % 5 == 1), "skew": 1.25**rows}
    return simulated(family, 30).assign(**more)


def predictions(table, family, formula=FORMULA):
    return pml.fit(formula, table, family=family, method="map").predict(table).sort_index()


@quick
@given(st.sampled_from(FAMILIES), units, units, st.floats(-1000, 1000))
def test_units_and_origins_change_no_prediction(family, x_unit, z_unit, origin):
    table = small(family)
    moved = table.assign(
        x=x_unit * (table["x"] + 1e3 * origin),
        z=z_unit * (table["z"] + origin),
        late=z_unit * (table["late"] + origin),
        skew=z_unit * (table["skew"] + origin),
        flag=x_unit * (table["flag"] + origin),
    )
    assert_allclose(predictions(moved, family), predictions(table, family), atol=1e-6)


@quick
@given(st.sampled_from(FAMILIES), st.permutations(["p", "q", "r"]), st.integers(0, 99))
def test_labels_and_row_order_change_no_prediction(family, labels, seed):
    table = small(family)
    changed = table.assign(g=table["g"].map(dict(zip("abc", labels, strict=True))))
    changed = changed.sample(frac=1, random_state=seed)
    assert_allclose(predictions(changed, family), predictions(table, family), atol=1e-8)


@pytest.mark.parametrize("family", FAMILIES)
def test_how_a_factor_is_coded_changes_no_prediction(family):
    table = small(family)
    expected = predictions(table, family, "y ~ g + x")
    assert_allclose(predictions(table, family, "y ~ 0 + g + x"), expected, atol=1e-8)


def test_contrasts_are_exchangeable():
    """With no information in the data, the prior shows: (2.5)^2 (I + 11') for the contrasts."""
    model = pml.fit("y ~ g", simulated("logit"), method="map").model("this test")
    root = model.coordinates.basis / model.prior.root
    assert_allclose((root @ root.T)[1:, 1:], 2.5**2 * (np.eye(2) + 1))


@pytest.mark.parametrize(("shift", "unit"), [(1e6, 1), (0, 1e-9), (-1e12, 1e5)])
def test_the_responses_unit_and_origin_change_no_draw(shift, unit):
    table = small("gaussian")
    plain = pml.fit("y ~ x", table, method="map").predict(table, of="outcome")
    moved = table.assign(y=shift + unit * table["y"], x=table["x"] + 1e9)
    fit = pml.fit("y ~ x", moved, method="map", seed=1)
    assert_allclose((fit.predict(moved)["estimate"] - shift) / unit, plain["estimate"], atol=1e-5)
    sampled = [pml.fit("y ~ x", t, seed=1).summary().loc["x"] for t in (table, moved)]
    gap = abs(sampled[1]["estimate"] / unit - sampled[0]["estimate"])
    assert gap < 4.5 * np.sqrt(2) * sampled[0]["mcse"]


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("terms", ["year + I(year ** 2)", "g * year"])
def test_raw_years_stay_near_the_mle(family, terms):
    table = simulated(family, 2000)
    table["year"] = 2005 + (5 * table["x"]).round().astype(int)
    posterior, mle = (
        pml.fit(f"y ~ {terms}", table, family=family, method=method, seed=1).summary()
        for method in ("auto", "mle")
    )
    assert ((posterior["estimate"] - mle["estimate"]).abs() < 0.25 * mle["sd"]).all()


def test_nearly_noiseless_data_keep_their_sigma():
    rng = np.random.default_rng(0)
    x = rng.standard_normal(100)
    table = pd.DataFrame({"x": x, "y": 5 + 1000 * x + 1e-7 * rng.standard_normal(100)})
    posterior, mle = (pml.fit("y ~ x", table, method=m, seed=1).summary() for m in ("auto", "mle"))
    assert ((posterior["estimate"] - mle["estimate"]).abs() < 0.25 * mle["sd"]).all()


@pytest.mark.parametrize("coding", [int, "level {}".format])
def test_a_rare_level_without_events_stays_moderate(coding):
    rare = np.arange(5000) < 2
    table = pd.DataFrame({"g": map(coding, rare), "y": (np.arange(5000) % 2 == 0) & ~rare})
    assert pml.fit("y ~ g", table, seed=1).summary().iloc[1]["lower"] > -10


def delinquent(family):
    """Nobody with a count above the usual one has an event."""
    rng = np.random.default_rng(0)
    late = np.append(1 + rng.poisson(0.2, 40), np.zeros(3000))
    events = rng.poisson(0.08, len(late)) * (late == 0)
    y = np.minimum(events, {"poisson": 9, "ordinal": 2}.get(family, 1))
    return pd.DataFrame({"late": late, "x": rng.normal(size=len(late)), "y": y})


@pytest.mark.slow
@pytest.mark.parametrize("family", ["logit", "probit", "poisson", "ordinal"])
@pytest.mark.parametrize("terms", ["{}", "I(1 - 100 * {})", "log1p({}) + x", "{} * x"])
def test_a_rare_count_is_as_moderate_as_its_flag(family, terms):
    table, steps = delinquent(family), []
    for late in table["late"], np.minimum(table["late"], 1):
        fit = pml.fit(f"y ~ {terms.format('late')}", table.assign(late=late), family=family, seed=1)
        column = fit.design.X[:, 1]
        steps.append(
            fit.draws["beta"][..., int(family != "ordinal")].mean()
            * (column[late == 1][0] - column[-1])
        )
    assert steps[0] == pytest.approx(steps[1], abs=2) and -6 < steps[0] < 0


def test_a_slope_within_a_rare_level_stays_moderate():
    """Its six rows are separated by x."""
    table = simulated("logit", 3000)
    table.loc[:5, "g"], table.loc[:5, "y"] = "rare", 1 * (table["x"][:6] > 0)
    summary = pml.fit("y ~ g * x", table, seed=1).summary()
    assert summary.loc["g[T.rare]:x", "upper"] < 3 * 2.5 / table["x"][:6].std(ddof=0)


def test_frequencies_give_the_prior_of_the_rows_written_out():
    table = small("logit").assign(n=1 + np.arange(30) % 4)
    counted = pml.fit(FORMULA, table, frequency="n", method="map")
    written = pml.fit(FORMULA, table.loc[table.index.repeat(table["n"])], method="map")
    assert_allclose(counted.estimate, written.estimate, rtol=1e-6)


@pytest.mark.parametrize("cells", [4, 3])
def test_a_table_of_counts_gets_the_prior_that_more_rows_would(cells):
    table = pd.DataFrame({"a": list("AABB"), "b": list("uvuv"), "n": [10, 20, 30, 26]})[:cells]
    halves = pd.concat([table, table]).assign(n=lambda t: t["n"] // 2, share=np.log(0.5))
    whole = pml.fit("n ~ a * b", table, family="poisson", method="map")
    split = pml.fit("n ~ a * b", halves, family="poisson", offset="share", method="map")
    assert_allclose(whole.estimate, split.estimate, rtol=1e-6)


def test_more_numeric_columns_than_counts_still_get_ridge():
    rng = np.random.default_rng(0)
    X = np.column_stack([np.ones(10), rng.normal(size=(10, 12))])
    y = rng.poisson(30, 10)
    for seed in range(8):  # A chain that took one step too long would be lost to rounding.
        fit = pml.fit_arrays(X, y, family="poisson", seed=seed)
        assert fit.prior_description.startswith("Ridge")
        assert fit.estimate[0] == pytest.approx(np.log(y.mean()), abs=0.05)


@pytest.mark.parametrize("family", ["gaussian", "logit"])
def test_the_column_that_brings_ridge_changes_little(family):
    """The held-out log densities differ by less than a tenth a row."""
    rng = np.random.default_rng(0)
    X = np.column_stack([np.ones(2040), rng.normal(size=(2040, 39))])
    y = X[:, 1:6].sum(axis=1) + rng.logistic(size=2040)
    table = pd.DataFrame(X[:, 1:]).add_prefix("x").assign(y=y if family == "gaussian" else y > 0)
    fits = [pml.fit(formula, table[:40], seed=1) for formula in ("y ~ . - x38", "y ~ .")]
    assert [fit.prior_description[:5] for fit in fits] == ["defau", "Ridge"]
    before, after = (fit.log_density(table[40:]).mean() for fit in fits)
    assert before == pytest.approx(after, abs=0.1)
