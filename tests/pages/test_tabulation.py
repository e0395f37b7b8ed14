import re
from xml.etree import ElementTree

import pandas as pd
import pytest
from markdown_it import MarkdownIt
from support import simulated, table_t

import pmlcore as pml

NAME = r"<b>a|b</b> *c* _d_ `e` [f](g) $h$ \i &amp; ~~j~~ 5% #1 {k}^2 --"


def cells(text, format):
    """The rows, as a reader of the rendered table sees them."""
    html = MarkdownIt("js-default", {"html": True}).render(text) if format == "markdown" else text
    rows = ElementTree.fromstring(f"<div>{html}</div>").iter("tr")
    return [[cell.text or "" for cell in row] for row in rows]


@pytest.fixture(scope="module")
def fit():
    return pml.fit("y ~ x", table_t(), method="mle")


@pytest.mark.parametrize("format", ["markdown", "html"])
def test_the_figures_are_those_of_the_closed_form(fit, format):
    """The slope is ln 9 with an error of 1.633, and the intercept -ln 3 with one of 1.155."""
    assert cells(pml.table({"T": fit}, format), format) == [
        ["", "T"],
        ["Intercept", "-1.10"],
        ["", "(-3.36 to 1.16)"],
        ["x", "2.20"],
        ["", "(-1.00 to 5.40)"],
        ["Response", "y = yes"],
        ["Family", "logit"],
        ["Method", "mle"],
        ["Rows", "8"],
        ["AIC", "13.0"],
    ]


def test_ratios_and_the_level_are_applied_and_stated(fit):
    text = pml.table({"T": fit}, level=0.5, exponentiate=True)
    assert cells(text, "markdown")[3:5] == [["x", "9.0"], ["", "(3.0 to 27.1)"]]
    assert "50% intervals. Coefficients are odds ratios." in text


def test_models_share_rows_with_the_coefficients_first():
    table = simulated("gaussian").rename(columns={"z": "sigma"})
    fits = {formula: pml.fit(formula, table, seed=1) for formula in ("y ~ x", "y ~ sigma")}
    rows = cells(pml.table(fits), "markdown")[1:11:2]
    assert [(name, bool(first), bool(second)) for name, first, second in rows] == [
        ("Intercept", True, True),
        ("x", True, False),
        ("sigma", False, True),
        ("sigma", True, False),
        ("sigma (model)", False, True),
    ]


def test_a_fit_that_failed_its_checks_is_marked(fit):
    with pytest.warns(pml.FitWarning):
        short = pml.fit("y ~ x", table_t(), draws=20, seed=1)
    label, sound, failed = cells(pml.table({"a": fit, "b": short}), "markdown")[-1]
    assert (label, sound) == ("FAILED checks", "")
    assert "Bulk ESS" in failed


@pytest.mark.parametrize("format", ["markdown", "html"])
def test_names_and_labels_stay_text(format):
    fit = pml.fit("y ~ g", simulated("gaussian").replace({"a": "0", "b": NAME}), method="mle")
    rows = cells(pml.table({NAME: fit, "two\nlines": fit}, format), format)
    assert rows[0] == ["", NAME, r"two\nlines"]
    assert rows[3][0] == f"g[T.{NAME}]"


def test_latex_has_no_active_character_of_the_users(fit):
    lines = pml.table({NAME: fit}, "latex").splitlines()
    name = lines[2].removeprefix(" & ").removesuffix(r" \\")
    assert not re.search(r"[\\{}$&#_%~^<>|`\[\]]|--", re.sub(r"\\text\w+{}|\\[\W_]|{\W}", "", name))
    assert r"\$h\$ \textbackslash{}i \&amp;" in name
    assert lines[4] == r"Intercept & $-$1.10 \\"
    assert r"95\% intervals" in lines[-2]


def test_latex_sets_as_mathematics_what_pdftex_has_no_letter_for(fit):
    line = pml.table({"Δμ ≥ −1 Ω âge": fit}, "latex").splitlines()[2]
    assert line == r" & $\Delta$$\mu$ $\geq$ $-$1 $\Omega$ âge \\"


def test_mistakes_are_named(fit):
    with pytest.raises(pml.ModelError, match="Did you mean 'latex'"):
        pml.table({"T": fit}, "LaTeX")
    for fits in ({}, [], [fit, 1], {"T": fit.summary()}):
        with pytest.raises(pml.ModelError, match="by name"):
            pml.table(fits)
    with pytest.raises(pml.ModelError, match="Did you mean 'se'"):
        pml.table(fit, show="sd")
    with pytest.raises(pml.ModelError, match="each of the 2 fits"):
        pml.table([fit, fit], names="One")
    with pytest.raises(pml.ModelError, match="None of these fits has p-values"):
        pml.table(pml.fit("y ~ x", table_t(), method="map"), show="p_value")


def test_one_fit_or_a_list_with_errors_and_p_values(fit):
    text = pml.table(fit, show=["se", "p_value"])
    assert cells(text, "markdown")[0] == ["", "(1)"]
    assert cells(text, "markdown")[4:7] == [["x", "2.20"], ["", "(1.63)"], ["", "p = 0.18"]]
    assert "Estimates, with standard errors and p-values." in text
    assert pml.table([fit, fit], names=["a", "b"]) == pml.table({"a": fit, "b": fit})


def test_labels_reach_levels_interactions_and_the_count_of_groups():
    table = simulated("gaussian").assign(site=[*range(20)] * 10)
    formulas = "y ~ x * g + (1 | site)", "y ~ x; sigma ~ x"
    fits = [pml.fit(formula, table, method="mle") for formula in formulas]
    labels = {"x": "Dose", "g": "Arm", "g[T.c]": "Placebo", "site": "Clinic", "y": "Gain"}
    rows = cells(pml.table(fits, labels=labels, show=[]), "markdown")
    assert {"Dose", "Arm: b", "Placebo", "Dose × Arm: b", "Dose × Placebo", "sigma: Dose"} < {
        row[0] for row in rows
    }
    assert ["Groups: Clinic", "20", ""] in rows
    assert ["Response", "Gain", "Gain"] in rows


def test_a_count_of_successes_has_no_event():
    doses = pd.DataFrame({"dose": [1, 2, 4], "dead": [1, 4, 13], "alive": [19, 16, 7]})
    fit = pml.fit("cbind(dead, alive) ~ dose", doses, method="mle")
    assert ["Response", "dead"] in cells(pml.table({"T": fit}), "markdown")
