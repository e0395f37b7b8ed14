import json

import numpy as np
import pandas as pd
import pytest

import pmlcore as pml
from pmlcore.design import Encoder, build_design


@pytest.fixture
def table():
    return pd.DataFrame(
        {
            "y": [0, 1, 0, 1, 1, 0],
            "x": [0.5, 1.5, 2.5, 3.5, 4.5, 6.0],
            "f": list("uvwuvw"),
            "a": list("ppqqrr"),
            "b": [10, 2, 10, 10, 2, 2],
        }
    )


@pytest.mark.parametrize(
    ("right", "fixed", "groups"),
    [
        ("(1 | a)", "Intercept", ["a Intercept"]),
        ("(x | a) + x", "Intercept x", ["a Intercept x"]),
        ("x + (0 + x | a) - 1", "x", ["a x"]),
        ("(x - 1 | a) - 1 + x", "x", ["a x"]),
        ("(1 + log(x) || a)", "Intercept", ["a Intercept", "a log(x)"]),
        ("(f | b)", "Intercept", ["b Intercept f[T.v] f[T.w]"]),
        ("(0 + f || b)", "Intercept", ["b f[u]", "b f[v]", "b f[w]"]),
        ("(1 | a/b)", "Intercept", ["a Intercept", "a:b Intercept"]),
        ("(1 | a:b) + (0 + x | b:a)", "Intercept", ["a:b Intercept", "a:b x"]),
        (". + (1 | a) + (1 | b) - f", "Intercept x", ["a Intercept", "b Intercept"]),
        ("b + (1 | b)", "Intercept b", ["b Intercept"]),
        ("I((x < 1) | (x > 4))", "Intercept I((x < 1) | (x > 4))", []),
    ],
)
def test_terms_expand_as_in_lme4_and_survive_saving(table, right, fixed, groups):
    design = build_design(f"y ~ {right}", table)
    assert " ".join(design.encoder.terms) == fixed
    assert [" ".join([g.name, *g.components]) for g in design.groups] == groups
    again = Encoder.from_dict(json.loads(json.dumps(design.encoder.to_dict()))).encode(table)
    for one, other in zip(design.groups, again.inputs.groups, strict=True):
        assert one.levels == other.levels
        np.testing.assert_array_equal(one.codes, other.codes)
        np.testing.assert_array_equal(one.Z, other.Z)


def test_levels_are_those_of_the_complete_rows(table):
    table.loc[4:, "x"] = np.nan
    inner, outer = build_design("y ~ (x | b) + (1 | a:b)", table).groups
    assert inner.levels == (2, 10)
    assert inner.codes.tolist() == [1, 0, 1, 1]
    assert inner.codes.dtype == np.int32
    assert inner.Z.tolist() == [[1, 0.5], [1, 1.5], [1, 2.5], [1, 3.5]]
    assert outer.levels == ("p:2", "p:10", "q:10")
    assert outer.codes.tolist() == [1, 0, 2, 2]


def test_new_rows_find_their_levels_however_they_are_typed(table):
    encoder = build_design("y ~ (1 | a/b) + (1 | b)", table).encoder
    rows = encoder.encode(pd.DataFrame({"a": ["Q", "q", "z", "p"], "b": [10.0, 2, 3, np.nan]}))
    assert rows.complete.tolist() == [True, True, True, False]
    assert [g.codes.tolist() for g in rows.inputs.groups] == [[1, 1, -1], [2, -1, -1], [1, 0, -1]]
    nothing = encoder.encode(pd.DataFrame({"a": ["p"], "b": [np.nan]}))
    assert [len(g.codes) for g in nothing.inputs.groups] == [0, 0, 0]


@pytest.mark.parametrize(
    ("ids", "levels"),
    [
        (["007", "7", "12"], {"007", "7", "12"}),
        (["1.1", "1.10", "2"], {"1.1", "1.10", "2"}),
        (["12", "13", "12a"], {"12", "13", "12a"}),
        (["7.0", "12.0", "7"], {7, 12}),
        (["9007199254740993", "9007199254740992", "1"], {2**53 + 1, 2**53, 1}),
    ],
)
def test_ids_in_a_file_are_labels(tmp_path, ids, levels):
    path = tmp_path / "ids.csv"
    path.write_text("y,g\n" + "".join(f"{i},{label}\n" for i, label in enumerate(ids)))
    design = build_design("y ~ (1 | g)", path)
    assert set(design.groups[0].levels) == levels
    codes = design.encoder.encode(path).inputs.groups[0].codes
    np.testing.assert_array_equal(codes, design.groups[0].codes)


def test_dates_label_groups_in_a_frame_and_in_a_file_alike(tmp_path):
    days = pd.DataFrame({"y": [1, 2, 3], "day": pd.date_range("2024-03-01", periods=3)})
    days.to_csv(tmp_path / "days.csv", index=False)
    encoder = build_design("y ~ (1 | day)", days).encoder
    for data in (tmp_path / "days.csv", days.astype({"day": "datetime64[s]"})):
        assert encoder.encode(data).inputs.groups[0].codes.tolist() == [0, 1, 2]


def test_the_limits_of_factors_do_not_bind_groups():
    ids = np.random.default_rng(0).permutation(60_000)
    (grouping,) = build_design("y ~ (1 | g)", pd.DataFrame({"y": ids % 7, "g": ids})).groups
    np.testing.assert_array_equal(np.array(grouping.levels)[grouping.codes], ids)


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("(1 | one)", "'one' has one level"),
        ("(1 | a) + (x | a)", "'Intercept' varies by 'a' in 2"),
        ("(1 | a/b) + (1 | b:a)", "'Intercept' varies by 'a:b'"),
        ("(0 | a)", "nothing left of"),
        ("(1 | C(a))", "need no C"),
        ("(1 | 1)", "label the groups"),
        ("(1 | y)", "cannot also be a predictor"),
        ("(y | a)", "cannot also be a predictor"),
        ("(1 | aa)", "no column 'aa'"),
        *((r, "its own brackets") for r in ["x - (1 | a)", "x:(1 | a)", "(1 | a | b)", "(1 |)"]),
    ],
)
def test_mistakes_are_named(table, right, message):
    with pytest.raises(pml.PmlError, match=message):
        build_design(f"y ~ {right}", table.assign(one="only"))


@pytest.mark.parametrize(
    "work",
    [
        pml.fit_generative,
        lambda formula, data: pml.minimize_risk(formula, data, loss="hinge"),
        lambda formula, data: build_design(formula[1:], data, response=False),
    ],
)
def test_other_models_refuse_group_terms(table, work):
    with pytest.raises(pml.FormulaError, match=r"cannot have group terms such as \(1 \| a\)"):
        work("y ~ x + (1 | a)", table)
