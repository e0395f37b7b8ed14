"""Held-out predictions of a time to an event, judged with respect for censoring."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from pmlcore import losses, nonparametric
from pmlcore.design import Classes, Design, Times
from pmlcore.errors import ModelError, shown
from pmlcore.families import Family
from pmlcore.fitted import Fit
from pmlcore.losses import Loss
from pmlcore.nonparametric.risk_sets import has_intervals, rows_of
from pmlcore.nonparametric.subjects import subjects
from pmlcore.prediction.draws import PosteriorDraws
from pmlcore.prediction.rows import encode
from pmlcore.selection.coarseness import are_coarse, as_steps, log_chances
from pmlcore.selection.folds import Deal
from pmlcore.selection.strata import are_matched, joined, lie_within, require_trained

CONCORDANCE = "concordance"
SCORES = "log", "brier", CONCORDANCE
PAIRS = ["comparable", "concordant"]
NOT_TIMES = "This family takes Surv(...) as numbers with limits, and not as times to an event."


def resolve_loss(loss: Any) -> Loss | None:
    """The named loss, or None for concordance, which is no loss of one row."""
    return None if isinstance(loss, str) and loss == CONCORDANCE else losses.resolve(loss)


@dataclass(frozen=True, eq=False)
class Lifetimes:
    """A design's `times`, and the `horizon` by which each row's chance of the event is forecast.

    `groups` are held out whole, and `are_split` says that some subjects have several rows. If
    `within_strata`, no baseline is used, and rows are ranked only against their own stratum's.
    That needs no horizon. Nor have numbers with limits one, since they are not times.
    """

    times: Times
    frequency: np.ndarray | None
    classes: Classes
    horizon: float | None
    groups: np.ndarray | None
    are_split: bool
    strata: np.ndarray | None
    within_strata: bool

    @classmethod
    def of(
        cls, design: Design, family: Family, horizon: Any, groups: np.ndarray | None, ranks: bool
    ) -> Self:
        """`ranks` says that concordance was asked for."""
        times, counts = Times.of(family.encode(design.response)), design.weights
        if family.has_baseline or family.log_link:
            horizon = _horizon(horizon, times, counts)
        elif horizon is not None:
            raise ModelError(f"{NOT_TIMES} Leave `horizon` out.")
        groups, are_split = subjects(times, groups)
        strata, within = None, False
        if family.has_baseline and design.strata is not None:
            strata = pd.factorize(design.strata)[0]
            events = times.happened.sum() if counts is None else counts @ times.happened
            within = are_matched(strata, events) or (ranks and lie_within(strata, groups))
            if within:
                _require_shared_slopes(design)
                horizon, groups = None, joined(strata, groups)
        assert family.classes is not None
        return cls(
            times, design.frequency, family.classes, horizon, groups, are_split, strata, within
        )

    @cached_property
    def steps(self) -> Times | None:
        """What the log loss judges in place of times that are coarse."""
        return as_steps(self.times) if are_coarse(self.times, self.frequency) else None

    @cached_property
    def obstacle(self) -> str | None:
        """Why the rows' states at the horizon cannot be set against forecasts."""
        if self.are_split:
            return "A subject's predictors change from row to row, so no one row gives its chance"
        if has_intervals(self.times):
            return "Left- and interval-censored rows give no weights for the chance"
        return None

    def require(self, loss: Loss | None) -> None:
        name = loss.name if loss else CONCORDANCE
        if self.within_strata and loss:
            raise ModelError(
                "The strata are many and small, so their baseline hazards cannot be learned for "
                'held-out rows. Use the loss "concordance", which then holds out whole strata and '
                "pairs rows within them. Or use a group term such as (1 | g) in their place."
            )
        if self.horizon is None and not self.within_strata and name != "log":
            raise ModelError(f'{NOT_TIMES} Use the loss "log".')
        if name in ("log", CONCORDANCE):
            return
        if name not in ("brier", "cost", "zero_one"):
            raise ModelError(
                f"The {name} loss needs each row's time, which censoring hides. Use the loss "
                '"log", "brier" or "concordance", or a table of costs for the event by a time.'
            )
        if self.obstacle:
            raise ModelError(
                f"{self.obstacle} of the event by a time, as the {name} loss needs. Use the "
                'loss "log" or "concordance".'
            )

    def require_baselines(self, dealt: Deal) -> None:
        if self.strata is not None and not self.within_strata:
            require_trained(self.strata, dealt)

    def forecast(self, fit: Fit, data: pd.DataFrame, rows: np.ndarray) -> dict[str, pd.Series]:
        """Any `log` loss, and the chances at the horizon, or without one a point prediction."""
        found = {} if self.within_strata else {"log": -self._logs(fit, data, rows)}
        if self.horizon is None:
            of = "link" if self.within_strata else "mean"
            found["predictions"] = fit.predict(data, of)["estimate"].to_numpy()
        else:
            found |= self._chances(fit, data, rows, self.horizon)
        return {name: pd.Series(values) for name, values in found.items()}

    def _logs(self, fit: Fit, data: pd.DataFrame, rows: np.ndarray) -> np.ndarray:
        if self.steps is None:
            return fit.log_density(data).to_numpy()
        inputs = encode(fit, data, "own", known=True).inputs
        return log_chances(fit, inputs, rows_of(self.steps, rows))

    def _chances(
        self, fit: Fit, data: pd.DataFrame, rows: np.ndarray, horizon: float
    ) -> dict[str, np.ndarray]:
        """The chances of surviving the horizon: outright, and given the entry."""
        survival = fit.predict_proba(data, time=horizon).iloc[:, 0].to_numpy(copy=True)
        # A Cox curve ends with its stratum's training rows. Its density goes on at the last rate.
        if (beyond := np.isnan(survival)).any():
            survival[beyond] = self._survival(fit, data[beyond], np.full(beyond.sum(), -np.inf))
        entry, entered = self.times.entry[rows], survival.copy()
        entered[entry >= horizon] = 1
        if not self.obstacle and (late := (entry > 0) & (entry < horizon)).any():
            entered[late] = self._survival(fit, data[late], entry[late])
        return {"survival": survival, "entered": entered}

    def judge(self, found: dict[str, Any], dealt: Deal, loss: Loss | None) -> dict[str, Any]:
        """From all folds' forecasts: what `judging.judge` gives, and the `scores` of each row."""
        times, index = rows_of(self.times, dealt.row), next(iter(found.values())).index
        scores = {} if self.within_strata else {"log": found["log"].to_numpy()}
        if self.horizon is not None:
            at_horizon, weighted = self._judge_chances(found, times, dealt, loss, self.horizon)
            found, scores = found | at_horizon, scores | weighted
        if self.horizon is not None or self.within_strata:
            pairs = self._pairs(found, times, dealt)
            if pairs.any():
                scores[CONCORDANCE] = _concordance(pairs, dealt.repeats)
                found = found | {"pairs": pd.DataFrame(pairs.T, index, PAIRS)}
            elif loss is None:
                where, advice = ("fold", " Use fewer folds.")
                if self.within_strata:
                    where, advice = "stratum", ""
                raise ModelError(
                    f"No {where} has two rows whose events are in a known order, so there is no "
                    f"concordance.{advice}"
                )
        values = scores[loss.name] if loss else 1 - scores[CONCORDANCE]
        return found | {
            "loss": pd.Series(values, index, name="loss"),
            "scores": pd.DataFrame(scores, index),
        }

    def _judge_chances(
        self, found: dict[str, Any], times: Times, dealt: Deal, loss: Loss | None, horizon: float
    ) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """The tables of the event by the horizon, and the scores that weight for censoring."""
        survival = found["survival" if self.obstacle else "entered"].clip(0, 1)
        chances = np.column_stack([survival, 1 - survival])
        probabilities = pd.DataFrame(chances, survival.index, list(self.classes.labels))
        tables = {"probabilities": probabilities, "predictions": probabilities.iloc[:, 1]}
        if self.obstacle:
            return tables, {}
        weights = nonparametric.censoring_weights(times, horizon, dealt.repeats)
        weights /= np.average(weights, weights=dealt.repeats)
        happened = times.upper <= horizon
        scores = {"brier": weights * (happened - chances[:, 1]) ** 2}
        states = weights[:, None] * np.column_stack([~happened, happened])
        tables["outcomes"] = pd.DataFrame(states, survival.index, probabilities.columns)
        if loss and loss.name not in SCORES:
            loss = loss.take(dealt.row)
            actions = loss.decide(probabilities, event=self.classes.event)["action"]
            truth = pd.Series(probabilities.columns[happened.astype(int)])
            scores[loss.name] = weights * loss.pointwise(truth, actions.reset_index(drop=True))
            tables["predictions"] = actions
        return tables, scores

    def _pairs(self, found: dict[str, Any], times: Times, dealt: Deal) -> np.ndarray:
        """(2, row): each row's `PAIRS`.

        Rows are paired only within a fold. Across folds even a model without predictors would seem
        to rank them, wrongly: a fold with more early events was forecast from fewer.
        """
        if self.strata is not None and self.within_strata:
            risk, sets = found["predictions"], self.strata[dealt.row]
        else:
            risk, sets = -found["survival"], dealt.fold
        return np.array(nonparametric.concordant_pairs(times, risk.to_numpy(), dealt.repeats, sets))

    def _survival(self, fit: Fit, data: pd.DataFrame, entry: np.ndarray) -> np.ndarray:
        """The likelihood of being censored at the horizon."""
        assert self.horizon is not None
        y = np.column_stack(np.broadcast_arrays(entry, self.horizon, np.inf))
        inputs = encode(fit, data, "own", known=True).inputs
        return np.exp(PosteriorDraws.of(fit, plug_in=False).log_density(inputs, y))


def _horizon(given: Any, times: Times, frequency: np.ndarray | None) -> float:
    if given is None:
        return nonparametric.horizon(times, frequency)
    if not isinstance(given, Real) or isinstance(given, bool):
        raise ModelError(f"`horizon` is a time in the response's units, not {shown(given)}.")
    if not (first := times.upper.min()) <= float(given) <= (last := times.last.max()):
        raise ModelError(
            f"No forecast can be judged at the time {float(given):,.6g}. Choose one from the "
            f"first event, at {first:,.6g}, to the last follow-up, at {last:,.6g}."
        )
    return float(given)


def _require_shared_slopes(design: Design) -> None:
    parsed = design.encoder.parsed
    assert parsed is not None
    if any(factor in term for term in parsed.terms for factor in parsed.strata):
        raise ModelError(
            "Whole strata are held out, so a slope of a stratum's own cannot be learned for them. "
            "Write x + strata(g) in place of x * strata(g)."
        )


def _concordance(of_rows: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Pseudo-values, whose mean and its error are those of Harrell's C."""
    comparable, concordant = of_rows
    pairs = np.average(comparable, weights=counts)
    share = np.average(concordant, weights=counts) / pairs
    return share + 2 * (concordant - share * comparable) / pairs
