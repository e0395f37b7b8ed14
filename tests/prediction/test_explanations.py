"""What each variable adds to a row's linear predictor."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import simulated

import pmlcore as pml


@pytest.fixture(scope="module")
def table():
    table = simulated("gaussian", 120)
    return table.assign(
        site=np.arange(120) % 8, r=np.digitize(table.y, [0, 1]), w=np.linspace(1, 2, 120)
    )


def test_a_straight_term_adds_its_slope_times_the_distance_from_the_mean(table):
    fit = pml.fit("y ~ x + z", table, method="mle")
    expected = (table[["x", "z"]] - table[["x", "z"]].mean()) * fit.estimate[1:3]
    pd.testing.assert_frame_equal(fit.explain(table), expected)
    arrays = pml.fit_arrays(table[["x", "z"]].assign(one=1.0), table.y, method="mle")
    assert_allclose(
        arrays.explain(table[["x", "z"]].assign(one=1.0)), expected.assign(one=0), atol=1e-9
    )


@pytest.mark.parametrize(
    ("formula", "family", "columns"),
    [
        (
            "y ~ s(x, by=g) + g + I(z / w) + (x | site); sigma ~ z",
            None,
            {"x", "g", "I(z / w)", "site"},
        ),
        ("r ~ x * z * g + offset(w)", "ordinal", {"x", "z", "g", "offset"}),
        ("r ~ poly(x, 2) + (1 | site)", "multinomial", {"x", "site"}),
    ],
)
@pytest.mark.filterwarnings("ignore::pmlcore.FitWarning")
def test_the_parts_add_up_in_a_loaded_fit(table, formula, family, columns, tmp_path):
    fit = pml.fit(formula, table, family=family, seed=1, draws=50)
    fit.save(tmp_path / "fit.nc")
    found, link = (
        pml.load(tmp_path / "fit.nc").explain(table),
        fit.predict(table, "link")["estimate"],
    )
    assert set(found) == columns
    average = link.groupby("class").transform("mean") if family == "multinomial" else link.mean()
    assert_allclose(found.sum(axis=1), link - average, atol=1e-8)


def test_an_interaction_is_shared_by_shapley_s_rule_whatever_the_origin(table):
    fit, row = pml.fit("y ~ x * g", table, method="mle"), table.iloc[7]

    def worth(*names):
        return fit.predict(table.assign(**row[[*names]]))["estimate"].mean()

    expected = (worth("x") - worth() + worth("x", "g") - worth("g")) / 2
    assert fit.explain(table)["x"][7] == pytest.approx(expected)
    moved = table.assign(x=table.x + 2000)
    other = pml.fit("y ~ x * C(g, ref='c')", moved, method="mle")
    assert_allclose(other.explain(moved), fit.explain(table), atol=1e-7)


def test_variables_that_cannot_be_told_apart_share_a_column(table):
    table = table.assign(side=np.where(table.g == "c", "right", "left"))
    found = pml.fit("y ~ side + x + g", table, method="mle").explain(table)
    assert list(found) == ["side & g", "x"]
    assert_allclose(found, pml.fit("y ~ g + x", table, method="mle").explain(table), atol=1e-9)


def test_a_row_with_a_gap_keeps_its_place(table):
    fit = pml.fit("y ~ x + g", table, method="mle")
    found = fit.explain(table.head(2).assign(x=[np.nan, 1]))
    assert list(found.isna().all(axis=1)) == [True, False]
    assert fit.explain(table.head(0)).shape == (0, 2)
