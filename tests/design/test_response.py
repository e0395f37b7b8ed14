"""Responses as numbers and as classes."""

import json

import numpy as np
import pandas as pd
import pytest

from pmlcore.design import Classes, build_design, numeric_response
from pmlcore.errors import DataError, ModelError


def response(values, left="y"):
    return build_design(f"{left} ~ 1", pd.DataFrame({"y": values})).response


@pytest.mark.parametrize("values", [[1, 0], [1.0, 0.0], [True, False]])
def test_numbers(values):
    np.testing.assert_array_equal(numeric_response(response(values)), [1.0, 0.0], strict=True)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["a", "b"], "'y' holds labels"),
        (pd.to_datetime(["2024-01-01", "2024-01-02"]), "'y' holds dates"),
        ([1, np.inf], r"'y' is infinite.*index 1"),
    ],
)
def test_what_is_not_numbers(values, message):
    with pytest.raises(DataError, match=message):
        numeric_response(pd.Series(values, name="y"))


@pytest.mark.parametrize(
    ("other", "event"),
    [("no", "yes"), ("no", "Yes"), (False, True), (0, 1), (1, 2), (-1, 1), (2.0, 10.0), ("a", "b")],
)
@pytest.mark.parametrize("make", [response, pd.Series])
def test_the_default_event(other, event, make):
    series = make([event, other, event])
    classes = Classes.learn(series)
    assert classes.codes(series).tolist() == [1, 0, 1]
    assert Classes(json.loads(json.dumps(classes.labels))) == classes


def test_categories_keep_their_order_but_yes_is_still_the_event():
    grades = pd.Series(pd.Categorical(["hi", "lo", "mid"], ["lo", "none", "mid", "hi"], True))
    assert response(grades).cat.ordered
    assert Classes.learn(response(grades)).labels == ("lo", "mid", "hi")
    assert Classes.learn(pd.Series(pd.Categorical(["no", "yes"], ["yes", "no"]))).event == "yes"


@pytest.mark.parametrize(
    ("values", "event", "expected"),
    [
        ([1, 2], "1", 1),
        ([1.0, 2.0], "1", 1.0),
        (["no", "yes"], False, "no"),
        ([False, True], "no", False),
        (["Bad", "Good", "Ugly"], "bad", "Bad"),
        (["007", "7", "8"], 7, "7"),
        (["AA", "Aa", "aa"], "Aa", "Aa"),
    ],
)
def test_a_chosen_event_is_matched_leniently(values, event, expected):
    classes = Classes.learn(pd.Series(values), event)
    assert repr(classes.event) == repr(expected)
    assert classes.position(event) == len(values) - 1


def test_expressions_as_classes():
    assert Classes.learn(response([1, 5], "I(y > 2)")).labels == (False, True)
    assert Classes.learn(response([1, 5], "C(y)")).labels == (1, 5)


def test_errors():
    with pytest.raises(DataError, match="only the value 'a'"):
        Classes.learn(pd.Series(pd.Categorical(["a", "a"], ["a", "b"])))
    with pytest.raises(ModelError, match="Did you mean 'good'"):
        Classes.learn(pd.Series(["bad", "good"]), "god")
    with pytest.raises(DataError, match=r"'c' in 1 row \(index 1\)"):
        Classes(("a", "b")).codes(pd.Series(["a", "c"]))
    with pytest.raises(DataError, match="no class 'aA'"):
        Classes(("AA", "Aa")).position("aA")
