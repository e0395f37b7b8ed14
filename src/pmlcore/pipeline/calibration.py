"""Whether what was predicted came true as often, or was as large, as the predictions said."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy import special

from pmlcore.criticism.replicates import LEAST_IN_GROUP, wilson
from pmlcore.pipeline.held_out import HeldOut
from pmlcore.pipeline.measures import Estimate

DECILES = 10


@dataclass(frozen=True, eq=False)
class Calibration:
    """Each entry's `observed` total over its `cases`, and what was `predicted` for one of those.

    `variance` is the model's for the total, or NaN. A `share` is that of cases with some event.
    """

    held: HeldOut
    predicted: np.ndarray
    observed: np.ndarray
    cases: np.ndarray
    variance: np.ndarray
    share: bool

    @classmethod
    def of_class(cls, held: HeldOut, position: int) -> Self:
        p, cases = held.beliefs[:, position], held.outcomes.sum(axis=1)
        variance = cases ** (1 + held.is_censored) * p * (1 - p)
        return cls(held, p, held.outcomes[:, position], cases, variance, share=True)

    @classmethod
    def of_chance(cls, held: HeldOut, chance: float, happened: np.ndarray) -> Self:
        """For an event with the same chance in every row, such as lying in a 95% interval."""
        p = np.full(len(happened), chance)
        return cls(held, p, 1.0 * happened, np.ones(len(p)), p * (1 - p), share=True)

    @classmethod
    def of_mean(cls, held: HeldOut, mean: np.ndarray, variance: np.ndarray, y: np.ndarray) -> Self:
        return cls(held, mean, y, np.ones(len(y)), variance, share=False)

    @property
    def expected(self) -> float:
        """The mean prediction."""
        return float(np.average(self.predicted, weights=self.held.shares * self.cases))

    @property
    def excess(self) -> Estimate:
        """The observed mean less the `expected`."""
        return self._trend(np.ones(len(self.cases)))

    @property
    def slope(self) -> Estimate:
        """The slope of the observed on the predicted. Under 1, predictions are too extreme."""
        if len(self.table) < 2:
            return 1.0, np.inf
        rise, error = self._trend(self.predicted - self.expected)
        return 1 + rise, error

    @cached_property
    def groups(self) -> np.ndarray:
        """Each entry's decile of the predictions. Ties stay together, and few cases make fewer."""
        cases = self.held.shares * self.cases
        ranks = np.unique(self.predicted, return_inverse=True)[1]
        tied = np.bincount(ranks, cases)
        count = np.clip(cases.sum() // LEAST_IN_GROUP, 1, DECILES)
        return (count * (tied.cumsum() - tied / 2) // cases.sum()).clip(max=count - 1)[ranks]

    def totals(self, values: np.ndarray) -> np.ndarray:
        """The sums of the entries' values (entry, ...) in each of the `groups` that has cases."""
        known, counted = self.cases > 0, pd.DataFrame(values).mul(self.held.shares, axis=0)
        sums = counted[known].groupby(self.groups[known]).sum().to_numpy()
        return sums.reshape(-1, *values.shape[1:])

    @cached_property
    def table(self) -> pd.DataFrame:
        """By each group's mean prediction: its `cases`, and the observed mean with its interval.

        Weights add no information, so the interval is for Kish's effective size.
        """
        held, total = self.held, self.totals(self.cases)
        weights = 1.0 if held.weights is None else held.weights
        size = total**2 / self.totals(self.cases ** (1 + held.is_censored) * weights)
        mean, predicted = (
            self.totals(x) / total for x in (self.observed, self.cases * self.predicted)
        )
        if self.share:
            ends = wilson(mean, size)
        else:
            squares = self.totals((self.observed - self.predicted) ** 2) / total
            variance = (squares - (mean - predicted) ** 2).clip(0) / np.fmax(size - 1, 1)
            reach = special.stdtrit(np.fmax(size - 1, 1), 0.975) * np.sqrt(variance)
            ends = {"estimate": mean, "lower": mean - reach, "upper": mean + reach}
        return pd.DataFrame(ends | {"cases": total}, predicted)

    def _trend(self, x: np.ndarray) -> Estimate:
        """The coefficient of x in the misses.

        Rare events that fail to happen show no spread, so the error is at least the model's own.
        """
        held, misses = self.held, self.observed - self.cases * self.predicted
        scale = np.average(self.cases * x**2, weights=held.shares)
        trend = held.mean(x * misses)[0] / scale
        error = held.mean(x * (misses - trend * self.cases * x))[1]
        least = np.sqrt((held.shares**2 / held.frequency) @ (x**2 * self.variance))
        return trend, float(np.fmax(error, least / held.shares.sum()) / scale)
