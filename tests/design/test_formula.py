"""What a formula may say, and what it is told when it may not."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pmlcore.design import Encoder, build_design, formula_columns
from pmlcore.errors import FormulaError, PmlError
from pmlcore.formula import limits
from pmlcore.formula.parsing import parse_formula

TABLE = pd.DataFrame(
    {
        "y": [1.0, 3, 2, 5, 4, 7],
        "x": [1.0, 2, 3, 4, 5, 6],
        "Income": [10.0, 30, 20, 60, 50, 40],
        "g": list("abcabc"),
    }
)


def terms(formula, table=TABLE, **options):
    return build_design(formula, table, **options).encoder.terms


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x^2", r"I\(x \*\* 2\)"),
        ("y ~ x + x**3", r"I\(x \*\* 3\)"),
        ("y ~ x^0.5", r"I\(x \*\* 0.5\)"),
        ("y ~ x*x", r"I\(x \*\* 2\)"),
        ("y ~ x:x", r"I\(x \*\* 2\)"),
        ("y ~ g:log(x)^2", r"I\(log\(x\) \*\* 2\)"),
        ("y ~ 2*x", r"I\(2 \* x\)"),
        ("y ~ incme", "Did you mean 'Income'"),
        ("y ~ . - incme", "Did you mean 'Income'"),
        ("y ~ log(incme)", "Did you mean 'Income'"),
        ("y ~ lgo(x)", "Did you mean 'log'"),
        ("y ~ c(g)", r"C\(g\)"),
        ("y ~ net income", "`net income`"),
        ("y ~ 'x'", "`x`"),
        ("y ~ log('x')", "without quotes"),
        ("y ~ x * (1 | g)", "its own brackets"),
        ("y ~ x | g", "its own brackets"),
        ("y ~ x + (0 + g)", "outside all brackets"),
        ("y ~ x + (g - 1)", "outside all brackets"),
        ("y ~ (-1 + x) + g", "outside all brackets"),
        ("y / x ~ g", "one response"),
        ("y + x ~ g", "one response"),
        ("poly(y, 2) ~ g", "one column"),
        ("y ~ x + y", "also be a predictor"),
        ("y ~ x ~ g", "one ~"),
        ("y = x", "needs a response"),
        ("~ x", "needs a response"),
        ("", "needs a response"),
        ("y ~", "ends where"),
        ("y ~ x +", "ends where"),
        ("y ~ 0", "no terms"),
        ("y ~ log(x", "never closed"),
        ("y ~ `x", "never closed"),
        ("y ~ x)", "closes nothing"),
        ("y ~ x, g", "Join terms with"),
        ("y ~ log(g)", "'g' holds labels"),
        ("y ~ exp(x, 2)", "one argument"),
        ("y ~ log(x, 1)", "other than 1"),
        ("y ~ ifelse(x > 1, 2)", "takes test, yes, no"),
        ("y ~ ifelse(x > 1, 'a', x)", "not the text 'a'"),
        ("y ~ I(x == NA)", r"is.na\(x\)"),
        ("y ~ pmin()", "uses no column"),
        ("y ~ as.character(g)", r"Write factor\(\)"),
        ("y ~ relevel(factor(x), 7)", "position, from 1 to 6.*ref='7'"),
        ("y ~ factor(g, labels = c('u', 'v'))", "levels 'a', 'b', 'c'.*give `levels` too"),
        ("y ~ factor(g, labels = 1:4)", "one label for each"),
        ("y ~ g + (x > 2)", r"test in I\(\)"),
        ("y ~ I(x %% 2)", "Write % for"),
        ("y ~ I(x + 1:3)", "not allowed"),
        ("y ~ cut(x, seq(9, 0, 3))", "must reach its end"),
        ("y ~ cut(x, seq(0, 9, length.out = 3))", "plain value"),
        ("y ~ factor(g, c('a', 'b', 'c'), 'u')", "must be a list"),
        ("y ~ factor(x, levels = 1:1e9)", "within 4,000 numbers"),
        ("y ~ cut(x, 1)", "2 intervals or more"),
        ("y ~ cut(x, c(0, 3, 3, 9))", "must differ"),
        ("y ~ cut(x, c(0, 3, 9), labels = c('a'))", "one label for each"),
        ("y ~ ns(x, 3, Boundary.knots = 1)", "two numbers"),
        ("y ~ g * offset(x)", "by itself"),
        ("y ~ g - offset(x)", r"offset\(-z\)"),
        ("y ~ (offset(x) | g)", "by itself"),
        ("offset(y) ~ g", "by itself"),
        ("y ~ I(2 * offset(x))", "cannot stand inside"),
        ("y ~ log(poly(x, 2))", "several columns"),
        ("y ~ I(1 < x < 3)", "in brackets"),
        ("y ~ I(g == 'd')", "no such label"),
        ("y ~ C(g, ref='d')", "not in the rows used"),
        ("y ~ C(g, 'b')", "ref='b'"),
        ("y ~ C(g, Poly)", "not offered"),
        ("y ~ C(g, contr.poly())", "not offered.*contr.helmert"),
        ("y ~ C(g, contr.sum, ref='b')", "no reference level"),
        ("y ~ I(C(x))", "cannot stand inside"),
        ("y ~ C(g, levels=['a', 'b'])", "does not list the levels 'c'"),
        ("y ~ poly(x, 6)", "7 distinct values"),
        ("y ~ poly(x, 1.5)", "whole number"),
        ("y ~ bs(x, dof=5)", "options are df"),
        ("y ~ bs(x, df=2)", "from 3"),
        ("y ~ bs(x, df=5, knots=[2])", "not both"),
        ("y ~ bs(x, knots=[20])", "between the bounds"),
        ("y ~ cr(x)", "df or knots"),
        (None, "is text"),
    ],
)
def test_a_mistake_is_named_with_its_way_out(formula, message):
    with pytest.raises(FormulaError, match=message):
        build_design(formula, TABLE)


@pytest.mark.parametrize(
    "template",
    [
        "open({path!r}, 'w')",
        "I(x + open({path!r}, 'w').write('1'))",
        "__import__('pathlib').Path({path!r}).touch()",
        "I(x.to_csv({path!r}))",
        "I(log(x).to_csv({path!r}))",
        "I(`x`.to_csv({path!r}))",
        "np.savetxt({path!r}, x)",
        "{{[open({path!r}, 'w') for x in x]}}",
        "I((lambda: x)())",
        "I((x)({path!r}))",
        "poly(x, degree=open({path!r}, 'w'))",
        "C(g, Treatment(open({path!r}, 'w')))",
        "I(f'{{open(chr(120))}}' + x)",
        "I(x.__class__)",
        "I((x).real)",
        "I(x[0])",
        "log(*x)",
        "log(x, out=x)",
        "I(x := 1)",
        "I(x + 9 ** 9 ** 9 ** 9)",
    ],
)
def test_no_formula_runs_code_whether_typed_or_stored(template, tmp_path):
    formula = "y ~ " + template.format(path=str(tmp_path / "made"))
    with pytest.raises(FormulaError):
        build_design(formula, TABLE)
    state = build_design("y ~ x + g", TABLE).encoder.to_dict() | {"formula": formula}
    with pytest.raises(PmlError):
        Encoder.from_dict(state).encode(TABLE)
    assert not list(tmp_path.iterdir())


PIECES = [
    *"xg.01()+-*/:^,|{}[]~=<",
    "2",
    "x",
    "'a'",
    "`x`",
    "log(",
    "I(",
    "C(",
    "bs(",
    "df=",
    "not",
    *("ifelse(", "is.na(", "cut(", "factor(", "c(", "as.numeric(", "pmin(", "NA", "%in%", "!", "&"),
]


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=6), st.sampled_from(["{}", "I(x {})", "C(x {})"]))
def test_any_text_gives_a_finite_design_or_a_clear_error(pieces, frame):
    try:
        design = build_design("y ~ " + frame.format(" ".join(pieces)), TABLE)
    except PmlError:
        return
    assert np.isfinite(design.X).all()


@pytest.mark.parametrize(
    "name", ["C", "I", "scale", "log", "sigma", "class", "a.b", "âge", "收入", "आय", "2nd", "_0"]
)
def test_odd_names_need_no_backticks(name):
    table = TABLE.rename(columns={"x": name})
    design = build_design(f"y ~ {name} + log({name}) + C(g)", table)
    assert design.encoder.terms[1:3] == (name, f"log({name})")
    np.testing.assert_array_equal(design.X[:, 1:3].T, [TABLE.x, np.log(TABLE.x)])


@pytest.mark.parametrize("name", ["net income", "a+b", "x (kg)", "2019", "it's", "a|b~c", "True"])
def test_any_other_name_works_in_backticks_and_under_the_dot(name):
    table = TABLE[["y", "x"]].rename(columns={"x": name})
    for right, expected in [(f"`{name}`", 1), (f"I(2 * `{name}`)", 2), (".", 1)]:
        saved = Encoder.from_dict(build_design(f"y ~ {right}", table).encoder.to_dict())
        np.testing.assert_array_equal(saved.encode(table).X[:, 1], expected * TABLE.x)


def test_a_column_cannot_take_another_terms_name():
    with pytest.raises(FormulaError, match="Two terms would be named 'Intercept'"):
        terms("y ~ .", TABLE.rename(columns={"x": "Intercept"}))


def test_case_of_the_header_does_not_matter_unless_both_exist():
    assert terms("Y ~ income + log(INCOME)") == ("Intercept", "income", "log(income)")
    assert terms("Y ~ . - income - G") == ("Intercept", "x")
    both = TABLE.assign(income=TABLE.x)
    X = build_design("y ~ 0 + income + Income", both).X
    np.testing.assert_array_equal(X.T, [TABLE.x, TABLE.Income])
    with pytest.raises(FormulaError, match="INCOME"):
        terms("y ~ INCOME", both)


def test_caret_is_a_power_inside_an_expression():
    design = build_design("y ~ 0 + I(2 * x^2 + 1)", TABLE)
    np.testing.assert_array_equal(design.X[:, 0], 2 * TABLE.x**2 + 1)


def test_formula_columns_lists_only_what_is_used():
    assert formula_columns("log(y) ~ . - x", TABLE) == ["y", "Income", "g"]
    assert formula_columns("~ g:I(x / income)", TABLE) == ["g", "x", "income"]


def test_one_sided_formula():
    design = build_design("~ 0 + x + y", TABLE, response=False)
    assert design.response is None
    assert Encoder.from_dict(design.encoder.to_dict()).response_name is None
    with pytest.raises(FormulaError, match="no response"):
        build_design("y ~ x", TABLE, response=False)


HEADER = ["y", *(f"x{j}" for j in range(300))]


@pytest.mark.parametrize(
    "right",
    [
        "x0 + " * limits.MAX_LENGTH,
        "(" * 5000 + "x0" + ")" * 5000,
        "log(" * 5000 + "x0" + ")" * 5000,
        "I(" + "-" * 20_000 + "x0)",
        "I(" + "x0 + " * 5000 + "x0)",
        "I(" + "x0 ** " * 200 + "x0)",
        f"({' + '.join(HEADER[1:40])}) ** 9",
        "*".join(HEADER[1:40]),
        ".:.:.",
        ". ** 999999999",
    ],
    ids=lambda right: right[:12],
)
def test_a_formula_past_a_limit_is_refused(right):
    with pytest.raises(FormulaError, match="limit"):
        parse_formula(f"y ~ {right}", HEADER)


def test_work_is_bounded_even_if_terms_cancel(monkeypatch):
    monkeypatch.setattr("pmlcore.formula.terms.MAX_EXPANSION", 5000)
    with pytest.raises(FormulaError, match="limit of 5,000 products"):
        parse_formula("y ~ x0" + " + . - ." * 10, HEADER)


def test_a_formula_at_the_limits_works():
    depth = limits.MAX_NESTING - 1
    total = "I(" + " + ".join(["x"] * (limits.MAX_OPERATIONS - 5)) + ")"
    X = build_design("y ~ " + "(" * depth + total + ")" * depth, TABLE).X
    np.testing.assert_array_equal(X[:, 1], (limits.MAX_OPERATIONS - 5) * TABLE.x)


def test_the_manual_states_every_limit():
    manual = (Path(__file__).parents[2] / "docs" / "formulas.md").read_text(encoding="utf-8")
    section = manual.split("## Limits")[1]
    for name in dir(limits):
        assert not name.startswith("MAX_") or f" {getattr(limits, name):,} " in section, name


def test_a_tilde_before_a_comparison_is_ambiguous():
    with pytest.raises(FormulaError, match="in brackets"):
        build_design("y ~ I(~x > 2)", TABLE)


def test_bracketed_logic_can_be_compared():
    X = build_design("y ~ I((!(x > 2)) == 1)", TABLE).X
    np.testing.assert_array_equal(X[:, 1], TABLE.x <= 2)
