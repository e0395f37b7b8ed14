"""Predictions that are averaged over rows and then compared, with their uncertainty.

A posterior's uncertainty comes from its draws, and an estimate's from the delta method.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Self

import numpy as np
import pandas as pd
from scipy import special

from pmlcore.diagnostics import diagnose_chains
from pmlcore.errors import listing
from pmlcore.io.labels import Label
from pmlcore.posterior import Posterior
from pmlcore.posterior.delta_method import STEP, DeltaMethod
from pmlcore.posterior.groups import MEAN
from pmlcore.posterior.summary import COLUMNS, tails
from pmlcore.prediction.approximation import Approximation, Effort, least_rows
from pmlcore.prediction.draws import paired_values
from pmlcore.prediction.measuring import Measurement, Quantities, WeightedRows, cost
from pmlcore.prediction.outlying import fenced
from pmlcore.prediction.pieces import ExpandedPoints
from pmlcore.prediction.quantities import Of, Quantity
from pmlcore.prediction.subgroups import Subgroups

REPORT = Effort(5e7, 0.08, draws=4000)  # Words and figures need fewer digits than a table.
# Quantities that cost this much take a sample of their own, lest the others get few rows.
WIDE = 40
LEAST_DRAWS = 200  # With many small groups it is the draws that are thinned to meet the budget.
# A quantity is undetermined if it moves by this many sds while no row's prediction does.
SLACK = 1e-3
CELLS = 2**21  # quantities x points that are summarized at once


def outcomes(fit: Posterior, of: Of = "mean") -> list[Label | None]:
    """The classes, if the quantity has a value for each, and otherwise just None."""
    return [*Quantity(fit.family, of).classes] or [None]


def average(
    fit: Posterior,
    wanted: Sequence[Quantities],
    groups: str,
    effort: Effort,
    of: Of,
    over: Subgroups | None = None,
) -> pd.DataFrame:
    """The `Averages.table` of the training rows or some others, with 95% intervals."""
    over = over or Subgroups.training(fit)
    return Averages.for_table(fit, wanted, over, groups, effort, of).table(0.95)


def why_undetermined(fit: Posterior) -> str:
    return (
        "The rows do not determine it: some variables always change together, or a combination of "
        f"levels never occurs, which makes {listing(fit.redundant, most=3)} redundant. Leave out "
        "a term, or make a nested factor a group effect."
    )


@dataclass(frozen=True, eq=False)
class Averages:
    """The `wanted` quantities in each subgroup, and in that for each of the `outcomes`.

    They are found `at` the estimate, and then at draws or at the points of the `delta` method.
    """

    at: ExpandedPoints
    wanted: Sequence[Quantities]
    over: Subgroups
    effort: Effort
    delta: DeltaMethod | None = None

    @classmethod
    def over_draws(
        cls,
        fit: Posterior,
        wanted: Sequence[Quantities],
        over: Subgroups,
        groups: str,
        effort: Effort,
        of: Of,
    ) -> Self:
        """`groups` is as in `predict`."""
        wanted, values = [each for each in wanted if each.names], paired_values(fit)
        groups = groups if fit.groups else "own"
        at = ExpandedPoints(
            fit, False, fit.centre[None], np.array([MEAN]), groups, Quantity(fit.family, of)
        )
        chains, kept, size = values.shape
        most = effort.draws or chains * kept
        if fit.groups and not at.is_linear:
            rows = min(len(over.weights), least_rows(at))
            most = int(min(most, max(LEAST_DRAWS, effort.budget / (cost(at, wanted) * rows))))
        chosen = np.arange(chains * kept).reshape(chains, kept)[:, :: max(1, chains * kept // most)]
        points = np.vstack([fit.centre, values.reshape(-1, size)[chosen.ravel()]])
        return cls(replace(at, points=points, chosen=np.append(MEAN, chosen)), wanted, over, effort)

    @classmethod
    def for_table(
        cls,
        fit: Posterior,
        wanted: Sequence[Quantities],
        over: Subgroups,
        groups: str,
        effort: Effort,
        of: Of,
    ) -> Self:
        """By the delta method, if the fit's closed form holds all that they depend on."""
        drawn, form = cls.over_draws(fit, wanted, over, groups, effort, of), fit.result.closed_form
        is_closed = fit.result.estimate is not None or fit.family.linear
        needs_draws = fit.family.has_baseline and of != "link"  # The baseline has no closed form.
        if not (form and is_closed) or needs_draws or drawn._depend_on_more():
            return drawn
        delta = DeltaMethod(form, fit.layout)
        points = np.vstack([fit.centre, delta.points])
        at = replace(drawn.at, points=points, chosen=np.full(len(points), MEAN))
        return replace(drawn, at=at, delta=delta)

    @property
    def names(self) -> list[str]:
        """The names of one subgroup's quantities."""
        classes = len(self.at.quantity.classes) or 1
        return classes * [name for each in self.wanted for name in each.names]

    def values(self) -> Iterator[np.ndarray]:
        """(point, quantity) for a few subgroups at a time. What no rows determine is NaN."""
        members = self.over.members
        size = max(1, CELLS // (len(self.names) * len(self.at.points)))
        for start in range(0, len(members), size):
            yield np.hstack([self._within(own) for own in members[start : start + size]])

    def table(self, level: float, *, ratios: bool = False, checked: bool = False) -> pd.DataFrame:
        """The columns of `summary`. The quantities are the logarithms of any `ratios`.

        If they are `checked`, a sampler's have its diagnostics.
        """
        tails(level)
        if not self.names:
            return self.at.fit.summary().iloc[:0]
        table = pd.concat([self.summary(x, level, ratios, checked) for x in self.values()])
        return table.set_axis(self.names * len(self.over.members))

    def summary(
        self, values: np.ndarray, level: float, ratios: bool = False, checked: bool = False
    ) -> pd.DataFrame:
        """The estimates and intervals of some `values`, or of functions of them."""
        fit, centre, around, ends = self.at.fit, values[0], values[1:], tails(level)
        form = fit.result.closed_form
        with np.errstate(all="ignore"):
            if self.delta:
                errors = self.delta.errors(around)
                error, df = np.linalg.norm(errors, axis=0), self.delta.degrees_of_freedom(errors)
                table = self._wald(centre, error, df, ends, ratios)
            else:
                error, df = around.std(axis=0, ddof=1), np.array(form.tail_df if form else np.inf)
                table = self._of_draws(np.exp(values) if ratios else values, ends, ratios, checked)
            if fit.has_p_values:
                table["p_value"] = 2 * special.stdtr(df, -np.abs(centre / error))
        table[np.isnan(values).any(axis=0)] = np.nan
        return table

    def _wald(
        self, centre: np.ndarray, error: np.ndarray, df: np.ndarray, ends: np.ndarray, ratios: bool
    ) -> pd.DataFrame:
        """A prediction's interval keeps within its bounds. A linear model's posterior is exact."""
        quantity, steps = self.at.quantity, special.stdtrit(df, ends[:, None]) * error
        interval, plain = centre + steps, all(each.are_predictions for each in self.wanted)
        if plain and quantity.is_probability:
            interval = special.expit(
                special.logit(centre) + np.nan_to_num(steps / (centre * (1 - centre)))
            )
        elif plain and (quantity.is_exponential or quantity.is_parameter):
            interval = centre * np.exp(steps / centre)
        if self.at.fit.result.estimate is None:  # It reports the sd of its Student t.
            error = error / np.sqrt(np.maximum(1 - 2 / df, 0))
        if ratios:
            centre, error, interval = np.exp(centre), np.exp(centre) * error, np.exp(interval)
        return pd.DataFrame(np.transpose([centre, error, *interval]), columns=COLUMNS)

    def _of_draws(
        self, values: np.ndarray, ends: np.ndarray, ratios: bool, checked: bool
    ) -> pd.DataFrame:
        result, around, runs_off = self.at.fit.result, values[1:], self.at.quantity.is_exponential
        moderate = fenced(around.T).T if runs_off or ratios else around
        estimate = moderate.mean(axis=0) if result.estimate is None else values[0]
        if runs_off and self.at.groups == "population":  # See `InNewGroups`.
            estimate = np.median(around, axis=0)
        columns = estimate, moderate.std(axis=0, ddof=1), *np.quantile(around, ends, axis=0)
        table = pd.DataFrame(dict(zip(COLUMNS, columns, strict=True)))
        if not (checked and result.diagnostics):
            return table
        chains = np.nan_to_num(moderate).reshape(len(result.values), -1, moderate.shape[1])
        return table.assign(**diagnose_chains(chains, self.at.fit.specification.threads))

    def _within(self, members: np.ndarray) -> np.ndarray:
        """(point, quantity)."""
        if not len(members):
            return np.full((len(self.at.points), len(self.names)), np.nan)
        sets = [[*run] for _, run in groupby(self.wanted, lambda each: each.cost >= WIDE)]
        parts = (Approximation(self._measurement(x, members), self.at, self.effort) for x in sets)
        values = np.concatenate([part.values() for part in parts])
        if len(self.at.fit.redundancy.dropped):
            values[self._undetermined(members, values)] = np.nan
        return values.T.reshape(len(self.at.points), -1)

    def _measurement(self, wanted: Sequence[Quantities], members: np.ndarray) -> Measurement:
        weights = self.over.weights[members]
        rows = WeightedRows(members, weights / weights.sum())
        return Measurement(wanted, self.over.inputs, rows, self.over.completions)

    def _depend_on_more(self) -> bool:
        """Whether the quantities change with the rows' own groups' effects, or with their gaps."""
        has_gaps, members = self.over.completions is not None, self.over.members
        if not (self.wanted and (has_gaps or (self.at.fit.groups and self.at.groups == "own"))):
            return False
        if not self.at.is_linear:
            return True
        pair = replace(self.at.some([0, 0]), chosen=np.array([MEAN, 0]))
        own = np.sort(np.concatenate(members)) if has_gaps else max(members, key=len)
        before, after = self._measurement(self.wanted, own).exact(pair).T
        return not np.allclose(before, after, rtol=1e-7, atol=0, equal_nan=True)

    def _undetermined(self, members: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Which quantities move when weight passes from the kept columns to those that repeat them.

        One random direction among such moves finds every quantity that any of them would change.
        """
        pair = replace(self.at.some([0, 0]), moves=np.outer(self._null_move(members), [0, 1]))
        with np.errstate(over="ignore", invalid="ignore"):
            found = self._measurement(self.wanted, members).exact(pair)
            sds = np.nan_to_num(values.std(axis=-1) / (STEP if self.delta else 1), posinf=0)
            before, after = found[..., 0], found[..., 1]
            return ~(np.abs(after - before) <= SLACK * sds + 1e-7 * np.abs(before))

    def _null_move(self, members: np.ndarray) -> np.ndarray:
        """A change in the coefficients that no training row feels. Other rows feel it clearly."""
        fit, redundancy, X = self.at.fit, self.at.fit.redundancy, self.over.inputs.X
        spans = np.ptp(X[members][:, redundancy.dropped], axis=0)
        spans = np.where(spans > 1e-9 * redundancy.sizes, spans, redundancy.sizes)
        steps = np.random.default_rng(0).uniform(1, 2, len(spans)) / np.where(spans > 0, spans, 1)
        if not (fit.family.ratio or fit.family.scores):  # Then eta is in the response's units.
            beta = np.array(self.at.coefficients[0], ndmin=3, copy=None)[0]
            error = (np.asarray(X[members[:1]]) @ beta).std() / (STEP if self.delta else 1)
            steps[fit.encoder.owners[redundancy.dropped] == 0] *= np.sqrt(fit.rows) * error or 1
        move = redundancy.expand(-redundancy.recipes @ steps)
        move[redundancy.dropped] = steps
        return move
