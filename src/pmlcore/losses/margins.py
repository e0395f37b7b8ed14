"""Losses of a score z, which is positive for the event. s is 1 for the event and otherwise -1."""

from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy.special import entr, expit

from pmlcore._native.learning import losses as kernels
from pmlcore.losses.arguments import Sample
from pmlcore.losses.contract import Compiled, Decision, Derivatives, Loss, Prediction, rounded_kink
from pmlcore.losses.labels import binary, other_and_event


class OfScore(Loss):
    """A loss of the margin s z."""

    scores: ClassVar[Prediction] = "score"
    _kernel: ClassVar[type[kernels.Binary]]

    def _compile(self, sample: Sample) -> Compiled:
        y, keys = binary(sample.y, sample.event)
        return self._kernel(keys), y, sample.prediction.single().numbers()


class Hinge(OfScore):
    """max(0, 1 - s z), least in expectation at 1 if the event is likelier, and otherwise at -1."""

    name = "hinge"
    _kernel = kernels.Hinge

    def derivatives(self, y: np.ndarray, z: np.ndarray, width: float) -> Derivatives:
        return rounded_kink(y - z, np.minimum(y, 0), np.maximum(y, 0), width)

    def _decide_class(self, classes: pd.Index, p: np.ndarray, event: Any) -> Decision:
        no, yes = p.T[other_and_event(classes, event, self.name)]
        return np.where(yes > no, 1.0, -1.0), 2 * np.minimum(no, yes)


class Logistic(OfScore):
    """log(1 + exp(-s z)), least in expectation at the log odds."""

    name = "logistic"
    _kernel = kernels.Logistic

    def derivatives(self, y: np.ndarray, z: np.ndarray, width: float) -> Derivatives:
        return Derivatives(np.logaddexp(0, -y * z), -y * expit(-y * z), expit(z) * expit(-z))

    def _decide_class(self, classes: pd.Index, p: np.ndarray, event: Any) -> Decision:
        no, yes = p.T[other_and_event(classes, event, self.name)]
        with np.errstate(divide="ignore"):
            return np.log(yes) - np.log(no), entr(no) + entr(yes)
