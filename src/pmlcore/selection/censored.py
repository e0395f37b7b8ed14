"""Held-out predictions of a time to an event, judged with respect for censoring."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from pmlcore import losses, nonparametric
from pmlcore.design import Classes, Design, Times
from pmlcore.errors import DataError, ModelError, shown
from pmlcore.families import Family
from pmlcore.fitted import Fit
from pmlcore.losses import Loss
from pmlcore.nonparametric.risk_sets import has_intervals, rows_of
from pmlcore.nonparametric.subjects import subjects
from pmlcore.prediction.draws import PosteriorDraws
from pmlcore.prediction.predicting import encode
from pmlcore.selection.folds import Deal

CONCORDANCE = "concordance"
SCORES = "log", "brier", CONCORDANCE


def resolve_loss(loss: Any) -> Loss | None:
    """None stands for concordance, which is no loss of one row."""
    return None if isinstance(loss, str) and loss == CONCORDANCE else losses.resolve(loss)


@dataclass(frozen=True, eq=False)
class Lifetimes:
    """A design's `times`, and the `horizon` by which each row's chance of the event is forecast.

    `groups` are held out whole, and `are_split` says that some subjects have several rows.
    """

    times: Times
    frequency: np.ndarray | None
    classes: Classes
    horizon: float
    groups: np.ndarray | None
    are_split: bool

    @classmethod
    def of(cls, design: Design, family: Family, horizon: Any, groups: np.ndarray | None) -> Self:
        times = Times.of(family.encode(design.response))
        if horizon is None:
            horizon = nonparametric.horizon(times, design.frequency)
        elif not isinstance(horizon, Real) or isinstance(horizon, bool):
            raise ModelError(f"`horizon` is a time in the response's units, not {shown(horizon)}.")
        elif not (first := times.upper.min()) <= float(horizon) <= (last := times.last.max()):
            raise ModelError(
                f"No forecast can be judged at the time {float(horizon):,.6g}. Choose one from the "
                f"first event, at {first:,.6g}, to the last follow-up, at {last:,.6g}."
            )
        assert family.classes is not None
        return cls(
            times, design.frequency, family.classes, float(horizon), *subjects(times, groups)
        )

    @cached_property
    def obstacle(self) -> str | None:
        """Why the rows' states at the horizon cannot be set against forecasts."""
        if self.are_split:
            return "A subject's predictors change from row to row, so no one row gives its chance"
        if has_intervals(self.times):
            return "Left- and interval-censored rows give no weights for the chance"
        return None

    def require(self, loss: Loss | None) -> None:
        if loss is None or loss.name == "log":
            return
        if loss.name not in ("brier", "cost", "zero_one"):
            raise ModelError(
                f"The {loss.name} loss needs each row's time, which censoring hides. Use the loss "
                '"log", "brier" or "concordance", or a table of costs for the event by a time.'
            )
        if self.obstacle:
            raise ModelError(
                f"{self.obstacle} of the event by a time, as the {loss.name} loss needs. Use the "
                'loss "log" or "concordance".'
            )

    def forecast(self, fit: Fit, data: pd.DataFrame, rows: np.ndarray) -> dict[str, pd.Series]:
        """The `log` loss, and the chance of surviving the horizon: outright, and from the entry."""
        logs = fit.log_density(data).to_numpy()
        survival = fit.predict_proba(data, time=self.horizon).iloc[:, 0].to_numpy(copy=True)
        # A Cox curve ends with its stratum's training rows. Its density goes on at the last rate.
        if (beyond := np.isnan(survival)).any():
            survival[beyond] = self._survival(fit, data[beyond], np.full(beyond.sum(), -np.inf))
        entry, entered = self.times.entry[rows], survival.copy()
        entered[entry >= self.horizon] = 1
        if not self.obstacle and (late := (entry > 0) & (entry < self.horizon)).any():
            entered[late] = self._survival(fit, data[late], entry[late])
        if np.isnan([logs, survival, entered]).any():
            raise DataError(
                "A held-out row is in a stratum that has no training rows. Merge the small strata."
            )
        found = {"log": -logs, "survival": survival, "entered": entered}
        return {name: pd.Series(values) for name, values in found.items()}

    def judge(self, found: dict[str, Any], dealt: Deal, loss: Loss | None) -> dict[str, Any]:
        """From all folds' forecasts: what `judging.judge` gives, and the `scores` of each row."""
        times, index = rows_of(self.times, dealt.row), found["log"].index
        survival = found["survival" if self.obstacle else "entered"].to_numpy().clip(0, 1)
        chances = np.column_stack([survival, 1 - survival])
        probabilities = pd.DataFrame(chances, index, list(self.classes.labels))
        predictions, outcomes = probabilities.iloc[:, 1], None
        scores = {"log": found["log"].to_numpy()}
        if not self.obstacle:
            weights = nonparametric.censoring_weights(times, self.horizon, dealt.repeats)
            weights /= np.average(weights, weights=dealt.repeats)
            happened = times.upper <= self.horizon
            scores["brier"] = weights * (happened - chances[:, 1]) ** 2
            states = weights[:, None] * np.column_stack([~happened, happened])
            outcomes = pd.DataFrame(states, index, probabilities.columns)
        if (ranked := _concordance(times, -found["survival"].to_numpy(), dealt)) is not None:
            scores[CONCORDANCE] = ranked
        elif loss is None:
            raise ModelError(
                "No fold has two rows whose events are in a known order, so there is no "
                "concordance. Use fewer folds."
            )
        if loss and loss.name not in scores:
            predictions = loss.decide(probabilities, event=self.classes.event)["action"]
            truth = pd.Series(probabilities.columns[happened.astype(int)])
            scores[loss.name] = weights * loss.pointwise(truth, predictions.reset_index(drop=True))
        values = scores[loss.name] if loss else 1 - scores[CONCORDANCE]
        return found | {
            "loss": pd.Series(values, index, name="loss"),
            "predictions": predictions,
            "probabilities": probabilities,
            "scores": pd.DataFrame(scores, index),
            "outcomes": outcomes,
        }

    def _survival(self, fit: Fit, data: pd.DataFrame, entry: np.ndarray) -> np.ndarray:
        """The likelihood of being censored at the horizon."""
        y = np.column_stack(np.broadcast_arrays(entry, self.horizon, np.inf))
        inputs = encode(fit, data, "own", known=True).inputs
        return np.exp(PosteriorDraws.of(fit, plug_in=False).log_density(inputs, y))


def _concordance(times: Times, risk: np.ndarray, dealt: Deal) -> np.ndarray | None:
    """Pseudo-values, whose mean and its error are those of Harrell's C.

    Rows are paired only within a fold. Across folds even a model without predictors would seem
    to rank them, wrongly: a fold with more early events was forecast from fewer.
    """
    comparable, concordant = nonparametric.concordant_pairs(times, risk, dealt.repeats, dealt.fold)
    if not (pairs := np.average(comparable, weights=dealt.repeats)):
        return None
    share = np.average(concordant, weights=dealt.repeats) / pairs
    return share + 2 * (concordant - share * comparable) / pairs
