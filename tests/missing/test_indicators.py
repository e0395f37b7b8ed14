"""A typical value and an effect of being missing."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pmlcore as pml


def test_the_fit_is_that_of_a_table_filled_by_hand(gappy):
    names = ["x", "f", "flag", "code", "day"]
    typical = {"x": gappy["x"].median(), "f": "b", "flag": False}
    typical |= {name: gappy[name].dropna().quantile(0.5, "higher") for name in ("code", "day")}
    by_hand = gappy.fillna(typical).join(gappy[names].isna().add_prefix("no_"))
    formula = "event ~ poly(x, 2, raw=TRUE) + f * flag + C(code) + day"
    theirs = pml.fit(formula + "".join(f" + no_{name}" for name in names), by_hand, method="mle")
    ours = pml.fit(formula, gappy, method="mle", missing="indicate")
    assert ours.log_likelihood == pytest.approx(theirs.log_likelihood)
    assert_allclose(ours.predict(gappy), theirs.predict(by_hand), rtol=1e-6)
    assert (ours.rows, ours.dropped) == (len(gappy), {})
    assert ours.gaps == gappy[names].isna().sum().to_dict()
    assert {f"is.na({name})" for name in names} <= {*ours.terms} & {*ours.effects().index}


def test_each_predictor_that_reads_a_column_gets_its_indicator(gappy):
    fit = pml.fit("y ~ 0 + s(x, k=5) + z; sigma ~ z", gappy, method="mle", missing="indicate")
    assert [term for term in fit.terms if "is.na" in term or "Intercept" in term] == [
        *("is.na(z)", "is.na(x)", "sigma: Intercept", "sigma: is.na(z)")
    ]


def test_a_few_gaps_have_no_effect_of_their_own(whole):
    """Two rows with the same response would be separated."""
    table = whole.assign(x=whole["x"].mask(whole.index.isin(whole.index[whole["event"]][:2])))
    fit = pml.fit("event ~ x", table, method="mle", missing="indicate")
    assert (fit.terms, fit.rows) == (["Intercept", "x"], len(table))
    assert fit.describe()["Missing"] == "x in 2 (a typical value)"


def test_a_formula_that_deals_with_a_gap_is_left_to_it(gappy):
    formula = "y ~ is.na(x) + ifelse(is.na(x), 0, x)"
    plain, ours = (pml.fit(formula, gappy, method="mle", missing=x) for x in ("drop", "indicate"))
    pd.testing.assert_frame_equal(plain.summary(), ours.summary())


def test_rows_without_a_group_form_one_or_else_are_in_a_new_one(whole, gappy):
    options = {"method": "reml", "missing": "indicate", "seed": 1}
    assert "(missing)" in pml.fit("y ~ x + (1 | g)", gappy, **options).groups[0].term.levels
    fit = pml.fit("y ~ x + (1 | g)", whole, **options)
    with pytest.warns(pml.NewGroupWarning):
        known, new, unknown = fit.predict(pd.DataFrame({"x": 0, "g": [3, 99, None]})).to_numpy()
    assert_allclose(unknown, new)
    assert unknown[1] > 2 * known[1]


def test_a_gap_in_the_response_or_an_offset_costs_its_row(gappy):
    table = gappy.assign(y=gappy["y"].mask(gappy.index < 7))
    fit = pml.fit("y ~ x + z + offset(z)", table, method="mle", missing="indicate")
    assert fit.dropped == {"y": 7, "z": table["z"].isna().sum()}
    assert fit.predict(table)["estimate"].isna().equals(table["z"].isna())


@pytest.mark.parametrize("missing", ["indicate", "impute"])
def test_what_cannot_be_served_is_refused(gappy, missing, tmp_path):
    with pytest.raises(pml.DataError, match="'x' has no value in any row"):
        pml.fit("y ~ x + z", gappy.assign(x=np.nan), missing=missing)
    with pytest.raises(pml.ModelError, match="a table and a formula"):
        pml.fit_arrays(gappy[["x", "z"]].to_numpy(), gappy["y"], missing=missing)
    gappy.to_parquet(tmp_path / "part.parquet")
    with pytest.raises(pml.ModelError, match="needs the rows in memory"):
        pml.fit("y ~ x", tmp_path, missing=missing)
    with pytest.raises(pml.DataError, match="undefined at the typical values"):
        pml.fit("y ~ log(x - z)", gappy.assign(x=gappy["z"] + gappy["size"]), missing="indicate")
    with pytest.raises(pml.ModelError, match=f"Did you mean '{missing}'"):
        pml.fit("y ~ x", gappy, missing=missing[:-1])
