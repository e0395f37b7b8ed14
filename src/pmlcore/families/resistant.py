"""The contract of a family that outliers cannot drag."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from pmlcore._native.prediction.means import Identity
from pmlcore.families.contract import Family, Parameters, nothing_to_explain
from pmlcore.families.statistics import Moments, Ranks, Statistics, less_offset


@dataclass(frozen=True)
class Resistant(Family):
    """A family that resists outliers.

    They must not set its priors' unit either, so the model tells it the `widest` to take.
    """

    additive = True
    separable = False

    widest: float = field(default=np.inf, kw_only=True, repr=False)

    @property
    def resistant(self) -> Self:
        return self

    def narrowed(self, widest: float) -> Self:
        return replace(self, widest=widest)

    @property
    def level(self) -> float:
        """The share of responses that lie below the linear predictor."""
        return 0.5

    def learn(self, response: pd.Series, event: object = None) -> Self:
        if np.ptp(values := self.encode(response)) == 0:
            raise nothing_to_explain(response.name, values[0])
        return super().learn(response, event)

    def statistics(
        self, y: np.ndarray, frequency: np.ndarray | None, offset: np.ndarray | None
    ) -> Statistics:
        y = less_offset(y, offset)
        return Moments.of(y, frequency), Ranks(y, frequency)

    def unit(self, moments: Moments) -> float:
        return min(moments.sd, self.widest)

    def mean(self, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        """The quantile at `level`, since a mean need not exist."""
        return eta

    def mean_kernel(self) -> Identity:
        return Identity()
