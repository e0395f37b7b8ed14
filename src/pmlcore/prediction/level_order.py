"""The order in which a reader expects a factor's levels, which is seldom the alphabet's."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from pmlcore.prediction.variables import Variable

SCALES = (
    "none, very low, low, medium, mid, middle, moderate, high, very high",
    "none, mild, moderate, severe",
    "small, medium, large",
    "very poor, poor, fair, average, good, very good, excellent",
    "never, rarely, sometimes, often, always",
    "strongly disagree, disagree, neutral, agree, strongly agree",
    "mon, tue, tues, wed, thu, thur, thurs, fri, sat, sun",
    "monday, tuesday, wednesday, thursday, friday, saturday, sunday",
    "jan, feb, mar, apr, may, jun, jul, aug, sep, sept, oct, nov, dec",
    "january, february, march, april, may, june, july, august, september, october, november, "
    "december",
)
_RANGE = re.compile(
    r"(?:(?P<below>[<≤]=?|under|below|less than)|(?P<above>[>≥]=?|over|above|more than))?"
    r"[\s(\[$€£]*(?P<number>-?\d+(?:,\d{3}(?!\d))*(?:\.\d+)?|-inf)"
)


def reading_order(variable: Variable) -> list[int]:
    """The order in which to show a variable's levels.

    Categories keep their own order, unless it is the alphabet's.
    """
    levels = variable.levels
    order = np.argsort(levels.codes if isinstance(levels, pd.Categorical) else levels).tolist()
    labels = [levels[k] for k in order]
    if getattr(levels, "ordered", False) or not all(isinstance(x, str) for x in labels):
        return order
    return [order[k] for k in natural_order(labels)] if labels == sorted(labels) else order


def natural_order(labels: Sequence[str]) -> list[int]:
    """The labels' order: by a known scale, by the ranges they name, or with "F2" before "F10"."""
    words = [label.casefold().replace("_", " ") for label in labels]
    keys: list = [
        [int(x) if k % 2 else x for k, x in enumerate(re.split(r"(\d{1,18})", word))]
        for word in words
    ]
    if len(ranges := [*filter(None, map(_RANGE.match, words))]) == len(words):
        keys = [
            (float(x["number"].replace(",", "")), bool(x["above"]) - bool(x["below"]), key)
            for x, key in zip(ranges, keys, strict=True)
        ]
    for scale in (scale.split(", ") for scale in SCALES):
        if {*words} <= {*scale}:
            keys = [*map(scale.index, words)]
    return sorted(range(len(words)), key=keys.__getitem__)
