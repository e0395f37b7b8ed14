"""The product-limit curve (Kaplan and Meier 1958), and the log-rank test of several."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from pmlcore.design import Times
from pmlcore.nonparametric.curve import SurvivalCurve
from pmlcore.nonparametric.risk_sets import Counts, RiskSet, frequencies, has_intervals, rows_of
from pmlcore.nonparametric.turnbull import turnbull

BLOCK = 2**22  # Numbers at risk, by group and time, that are held at once.


class LogRank(NamedTuple):
    """The chi-squared test that all groups have one hazard."""

    statistic: float
    df: int
    p_value: float


def survival_curve(times: Times, frequency: np.ndarray | None = None) -> SurvivalCurve:
    """Kaplan and Meier's estimate or, if any row is left- or interval-censored, Turnbull's."""
    frequency = frequencies(times, frequency)
    risk_set, total = RiskSet.of(times, frequency), float(frequency @ times.happened)
    if has_intervals(times):
        steps, survival = turnbull(times, frequency)
        return SurvivalCurve(steps, survival, np.full(len(steps), np.nan), risk_set, total)
    events = _events(times, frequency)
    at_risk = risk_set.size(events.times)
    left = at_risk - events.counts
    greenwood = np.divide(events.counts, at_risk * left, out=np.zeros(len(left)), where=left > 0)
    return SurvivalCurve(events.times, np.cumprod(left / at_risk), greenwood, risk_set, total)


def log_rank(
    times: Times,
    groups: np.ndarray,
    frequency: np.ndarray | None = None,
    strata: np.ndarray | None = None,
) -> LogRank:
    """For exact and right-censored times. Groups are compared only within their `strata`."""
    frequency, groups = frequencies(times, frequency), np.unique(groups, return_inverse=True)[1]
    count = groups.max() + 1
    excess, covariance = np.bincount(groups, frequency * times.happened), np.zeros((count, count))
    for rows in [np.arange(len(groups))] if strata is None else rows_by_code(strata):
        members = [rows[own] for own in rows_by_code(groups[rows])]
        present = groups[[own[0] for own in members]]
        sets = [RiskSet.of(rows_of(times, own), frequency[own]) for own in members]
        events = _events(rows_of(times, rows), frequency[rows])
        for start in range(0, len(events.times), step := BLOCK // len(sets)):
            when, deaths = events.times[start : start + step], events.counts[start : start + step]
            sizes = np.array([risk_set.size(when) for risk_set in sets])
            shares = sizes / (at_risk := sizes.sum(axis=0))
            spread = shares * (deaths * (at_risk - deaths) / np.maximum(at_risk - 1, 1))
            excess[present] -= shares @ deaths
            covariance[np.ix_(present, present)] += np.diag(spread.sum(axis=1)) - spread @ shares.T
    values, vectors = np.linalg.eigh(covariance)
    kept = values > 1e-10 * max(values[-1], 1)
    statistic, df = float((excess @ vectors[:, kept]) ** 2 @ (1 / values[kept])), int(kept.sum())
    return LogRank(statistic, df, float(chdtrc(df, statistic)) if df else np.nan)


def rows_by_code(codes: np.ndarray) -> list[np.ndarray]:
    """The rows that have each code, in the codes' order."""
    order = np.argsort(codes, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)


def _events(times: Times, frequency: np.ndarray) -> Counts:
    return Counts.of(times.upper[times.happened], frequency[times.happened])
