"""The losses of cross-validation as a reader meets them: by name, and in their natural units."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pmlcore.pipeline.held_out import LOG_LOSSES, HeldOut
from pmlcore.report.digits import with_error
from pmlcore.selection.censored import CONCORDANCE

Estimate = tuple[float, float]
"""A value and its standard error."""

RUNAWAY = 10  # of the better model's own standard errors


@dataclass(frozen=True)
class Measure:
    """How the mean of a loss is stated.

    Attributes:
        meaning: completes "The {name} ...".
        judges: the side of a prediction that it looks at.
        transform: from the mean loss to the number that is shown.
        in_units: whether that number is in the units of the response.
    """

    loss: str
    name: str
    meaning: str
    judges: str = "the predictions"
    transform: Callable[[float], float] = float
    in_units: bool = False
    percent: bool = False
    abbreviation: str = ""

    @property
    def heading(self) -> str:
        return self.abbreviation or self.name[0].upper() + self.name[1:]

    @property
    def definition(self) -> str:
        short = f" ({self.abbreviation})" * bool(self.abbreviation)
        return f"The {self.name}{short} {self.meaning}."

    def level(self, held: HeldOut) -> Estimate:
        """A model's value of the measure, with its error by the delta method."""
        mean, error = held.mean(held.losses[self.loss])
        return self.transform(mean), self._slope(mean, mean + error / 100) * error

    def gap(self, held: HeldOut, best: HeldOut) -> Estimate:
        """How much worse a model is, row by row. Its ratio to its error is that of the losses."""
        own, other = held.losses[self.loss], best.losses[self.loss]
        with np.errstate(invalid="ignore"):  # A sure prediction that is wrong has infinite loss.
            gap, error = best.mean(own - other)
        slope = self._slope(best.mean(other)[0], best.mean(own)[0])
        return slope * gap, slope * error

    def is_worse(self, held: HeldOut, best: HeldOut) -> bool:
        """Whether the `gap` is more than noise.

        A forecast that runs off in a few rows has an error as large as its gap. So a gap also
        counts if it dwarfs the other model's error.
        """
        gap = self.gap(held, best)
        return best.is_clear(gap) or bool(gap[0] > RUNAWAY * self.level(best)[1] > 0)

    def text(self, estimate: Estimate, unit: str = "%") -> str:
        if not self.percent:
            return with_error(*estimate)
        return with_error(100 * estimate[0], 100 * estimate[1]) + unit

    def _slope(self, start: float, end: float) -> float:
        if start == end or not math.isfinite(end - start):
            return 1.0
        return abs((self.transform(end) - self.transform(start)) / (end - start))


def measure(loss: str, held: HeldOut) -> Measure:
    """The loss of that name, as it applies to a model's response."""
    name, _, level = loss.partition(" ")
    if loss in ("squared", "half_squared"):
        scale = 2 if loss == "half_squared" else 1
        return Measure(
            loss,
            "root mean squared error",
            f"is the typical size of a miss, in the units of {held.response}",
            "the predicted mean",
            lambda mean: math.sqrt(scale * mean),
            in_units=True,
            abbreviation="RMSE",
        )
    if loss == "absolute":
        meaning = f"is the average size of a miss, in the units of {held.response}"
        return Measure(loss, "mean absolute error", meaning, "the predicted median", in_units=True)
    if name == "pinball":
        meaning = (
            f"is in the units of {held.response}, and counts a prediction's shortfall {level} "
            f"times and its excess {1 - float(level):g} times"
        )
        return Measure(loss, "pinball loss", meaning, f"the {level} quantile", in_units=True)
    if loss == "zero_one":
        meaning = "is the share of cases whose predicted class is wrong"
        return Measure(loss, "error rate", meaning, "the likeliest class", percent=True)
    if loss == "hamming":
        return Measure(loss, "Hamming loss", "is the number of wrong labels in a row, on average")
    if loss == CONCORDANCE:
        risk = "hazard in their stratum" if held.horizon is None else "chance of the event"
        meaning = (
            f"is the share of pairs in which the row with the higher {risk}{held.by_horizon} had "
            "the event first: 0.5 is guessing, and 1 perfect"
        )
        return Measure(loss, "concordance", meaning, "the order of the events", lambda x: 1 - x)
    if loss == "brier":
        what = "the probabilities"
        if held.horizon is not None:
            what = f"the chance of the event{held.by_horizon}"
        meaning = f"is the squared error of {what}" + ", weighted for censoring" * held.is_censored
        return Measure(loss, "Brier score", meaning, what)
    if loss in LOG_LOSSES:
        classes = held.labels and not held.is_censored
        what = "the probabilities" if classes else "the whole predicted distribution"
        meaning = f"judges {what}, by how surprised the model is at what was observed"
        return Measure(loss, "log loss", meaning, what)
    meaning = "grows as a case's score lies further on the wrong side"
    return Measure(loss, f"{loss} loss", meaning, "the scores")
