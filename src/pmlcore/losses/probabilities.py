"""Proper scoring rules: the best prediction is the belief itself (Gneiting and Raftery 2007)."""

from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy.special import entr

from pmlcore._native.learning import losses as kernels
from pmlcore.errors import DataError
from pmlcore.losses.arguments import SLACK, Sample
from pmlcore.losses.contract import Compiled, Decision, Loss, Prediction
from pmlcore.losses.labels import binary, keyed, other_and_event


class OfProbability(Loss):
    """A loss of the event's probability, or of a table with a column for each class."""

    scores: ClassVar[Prediction] = "probability"
    _binary: ClassVar[type[kernels.Binary]]
    _multiclass: ClassVar[type[kernels.Multiclass]]

    def _compile(self, sample: Sample) -> Compiled:
        prediction = sample.prediction
        if prediction.named_columns:
            if prediction.width < 2:
                raise DataError(
                    "A DataFrame of probabilities needs a column for each class. Pass the event's "
                    "probability alone as a Series."
                )
            y, keys = keyed(sample.y, prediction.table.columns, "the columns of prediction")
            return self._multiclass(keys, SLACK), y, prediction.distributions()
        if prediction.width != 1:
            raise DataError(
                "prediction has several columns, but does not say which class each is for. "
                "Pass pd.DataFrame(prediction, columns=labels)."
            )
        y, keys = binary(sample.y, sample.event)
        return self._binary(keys), y, prediction.numbers(0, 1)


class Log(OfProbability):
    """-log p(y) in nats, which is infinite for a class that was given no probability."""

    name = "log"
    _binary, _multiclass = kernels.BinaryLog, kernels.MulticlassLog

    def _decide_class(self, classes: pd.Index, p: np.ndarray, event: Any) -> Decision:
        no, yes = p.T[other_and_event(classes, event, self.name)]
        return yes, entr(no) + entr(yes)


class Brier(OfProbability):
    """The sum over classes of (p(k) - [y = k])^2. Of two classes, only the event counts."""

    name = "brier"
    _binary, _multiclass = kernels.BinaryBrier, kernels.MulticlassBrier

    def _decide_class(self, classes: pd.Index, p: np.ndarray, event: Any) -> Decision:
        no, yes = p.T[other_and_event(classes, event, self.name)]
        return yes, no * yes
