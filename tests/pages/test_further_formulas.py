"""Pages, plots and tables of amounts, shares and zeros, and of fits with several formulas."""

import re

import numpy as np
import pandas as pd
import pytest

import pmlcore as pml
from pmlcore.pages import plots, wording
from pmlcore.pipeline.simulation import Simulation

QUIET = {"seed": 1, "threads": 1, "progress": False}


def table_of(family, truth):
    table = Simulation({"Intercept": 1, "x": 0.5, "z": 0} | truth, 400, family).draw(1)
    return table.assign(g=np.arange(400) % 8)


@pytest.mark.parametrize(
    ("family", "truth", "formula", "expected"),
    [
        (
            "gaussian",
            {"sigma: z": 0.4},
            "y ~ s(x); sigma ~ s(z) + (1 | g)",
            ["adds to y or to the log of sigma", "of g, the log of sigma varies"],
        ),
        ("gaussian", {"sigma: z": 0.4}, "y ~ 1; sigma ~ z", ["z raises the spread (sigma)"]),
        (
            "gamma",
            {"shape: Intercept": 1, "shape: z": 0.5},
            "y ~ x + (x | g); shape ~ z",
            ["x multiplies the mean of y by", "which narrows the spread"],
        ),
        ("lognormal", {"sigma": 0.5}, "y ~ s(x)", ["adds to the log of median y"]),
        ("beta", {"precision": 8}, "y ~ s(x)", ["adds to the logit of mean y"]),
        ("tweedie", {"dispersion": 2, "power": 1.5}, "y ~ s(x)", ["adds to the log of mean y"]),
        (
            "hurdle_gamma",
            {"shape": 2, "zero: z": 1},
            "y ~ x + (1 | g); zero ~ z",
            [
                "z raises the chance of a zero",
                "For 1 more in z, the change is \N{MINUS SIGN}",
                "the amounts above 0",
            ],
        ),
        (
            "zero_inflated_poisson",
            {"zero: z": 1},
            "y ~ x\nzero ~ s(z)\n",
            ["y ~ x; zero ~ s(z)", "adds to the log odds of a structural zero"],
        ),
    ],
)
def test_each_part_is_worded_on_its_own_scale(words, tmp_path, family, truth, formula, expected):
    fit = pml.fit(formula, table_of(family, truth), family=family, **QUIET)
    text = words(fit)
    assert [part for part in expected if part not in text] == []
    assert "no predictors" not in text
    assert not [name for name in wording.slope_names(fit) if "Intercept" in name]
    assert all(plots.KINDS[kind].panels(fit) for kind in plots.available(fit))
    fit.save(tmp_path / "fit.nc")
    assert "needs the rows" in words(pml.load(tmp_path / "fit.nc"))


def test_effects_on_a_parameter_are_the_differences_between_its_levels(words):
    arm = np.repeat(["a", "b"], 200)
    y = np.tile([-1.0, 1], 200) * np.where(arm == "a", 1, 3)
    fit = pml.fit("y ~ 1; sigma ~ arm", {"y": y, "arm": arm}, method="mle")
    # An sd's standard error is itself over sqrt(2 * 200).
    assert "b rather than a raises the spread (sigma) by 2.00 (1.69 to 2.31)" in words(fit)

    y = np.arange(400) % 7 + 1.0
    y[:50] = y[200:350] = 0
    fit = pml.fit("y ~ 1; zero ~ arm", {"y": y, "arm": arm}, family="hurdle_gamma", method="mle")
    assert re.search(r"a raises the chance of a zero by 50.0 points \(41.5 to 58.5\)", words(fit))
    assert fit.summary(exponentiate=True)["estimate"]["zero: arm[T.b]"] == pytest.approx(9, 1e-4)
    note = "mean ratios among the amounts above 0. Those of zero are its odds ratios."
    assert note in pml.table({"hurdle": fit}, exponentiate=True)


def test_small_amounts_with_an_offset_are_no_survival_times(words):
    table = table_of("gamma", {"Intercept": -5, "shape": 3}).assign(t=np.linspace(1, 2, 400))
    text = words(pml.fit("y ~ x + offset(log(t))", table, family="gamma", **QUIET))
    assert "x raises the predicted y" in text
    assert "exposure" not in text


def test_a_table_lists_the_mean_before_the_other_formulas():
    table = table_of("gaussian", {"sigma: z": 0.4})
    fits = {f: pml.fit(f, table, method="mle") for f in ("y ~ 1; sigma ~ z", "y ~ x")}
    rows = pd.Series(pml.table(fits).splitlines()).str.extract(r"^\| ([a-zA-Z: ]*\w)")[0].dropna()
    start = rows.tolist().index("Intercept")
    assert rows.tolist()[start:][:5] == ["Intercept", "x", "sigma: Intercept", "sigma: z", "sigma"]
