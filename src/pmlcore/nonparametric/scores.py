"""How well forecasts agree with censored times."""

from typing import NamedTuple

import numpy as np

from pmlcore._native.learning.ranks import weight_below
from pmlcore.design import Times
from pmlcore.nonparametric.risk_sets import Counts, RiskSet, frequencies


class Pairs(NamedTuple):
    """For each row, the observations whose order with it is known, and those ranked rightly."""

    comparable: np.ndarray
    concordant: np.ndarray


def concordance(
    times: Times,
    risk: np.ndarray,
    frequency: np.ndarray | None = None,
    strata: np.ndarray | None = None,
) -> float:
    """Harrell's C: the share of comparable pairs in which the higher risk has the event first."""
    frequency = frequencies(times, frequency)
    comparable, concordant = np.dot(concordant_pairs(times, risk, frequency, strata), frequency)
    return float(concordant / comparable) if comparable else np.nan


def concordant_pairs(
    times: Times,
    risk: np.ndarray,
    frequency: np.ndarray | None = None,
    strata: np.ndarray | None = None,
) -> Pairs:
    """An event is compared with the rows of its stratum that are known to have outlasted it.

    As in R's survival package, those had entered before it, and include rows censored at that very
    time but not other events then. A tie in `risk` counts as half right.
    """
    frequency, happened = frequencies(times, frequency), times.happened
    # The clock ticks twice at each time, first for events. Each stratum has its own stretch of it.
    distinct, clock = np.unique(np.concatenate(times), return_inverse=True)
    shift = 0 if strata is None else len(distinct) * np.unique(strata, return_inverse=True)[1]
    entry, lower, upper = 2 * (clock.reshape(3, -1) + shift)
    entry, leaving, event = entry + 1, lower + ~times.exact, upper[happened]
    ranks = np.unique(risk, return_inverse=True)[1]

    safety = ranks.max() - ranks
    events = event, safety[happened], frequency[happened]
    pairs = _earlier(*events, leaving, safety) - _earlier(*events, entry, safety)
    for ticks, sign in (leaving, 1), (entry, -1):
        pairs[:, happened] += sign * _earlier(-ticks, ranks, frequency, -event, ranks[happened])
    return Pairs(*pairs)


def _earlier(
    ticks: np.ndarray, ranks: np.ndarray, weights: np.ndarray, now: np.ndarray, own: np.ndarray
) -> np.ndarray:
    """(2, query): the weight of the rows before `now`, and of those that rank below `own`."""
    order, asked = np.argsort(ticks), np.argsort(now)
    counts, found = np.searchsorted(ticks[order], now[asked]), np.empty((2, len(now)))
    found[0, asked] = np.append(0, weights[order].cumsum())[counts]
    found[1, asked] = weight_below(ranks[order], weights[order], counts, own[asked])
    return found


def censoring_weights(times: Times, time: float, frequency: np.ndarray | None = None) -> np.ndarray:
    """One over the chance that a row stayed in view until its state at `time` was known.

    It is 0 for a row that was censored earlier, or entered later. Times a row's squared error, it
    gives the Brier score of Graf et al. (1999). The chance is Kaplan and Meier's, so censoring must
    not depend on the predictors. Times are exact or right-censored.
    """
    frequency, censored = frequencies(times, frequency), ~times.happened
    lost = Counts.of(times.lower[censored], frequency[censored])
    # An event comes before censoring at the same time.
    watched = RiskSet.of(times, frequency)
    staying = watched.entries.before(lost.times) - watched.exits.up_to(lost.times)
    # No row is watched across a time at which all were lost, so such a time counts for nothing.
    odds = np.divide(lost.counts, staying, out=np.zeros(len(staying)), where=staying > 0)
    hazard = np.append(0, np.log1p(odds).cumsum())
    since = hazard[np.searchsorted(lost.times, times.entry, side="right")]
    until = hazard[np.searchsorted(lost.times, np.minimum(times.lower, time))]
    known = (times.entry < time) & (times.happened | (times.lower >= time))
    return np.where(known, np.exp(until - since), 0)
