"""Losses of a predicted number z."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from pmlcore._native.learning import losses as kernels
from pmlcore.errors import ModelError, listing, shown
from pmlcore.losses.arguments import Sample
from pmlcore.losses.contract import (
    TIE,
    Compiled,
    Decision,
    Derivatives,
    Loss,
    Prediction,
    Predictive,
    rounded_kink,
)


@dataclass(frozen=True)
class Discrete:
    """A predictive distribution on a few increasing values, with a column of `p` for each."""

    values: np.ndarray
    p: np.ndarray

    def mean(self) -> np.ndarray:
        return self.p @ self.values

    def variance(self) -> np.ndarray:
        return np.vecdot(self.p, (self.values - self.mean()[:, None]) ** 2)

    def quantile(self, q: float) -> np.ndarray:
        return self.values[np.argmax(self.p.cumsum(axis=1) >= q * (1 - TIE), axis=1)]

    def pinball(self, q: float, action: np.ndarray) -> np.ndarray:
        residual = self.values - action[:, None]
        return np.vecdot(self.p, np.maximum(q * residual, (q - 1) * residual))


class OfNumber(Loss):
    """A loss of y - z. Classes that are numbers, such as 0 and 1 or grades, count as numbers."""

    scores: ClassVar[Prediction] = "number"

    def _decide_class(self, classes: pd.Index, p: np.ndarray, event: Any) -> Decision:
        if not all(isinstance(label, Real | np.bool_) for label in classes):
            raise ModelError(
                f"The {self.name} loss is for numbers, but the classes are {listing(classes)}. "
                "Use 'zero_one', 'brier' or a table of costs."
            )
        values = classes.to_numpy(dtype=float)
        order = values.argsort()
        return self._decide_number(Discrete(values[order], p[:, order]))


def _columns(sample: Sample) -> tuple[np.ndarray, np.ndarray]:
    return sample.y.single().numbers(), sample.prediction.single().numbers()


@dataclass(frozen=True)
class Squared(OfNumber):
    """scale (y - z)^2, least in expectation at the mean."""

    name: str
    scale: float

    def derivatives(self, y: np.ndarray, z: np.ndarray, width: float) -> Derivatives:
        error = z - y
        curvature = np.full(error.shape, 2 * self.scale)
        return Derivatives(self.scale * error**2, curvature * error, curvature)

    def _compile(self, sample: Sample) -> Compiled:
        return kernels.Squared(self.scale), *_columns(sample)

    def _decide_number(self, predictive: Predictive) -> Decision:
        return predictive.mean(), self.scale * predictive.variance()


class Absolute(OfNumber):
    """|y - z|, least in expectation at the median."""

    name = "absolute"

    def derivatives(self, y: np.ndarray, z: np.ndarray, width: float) -> Derivatives:
        return rounded_kink(y - z, -1, 1, width)

    def _compile(self, sample: Sample) -> Compiled:
        return kernels.Linear(1, 1), *_columns(sample)

    def _decide_number(self, predictive: Predictive) -> Decision:
        median = predictive.quantile(0.5)
        return median, 2 * predictive.pinball(0.5, median)


@dataclass(frozen=True)
class Pinball(OfNumber):
    """max(q (y - z), (q - 1) (y - z)), least in expectation at the quantile q.

    Koenker and Bassett (1978), Regression quantiles.
    """

    q: float
    name = "pinball"

    def __post_init__(self) -> None:
        if not (isinstance(self.q, Real) and 0 < self.q < 1):
            raise ModelError(
                f"Pinball's q must lie between 0 and 1, such as 0.9, not {shown(self.q)}."
            )

    def derivatives(self, y: np.ndarray, z: np.ndarray, width: float) -> Derivatives:
        return rounded_kink(y - z, self.q - 1, self.q, width)

    def _compile(self, sample: Sample) -> Compiled:
        return kernels.Linear(self.q, 1 - self.q), *_columns(sample)

    def _decide_number(self, predictive: Predictive) -> Decision:
        quantile = predictive.quantile(self.q)
        return quantile, predictive.pinball(self.q, quantile)
