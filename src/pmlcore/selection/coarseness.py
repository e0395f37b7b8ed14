"""Event times that are too coarse for a density to judge, and the chances of their steps."""

import numpy as np

from pmlcore.design import DesignRows, Times
from pmlcore.fitted import Fit
from pmlcore.posterior.training import training_times
from pmlcore.prediction.draws import PosteriorDraws
from pmlcore.prediction.quantities import Timed
from pmlcore.prediction.survival import event_probabilities

# The chance that two events share a time. Here rounding moves the gap between a Cox and a Weibull
# fit's log scores by about 0.04 a row. A year's events in whole weeks have about 0.02.
MOST_TIED = 0.03
BUSY = 5  # training events at one time, from which a Cox curve's jump there is worth using


def are_coarse(times: Times, frequency: np.ndarray | None) -> bool:
    """Whether so many events are tied that each time stands for a whole step.

    A density at the step's end is then far from the step's chance, by a margin that differs from
    family to family. The count of tied pairs must be clear of its noise.
    """
    counts = np.ones(len(times.exact)) if frequency is None else frequency.astype(float)
    at_once = np.unique(times.upper[times.exact], return_inverse=True)[1]
    sizes, events = np.bincount(at_once, counts[times.exact]), counts[times.happened].sum()
    tied, pairs = sizes @ (sizes - 1) / 2, events * (events - 1) / 2
    return bool(tied - 2 * np.sqrt(tied) > MOST_TIED * pairs)


def as_steps(times: Times) -> Times:
    """An event lies after the event time before its own. A censored row outlasted whole steps."""
    grid = np.append(-np.inf, np.unique(times.upper[times.happened]))
    before = grid[np.searchsorted(grid, times.lower) - 1]
    passed = grid[np.searchsorted(grid, times.lower, "right") - 1]
    is_cut = ~times.happened & (times.lower < grid[-1])
    lower = np.select([times.exact, is_cut], [before, passed], times.lower)
    return Times(times.entry, np.maximum(lower, times.entry), times.upper)


def log_chances(fit: Fit, rows: DesignRows, steps: Times) -> np.ndarray:
    """The log of the chance of each row's step, given its entry."""
    if not fit.family.has_baseline:
        return PosteriorDraws.of(fit, plug_in=False).log_density(rows, np.column_stack(steps))
    busy = _busy_stretches(fit)
    entered, reached, ended = (
        _hazard(fit, rows, time, *busy) for time in (steps.entry, steps.lower, steps.last)
    )
    # Where the training rows give no hazard at all, as at the time 0, half an event stands in.
    step = np.where(ended > reached, ended - reached, 0.5 / fit.rows)
    return np.minimum(entered - reached, 0) + np.where(steps.happened, np.log(-np.expm1(-step)), 0)


def _busy_stretches(fit: Fit) -> tuple[np.ndarray, float]:
    """The (start, end) of each run of steps with many training events, and the curve's weight.

    The rest of the weight is that of one more event in each such step of each stratum.
    """
    times, counts = (
        training_times(fit, "a log loss"),
        fit.training_rows("a log loss").frequency,
    )
    grid, places = np.unique(times.upper[times.happened], return_inverse=True)
    events = np.bincount(places, None if counts is None else counts[times.happened])
    is_busy = events >= BUSY
    edges = np.append(-np.inf, grid)[np.diff(is_busy, prepend=False, append=False)]
    assert fit.follow_up is not None
    seen, added = events[is_busy].sum(), fit.follow_up.strata * is_busy.sum()
    return edges.reshape(-1, 2), seen / max(seen + added, 1)


def _hazard(
    fit: Fit, rows: DesignRows, time: np.ndarray, stretches: np.ndarray, weight: float
) -> np.ndarray:
    """A Cox fit's cumulative hazard: that of its curve in the stretches, and elsewhere the binned.

    The curve alone would rule out a step without training events.
    """
    strata = np.zeros(len(rows), int) if rows.known is None else rows.known.ravel()
    known, total = np.minimum(time, fit.baseline.follow_up(strata)), _binned(fit, rows, time)
    for start, end in stretches:
        if (own := known > start).any():
            for sign, at in (1, np.minimum(known[own], end)), (-1, np.full(own.sum(), start)):
                gap = _of_curve(fit, rows[own], at) - _binned(fit, rows[own], at)
                total[own] += sign * weight * gap
    return total


def _of_curve(fit: Fit, rows: DesignRows, time: np.ndarray) -> np.ndarray:
    survival = np.ones(len(rows))
    for each in np.unique(time[time >= 0]):
        own, of = time == each, Timed("survival", float(each))
        survival[own] = event_probabilities(fit, rows[own], False, of)[:, 0]
    return -np.log(survival.clip(1e-300))


def _binned(fit: Fit, rows: DesignRows, time: np.ndarray) -> np.ndarray:
    y = np.column_stack(np.broadcast_arrays(-np.inf, time.clip(0), np.inf))
    return -PosteriorDraws.of(fit, plug_in=False).log_density(rows, y)
