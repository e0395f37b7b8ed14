"""Names and values of the design's columns, against formulaic."""

import itertools
import json

import formulaic
import numpy as np
import pandas as pd
import pytest

from pmlcore.design import Encoder, build_design


def make_table(rows, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "y": rng.gamma(2, size=rows),
            "x": rng.uniform(1, 9, rows),
            "z": rng.normal(size=rows),
            "net income": rng.gamma(3, size=rows),
            "a.b": rng.normal(size=rows),
            "k": rng.integers(1, 4, rows),
            "f": rng.choice([1.0, 2.5], rows),
            "flag": rng.random(rows) < 0.5,
            "smoker": pd.Series(rng.choice(["no", "yes"], rows), dtype=object),
            "g": pd.Series(rng.choice(["a", "b", "c"], rows), dtype=object),
            "h": pd.Categorical(rng.choice(["lo", "mid", "hi"], rows), ["lo", "mid", "hi"]),
        }
    )


TABLE = make_table(80, seed=0)
NEW = make_table(60, seed=1)

RIGHT_SIDES = [
    *("1", "x + z", "0 + x", "x - 1", "-1 + x", "x + -1", "x + 0", "x - 1 + 1", "x - 0"),
    *(
        ".",
        ". - x - g",
        "0 + . - flag",
        "x*z - x:z",
        "x:z + z:x + x",
        "(x + z + k)**2",
        "(x + g + h)^3",
    ),
    *("g", "0 + g + h", "g*h", "g:h", "0 + g:h", "h + g:h", "g:h:smoker", "x:g", "g:x + x*g"),
    *("g/x", "(g + h)/x", "g + x %in% g", "(x + z):(g + h)", "(1 + x):g", "flag*g"),
    *("`net income` + a.b", "log(`net income`)", "np.log(x) + exp(z) + sqrt(x) + log10(x)"),
    "I(x**2) + I((x+1)*2.50) + I(1e3*x/z) + I(-x**2) + I(x // 2) + I(x % 2) + {x*z}",
    *("I(x > 3)", "I((x > 3) & (z < 0))", 'I(g == "a") + I(g != "b")*x', "I(x * flag)"),
    *("C(k) + C(f) + C(flag)", "C(x > 5)", "C(k // 2)", 'C(g, contr.treatment("b"))'),
    *('C(g, contr.treatment(base="c"))*x', 'C(g, Treatment("b"))', "0 + C(g, Treatment('b'))"),
    *("C(k, Treatment(reference=2))", "C(g, levels=['c', 'a', 'b'])"),
    *("C(g, contr.sum) * x", "C(k, contr.helmert)", "C(g, Sum) * C(h, Helmert)"),
    *("center(x) + scale(z)", "scale(log(x), ddof=0)", "scale(x, center=False)"),
    *("scale(x, center=2, scale=4)", "I(center(x)**2)", "scale(x):g"),
    *("poly(x, 3)", "poly(x, degree=2):g", "poly(x, 3, raw=True)", "poly(x, 2):poly(z, 2)"),
    *("bs(x, df=5, extrapolation='extend')", "bs(z, df=4, degree=1, extrapolation='clip')"),
    "bs(x, knots=[3, 6], lower_bound=0, upper_bound=10)",
    "bs(x, df=6, include_intercept=True, extrapolation='extend')",
    "0 + bs(x, df=6, include_intercept=True, extrapolation='extend')",
    *("cr(z, df=4)", "cr(x, knots=[3, 6])", "cr(z, df=4, constraints='center')"),
]


@pytest.mark.parametrize("right", RIGHT_SIDES)
def test_columns_equal_formulaics_on_training_and_new_rows(right):
    expected = formulaic.model_matrix(f"y ~ {right}", TABLE, context={"sqrt": np.sqrt}).rhs
    design = build_design(f"y ~ {right}", TABLE)
    assert design.encoder.terms == tuple(expected.columns)
    np.testing.assert_allclose(design.X, expected.to_numpy(float), rtol=1e-11, atol=1e-13)

    saved = Encoder.from_dict(json.loads(json.dumps(design.encoder.to_dict(), allow_nan=False)))
    assert saved == design.encoder
    new = expected.model_spec.get_model_matrix(NEW, context={"sqrt": np.sqrt}).to_numpy(float)
    np.testing.assert_allclose(saved.encode(NEW).X, new, rtol=1e-11, atol=1e-13)
    np.testing.assert_allclose(saved.encode(NEW.iloc[[7]]).X, new[[7]], rtol=1e-11, atol=1e-13)
    assert saved.encode(NEW.iloc[:0]).X.shape == (0, new.shape[1])


def test_any_mix_of_interactions_is_coded_as_formulaic_codes_it():
    rng = np.random.default_rng(2)
    variables = ["g", "h", "smoker", "x", "C(f)"]
    terms = [":".join(p) for size in (1, 2, 3, 4) for p in itertools.permutations(variables, size)]
    for _ in range(25):
        chosen = [rng.choice(["0", "1"]), *rng.choice(terms[:25], 2), *rng.choice(terms, 3)]
        formula = "y ~ " + " + ".join(chosen)
        expected = formulaic.model_matrix(formula, TABLE, context={"sqrt": np.sqrt}).rhs
        design = build_design(formula, TABLE)
        assert design.encoder.terms == tuple(expected.columns), formula
        np.testing.assert_allclose(design.X, expected.to_numpy(float), rtol=1e-14)
