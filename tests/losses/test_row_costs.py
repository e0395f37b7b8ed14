"""Costs that are expressions in a row's columns, against arithmetic by hand."""

import numpy as np
import pandas as pd
import pytest

import pmlcore as pml

COSTS = pd.DataFrame({"lend": ["-0.1 * amount", "0.6 * Amount"], "refuse": [5, 0]}, ["no", "yes"])
ROWS = pd.DataFrame({"amount": [10, 100, 1000, np.nan], "grade": list("ABAB")}, list("abcd"))


def with_cell(cost):
    return pd.DataFrame({"lend": [0, cost], "refuse": [1, 0]}, ["no", "yes"])


def test_the_same_probability_gets_another_action_where_more_is_at_stake():
    belief = pd.DataFrame({"yes": 0.3, "no": 0.7}, ROWS.index)
    found = pml.losses.resolve(COSTS).at(ROWS).decide(belief)
    assert found["action"].fillna("").tolist() == ["lend", "refuse", "refuse", ""]
    np.testing.assert_allclose(found["expected_loss"], [1.1, 3.5, 3.5, np.nan])


def test_the_risk_charges_each_row_its_own_cost_matched_by_label():
    y = pd.Series(["yes", "no", "no"], list("cab"))
    risk = pml.empirical_risk(y, ["lend", "lend", "refuse"], COSTS, weights=[1, 2, 1], data=ROWS)
    assert risk == pytest.approx((600 - 2 * 1 + 5) / 4)
    with pytest.raises(pml.DataError, match=r"has no value in 1 row \(index d\)"):
        pml.empirical_risk(["no"] * 4, "lend", COSTS, data=ROWS)
    with pytest.raises(pml.ModelError, match="depend on amount, Amount, so they need the rows"):
        pml.empirical_risk(["no"], "lend", COSTS)


@pytest.mark.parametrize(
    ("cost", "expected"),
    [
        ('ifelse(grade == "A", amount, 7)', [10, 7, 1000, 7]),
        ("pmin(amount, 50) + ((amount > 50) == TRUE)", [10, 51, 51, np.nan]),
        ("log10(amount - 10) * 0", [np.nan, 0, 0, np.nan]),
    ],
)
def test_a_cost_takes_the_arithmetic_of_formulas(cost, expected):
    found = pml.losses.resolve(with_cell(cost)).at(ROWS).values[:, 1, 0]
    np.testing.assert_allclose(found, expected)


@pytest.mark.parametrize(
    ("cost", "message"),
    [
        ("__import__('os').getcwd() + amount", "action lend for class yes"),
        ("amount) + (amount", "closes nothing"),
        ("scale(amount)", "cannot use scale"),
        ("loan amount", "backticks"),
        ("5%", "must be a finite number"),
    ],
)
def test_any_other_text_is_refused(cost, message):
    with pytest.raises(pml.ModelError, match=message):
        pml.losses.resolve(with_cell(cost))
