"""Losses of a predicted class."""

import math
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from pmlcore._native.learning import losses as kernels
from pmlcore.errors import DataError, listing
from pmlcore.losses.arguments import Argument, Sample
from pmlcore.losses.contract import TIE, Compiled, Decision, Loss, Prediction
from pmlcore.losses.labels import coded_alike


class ZeroOne(Loss):
    """1 for a row with any wrong label, least in expectation at the likeliest class."""

    name = "zero_one"
    scores: ClassVar[Prediction] = "label"
    _most: ClassVar[float] = 1

    def _compile(self, sample: Sample) -> Compiled:
        y, prediction = sample.y, _with_columns_of(sample.y, sample.prediction)
        if y.is_numeric and prediction.is_numeric and not y.strict:
            return kernels.Mismatches(self._most), y.numbers(), prediction.numbers()
        pairs = map(coded_alike, y.columns(), prediction.columns())
        truth, predicted = map(np.column_stack, zip(*pairs, strict=True))
        return kernels.Mismatches(self._most), truth, predicted

    def _decide_class(self, classes: pd.Index, p: np.ndarray, event: Any) -> Decision:
        best = first_least(-p, p)
        # Summing the others keeps the digits that 1 - p would lose.
        return classes[best], p.sum(axis=1, where=np.arange(len(classes)) != best[:, None])


class Hamming(ZeroOne):
    """The number of wrong labels in a row. Each label is best decided by itself."""

    name = "hamming"
    _most = math.inf


def first_least(expected: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Find each row's least column. Of those that differ only by rounding, the first wins."""
    margin = TIE * size
    return np.argmax(expected - margin <= np.min(expected + margin, axis=1, keepdims=True), axis=1)


def _with_columns_of(y: Argument, prediction: Argument) -> Argument:
    """Match several labels by name if both tables have names, and otherwise by position."""
    by_name = y.width > 1 and y.named_columns and prediction.named_columns
    if y.width != prediction.width or (by_name and set(y.table) != set(prediction.table)):
        raise DataError(
            f"prediction needs a column of labels for each of y's ({listing(y.table)}), but has "
            f"{listing(prediction.table)}. For probabilities, use 'log' or 'brier'."
        )
    if by_name and list(y.table) != list(prediction.table):
        return replace(prediction, data=prediction.table[y.table.columns])
    return prediction
