"""Proportional hazards (Cox 1972), with a baseline hazard of any shape."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from pmlcore._native.likelihoods.risk_sets import Partial
from pmlcore.design import Times
from pmlcore.errors import ModelError
from pmlcore.families.contract import NullModel, Parameters, between
from pmlcore.families.inverses import GUMBEL_VARIANCE
from pmlcore.families.parameters import LARGEST_LOG
from pmlcore.families.statistics import LogTotal, Statistics
from pmlcore.families.survival import Survival, refuse_times

THINNING = 1.3  # A time without events is listed once the rows that are left fall by this factor.


@dataclass(frozen=True)
class Cox(Survival):
    """The hazard is h(t) exp(eta). The partial likelihood needs no h, which is drawn afterwards.

    Where a prediction is asked for, its `parameters` are the `Hazards` and then any rows' strata.
    """

    name = "cox"
    ratio = "hazard ratio"
    has_baseline = True
    mean_of_eta_alone = False
    uninformed = "No event's rows at risk differ in {terms}"

    def describe(self, response: str | None) -> str:
        return "cox, for times to an event: the terms add up to the logarithm of the hazard ratio"

    def learn(self, response: pd.DataFrame, event: object = None) -> Self:
        if not isinstance(response, pd.DataFrame):
            raise ModelError(
                f"The cox family needs the time and whether it ended in the event, as in "
                f"'Surv({response.name}, event) ~ x'. If all did, write Surv({response.name})."
            )
        return super().learn(response, event)

    def encode(self, response: pd.DataFrame) -> np.ndarray:
        times = Times.of(y := super().encode(response))
        advice = (
            'The cox family needs the order of the events. Use family="weibull" for times, or '
            '"gaussian" for other numbers with limits.'
        )
        vague = times.happened & ~times.exact
        refuse_times(response, vague, "a left- or interval-censored value", advice)
        return y

    def columns(self, y: np.ndarray, known: np.ndarray | None) -> np.ndarray:
        """The event's flag, and the `begin`, `end` and `first` of `Timeline`."""
        line = Timeline.of(times := Times.of(y), known)
        return np.column_stack([times.happened, line.begin, line.end, line.first])

    def kernel(self) -> Partial:
        return Partial()

    def events(self, y: np.ndarray) -> float:
        return y[:, 0].sum()

    def statistics(
        self, y: np.ndarray, frequency: np.ndarray | None, offset: np.ndarray | None
    ) -> Statistics:
        counts = np.ones(len(y)) if frequency is None else frequency
        risk = LogTotal.of(np.zeros(len(y)) if offset is None else offset, counts)
        return counts.sum(), counts @ y[:, 0], risk

    def null_model(self, statistics: Statistics) -> NullModel:
        rows, events, risk = statistics
        return NullModel(np.log(rows) - risk.value, 1.0, events / rows)

    def survival(self, time: float, eta: np.ndarray, parameters: Any) -> np.ndarray:
        hazards, *strata = parameters
        return hazards.by_stratum(lambda curve, own: curve.survival(time, own), eta, *strata)

    def restricted_mean(self, time: float, eta: np.ndarray, parameters: Any) -> np.ndarray:
        hazards, *strata = parameters
        return hazards.by_stratum(lambda curve, own: curve.area(time, own), eta, *strata)

    def tails(
        self, y: np.ndarray, split: np.ndarray, eta: np.ndarray, parameters: Any
    ) -> np.ndarray:
        hazards, *strata = parameters
        found = np.full((2, *eta.shape), np.nan)
        for stratum, rows in hazards.baseline.members(strata[0] if strata else None):
            entry, *ends = hazards.curve(stratum).around(Times.of(y[rows]))
            risk = np.exp(eta[rows].clip(-LARGEST_LOG, LARGEST_LOG))
            logs = ((entry - hazard) * risk for hazard in ends)
            start, end = ([-np.expm1(log), np.exp(log)] for log in logs)
            found[:, rows] = between(start, end, split[rows])
        return found

    def latent_variance(self, eta: np.ndarray, parameters: Parameters) -> Any:
        """The variance of the log cumulative hazard at the event, pi^2 / 6."""
        return GUMBEL_VARIANCE

    def quantile(self, u: np.ndarray, eta: np.ndarray, parameters: Any) -> np.ndarray:
        """The time's quantiles, which are infinite past the last follow-up."""
        (hazards, *strata), shift = parameters, np.log(np.log(2) / -np.log1p(-u))
        return hazards.by_stratum(lambda curve, own: curve.median(own), eta + shift, *strata)

    def mean(self, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        raise ModelError(
            "A cox fit knows nothing past the last follow-up, and so has no mean time. Ask for "
            'of="survival" or "restricted_mean" with a `time`, for "median", or for "link".'
        )

    variance = mean


class Timeline(NamedTuple):
    """The `times` at which the baseline is kept, in order within each of their `strata`.

    They are those of the events, and a few more that follow the fall in the rows at risk up to the
    last follow-up. A row is at risk at times[begin:end], and its stratum's start at `first`.
    """

    times: np.ndarray
    strata: np.ndarray
    begin: np.ndarray
    end: np.ndarray
    first: np.ndarray

    @classmethod
    def of(cls, rows: Times, strata: np.ndarray | None) -> Self:
        count, late = len(rows.lower), np.isfinite(rows.entry)
        times, ranks = np.unique(np.append(rows.lower, rows.entry[late]), return_inverse=True)
        codes = np.zeros(len(times), dtype=int)
        if strata is not None:
            names, numbers = np.unique(strata, return_inverse=True)
            keys = np.concatenate([numbers, numbers[late]]) * len(times) + ranks
            keys, ranks = np.unique(keys, return_inverse=True)
            codes, times = names[keys // len(times)], times[keys % len(times)]
        leaving = np.bincount(exits := ranks[:count], minlength=len(times))
        later = leaving.cumsum()[np.searchsorted(codes, codes, "right") - 1] - leaving.cumsum()
        before, after = (np.log(n + 0.5) // np.log(THINNING) for n in (later + leaving, later))
        listed = (np.bincount(exits, rows.happened, len(times)) > 0) | (before != after)
        passed = listed.cumsum()
        first = (passed - listed)[np.searchsorted(codes, codes)][exits]
        begin = first.copy()
        begin[late] = passed[ranks[count:]]
        return cls(times[listed], codes[listed], begin, passed[exits], first)
