"""A round time at which to state survival."""

import math

import numpy as np

from pmlcore.design import Times
from pmlcore.nonparametric.kaplan_meier import survival_curve
from pmlcore.nonparametric.risk_sets import frequencies, rows_of

FAIR_SHARE = 0.25  # of the most rows that were ever at risk


def horizon(times: Times, frequency: np.ndarray | None = None) -> float:
    """A round time near the median, or before it if by then too few rows are still at risk."""
    curve = survival_curve(times, frequency)
    exits = curve.risk_set.exits.times
    at_risk = curve.risk_set.size(exits)
    fair = at_risk >= FAIR_SHARE * at_risk.max()
    start, latest = exits[fair][[0, -1]]
    # With delayed entry the first steps rest on few rows, and may take the curve to 0.
    if not fair[0]:
        kept = times.last >= start
        curve = survival_curve(rows_of(times, kept), frequencies(times, frequency)[kept])
    if not len(curve.times):
        return float(latest)
    latest = max(latest, curve.times[0])
    fallen = 1 - curve.survival[curve.times <= latest]
    earliest = curve.times[np.argmax(fallen >= min(fallen[-1], 0.5) / 2)]
    return _roundest(earliest, float(np.fmin(curve.median()[0], latest)), latest)


def _roundest(low: float, target: float, high: float) -> float:
    """Of the roundest numbers from `low` to `high`, the nearest to `target`."""
    power = math.floor(math.log10(max(abs(low), abs(high)) or 1))
    powers = range(power, power - 12, -1)
    plain = [float(f"{digit}e{k}") for k in powers for digit in (1, 2, 2.5, 5)]
    multiples = (
        [float(f"{step * whole(target / step):.12g}") for whole in (math.floor, math.ceil)]
        for step in (share * 10.0**k for k in powers for share in (1, 0.5))
    )
    for choices in (plain, *multiples):
        if within := [time for time in choices if low <= time <= high]:
            return min(within, key=lambda time: abs(time - target))
    return target
