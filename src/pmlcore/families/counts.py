"""What families for counts share."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from pmlcore._native.prediction import links
from pmlcore.design import count_response
from pmlcore.families.bounds import Bounds, Segment
from pmlcore.families.contract import Caution, Family, NullModel, Parameters
from pmlcore.families.statistics import LogTotal, Moments, Statistics

# Overdispersion is called out when it is this large, and this many standard errors from none.
LEAST_DISPERSION, LEAST_SCORE = 1.2, 3.0


@dataclass(frozen=True)
class Count(Family):
    """A count whose mean is exp(eta)."""

    ratio = "rate ratio"
    log_link = True
    unbounded = "The counts are all zero in the rows that are set apart by {terms}"

    def encode(self, response: pd.Series) -> np.ndarray:
        advice = (
            'For a rate, model the count itself, with offset="log(exposure)". For an amount, use '
            'family="gamma", or "tweedie" if it can be 0, or "gaussian" if it can be negative.'
        )
        return count_response(response, advice)

    def columns(self, y: np.ndarray, known: np.ndarray | None) -> np.ndarray:
        return np.column_stack([y, -special.gammaln(y + 1)])

    def events(self, y: np.ndarray) -> float:
        return y[:, 0].sum()

    def statistics(
        self, y: np.ndarray, frequency: np.ndarray | None, offset: np.ndarray | None
    ) -> Statistics:
        exposure = LogTotal.of(np.zeros(len(y)) if offset is None else offset, frequency)
        return Moments.of(y[:, 0], frequency), exposure, int(offset is not None)

    def mean(self, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        return self.mean_kernel()(eta)[0]

    def mean_kernel(self) -> links.Link:
        return links.Exponential()

    @abstractmethod
    def hazard(self, eta: Segment, logs: Sequence[Segment]) -> tuple[np.ndarray, Bounds]:
        """The least value of -log P(y = 0) along the segments, and its bounds."""

    def quantile(self, u: np.ndarray, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        counts = self.as_katz(eta, parameters)
        assert counts is not None
        return counts.quantile(u)


def poisson_null_model(statistics: Statistics) -> NullModel:
    """Centred on all the counts over all the exposure. Its information is the mean count.

    No events in a known exposure still bound the rate, and count as half an event.
    """
    counted, exposure, offsets = statistics
    total = max(counted.mean * counted.count, 0.5)
    only_value = None if counted.mean or offsets else 0
    centre = np.log(total) - exposure.value
    return NullModel(centre, 1.0, total / counted.count, only_value=only_value)


def overdispersion(
    pearson: float, df: float, score: float, model: str, advice: str
) -> list[Caution]:
    """A caution, if Pearson's statistic is large and a score test finds that real."""
    dispersion = pearson / df if df > 0 else 0
    if dispersion < LEAST_DISPERSION or score < LEAST_SCORE:
        return []
    text = (
        f"The counts are overdispersed: their variance is {dispersion:,.1f} times what {model} "
        f"allows, so intervals need to be up to {dispersion**0.5:,.1f} times as wide. {advice}"
    )
    return [Caution(text, "spread")]
