"""Losses of a predicted class, or of an action taken."""

import math
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from pmlcore._native.learning import losses as kernels
from pmlcore.errors import DataError, ModelError, listing
from pmlcore.losses.arguments import Argument, Sample
from pmlcore.losses.contract import TIE, Compiled, Decision, Loss, Prediction
from pmlcore.losses.labels import coded_alike, keyed, positions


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
        best = _first_least(-p, p)
        # Summing the others keeps the digits that 1 - p would lose.
        return classes[best], p.sum(axis=1, where=np.arange(len(classes)) != best[:, None])


class Hamming(ZeroOne):
    """The number of wrong labels in a row. Each label is best decided by itself."""

    name = "hamming"
    _most = math.inf


class Costs(Loss):
    """A table with a row for each true class and a column for each action."""

    name = "cost"
    scores: ClassVar[Prediction] = "label"

    def __init__(self, table: pd.DataFrame) -> None:
        if table.empty:
            raise ModelError("The costs need a row for each class and a column for each action.")
        self.classes, self.actions = table.index, table.columns
        self.values = table.apply(pd.to_numeric, errors="coerce").to_numpy(float, na_value=np.nan)
        for axis in table.axes:
            if axis.has_duplicates:
                raise ModelError(f"The costs repeat {listing(axis[axis.duplicated()].unique())}.")
        if len(cells := np.argwhere(~np.isfinite(self.values))):
            row, column = cells[0]
            raise ModelError(
                f"The cost of action {self.actions[column]} for class {self.classes[row]} must be "
                f"a finite number, not {table.iat[row, column]}."
            )

    def _compile(self, sample: Sample) -> Compiled:
        y, classes = keyed(sample.y, self.classes, _ROWS)
        taken, actions = keyed(sample.prediction, self.actions, "the columns of the costs")
        return kernels.Costs(self.values, classes, actions), y, taken

    def _decide_class(self, classes: pd.Index, p: np.ndarray, event: Any) -> Decision:
        costs = self.values[positions(classes, self.classes, "The model", _ROWS)]
        expected = p @ costs
        best = _first_least(expected, p @ np.abs(costs))
        return self.actions[best], expected[np.arange(len(p)), best]


_ROWS = "the rows of the costs (rows are true classes, columns are actions)"


def _first_least(expected: np.ndarray, size: np.ndarray) -> np.ndarray:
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
