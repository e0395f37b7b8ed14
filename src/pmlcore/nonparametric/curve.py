"""A survival curve that falls in steps."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from pmlcore.nonparametric.risk_sets import RiskSet

HALF = 0.5 + np.array([1e-9, -1e-9])  # A product that should be a half misses it by rounding.


@dataclass(frozen=True, eq=False)
class SurvivalCurve:
    """A step function that falls to `survival` at each of `times`, and is known up to `end`.

    `greenwood` has what each step adds to the variance of log survival. It is NaN for Turnbull's
    estimate, which has no such formula.
    """

    times: np.ndarray
    survival: np.ndarray
    greenwood: np.ndarray
    risk_set: RiskSet
    events: float

    @property
    def rows(self) -> float:
        return float(self.risk_set.exits.counts.sum())

    @property
    def end(self) -> float:
        """The last follow-up."""
        return float(self.risk_set.exits.times[-1])

    def at(self, times: Any, level: float = 0.95) -> pd.DataFrame:
        """`survival`, `sd` and the log-log interval, which are NaN past `end`, and `at_risk`."""
        times = np.atleast_1d(np.asarray(times, dtype=float))
        steps = np.searchsorted(self.times, times, side="right")
        columns = {
            name: np.where(times <= self.end, np.append(float(name != "sd"), values)[steps], np.nan)
            for name, values in self._steps(level).items()
        }
        columns["at_risk"] = self.risk_set.size(times).round().astype(int)
        return pd.DataFrame(columns, pd.Index(times, name="time"))

    def median(self, level: float = 0.95) -> tuple[float, float, float]:
        """Where the curve and the ends of its interval reach a half, or NaN if they do not."""
        steps = self._steps(level)
        estimate, lower, upper = (self._halved(steps[k]) for k in ("survival", "lower", "upper"))
        return estimate, lower, upper

    def restricted_mean(self, time: float) -> tuple[float, float]:
        """The mean of the lesser of the event's time and `time`, and its standard error."""
        if time > self.end:
            return np.nan, np.nan
        steps = np.searchsorted(self.times, time, side="right")
        knots = np.append(self.times[:steps], time)
        areas = np.diff(knots) * self.survival[:steps]
        later = areas[::-1].cumsum()[::-1]
        return float(knots[0] + areas.sum()), float(np.sqrt(later**2 @ self.greenwood[:steps]))

    def _steps(self, level: float) -> dict[str, np.ndarray]:
        survival = self.survival
        log_sd = np.where(survival > 0, np.sqrt(self.greenwood.cumsum()), np.nan)
        with np.errstate(divide="ignore", over="ignore"):
            power = np.exp(ndtri(0.5 + level / 2) * log_sd / -np.log(survival))
        ends = {"lower": survival**power, "upper": survival ** (1 / power)}
        return {"survival": survival, "sd": survival * log_sd, **ends}

    def _halved(self, survival: np.ndarray) -> float:
        """The middle of the stretch, if it stays at exactly a half."""
        reached, passed = (self.times[survival <= half] for half in HALF)
        if not len(reached):
            return np.nan
        return float(reached[0] + (passed[0] if len(passed) else reached[0])) / 2
